// The grid of a raw head: one row (cell x, cell y, stride) per candidate.
#pragma once

#include <optional>
#include <span>

#include "detect/head.h"
#include "graph/builder.h"

namespace graft::detect {

/// The stride of each level with this many cells. Empty unless all fit a picture of this size.
std::vector<int64_t> stridesOfLevels(passes::ImageSize size, std::span<const int64_t> levels);
/// The run of neighbouring strides, finest first, whose cells add up to `boxes`; or nothing.
std::vector<int64_t> stridesOfTotal(passes::ImageSize size, int64_t boxes);

/// Sets a YOLOX head's strides and grid size. `levels` holds the candidates per level, if known.
void findGrid(Head& head, std::optional<passes::ImageSize> size, std::span<const int64_t> levels,
              Warnings& warnings);

/// float32 [candidates, 3].
Tensor makeGrid(std::span<const int64_t> strides, passes::ImageSize size);

/// The same in the graph: a constant, or computed from the picture if its size is open.
graph::Value* addGrid(graph::Builder& build, const Head& head, std::span<const int64_t> strides,
                      const passes::Inputs& inputs);

}  // namespace graft::detect
