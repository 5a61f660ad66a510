// Graph surgery that checks its own work. docs/commands.md explains each option.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graft/batch_axes.h"
#include "graft/error.h"
#include "graft/finding.h"
#include "graft/nms.h"
#include "graft/precision.h"
#include "graft/task.h"
#include "graft/tensor_info.h"
#include "graft/verification.h"

namespace graft {

struct ConvertOptions {
  bool dynamicBatch = false;
  /// Frees the batch likewise, and then fixes it at this size; 0 for no size.
  int64_t batch = 0;
  std::optional<Fp16Options> fp16;
  /// Rewrites the ops of libgraft_ops and of ORT to standard ones, where they have such a form.
  bool lower = false;
  /// Class names: a file, or a list with commas.
  std::string names;
  std::optional<NmsOptions> nms;
  /// The kind of head, and the values that hold it (with commas), where the graph does not show
  /// them.
  std::string head;
  std::string headTensor;
  /// For a pose head: the points, and the numbers of each, which are 2 or 3.
  std::optional<std::array<int64_t, 2>> keypoints;
  /// For a raw YOLOv5 head: a list of numbers, a file, or the name of a set.
  std::string anchors;
  /// The pre-processing to store: a name, or a file in which the model's library has written it.
  std::string preprocess;
  /// These replace its own: an input value is (pixel - mean) / deviation. Numbers below 1 are
  /// fractions of 255, as in torchvision.
  std::optional<std::array<float, 3>> mean;
  std::optional<std::array<float, 3>> deviation;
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
  /// Puts the ops of libgraft_ops in the place of slower standard ones.
  bool fuse = false;
  BatchAxesOption batchAxes{};
  /// Symmetric QDQ, for TensorRT and ONNX Runtime. It needs `samples`.
  std::optional<Int8Options> int8{};
  AccuracyOptions accuracy{};
  /// The model takes uint8 RGB [B,H,W,3] of any size, and gives its results in those pixels.
  bool embedPreprocess = false;
};

struct ConvertReport {
  /// Empty, and 0, if no head was found.
  std::string head;
  int64_t classes = 0;
  Task task = Task::kDetect;
  /// The faults of the original that were mended.
  std::vector<Finding> repaired;
  /// The nodes that run once per image, in a Loop, because they cannot take a batch.
  int64_t loopedNodes = 0;
  /// The nodes that were rewritten to standard ops.
  std::vector<std::string> lowered;
  std::optional<Fp16Report> fp16;
  int64_t opset = 0;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  Verification verification;
  std::vector<std::string> warnings;
  double seconds = 0;
  /// The nodes whose place the ops of libgraft_ops took.
  std::vector<std::string> fused;
  /// With an NMS plugin: what was put into a form that TensorRT takes, as phrases.
  std::vector<std::string> rewritten;
  /// The pre-processing in words, and the file that it is from. Each may be empty.
  std::string preprocess;
  std::filesystem::path preprocessFile;
  std::optional<Int8Report> int8;
  std::optional<AccuracyReport> accuracy;
};

/// Throws Error, and then leaves `output` as it was.
ConvertReport convert(const std::filesystem::path& model, const std::filesystem::path& output,
                      const ConvertOptions& options = {});

}  // namespace graft
