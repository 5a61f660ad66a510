// Groups the marked vertices of an acyclic graph. It knows nothing of ONNX.
#pragma once

#include <cstddef>
#include <vector>

namespace graft::compiler {

/// For each vertex, those that it depends on. They all come before it.
using Sources = std::vector<std::vector<size_t>>;

/// The stage of each vertex: the most times that a path to it leaves the marked vertices. The
/// marked vertices of one stage form a group. With each group as one vertex, the graph has no
/// cycle, and with any two of them as one, it has. Linear in the edges.
std::vector<size_t> stagesOf(const Sources& sources, const std::vector<bool>& marked);

}  // namespace graft::compiler
