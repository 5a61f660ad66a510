// Nodes of an opset that is newer than the one TensorRT's parser reads.
#pragma once

#include "compile/tensorrt/edit.h"

namespace graft::compiler {

inline constexpr int64_t kOldestOpset = 9;

/// The newest opset that this major version reads.
inline int64_t newestOpsetOf(int version) { return version == 8 ? 17 : version == 10 ? 20 : 24; }

/// Whether the node has only the inputs and attributes of its op in that opset, beside attributes
/// that say the default. True for an op that the opset lacks.
bool hasFormOf(const graph::Node& node, const graph::Model& model, int64_t opset);

/// Whether the op is standard, and newer than that opset.
bool isNewerThan(const graph::Node& node, int64_t opset);

/// Moves the whole model down to that opset, if every node has an exact form there. `info` are
/// then of no further use.
bool lowerOpset(graph::Model& model, const ValueInfo& info, int64_t opset);

}  // namespace graft::compiler
