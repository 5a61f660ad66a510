// What inspect() tells of a model.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graft/finding.h"
#include "graft/task.h"
#include "graft/tensor_info.h"

namespace graft {

struct CustomOp {
  std::string domain;
  std::string op;
  int64_t count = 0;
};

struct InspectReport {
  std::string producer;
  /// By domain; the standard one is "ai.onnx".
  std::map<std::string, int64_t> opsets;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// Empty, and 0, if no head was found.
  std::string head;
  int64_t classes = 0;
  Task task = Task::kDetect;
  /// The first NMS node, like "NonMaxSuppression 'nms'"; or empty.
  std::string nms;
  std::vector<CustomOp> customOps;
  int64_t nodes = 0;
  int64_t parameters = 0;
  /// With its external data.
  uint64_t bytes = 0;
  /// Two for each multiply-add of a convolution or product, for one image. Unset if the model
  /// could not be measured.
  std::optional<double> flops;
  /// The gravest first.
  std::vector<Finding> findings;
  /// The element-wise and other work beside `flops`, and the work that neither counts.
  std::optional<double> otherFlops;
  std::vector<std::string> uncounted;
  /// "detector" or "recogniser" for a model of OCR; otherwise empty.
  std::string textRole{};
};

}  // namespace graft
