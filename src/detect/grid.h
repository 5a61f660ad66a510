// The grid of a raw YOLOX head: one row (cell x, cell y, stride) per candidate.
#pragma once

#include <optional>
#include <span>

#include "detect/head.h"
#include "graph/builder.h"

namespace graft::detect {

/// Sets the head's strides and grid size. `levels` holds the candidates per level, if known.
void findGrid(Head& head, std::optional<passes::ImageSize> size, std::span<const int64_t> levels,
              Warnings& warnings);

/// float32 [candidates, 3].
Tensor makeGrid(std::span<const int64_t> strides, passes::ImageSize size);

/// The same in the graph: a constant, or computed from the picture if its size is open.
graph::Value* addGrid(graph::Builder& build, const Head& head, const passes::Inputs& inputs);

}  // namespace graft::detect
