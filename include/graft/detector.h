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
};

struct DrawOptions {
  /// Where the pictures with boxes go; empty for no drawing.
  std::filesystem::path folder;
  /// A font for the labels; empty for the built-in one.
  std::filesystem::path font;
};

struct FileResult {
  std::filesystem::path file;
  /// The file is number `index` (from 0) of `total`. A NumPy file gives one result per row.
  size_t index = 0;
  size_t total = 0;
  std::vector<Detection> detections;
  /// Why the file could not be read or drawn; empty if all went well.
  std::string error;
};

struct RunSummary {
  size_t images = 0;
  size_t failures = 0;
  size_t detections = 0;
  /// Several batches are under way at once, so the stages add up to more than `seconds`.
  double seconds = 0;
  double prepareSeconds = 0;
  double inferSeconds = 0;
  double drawSeconds = 0;
  /// They count the files in the folders that were skipped.
  std::vector<std::string> warnings{};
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

  /// Runs files, and the JPEG and PNG files in and below folders. `report` is called in their
  /// order, from the calling thread. A file that fails is reported, and the rest go on.
  RunSummary detectFiles(std::span<const std::filesystem::path> inputs,
                         const std::function<void(const FileResult&)>& report,
                         const DrawOptions& draw = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace graft
