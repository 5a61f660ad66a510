// Greedy suppression with bit masks.
//
// One block walks a sorted list, a chunk at a time, and stops once it has kept enough. Comparing
// pairs is the work, so for the list's first candidates, its window, the whole GPU does that
// beforehand. Past the window, the block compares each chunk with the kept boxes itself. Nothing
// launched depends on how many candidates there are, which only the device knows.
#include "ops/nms/gaussian.h"
#include "ops/nms/gpu_search.h"
#include "ops/nms/rectangle.h"

namespace graft::ops::nms {
inline namespace GRAFT_GPU_SPACE {
namespace {

using gpu::kThreads;

constexpr int kWord = 64;
constexpr int kWords = kThreads / kWord;  // of a chunk
constexpr int64_t kWidestWindow = 8192;
constexpr int64_t kMaxMaskBits = int64_t{1} << 29;
constexpr int64_t kMaxKeys = int64_t{1} << 24;  // that are ranked at a time

struct UprightShape {
  Upright upright;

  GRAFT_DEVICE static UprightShape of(const BoxReader& reader, int64_t list, const Candidate& one,
                                      const Rules& rules) {
    return {Upright::of(reader.box(list, one), rules)};
  }

  GRAFT_DEVICE float iou(const UprightShape& other, const Rules& rules) const {
    return upright.iou(other.upright, rules);
  }
};

struct RectangleShape {
  Rectangle box;
  float radius;

  GRAFT_DEVICE static RectangleShape of(const BoxReader& reader, int64_t list, const Candidate& one,
                                        const Rules& /*rules*/) {
    const Rectangle box = Rectangle::of(reader.rotated(list, one));
    return {box, box.radius()};
  }

  GRAFT_DEVICE float iou(const RectangleShape& other, const Rules& /*rules*/) const {
    const float dx = box.x - other.box.x;
    const float dy = box.y - other.box.y;
    const float reach = radius + other.radius;
    return dx * dx + dy * dy <= reach * reach ? box.iou(other.box) : 0;
  }
};

struct GaussianShape {
  Gaussian gaussian;

  GRAFT_DEVICE static GaussianShape of(const BoxReader& reader, int64_t list, const Candidate& one,
                                       const Rules& /*rules*/) {
    return {Gaussian::of(reader.rotated(list, one))};
  }

  GRAFT_DEVICE float iou(const GaussianShape& other, const Rules& /*rules*/) const {
    return gaussian.iou(other.gaussian);
  }
};

template <class Shape>
struct Entry {
  Shape shape;
  int32_t label;
};

// The lists that are ranked together, and their memory.
template <class Shape>
struct Chunk {
  BoxReader reader;
  Rules rules;
  Ranking ranking;
  int64_t firstList;
  gpu::Lists ranked;
  gpu::Lists kept;  // of the whole search
  int64_t maximum;  // kept boxes of a list
  int64_t classes;
  int64_t window;
  Entry<Shape>* entries;      // [lists, window]
  uint64_t* masks;            // [lists, window / kWord, window]: the earlier ones that overlap each
  Entry<Shape>* keptEntries;  // [lists, most]
  int32_t* seen;              // [lists, classes], if those have a limit

  GRAFT_DEVICE int64_t countOf(int64_t list) const {
    return smaller<int64_t>(ranked.ends[list] - ranked.begins[list], rules.candidatesPerImage);
  }

  GRAFT_DEVICE uint64_t keyAt(int64_t list, int64_t i) const {
    return ranked.keys[ranked.begins[list] + i];
  }

  GRAFT_DEVICE Entry<Shape> entryAt(int64_t list, int64_t i) const {
    const Candidate one = ranking.candidateOf(keyAt(list, i));
    return {Shape::of(reader, firstList + list, one, rules), one.label};
  }

  GRAFT_DEVICE bool suppresses(const Entry<Shape>& better, const Entry<Shape>& other) const {
    return (rules.agnostic || better.label == other.label) &&
           better.shape.iou(other.shape, rules) > rules.iouThreshold;
  }

  // A bit for each of up to kWord better ones.
  GRAFT_DEVICE uint64_t maskOf(const Entry<Shape>* better, int64_t count,
                               const Entry<Shape>& own) const {
    uint64_t bits = 0;
    for (int j = 0; j < smaller<int64_t>(count, kWord); ++j) {
      if (suppresses(better[j], own)) bits |= uint64_t{1} << j;
    }
    return bits;
  }
};

template <class Shape>
struct Decode {
  Chunk<Shape> chunk;

  GRAFT_DEVICE void operator()(int64_t i) const {
    const int64_t list = i / chunk.window;
    if (i % chunk.window < chunk.countOf(list)) {
      chunk.entries[i] = chunk.entryAt(list, i % chunk.window);
    }
  }
};

template <class Shape>
struct Compare {
  Chunk<Shape> chunk;

  GRAFT_DEVICE void operator()(int64_t at) const {
    const int64_t i = at % chunk.window;
    const int64_t first = at / chunk.window * kWord % chunk.window;
    const int64_t list = at / chunk.window * kWord / chunk.window;
    if (first > i || i >= chunk.countOf(list)) return;
    const Entry<Shape>* entries = chunk.entries + list * chunk.window;
    const Entry<Shape> own = entries[i];
    chunk.masks[at] = chunk.maskOf(entries + first, i - first, own);
  }
};

template <class Shape>
struct Walk {
  struct Shared {
    gpu::PerBlock<Entry<Shape>> chunk, tile;
    // The earlier ones of the chunk that overlap each.
    gpu::PerBlock<std::array<uint64_t, kWords>> masks;
    // Among the kept boxes; negative once a candidate is out.
    gpu::PerBlock<int32_t> places;
    std::array<uint64_t, kWidestWindow / kWord> keptInWindow;
    int32_t total;
  };

  Chunk<Shape> chunk;

  GRAFT_DEVICE void operator()(const gpu::Block& block, Shared& shared) const {
    const int64_t list = block.number;
    const int64_t count = chunk.countOf(list);
    int32_t* seen = chunk.seen == nullptr ? nullptr : chunk.seen + list * chunk.classes;
    block.step([&](int thread) {
      if (thread == 0) shared.total = 0;
      for (int64_t i = thread; seen != nullptr && i < chunk.classes; i += kThreads) seen[i] = 0;
    });
    const int32_t begin = chunk.kept.begins[chunk.firstList + list];
    for (int64_t first = 0; first < count && shared.total < chunk.maximum; first += kThreads) {
      const auto size = static_cast<int>(smaller<int64_t>(count - first, kThreads));
      block.step([&](int thread) {
        if (thread < size) shared.chunk[thread] = chunk.entryAt(list, first + thread);
      });
      block.step([&](int thread) {
        shared.places[thread] = thread < size && withinLimit(shared, thread, seen) ? 0 : -1;
        shared.masks[thread] = {};
      });
      first < chunk.window ? readMasks(block, shared, first) : makeMasks(block, shared);
      block.step([&](int thread) {
        if (thread == 0) choose(shared, first);
      });
      block.step([&](int thread) {
        if (seen != nullptr && thread < size) {
          gpu::addAtomically(seen[shared.chunk[thread].label], 1);
        }
        const int32_t place = shared.places[thread];
        if (place < 0 || place >= chunk.maximum) return;
        chunk.keptEntries[list * chunk.maximum + place] = shared.chunk[thread];
        chunk.kept.keys[begin + place] = chunk.keyAt(list, first + thread);
      });
    }
    block.step([&](int thread) {
      const auto total = static_cast<int32_t>(smaller<int64_t>(shared.total, chunk.maximum));
      if (thread == 0) chunk.kept.ends[chunk.firstList + list] = begin + total;
    });
  }

  GRAFT_DEVICE bool withinLimit(const Shared& shared, int thread, const int32_t* seen) const {
    if (seen == nullptr) return true;
    const int32_t label = shared.chunk[thread].label;
    int64_t before = seen[label];
    for (int j = 0; j < thread; ++j) before += shared.chunk[j].label == label ? 1 : 0;
    return before < chunk.rules.candidatesPerClass;
  }

  GRAFT_DEVICE void readMasks(const gpu::Block& block, Shared& shared, int64_t first) const {
    block.step([&](int thread) {
      if (shared.places[thread] < 0) return;
      const int64_t words = chunk.window / kWord;
      const uint64_t* own = chunk.masks + block.number * words * chunk.window + first + thread;
      uint64_t hits = 0;
      for (int64_t word = 0; word < first / kWord; ++word) {
        hits |= own[word * chunk.window] & shared.keptInWindow[word];
      }
      if (hits != 0) shared.places[thread] = -1;
      for (int word = 0; word <= thread / kWord; ++word) {
        shared.masks[thread][word] = own[(first / kWord + word) * chunk.window];
      }
    });
  }

  GRAFT_DEVICE void makeMasks(const gpu::Block& block, Shared& shared) const {
    const int32_t total = shared.total;
    for (int32_t first = 0; first < total; first += kThreads) {
      const int size = smaller(total - first, int{kThreads});
      block.step([&](int thread) {
        if (thread < size) {
          shared.tile[thread] = chunk.keptEntries[block.number * chunk.maximum + first + thread];
        }
      });
      block.step([&](int thread) {
        for (int j = 0; j < size && shared.places[thread] >= 0; ++j) {
          if (chunk.suppresses(shared.tile[j], shared.chunk[thread])) shared.places[thread] = -1;
        }
      });
    }
    block.step([&](int thread) {
      for (int first = 0; first < thread && shared.places[thread] >= 0; first += kWord) {
        shared.masks[thread][first / kWord] =
            chunk.maskOf(&shared.chunk[first], thread - first, shared.chunk[thread]);
      }
    });
  }

  // The one serial part: a few operations on registers for each candidate.
  GRAFT_DEVICE void choose(Shared& shared, int64_t first) const {
    std::array<uint64_t, kWords> chosen{};
    int32_t total = shared.total;
    GRAFT_UNROLL
    for (int word = 0; word < kWords; ++word) {
      for (int bit = 0; bit < kWord; ++bit) {
        const int j = word * kWord + bit;
        uint64_t hits = 0;
        GRAFT_UNROLL
        for (int k = 0; k <= word; ++k) hits |= shared.masks[j][k] & chosen[k];
        const bool keep = shared.places[j] >= 0 && hits == 0;
        chosen[word] |= uint64_t{keep} << bit;
        shared.places[j] = keep ? total++ : -1;
      }
      if (first < chunk.window) shared.keptInWindow[first / kWord + word] = chosen[word];
    }
    shared.total = total;
  }
};

int64_t maxEntering(const Search& search) {
  return smaller(capacityOf(search.scores), search.rules.candidatesPerImage);
}

int64_t maxKept(const Search& search) {
  return smaller(maxEntering(search), search.rules.maxDetections);
}

// A search that keeps few boxes seldom reads far, and many lists fill the GPU without a window.
int64_t windowFor(const Search& search, int64_t lists) {
  const int64_t wanted = smaller(maxEntering(search), 16 * maxKept(search));
  int64_t window = smaller(roundUp(wanted, kThreads), kWidestWindow);
  while (lists * window * window > kMaxMaskBits) window -= kThreads;
  return window > kThreads ? window : 0;
}

template <class Shape>
void suppressAs(const gpu::Queue& queue, const Search& search, int64_t firstList,
                const gpu::Lists& ranked, const gpu::Lists& kept) {
  const int64_t lists = ranked.count;
  const int64_t window = windowFor(search, lists);
  const int64_t classes = search.scores.classes;
  const bool limited = search.rules.candidatesPerClass < search.scores.boxes;
  const auto entries = queue.scratch<Entry<Shape>>(lists * (window + maxKept(search)));
  const auto masks = queue.scratch<uint64_t>(lists * window * window / kWord);
  const auto seen = limited ? queue.scratch<int32_t>(lists * classes) : nullptr;
  const Chunk<Shape> chunk{.reader = {search.boxes},
                           .rules = search.rules,
                           .ranking = rankingOf(search.scores),
                           .firstList = firstList,
                           .ranked = ranked,
                           .kept = kept,
                           .maximum = maxKept(search),
                           .classes = classes,
                           .window = window,
                           .entries = entries.get(),
                           .masks = masks.get(),
                           .keptEntries = entries.get() + lists * window,
                           .seen = seen.get()};
  gpu::forEach(queue, lists * window, Decode<Shape>{chunk});
  gpu::forEach(queue, lists * window * window / kWord, Compare<Shape>{chunk});
  gpu::forEachBlock(queue, lists, Walk<Shape>{chunk});
}

void suppressChunk(const gpu::Queue& queue, const Search& search, int64_t firstList,
                   const gpu::Lists& ranked, const gpu::Lists& kept) {
  constexpr std::array kByOverlap = {suppressAs<UprightShape>, suppressAs<RectangleShape>,
                                     suppressAs<GaussianShape>};
  kByOverlap.at(static_cast<size_t>(search.overlap))(queue, search, firstList, ranked, kept);
}

}  // namespace

KeyLists suppressAll(const gpu::Queue& queue, const Search& search) {
  KeyLists kept(queue, search.lists, maxKept(search));
  if (kept.lists().capacity == 0) return kept;
  const int64_t step = larger<int64_t>(kMaxKeys / capacityOf(search.scores), 1);
  for (int64_t first = 0; first < search.lists; first += step) {
    const KeyLists ranked = rank(queue, search.scores, first, smaller(step, search.lists - first));
    suppressChunk(queue, search, first, ranked.lists(), kept.lists());
  }
  return kept;
}

KeyLists suppressAll(const gpu::Queue& queue, const Search& search, const KeyLists& ranked) {
  KeyLists kept(queue, search.lists, maxKept(search));
  suppressChunk(queue, search, 0, ranked.lists(), kept.lists());
  return kept;
}

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::nms
