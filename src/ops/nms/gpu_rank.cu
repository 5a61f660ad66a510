// Filters and sorts the candidates.
#include "ops/nms/gpu_search.h"

namespace graft::ops::nms {
inline namespace GRAFT_GPU_SPACE {
namespace {

struct Empty {
  gpu::Lists lists;
  int64_t capacity;

  GRAFT_DEVICE void operator()(int64_t list) const {
    lists.begins[list] = lists.ends[list] = static_cast<int32_t>(list * capacity);
  }
};

// Candidates arrive in any order, but their keys differ, so the sorted lists repeat exactly.
template <class T>
struct Filter {
  Scores scores;
  Ranking ranking;
  int64_t firstList;
  gpu::Lists lists;

  // Several scores are read before any is compared, so that their loads overlap.
  GRAFT_DEVICE float bestOf(const T* classes, int64_t& label) const {
    constexpr int kAtOnce = 16;
    float best = -INFINITY;
    for (int64_t first = 0; first < scores.classes; first += kAtOnce) {
      std::array<float, kAtOnce> values;
      GRAFT_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        const int64_t which = smaller(first + i, scores.classes - 1);
        values[i] = static_cast<float>(classes[which * scores.classStride]);
      }
      GRAFT_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        label = values[i] > best ? first + i : label;
        best = larger(values[i], best);
      }
    }
    return best;
  }

  GRAFT_DEVICE void operator()(int64_t i) const {
    const int64_t labels = scores.bestClass ? 1 : scores.classes;
    const int64_t list = i / (scores.boxes * labels);
    const auto place = static_cast<uint32_t>(i % (scores.boxes * labels));
    // Neighbouring threads read neighbouring scores.
    const bool planes = scores.boxStride == 1;
    const auto run = static_cast<uint32_t>(planes ? scores.boxes : labels);
    const int64_t box = planes ? place % run : place / run;
    int64_t label = planes ? place / run : place % run;

    const int64_t row = (firstList + list) * scores.listStride + box * scores.boxStride;
    const float weight = scores.objectness ? scores.objectness[row] : 1;
    if (scores.objectness && !(weight > scores.threshold)) return;
    const T* classes = scores.data.as<T>() + row;
    float score = scores.bestClass ? bestOf(classes, label)
                                   : static_cast<float>(classes[label * scores.classStride]);
    score *= weight;
    if (label != scores.background &&
        (scores.unfiltered ? score == score : score > scores.threshold)) {
      append(lists, list, ranking.keyOf(score, box, label));
    }
  }
};

}  // namespace

KeyLists::KeyLists(const gpu::Queue& queue, int64_t count, int64_t capacity) {
  if (count > INT32_MAX / larger<int64_t>(capacity, 1)) {
    throw std::invalid_argument(std::to_string(count) + " lists of " + std::to_string(capacity) +
                                " candidates are too many: the limit on a GPU is 2^31 in all");
  }
  keys_ = queue.scratch<uint64_t>(count * capacity);
  bounds_ = queue.scratch<int32_t>(2 * count);
  lists_ = {keys_.get(), static_cast<int32_t>(count * capacity), static_cast<int32_t>(count),
            bounds_.get(), bounds_.get() + count};
  gpu::forEach(queue, count, Empty{lists_, capacity});
}

void KeyLists::sort(const gpu::Queue& queue) {
  if (lists_.capacity == 0) return;
  auto spare = queue.scratch<uint64_t>(lists_.capacity);
  lists_.keys = gpu::sortLists(queue, lists_, spare.get());
  if (lists_.keys == spare.get()) keys_ = std::move(spare);
}

KeyLists rank(const gpu::Queue& queue, const Scores& scores, int64_t first, int64_t count) {
  const Ranking ranking = rankingOf(scores);
  KeyLists ranked(queue, count, capacityOf(scores));
  scores.data.byType([&]<class T>(T) {
    gpu::forEach(queue, ranked.lists().capacity, Filter<T>{scores, ranking, first, ranked.lists()});
  });
  ranked.sort(queue);
  return ranked;
}

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::nms
