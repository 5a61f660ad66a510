// A merge sort in which each key finds its own place, so that even one list fills the GPU. The
// segmented sorts of CUB and rocPRIM give a whole list to one block.
#include "ops/gpu/sort.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {
namespace {

constexpr int kWays = 16;

// Merges each kWays neighbouring runs of `run` sorted keys, which is a power of two.
struct Merge {
  Lists lists;
  uint64_t* to;
  uint32_t run;
  int64_t lanes;

  // A binary search in each run. They go side by side, so that their loads overlap.
  GRAFT_DEVICE uint32_t countBelow(uint64_t key, const uint64_t* keys, uint32_t size) const {
    std::array<uint32_t, kWays> below{};
    for (uint32_t step = run; step > 0; step /= 2) {
      const auto placeOf = [&](int way) { return way * run + below[way] + step - 1; };
      std::array<uint64_t, kWays> probes;
      GRAFT_UNROLL
      for (int way = 0; way < kWays; ++way) probes[way] = keys[smaller(placeOf(way), size - 1)];
      GRAFT_UNROLL
      for (int way = 0; way < kWays; ++way) {
        const bool inside = below[way] < run && placeOf(way) < size;
        below[way] += probes[way] < key && inside ? step : 0;
      }
    }
    uint32_t count = 0;
    GRAFT_UNROLL
    for (int way = 0; way < kWays; ++way) count += below[way];
    return count;
  }

  GRAFT_DEVICE void operator()(int64_t thread) const {
    const int32_t begin = lists.begins[thread / lanes];
    const int32_t size = lists.ends[thread / lanes] - begin;
    for (int64_t i = thread % lanes; i < size; i += lanes) {
      const uint64_t key = lists.keys[begin + i];
      const int64_t first = i & -(int64_t{run} * kWays);
      const auto left = static_cast<uint32_t>(size - first);
      const int64_t place =
          left <= run ? i : first + countBelow(key, lists.keys + begin + first, left);
      to[begin + place] = key;
    }
  }
};

}  // namespace

uint64_t* sortLists(const Queue& queue, Lists lists, uint64_t* spare) {
  const int64_t longest = lists.capacity / larger(lists.count, 1);
  const int64_t lanes = lanesFor(lists.count, longest);
  for (int64_t run = 1; run < longest; run *= kWays) {
    forEach(queue, lists.count * lanes, Merge{lists, spare, static_cast<uint32_t>(run), lanes});
    std::swap(lists.keys, spare);
  }
  return lists.keys;
}

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
