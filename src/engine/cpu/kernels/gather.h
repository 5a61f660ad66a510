// One kernel for Gather, GatherElements and GatherND.
#pragma once

#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

struct GatherAxes {
  /// For each axis of the output, the axis of the data that runs along it; or -1.
  Dims ofData;
  /// The same for the indices.
  Dims ofIndices;
  /// The axes of the data that are indexed. Several take their indices from the last axis.
  int64_t first;
  int64_t count = 1;
};

/// The indices are int64, and may count from the end. Throws for one that is out of range.
void gather(const GatherAxes& axes, const Tensor& out, const Tensor& data, const Tensor& indices,
            const Threads& threads);

}  // namespace graft::engine::cpu
