// What keeps TensorRT from taking a whole model, for the commands that do not compile it.
#pragma once

#include <string>
#include <vector>

#include "compile/target.h"

namespace graft::compiler {

/// The version that those commands prepare a model for. ONNX Runtime's builds link it.
inline constexpr int kUsualTensorRt = 10;

struct Obstacle {
  Refusal refusal;
  /// The first of its nodes, their number, and their cost at the usual shapes.
  std::string node;
  int64_t nodes = 0;
  double flops = 0;
  /// The parser takes those nodes, and the engine computes something else.
  bool isMisread = false;
  /// Its first node is an NMS plugin or op, which the user has chosen for another runtime.
  bool isPlugin = false;

  std::string describe() const;
};

/// The reasons why neither TensorRT 10 nor 11 takes a node as it stands, the costliest first.
std::vector<Obstacle> obstaclesToTensorRt(const ValueInfo& info);

}  // namespace graft::compiler
