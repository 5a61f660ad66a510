#include "ops/nms/suppress.h"

#include <array>

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nms/suppress.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::nms::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr auto kLanes = static_cast<int32_t>(hn::MaxLanes(kFloats));
constexpr int32_t kNone = -1;

// The boxes kept so far. Each group has a chain of blocks, one vector per coordinate, in the
// order of keeping: the best boxes suppress the most, so a search tends to end in the first block.
class Kept {
 public:
  Kept(int64_t groups, const Rules& rules) : chains_(static_cast<size_t>(groups)), rules_(rules) {
    blocks_.reserve(32);
  }

  // Keeps the box unless one of its group suppresses it.
  HWY_INLINE bool offer(int32_t group, const Box& corners) {
    const Box box = rules_.anyOrder ? corners.ordered() : corners;
    const float area = corners.area(rules_.anyOrder, rules_.areaOffset);
    Chain& chain = chains_[group];
    for (int32_t at = chain.first; at != kNone; at = blocks_[at].next) {
      if (suppresses(blocks_[at], box, area)) return false;
    }
    if (chain.usedInLast == kLanes) extend(chain);
    Block& block = blocks_[chain.last];
    const int32_t lane = chain.usedInLast++;
    block.x1[lane] = box.x1;
    block.y1[lane] = box.y1;
    block.x2[lane] = box.x2;
    block.y2[lane] = box.y2;
    block.area[lane] = area;
    return true;
  }

 private:
  struct alignas(sizeof(float) * kLanes) Block {
    std::array<float, kLanes> x1, y1, x2, y2, area;  // an unused lane has a NaN area
    int32_t next;
  };

  struct Chain {
    int32_t first = kNone;
    int32_t last = kNone;
    int32_t usedInLast = kLanes;
  };

  void extend(Chain& chain) {
    const auto index = static_cast<int32_t>(blocks_.size());
    Block& block = blocks_.emplace_back();
    block.area.fill(std::numeric_limits<float>::quiet_NaN());
    block.next = kNone;
    (chain.last == kNone ? chain.first : blocks_[chain.last].next) = index;
    chain.last = index;
    chain.usedInLast = 0;
  }

  // A true division, so that a pair right at the threshold is decided as ORT and torchvision do.
  HWY_INLINE bool suppresses(const Block& block, const Box& box, float area) const {
    const auto all = [](float value) HWY_ATTR { return hn::Set(kFloats, value); };
    const auto load = [](const auto& lanes) HWY_ATTR { return hn::Load(kFloats, lanes.data()); };
    const auto zero = hn::Zero(kFloats);
    const auto width =
        hn::Sub(hn::Min(load(block.x2), all(box.x2)), hn::Max(load(block.x1), all(box.x1)));
    const auto height =
        hn::Sub(hn::Min(load(block.y2), all(box.y2)), hn::Max(load(block.y1), all(box.y1)));
    const auto offset = all(rules_.intersectionOffset);
    const auto shared = hn::Mul(hn::Add(width, offset), hn::Add(height, offset));
    const auto total = hn::Sub(hn::Add(load(block.area), all(area)), shared);
    const auto minimum = all(-rules_.widestGap);
    const auto meet =
        hn::And(hn::And(hn::Ge(width, minimum), hn::Ge(height, minimum)), hn::Gt(total, zero));
    const auto iou = hn::IfThenElseZero(meet, hn::Div(shared, total));
    return !hn::AllFalse(kFloats, hn::Gt(iou, all(rules_.iouThreshold)));
  }

  std::vector<Chain> chains_;
  std::vector<Block> blocks_;
  Rules rules_;
};

std::vector<Detection> greedy(Candidates& candidates, const BoxSource& source, const Rules& rules) {
  std::vector<Detection> detections;
  std::array<Candidate, Candidates::kChunk> chunk;
  std::array<Box, Candidates::kChunk> boxes;
  size_t count = candidates.next(chunk);
  if (count == 0 || rules.maxDetections == 0) return detections;

  detections.reserve(static_cast<size_t>(std::min<int64_t>(rules.maxDetections, 512)));
  Kept kept(rules.agnostic ? 1 : candidates.classes(), rules);
  const bool capped = rules.candidatesPerClass != kUnlimited;
  std::vector<int64_t> seenInClass(capped ? static_cast<size_t>(candidates.classes()) : 0);
  int64_t seen = 0;
  for (; count > 0; count = candidates.next(chunk)) {
    source.decode({chunk.data(), count}, boxes.data());
    for (size_t i = 0; i < count; ++i) {
      const Candidate& candidate = chunk[i];
      if (seen++ == rules.candidatesPerImage) return detections;
      if (capped && seenInClass[candidate.label]++ >= rules.candidatesPerClass) continue;
      if (!kept.offer(rules.agnostic ? 0 : candidate.label, boxes[i])) continue;
      detections.push_back({candidate, boxes[i]});
      if (std::ssize(detections) == rules.maxDetections) return detections;
    }
  }
  return detections;
}

}  // namespace
}  // namespace graft::ops::nms::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops::nms {

std::vector<Detection> suppress(Candidates& candidates, const BoxSource& boxes,
                                const Rules& rules) {
  return GRAFT_SIMD_DISPATCH(greedy)(candidates, boxes, rules);
}

}  // namespace graft::ops::nms
#endif
