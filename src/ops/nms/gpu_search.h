// The steps of a search on the GPU.
#pragma once

#include "ops/gpu/sort.h"
#include "ops/nms/box.h"
#include "ops/nms/gpu.h"

namespace graft::ops::nms {
inline namespace GRAFT_GPU_SPACE {

/// Reads the boxes of a search.
struct BoxReader {
  Boxes boxes;

  GRAFT_DEVICE float number(int64_t list, const Candidate& candidate, int64_t which) const {
    return boxes
        .data[list / boxes.listsPerImage * boxes.imageStride + candidate.box * boxes.boxStride +
              candidate.label * boxes.labelStride + which * boxes.step];
  }

  /// The four numbers that an output has of it.
  GRAFT_DEVICE Box box(int64_t list, const Candidate& candidate) const {
    const auto at = [&](int64_t which) { return number(list, candidate, which); };
    Box raw{at(0), at(1), at(2), at(3)};
    if (boxes.grid != nullptr) raw = onGrid(raw, boxes.grid + int64_t{candidate.box} * 3);
    if (!boxes.anchors) return decode(raw, boxes.centres);
    const gpu::Array anchor =
        boxes.anchors + (list * boxes.anchorStride + int64_t{candidate.box} * 4);
    return decode(raw, {anchor[0], anchor[1], anchor[2], anchor[3]}, boxes.centres);
  }

  GRAFT_DEVICE RotatedBox rotated(int64_t list, const Candidate& candidate) const {
    const Box b = box(list, candidate);
    const float angle = number(list, candidate, boxes.angle);
    return boxes.turnsCorners ? RotatedBox::fromCorners(b, angle)
                              : RotatedBox{b.x1, b.y1, b.x2, b.y2, angle};
  }
};

/// An upright box, ready to be compared. Its arithmetic is that of the CPU's vectors.
struct Upright {
  Box box;
  float area;

  GRAFT_DEVICE static Upright of(const Box& corners, const Rules& rules) {
    return {rules.anyOrder ? corners.ordered() : corners,
            corners.area(rules.anyOrder, rules.areaOffset)};
  }

  GRAFT_DEVICE float iou(const Upright& other, const Rules& rules) const {
    const float width = smaller(box.x2, other.box.x2) - larger(box.x1, other.box.x1);
    const float height = smaller(box.y2, other.box.y2) - larger(box.y1, other.box.y1);
    if (!(width >= -rules.widestGap && height >= -rules.widestGap)) return 0;
    const float shared = (width + rules.intersectionOffset) * (height + rules.intersectionOffset);
    const float total = area + other.area - shared + rules.unionGuard;
    return total > 0 ? shared / total : 0;
  }
};

/// Room for `count` lists of up to `capacity` keys, which start empty. Throws beyond 2^31 in all.
class KeyLists {
 public:
  KeyLists(const gpu::Queue& queue, int64_t count, int64_t capacity);

  const gpu::Lists& lists() const { return lists_; }
  void sort(const gpu::Queue& queue);

 private:
  gpu::Scratch<uint64_t> keys_;
  gpu::Scratch<int32_t> bounds_;
  gpu::Lists lists_;
};

GRAFT_DEVICE inline void append(const gpu::Lists& lists, int64_t list, uint64_t key) {
  lists.keys[gpu::addAtomically(lists.ends[list], 1)] = key;
}

inline Ranking rankingOf(const Scores& scores) {
  return {scores.boxes, scores.classes, scores.order};
}

/// The most candidates of a list.
inline int64_t capacityOf(const Scores& scores) {
  return scores.boxes * (scores.bestClass ? 1 : scores.classes);
}

/// The candidates of `count` lists from `first` on, best first.
KeyLists rank(const gpu::Queue& queue, const Scores& scores, int64_t first, int64_t count);

/// The kept candidates of each list of a search, best first.
KeyLists suppressAll(const gpu::Queue& queue, const Search& search);

/// The same, from all its lists as rank() gives them.
KeyLists suppressAll(const gpu::Queue& queue, const Search& search, const KeyLists& ranked);

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::nms
