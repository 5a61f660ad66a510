// Oriented NMS by exact IoU.
#include <array>

#include "ops/nms/rotated.h"

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nms/rectangles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::nms::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

// Circles rule out nearly every pair, a vector at a time.
class KeptRectangles {
 public:
  KeptRectangles(int64_t groups, float threshold)
      : groups_(static_cast<size_t>(groups)), threshold_(threshold) {}

  bool offer(int32_t label, const RotatedBox& offered) {
    const Rectangle box = Rectangle::of(offered);
    const float radius = box.radius();
    Group& group = groups_[label];
    for (size_t i = 0; i < group.circles.size(); ++i) {
      const Circles& circles = group.circles[i];
      const auto plus = [](const Lanes& lanes, float value) HWY_ATTR {
        return hn::Add(hn::Load(kFloats, lanes.data()), hn::Set(kFloats, value));
      };
      const auto dx = plus(circles.x, -box.x);
      const auto dy = plus(circles.y, -box.y);
      const auto reach = plus(circles.radius, radius);
      const auto near = hn::Le(hn::MulAdd(dx, dx, hn::Mul(dy, dy)), hn::Mul(reach, reach));
      for (uint64_t lanes = hn::BitsFromMask(kFloats, near); lanes != 0; lanes &= lanes - 1) {
        if (group.boxes[i * kLanes + std::countr_zero(lanes)].iou(box) > threshold_) return false;
      }
    }
    const size_t lane = group.boxes.size() % kLanes;
    if (lane == 0) group.circles.emplace_back().x.fill(NAN);
    group.circles.back().x[lane] = box.x;
    group.circles.back().y[lane] = box.y;
    group.circles.back().radius[lane] = radius;
    group.boxes.push_back(box);
    return true;
  }

 private:
  using Lanes = std::array<float, kLanes>;
  struct alignas(sizeof(Lanes)) Circles {
    Lanes x, y, radius;  // an unused lane has a NaN x
  };
  struct Group {
    std::vector<Circles> circles;
    std::vector<Rectangle> boxes;
  };

  std::vector<Group> groups_;
  float threshold_;
};

std::vector<Candidate> greedyRectangles(Candidates& candidates, const RotatedSource& decode,
                                        const Rules& rules) {
  return offerInTurn<KeptRectangles>(candidates, decode, rules);
}

}  // namespace
}  // namespace graft::ops::nms::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops::nms {

std::vector<Candidate> suppressRectangles(Candidates& candidates, const RotatedSource& decode,
                                          const Rules& rules) {
  return GRAFT_SIMD_DISPATCH(greedyRectangles)(candidates, decode, rules);
}

}  // namespace graft::ops::nms
#endif
