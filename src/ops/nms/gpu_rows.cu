// The outputs of a search.
#include "ops/nms/gpu_search.h"

namespace graft::ops::nms {
namespace {

using gpu::kThreads;

struct WritePadded {
  PaddedJob job;
  Ranking ranking;
  gpu::Lists kept;

  GRAFT_DEVICE void operator()(int64_t row) const {
    const int64_t list = row / job.search.rules.maxDetections;
    const int64_t place = row % job.search.rules.maxDetections;
    const int32_t count = kept.ends[list] - kept.begins[list];
    if (place == 0 && job.counts != nullptr) job.counts[list] = count;
    const bool real = place < count;
    const Candidate one =
        real ? ranking.candidateOf(kept.keys[kept.begins[list] + place]) : Candidate{};
    const BoxReader reader{job.search.boxes};
    const Box box = real ? reader.box(list, one) : Box{};
    const gpu::Array numbers = job.boxes.data + row * job.boxes.pitch;
    const auto set = [&](int i, float value) {
      numbers.set(i, job.clip ? smaller(1.0F, larger(0.0F, value)) : value);
    };
    set(0, box.x1);
    set(1, box.y1);
    set(2, box.x2);
    set(3, box.y2);
    for (int64_t i = 0; i < job.extras.count; ++i) {
      numbers.set(job.extras.to + i, real ? reader.number(list, one, job.extras.from + i) : 0);
    }
    job.scores.data.set(row * job.scores.pitch,
                        real && job.logits ? 1 / (1 + expf(-one.score)) : one.score);
    job.labels.data.setInteger(row * job.labels.pitch, real ? one.label : job.labels.padding);
    if (!job.indices.data) return;
    job.indices.data.setInteger(
        row * job.indices.pitch,
        real ? one.box + one.label * job.indexPerLabel : job.indices.padding);
  }
};

void run(const gpu::Queue& queue, const PaddedJob& job) {
  if (job.search.lists == 0) return;
  const Ranking ranking = rankingOf(job.search.scores);
  const KeyLists kept = suppressAll(queue, job.search);
  gpu::forEach(queue, job.search.lists * job.search.rules.maxDetections,
               WritePadded{job, ranking, kept.lists()});
}

// The keys of all lists, one after another.
struct Rows {
  using Shared = gpu::PerBlock<int32_t>;

  struct Row {
    int64_t list;
    uint64_t key;
  };

  gpu::Lists lists;
  int32_t* totals;  // of each list and those before it

  GRAFT_DEVICE void operator()(const gpu::Block& block, Shared& sums) const {
    int32_t before = 0;
    for (int64_t first = 0; first < lists.count; first += kThreads) {
      block.step([&](int thread) {
        const int64_t list = first + thread;
        sums[thread] = list < lists.count ? lists.ends[list] - lists.begins[list] : 0;
      });
      gpu::scan(block, sums, kThreads, [](int32_t a, int32_t b) { return a + b; });
      block.step([&](int thread) {
        if (first + thread < lists.count) totals[first + thread] = before + sums[thread];
      });
      before += sums[kThreads - 1];
    }
  }

  GRAFT_DEVICE int64_t total() const { return totals[lists.count - 1]; }

  GRAFT_DEVICE Row at(int64_t row) const {
    int64_t low = 0;
    for (int64_t high = lists.count - 1; low < high;) {
      const int64_t middle = (low + high) / 2;
      if (totals[middle] > row) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return {low, lists.keys[lists.ends[low] - (totals[low] - row)]};
  }
};

// Launches make(rows, output) for each row. Unless their number is given, this waits for it.
template <class Make>
void writeRows(const gpu::Queue& queue, const gpu::Lists& lists, const RowOutput& output,
               int64_t count, const Make& make) {
  const auto totals = queue.scratch<int32_t>(lists.count);
  const Rows rows{lists, totals.get()};
  gpu::forEachBlock(queue, 1, rows);
  if (count < 0) count = gpu::download(queue, totals.get() + lists.count - 1);
  gpu::forEach(queue, count, make(rows, output(count)));
}

struct WriteList {
  Rows rows;
  gpu::Array out;
  Ranking ranking;
  int64_t listsPerImage;
  int columns;

