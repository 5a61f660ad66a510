#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "graft/detector.h"
#include "support/error.h"

namespace graft::api {

/// The files of a run, with folders expanded, and the place of each one's drawing.
class FileList {
 public:
  /// `drawFolder` may be empty.
  FileList(std::span<const std::filesystem::path> inputs, std::filesystem::path drawFolder);

  size_t size() const { return entries_.size(); }
  std::filesystem::path file(size_t index) const;
  /// A drawing keeps its picture's name and sub-folder, with a number added if that is taken.
  std::filesystem::path drawing(size_t index) const;
  /// For a folder that could not be listed, why; otherwise empty.
  std::string fault(size_t index) const;
  /// Counts the files in the folders that were skipped.
  const Warnings& warnings() const { return warnings_; }

  /// Makes the drawings' folder, if there is one. Throws if the font cannot be read, or if a
  /// drawing cannot be written or would replace an input.
  void prepareDrawings(const std::filesystem::path& font,
                       std::span<const std::filesystem::path> modelFiles) const;

 private:
  struct Entry {
    std::string name;  // below the input; empty if the input is the file
    uint32_t input;
    uint32_t copy = 1;
  };

  void separateDrawings();

  std::vector<std::filesystem::path> inputs_;
  std::filesystem::path drawFolder_;
  std::vector<Entry> entries_;
  std::map<size_t, std::string> faults_;
  Warnings warnings_;
};

/// Adds the counts and the times of the stages.
void addTo(RunSummary& total, const RunSummary& part);

}  // namespace graft::api
