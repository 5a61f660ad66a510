// Labelled pictures, whatever their format. It holds the labels, and no pixels.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "eval/object.h"
#include "support/error.h"

namespace graft::eval {

/// COCO's ids are integers, but some tools write texts.
struct CocoId {
  int64_t number = 0;
  std::string text;
  auto operator<=>(const CocoId&) const = default;
};

struct Picture {
  std::string file;
  /// For a classifier, one object without a box.
  Objects labels;
  /// As the label file states them; 0 if it does not.
  int width = 0;
  int height = 0;
  CocoId id;
};

struct DataClass {
  std::string name;
  /// COCO's category id.
  int64_t id = 0;
};

/// What the order of the classes means.
enum class ClassOrder : uint8_t {
  kNumbered,      ///< a file gives each its number
  kById,          ///< that of COCO's category ids, which may have gaps
  kAlphabetical,  ///< that of the folders, in which training libraries number them
  kNone,
};

struct Dataset {
  /// "yolo", "coco", "voc" or "folders".
  std::string format;
  std::vector<DataClass> classes;
  ClassOrder order = ClassOrder::kNumbered;
  std::vector<Picture> pictures;
  /// Coordinates are fractions of the picture, not pixels.
  bool fractions = false;
  /// The tolerance of each keypoint; empty for the usual ones.
  std::vector<double> sigmas;
  /// The files that the labels are from.
  std::vector<std::string> files;
  Warnings warnings;

  bool classifies() const { return format == "folders"; }
  /// For each class.
  std::vector<int64_t> labelCounts() const;
  /// The labels of a picture that has this size.
  Objects labelsInPixels(const Picture& picture, int width, int height) const;
  /// Drops the labels of all other classes. Throws for an unknown name.
  void keepClasses(std::span<const std::string> names);
};

struct DataOptions {
  /// Empty for the validation set.
  std::string split;
  /// The folder of the pictures, for COCO and VOC; empty to search near the labels.
  std::filesystem::path images;
  /// Off if only stored results are scored.
  bool needsPictures = true;
  /// Of the model, for YOLO labels that do not say: its classes, and its keypoints. Each may be 0.
  int64_t classes = 0;
  int64_t keypoints = 0;
};

/// Reads and checks every label. `path` is a data.yaml, a COCO file, or a folder in any format.
Dataset readDataset(const std::filesystem::path& path, const DataOptions& options);

}  // namespace graft::eval
