// Graph surgery that checks its own work. docs/commands.md explains each option.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graft/error.h"
#include "graft/nms.h"

namespace graft {

struct ConvertOptions {
  bool dynamicBatch = false;
  /// Class names: a file, or a list with commas.
  std::string names;
  std::optional<NmsOptions> nms;
  /// The kind of head, and the value that holds it, where the graph does not show them.
  std::string head;
  std::string headTensor;
  /// The pre-processing to store, if it is not the usual one for the head.
  std::string preprocess;
  /// The input size, where the model leaves it open; 0 for the default.
  int64_t imageHeight = 0;
  int64_t imageWidth = 0;
  /// 0 keeps the model's opset, or raises it as far as NMS needs.
  int64_t opset = 0;

  bool verify = true;
  /// Pictures or NumPy files to verify on. Generated inputs make up the number.
  std::vector<std::filesystem::path> samples;
  /// ONNX Runtime's library or folder; empty for ONNXRUNTIME_DIR or the default one.
  std::filesystem::path ort;
};

struct TensorInfo {
  std::string name;
  /// Like "float32".
  std::string type;
  /// Each a number, a symbol, or "?".
  std::vector<std::string> dimensions;
};

struct Verification {
  /// False if the models were not run.
  bool done = false;
  std::vector<int64_t> batchSizes;
  /// The largest absolute difference from the original in any compared tensor.
  double largestDifference = 0;
  /// Detections that were held against the rules of NMS.
  int64_t detections = 0;
  /// What could not be checked.
  std::vector<std::string> unchecked;
};

struct ConvertReport {
  /// Empty, and 0, if no head was found.
  std::string head;
  int64_t classes = 0;
  int64_t opset = 0;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  Verification verification;
  std::vector<std::string> warnings;
  double seconds = 0;
};

/// Throws Error, and then leaves `output` as it was.
ConvertReport convert(const std::filesystem::path& model, const std::filesystem::path& output,
                      const ConvertOptions& options = {});

}  // namespace graft
