// A target says of each node whether it takes it.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "compile/value_info.h"

namespace graft::compiler {

/// Why a node stays with ONNX Runtime.
struct Refusal {
  /// Empty if the node is taken. Nodes with one cause have one text.
  std::string reason;
  /// The rewrite that would remove the cause; may be empty.
  std::string remedy;

  explicit operator bool() const { return !reason.empty(); }
};

struct Target {
  std::string name;
  /// TensorRT's major version; 0 for the CPU, which needs no shape ranges.
  int tensorRt = 0;

  bool isCpu() const { return tensorRt == 0; }
  /// Whether a float16 engine may run any of its layers in float16. From TensorRT 10 on, both
  /// trtexec and ONNX Runtime can make it follow the types of the graph.
  bool isWeaklyTyped() const { return tensorRt == 8; }

  /// It looks into nested graphs too. `held` are the constants that an engine would have a copy of.
  Refusal mark(const graph::Node& node, const ValueInfo& info, const ValueSet& held) const;
};

std::span<const Target> targets();
/// Throws, with the choices, for an unknown name.
const Target& targetNamed(std::string_view name);

}  // namespace graft::compiler