  GRAFT_DEVICE void operator()(int64_t row) const {
    std::array<int64_t, 3> values = {-1, -1, -1};
    if (rows.total() > 0) {
      const auto [list, key] = rows.at(smaller(row, rows.total() - 1));
      const Candidate one = ranking.candidateOf(key);
      values = {list / listsPerImage, list % listsPerImage + one.label, one.box};
    }
    GRAFT_UNROLL
    for (int i = 0; i < 3; ++i) {
      if (i + columns >= 3) out.setInteger((row + 1) * columns - 3 + i, values[i]);
    }
  }
};

void run(const gpu::Queue& queue, const ListJob& job) {
  if (job.search.lists == 0) return static_cast<void>(job.output(0));
  const Ranking ranking = rankingOf(job.search.scores);
  const KeyLists kept = suppressAll(queue, job.search);
  writeRows(queue, kept.lists(), job.output, job.rows, [&](const Rows& rows, gpu::Array out) {
    return WriteList{rows, out, ranking, job.search.boxes.listsPerImage, job.columns};
  });
}

// A pair is a key of the keeper's place among the kept, then the other's among all candidates.
struct Pairs {
  Ranking ranking;
  gpu::Lists ranked, kept;
  int bits;

  GRAFT_DEVICE Candidate at(const gpu::Lists& lists, int64_t list, uint64_t place) const {
    return ranking.candidateOf(lists.keys[lists.begins[list] + place]);
  }
};

struct FindKeepers {
  Pairs pairs;
  Search search;
  float threshold;
  gpu::Lists found;

  GRAFT_DEVICE void operator()(int64_t i) const {
    const int64_t list = i / search.scores.boxes;
    if (i >= pairs.ranked.ends[list]) return;
    const auto uprightOf = [&](const Candidate& one) {
      return Upright::of(BoxReader{search.boxes}.box(list, one), search.rules);
    };
    const uint64_t key = pairs.ranked.keys[i];
    const Upright own = uprightOf(pairs.ranking.candidateOf(key));
    const int32_t begin = pairs.kept.begins[list];
    for (int32_t at = begin; at < pairs.kept.ends[list] && pairs.kept.keys[at] < key; ++at) {
      const Candidate keeper = pairs.ranking.candidateOf(pairs.kept.keys[at]);
      if (!(keeper.score > threshold)) return;
      if (!(uprightOf(keeper).iou(own, search.rules) > search.rules.iouThreshold)) continue;
      const auto place = static_cast<uint64_t>(i - pairs.ranked.begins[list]);
      return append(found, list, static_cast<uint64_t>(at - begin) << pairs.bits | place);
    }
  }
};

struct WritePairs {
  Rows rows;
  gpu::Array out;
  Pairs pairs;
  int64_t listsPerImage;

  GRAFT_DEVICE void operator()(int64_t row) const {
    const auto [list, key] = rows.at(row);
    const uint64_t keeper = key >> pairs.bits;
    out.setInteger(4 * row, list / listsPerImage);
    out.setInteger(4 * row + 1, list % listsPerImage);
    out.setInteger(4 * row + 2, pairs.at(pairs.kept, list, keeper).box);
    out.setInteger(4 * row + 3, pairs.at(pairs.ranked, list, key - (keeper << pairs.bits)).box);
  }
};

void run(const gpu::Queue& queue, const MatchJob& job) {
  const Search& search = job.search;
  if (search.lists == 0) return static_cast<void>(job.output(0));
  const KeyLists ranked = rank(queue, search.scores, 0, search.lists);
  const KeyLists kept = suppressAll(queue, search, ranked);
  const Pairs pairs{rankingOf(search.scores), ranked.lists(), kept.lists(),
                    larger(Ranking::bitsFor(search.scores.boxes), 1)};
  KeyLists found(queue, search.lists, search.scores.boxes);
  gpu::forEach(queue, found.lists().capacity,
               FindKeepers{pairs, search, job.threshold, found.lists()});
  found.sort(queue);
  writeRows(queue, found.lists(), job.output, -1, [&](const Rows& rows, gpu::Array out) {
    return WritePairs{rows, out, pairs, search.boxes.listsPerImage};
  });
}

}  // namespace
}  // namespace graft::ops::nms

GRAFT_GPU_JOB(nms, PaddedJob)
GRAFT_GPU_JOB(nms, ListJob)
GRAFT_GPU_JOB(nms, MatchJob)
