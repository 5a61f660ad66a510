#pragma once

#include "ops/gpu/launch.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {

/// A copy of [count, rows, columns] as [count, columns, rows]. T is float or Half.
template <class T>
Scratch<T> transposed(const Queue& queue, const T* from, int64_t count, int64_t rows,
                      int64_t columns);

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
