#pragma once

#include "ops/gpu/launch.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {

/// Lists of keys. Only the device knows where each ends.
struct Lists {
  uint64_t* keys;
  /// Of all lists, with the gaps between them. Each has an equal share.
  int32_t capacity;
  int32_t count;
  int32_t* begins;
  int32_t* ends;
};

/// Sorts each list, in `lists.keys` or in `spare`, and returns which. A list's keys must differ.
uint64_t* sortLists(const Queue& queue, Lists lists, uint64_t* spare);

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
