// Runs a detector on pictures.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graft/detection.h"
#include "graft/error.h"
#include "graft/image_view.h"
#include "graft/provider.h"
#include "graft/run.h"
#include "graft/task.h"

namespace graft {

struct DetectorOptions {
  /// Pictures per run of a model with a dynamic batch; 0 for the default.
  int batch = 0;
  /// Threads for inference; 0 for one per core.
  int threads = 0;
  /// A detection scores above this. By default it is 0.25, unless Graft or a plugin does the NMS.
  std::optional<float> confidence;
  /// ONNX Runtime's library or folder; empty for ONNXRUNTIME_DIR or the default one.
  std::filesystem::path ort;
  /// Without one, it runs on the CPU, but for the engines that were compiled for TensorRT.
  std::optional<Provider> provider{};
  /// How pictures are prepared, as in ConvertOptions; empty for what the model says.
  std::string preprocess{};
  /// Larger pictures are also searched in overlapping tiles of this many pixels; 0 for none.
  int tile = 0;
  /// Keeps the model as it is too, for SaveOptions::arrays. It then needs no head that Graft knows.
  bool rawOutputs = false;
};

/// Each may be empty. A file in a folder has its picture's name and sub-folder.
struct SaveOptions {
  /// A folder for YOLO labels.
  std::filesystem::path labels{};
  /// A file of COCO results.
  std::filesystem::path coco{};
  /// A folder for the model's own outputs, as .npz files. It needs DetectorOptions::rawOutputs.
  std::filesystem::path arrays{};
};

struct FileResult {
  std::filesystem::path file;
  /// The file is number `index` (from 0) of `total`. A NumPy file gives one result per row.
  size_t index = 0;
  size_t total = 0;
  std::vector<Detection> detections;
  /// Why the file could not be read or drawn; empty if all went well.
  std::string error;
  /// In a video, from 0.
  std::optional<int64_t> frame{};
  /// The file with the raw outputs, if one was written.
  std::filesystem::path arrays{};
};

/// Its methods may be called from several threads at once, and throw Error.
class Detector {
 public:
  /// The model has NMS inside, or a head that Graft recognises; that gets the default NMS.
  explicit Detector(const std::filesystem::path& model, const DetectorOptions& options = {});

  /// What had to be assumed about the model.
  const std::vector<std::string>& warnings() const;

  Task task() const;
  /// How pictures are prepared and who says so, in words. Empty if nothing says: then only NumPy
  /// files can be run.
  std::string preprocessing() const;

  /// The detections of each picture, best first.
  std::vector<std::vector<Detection>> detect(std::span<const ImageView> pictures) const;

  /// Runs pictures, videos and arrays, and the pictures in and below folders. `report` is called in
  /// their order, from the calling thread. A file that fails is reported, and the rest go on.
  RunSummary detectFiles(std::span<const std::filesystem::path> inputs,
                         const std::function<void(const FileResult&)>& report,
                         const DrawOptions& draw = {}, const SaveOptions& save = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace graft
