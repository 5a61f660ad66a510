#pragma once

#include "ops/gpu/launch.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {

/// Lists of keys. Only the device knows where each ends.
struct Lists {
  uint64_t* keys;
  /// Of all lists, with the gaps between them.
  int32_t capacity;
  int32_t count;
  int32_t* begins;
  int32_t* ends;
};

/// Sorts each list by its lowest `bits`, in `lists.keys` or in `spare`, and returns which.
uint64_t* sortLists(const Queue& queue, const Lists& lists, int bits, uint64_t* spare);

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
