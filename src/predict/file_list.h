#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/error.h"
#include "support/output_guard.h"

namespace graft::predict {

/// The files of a run, with folders expanded, and the names of what is written for each.
class FileList {
 public:
  /// `drawFolder` may be empty.
  FileList(std::span<const std::filesystem::path> inputs, std::filesystem::path drawFolder);

  size_t size() const { return entries_.size(); }
  std::filesystem::path file(size_t index) const;
  /// For a folder that could not be listed, why; otherwise empty.
  std::string fault(size_t index) const;
  /// Counts the files in the folders that were skipped.
  const Warnings& warnings() const { return warnings_; }

  bool draws() const { return !drawFolder_.empty(); }
  /// A drawing keeps its picture's name and sub-folder, with a number added if that is taken. It is
  /// an MP4 file for a video, and a PNG file for any other format but JPEG.
  std::filesystem::path drawing(size_t index) const;
  /// The same name without a folder or an extension, and for a frame with its number from 1.
  std::string stem(size_t index, std::optional<int64_t> frame = {}) const;

  /// With the files, the font and those of the model as inputs, and the drawings as outputs. Throws
  /// if the font cannot be read, or a drawing cannot be written or would replace an input.
  OutputGuard guardOutputs(const std::filesystem::path& font,
                           std::span<const std::filesystem::path> modelFiles) const;

 private:
  struct Entry {
    std::string name;  // below the input; empty if the input is the file
    uint32_t input;
    uint32_t drawingCopy = 1;
    uint32_t stemCopy = 1;
  };

  std::string numbered(size_t index, uint32_t copy) const;

  std::vector<std::filesystem::path> inputs_;
  std::filesystem::path drawFolder_;
  std::vector<Entry> entries_;
  std::map<size_t, std::string> faults_;
  Warnings warnings_;
};

}  // namespace graft::predict
