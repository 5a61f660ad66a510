// A reader for each format of data set, and what they share.
#pragma once

#include <optional>
#include <string_view>

#include "detect/names.h"
#include "eval/data/dataset.h"

namespace graft::eval {

/// The limit for a file with the labels of one picture, or a list of pictures.
inline constexpr uint64_t kLargestLabelFile = uint64_t{256} << 20;

Dataset readDataYaml(const std::filesystem::path& file, const DataOptions& options);
/// Pictures with YOLO labels, but without a data.yaml.
Dataset readYoloFolder(const std::filesystem::path& pictures, const DataOptions& options);
Dataset readCoco(const std::filesystem::path& file, const DataOptions& options);
/// `folder` holds the XML files.
Dataset readVoc(const std::filesystem::path& folder, const DataOptions& options);
Dataset readClassFolders(const std::filesystem::path& folder);

/// The names that the split may have, likeliest first.
std::vector<std::string> splitNames(const DataOptions& options);

/// Sorted, and without hidden ones. Empty if it is no folder.
std::vector<std::filesystem::path> entriesOf(const std::filesystem::path& folder);
/// The first of these names that the folder has, in any letter case.
std::optional<std::filesystem::path> entryNamed(const std::filesystem::path& folder,
                                                const std::vector<std::string>& names);
/// Also for "." and a path that ends in a slash.
std::filesystem::path parentOf(const std::filesystem::path& folder);
/// Files that are written on Windows part their paths with backslashes.
std::filesystem::path portablePath(std::string text);

/// The names in a classes.txt or its like, in the first of these folders that has one.
detect::Names listedClasses(std::span<const std::filesystem::path> folders, Dataset& dataset);

/// The lines of a text, trimmed, whichever way they end.
std::vector<std::string_view> linesOf(std::string_view text);
/// Counts from 1.
size_t lineAt(std::string_view text, size_t offset);
/// Nothing unless all of the text is one finite number.
std::optional<double> parseNumber(std::string_view text);

/// Counts the labels with one kind of flaw, for a single warning.
class Flaws {
 public:
  /// `place` gives the file and the line. It is called for the first only.
  template <class Place>
  void add(const Place& place) {
    if (count_++ == 0) first_ = place();
  }
  void report(std::string_view what, Warnings& warnings) const {
    if (count_ > 0) warnings.push_back(fmt::format("{}: {}, first in {}", what, count_, first_));
  }

 private:
  size_t count_ = 0;
  std::string first_;
};

/// Checks boxes that should be in pixels.
class PixelBoxes {
 public:
  /// Throws if it has a negative size.
  template <class Place>
  void add(const Box& box, const Picture& picture, const Place& place) {
    if (box[2] < 0 || box[3] < 0) {
      throw badInput("{}: the box has a negative width or height", place());
    }
    if (count_++ == 0) first_ = place();
    fractions_ = fractions_ && box[0] + box[2] <= 1.5 && box[1] + box[3] <= 1.5;
    const bool beyond = picture.width > 0 && (box[0] >= picture.width || box[1] >= picture.height);
    if (beyond || box[2] == 0 || box[3] == 0 || box[0] + box[2] <= 0 || box[1] + box[3] <= 0) {
      empty_.add(place);
    }
  }
  /// Throws if they are all fractions.
  void report(Warnings& warnings) const;

 private:
  size_t count_ = 0;
  std::string first_;
  bool fractions_ = true;
  Flaws empty_;
};

}  // namespace graft::eval
