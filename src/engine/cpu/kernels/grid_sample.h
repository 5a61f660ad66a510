// Grid sampling of a channels-last map, and deformable attention, which sums weighted samples.
#pragma once

#include "engine/cpu/kernels/threads.h"
#include "ops/grid/axis.h"

namespace graft::engine::cpu {

struct GridSampling {
  /// Linear or nearest.
  ops::grid::Interpolation interpolation = ops::grid::Interpolation::kLinear;
  ops::grid::Padding padding = ops::grid::Padding::kZeros;
  bool alignsCorners = false;
  /// Coordinates go from 0 to 1, not from -1 to 1.
  bool unitCoordinates = false;
  /// The samples are added to the output.
  bool accumulates = false;
};

/// The tensors are the output [N,M,Q,C], the maps [N,M,H,W,C], the grid [N,M,Q,P,2], and perhaps
/// weights [N,M,Q,P]. C is dense. Each output is the sum over P.
void sampleGrid(const GridSampling& sampling, std::span<const Tensor> tensors,
                const Threads& threads);

}  // namespace graft::engine::cpu
