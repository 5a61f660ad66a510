// Greedy suppression with bit masks.
//
// One block walks a sorted list, a chunk at a time, and stops once it has kept enough. Comparing
// pairs is the work, so for a window of the list's candidates the whole GPU does that beforehand.
// Past the last window, the block compares each chunk with the kept boxes itself. Nothing launched
// depends on how many candidates there are, which only the device knows.
#include "ops/nms/gaussian.h"
#include "ops/nms/gpu_search.h"
#include "ops/nms/rectangle.h"

namespace graft::ops::nms {
inline namespace GRAFT_GPU_SPACE {
namespace {

using gpu::kThreads;

constexpr int kWord = 32;
constexpr int kWords = kThreads / kWord;  // of a chunk
constexpr int64_t kWidestWindow = 8192;
constexpr int64_t kMaxWindows = 16;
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
  int64_t start;  // of the window
  int64_t window;
  Entry<Shape>* entries;  // [lists, window]
  int32_t* beaten;        // [lists, window]: not 0 if a box that an earlier window kept overlaps it
  uint32_t* masks;        // [lists, window / kWord, window]: the earlier ones that overlap each
  Entry<Shape>* keptEntries;  // [lists, maximum]
  int32_t* seen;              // [lists, classes], if those have a limit

  GRAFT_DEVICE int64_t countOf(int64_t list) const {
    return smaller<int64_t>(ranked.ends[list] - ranked.begins[list], rules.candidatesPerImage);
  }

  GRAFT_DEVICE int32_t keptOf(int64_t list) const {
    return kept.ends[firstList + list] - kept.begins[firstList + list];
  }

  // The candidates in the window that may still be kept.
  GRAFT_DEVICE int32_t countInWindow(int64_t list) const {
    const int64_t left = keptOf(list) < maximum ? countOf(list) - start : 0;
    return static_cast<int32_t>(smaller(larger<int64_t>(left, 0), window));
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
  GRAFT_DEVICE uint32_t maskOf(const Entry<Shape>* better, int64_t count,
                               const Entry<Shape>& own) const {
    uint32_t bits = 0;
    for (int j = 0; j < smaller<int64_t>(count, kWord); ++j) {
      if (suppresses(better[j], own)) bits |= 1U << j;
    }
    return bits;
  }
};

template <class Shape>
struct Decode {
  Chunk<Shape> chunk;

  GRAFT_DEVICE void operator()(int64_t i) const {
    const int64_t list = i / chunk.window;
    if (i % chunk.window >= chunk.countInWindow(list)) return;
    chunk.entries[i] = chunk.entryAt(list, chunk.start + i % chunk.window);
    chunk.beaten[i] = 0;
  }
};

// An item compares one candidate with a word of the window's, and with a share of the kept boxes.
template <class Shape>
struct Compare {
  Chunk<Shape> chunk;
  int32_t lanes;

  GRAFT_DEVICE void operator()(int64_t thread) const {
    const int64_t list = thread / lanes;
    const int32_t count = chunk.countInWindow(list);
    const auto words = static_cast<int32_t>(ceilDiv(count, kWord));
    const int32_t kept = chunk.keptOf(list);
    const Entry<Shape>* entries = chunk.entries + list * chunk.window;
    uint32_t* masks = chunk.masks + list * chunk.window * (chunk.window / kWord);
    for (auto item = static_cast<int32_t>(thread % lanes); item < words * count; item += lanes) {
      const int32_t i = item % count;
      const int32_t word = item / count;
      const Entry<Shape> own = entries[i];
      if (word * kWord <= i) {
        masks[word * chunk.window + i] =
            chunk.maskOf(entries + word * kWord, i - word * kWord, own);
      }
      for (int32_t other = word; other < kept; other += words) {
        if (!chunk.suppresses(chunk.keptEntries[list * chunk.maximum + other], own)) continue;
        gpu::addAtomically(chunk.beaten[list * chunk.window + i], 1);
        break;
      }
    }
  }
};

template <class Shape>
struct Walk {
  static constexpr int kResident = 3;

  // A bit for each candidate of a chunk.
  using Bits = std::array<uint32_t, kWords>;

  struct Shared {
    gpu::PerBlock<Entry<Shape>> chunk, tile;
    // [word][candidate]: the earlier ones of the chunk that overlap it.
    std::array<gpu::PerBlock<uint32_t>, kWords> masks;
    gpu::PerBlock<bool> alive;
    Bits undecided, chosen;
    std::array<uint32_t, kWidestWindow / kWord> keptInWindow;
  };

  Chunk<Shape> chunk;
  // It goes on past its window.
  bool last;

  GRAFT_DEVICE void operator()(const gpu::Block& block, Shared& shared) const {
    const int64_t list = block.number;
    const int64_t count = last ? chunk.countOf(list) - chunk.start : chunk.countInWindow(list);
    int32_t* seen = chunk.seen == nullptr ? nullptr : chunk.seen + list * chunk.classes;
    if (seen != nullptr && chunk.start == 0) {
      block.step([&](int thread) {
        for (int64_t i = thread; i < chunk.classes; i += kThreads) seen[i] = 0;
      });
    }
    const int32_t begin = chunk.kept.begins[chunk.firstList + list];
    int32_t total = chunk.keptOf(list);
    for (int64_t first = 0; first < count && total < chunk.maximum; first += kThreads) {
      const auto size = static_cast<int>(smaller<int64_t>(count - first, kThreads));
      const bool inWindow = first < chunk.window;
      block.step([&](int thread) {
        if (thread < kWords) shared.undecided[thread] = shared.chosen[thread] = 0;
        if (thread >= size) return;
        shared.chunk[thread] = inWindow ? chunk.entries[list * chunk.window + first + thread]
                                        : chunk.entryAt(list, chunk.start + first + thread);
      });
      block.step([&](int thread) {
        shared.alive[thread] = thread < size && withinLimit(shared, thread, seen);
        if (inWindow && shared.alive[thread]) readMasks(list, first, thread, shared);
      });
      if (!inWindow) makeMasks(block, shared, total);
      choose(block, shared);
      block.step([&](int thread) {
        if (inWindow && thread < kWords) {
          shared.keptInWindow[first / kWord + thread] = shared.chosen[thread];
        }
        if (seen != nullptr && thread < size) {
          gpu::addAtomically(seen[shared.chunk[thread].label], 1);
        }
        const int32_t place = total + countBefore(shared.chosen, thread);
        if (!has(shared.chosen, thread) || place >= chunk.maximum) return;
        chunk.keptEntries[list * chunk.maximum + place] = shared.chunk[thread];
        chunk.kept.keys[begin + place] = chunk.keyAt(list, chunk.start + first + thread);
      });
      total += countBefore(shared.chosen, kThreads);
    }
    block.step([&](int thread) {
      const auto kept = static_cast<int32_t>(smaller<int64_t>(total, chunk.maximum));
      if (thread == 0) chunk.kept.ends[chunk.firstList + list] = begin + kept;
    });
  }

  GRAFT_DEVICE static bool has(const Bits& bits, int i) {
    return (bits[i / kWord] >> i % kWord & 1) != 0;
  }

  GRAFT_DEVICE static void flip(Bits& bits, int i) {
    gpu::flipAtomically(bits[i / kWord], 1U << i % kWord);
  }

  GRAFT_DEVICE static int countBefore(const Bits& bits, int end) {
    int count = end % kWord == 0 ? 0 : gpu::countBits(bits[end / kWord] << (kWord - end % kWord));
    for (int word = 0; word < end / kWord; ++word) count += gpu::countBits(bits[word]);
    return count;
  }

  GRAFT_DEVICE bool withinLimit(const Shared& shared, int thread, const int32_t* seen) const {
    if (seen == nullptr) return true;
    const int32_t label = shared.chunk[thread].label;
    int64_t before = seen[label];
    for (int j = 0; j < thread; ++j) before += shared.chunk[j].label == label ? 1 : 0;
    return before < chunk.rules.candidatesPerClass;
  }

  GRAFT_DEVICE void readMasks(int64_t list, int64_t first, int thread, Shared& shared) const {
    const uint32_t* own =
        chunk.masks + list * chunk.window * (chunk.window / kWord) + first + thread;
    uint32_t hits = chunk.beaten[list * chunk.window + first + thread];
    // The loads of two chunks' words overlap.
    for (int64_t word = 0; word < first / kWord; word += int64_t{2} * kWords) {
      GRAFT_UNROLL
      for (int i = 0; i < 2 * kWords; ++i) {
        const int64_t which = smaller(word + i, first / kWord - 1);
        hits |= own[which * chunk.window] & shared.keptInWindow[which];
      }
    }
    shared.alive[thread] = hits == 0;
    GRAFT_UNROLL
    for (int word = 0; word < kWords; ++word) {
      shared.masks[word][thread] =
          word * kWord < thread ? own[(first / kWord + word) * chunk.window] : 0;
    }
  }

  GRAFT_DEVICE void makeMasks(const gpu::Block& block, Shared& shared, int32_t total) const {
    for (int32_t first = 0; first < total; first += kThreads) {
      const int size = smaller(total - first, int{kThreads});
      block.step([&](int thread) {
        if (thread < size) {
          shared.tile[thread] = chunk.keptEntries[block.number * chunk.maximum + first + thread];
        }
      });
      block.step([&](int thread) {
        for (int j = 0; j < size && shared.alive[thread]; ++j) {
          if (chunk.suppresses(shared.tile[j], shared.chunk[thread])) shared.alive[thread] = false;
        }
      });
    }
    block.step([&](int thread) {
      for (int first = 0; first < kThreads && shared.alive[thread]; first += kWord) {
        shared.masks[first / kWord][thread] =
            chunk.maskOf(&shared.chunk[first], thread - first, shared.chunk[thread]);
      }
    });
  }

  // In rounds. A candidate is out once a chosen one overlaps it, and chosen once all that overlap
  // it are out. Each round decides at least the first that is left, and a few usually decide all.
  GRAFT_DEVICE static void choose(const gpu::Block& block, Shared& shared) {
    enum class Verdict : uint8_t { kNone, kOut, kChosen };
    gpu::Local<Verdict> verdict{};
    block.step([&](int thread) {
      if (shared.alive[thread]) flip(shared.undecided, thread);
    });
    while (countBefore(shared.undecided, kThreads) > 0) {
      block.step([&](int thread) {
        verdict[thread] = Verdict::kNone;
        if (!has(shared.undecided, thread)) return;
        uint32_t hits = 0;
        uint32_t waits = 0;
        GRAFT_UNROLL
        for (int word = 0; word < kWords; ++word) {
          hits |= shared.masks[word][thread] & shared.chosen[word];
          waits |= shared.masks[word][thread] & shared.undecided[word];
        }
        if (hits != 0 || waits == 0) verdict[thread] = hits != 0 ? Verdict::kOut : Verdict::kChosen;
      });
      block.step([&](int thread) {
        if (verdict[thread] != Verdict::kNone) flip(shared.undecided, thread);
        if (verdict[thread] == Verdict::kChosen) flip(shared.chosen, thread);
      });
    }
  }
};

int64_t maxEntering(const Search& search) {
  return smaller(capacityOf(search.scores), search.rules.candidatesPerImage);
}

int64_t maxKept(const Search& search) {
  return smaller(maxEntering(search), search.rules.maxDetections);
}

// A search that keeps few boxes seldom reads far.
int64_t likelyReach(const Search& search) {
  return smaller(maxEntering(search), 16 * maxKept(search));
}

// Many lists fill the GPU without a window.
int64_t windowFor(const Search& search, int64_t lists) {
  int64_t window = smaller(roundUp(likelyReach(search), kThreads), kWidestWindow);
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
  const auto beaten = queue.scratch<int32_t>(lists * window);
  const auto masks = queue.scratch<uint32_t>(lists * window * window / kWord);
  const auto seen = limited ? queue.scratch<int32_t>(lists * classes) : nullptr;
  Chunk<Shape> chunk{.reader = {search.boxes},
                     .rules = search.rules,
                     .ranking = rankingOf(search.scores),
                     .firstList = firstList,
                     .ranked = ranked,
                     .kept = kept,
                     .maximum = maxKept(search),
                     .classes = classes,
                     .start = 0,
                     .window = window,
                     .entries = entries.get(),
                     .beaten = beaten.get(),
                     .masks = masks.get(),
                     .keptEntries = entries.get() + lists * window,
                     .seen = seen.get()};
  const auto lanes = static_cast<int32_t>(gpu::lanesFor(lists, window * window / kWord));
  const int64_t windows =
      window == 0 ? 1 : smaller(ceilDiv(likelyReach(search), window), kMaxWindows);
  for (int64_t i = 0; i < windows; ++i, chunk.start += window) {
    gpu::forEach(queue, lists * window, Decode<Shape>{chunk});
    gpu::forEach(queue, lists * lanes, Compare<Shape>{chunk, lanes});
    gpu::forEachBlock(queue, lists, Walk<Shape>{chunk, i == windows - 1});
  }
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
