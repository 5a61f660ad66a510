// Oriented NMS by ProbIoU.
#include <array>

#include "ops/nms/gaussian.h"
#include "ops/nms/rotated.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nms/gaussians.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::nms::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

// The Bhattacharyya distance is a term for the centres plus a logarithm for the shapes. That is not
// negative, so the first term alone rules out nearly every pair, a vector at a time.
class KeptGaussians {
 public:
  KeptGaussians(int64_t groups, float threshold)
      : groups_(static_cast<size_t>(groups)),
        threshold_(threshold),
        farApart_(threshold > 1e-3F
                      ? 0.01F - 1.01F * std::log(1 - (1 - threshold) * (1 - threshold))
                      : INFINITY) {}

  bool offer(int32_t label, const RotatedBox& offered) {
    const Gaussian box = Gaussian::of(offered);
    Group& group = groups_[label];
    for (const Block& block : group.blocks) {
      if (suppresses(block, box)) return false;
    }
    const size_t lane = group.count++ % kLanes;
    if (lane == 0) group.blocks.emplace_back().x.fill(std::numeric_limits<float>::quiet_NaN());
    Block& block = group.blocks.back();
    block.x[lane] = box.x;
    block.y[lane] = box.y;
    block.a[lane] = box.a;
    block.b[lane] = box.b;
    block.c[lane] = box.c;
    block.root[lane] = box.root;
    return true;
  }

 private:
  using Lanes = std::array<float, kLanes>;
  struct alignas(sizeof(Lanes)) Block {
    Lanes x, y, a, b, c, root;  // an unused lane has a NaN x
  };
  struct Group {
    std::vector<Block> blocks;
    size_t count = 0;
  };

  bool suppresses(const Block& block, const Gaussian& box) const {
    const auto all = [](float value) HWY_ATTR { return hn::Set(kFloats, value); };
    const auto plus = [&](const Lanes& lanes, float value)
                          HWY_ATTR { return hn::Add(hn::Load(kFloats, lanes.data()), all(value)); };
    const auto dx = plus(block.x, -box.x);
    const auto dy = plus(block.y, -box.y);
    const auto a = plus(block.a, box.a);
    const auto b = plus(block.b, box.b);
    const auto c = plus(block.c, box.c);
    const auto determinant = hn::Sub(hn::Mul(a, b), hn::Mul(c, c));
    const auto form = hn::Sub(hn::Add(hn::Mul(a, hn::Mul(dy, dy)), hn::Mul(b, hn::Mul(dx, dx))),
                              hn::Mul(hn::Add(c, c), hn::Mul(dx, dy)));
    const auto centres = hn::Div(form, hn::Mul(all(4), hn::Add(determinant, all(kProbIouGuard))));
    const auto near = hn::Or(hn::Lt(centres, all(farApart_)), hn::Lt(determinant, all(1e-3F)));
    if (hn::AllFalse(kFloats, near)) return false;

    Lanes centreTerms;
    Lanes determinants;
    hn::StoreU(hn::IfThenElse(near, centres, all(NAN)), kFloats, centreTerms.data());
    hn::StoreU(determinant, kFloats, determinants.data());
    for (size_t i = 0; i < kLanes; ++i) {
      if (std::isnan(centreTerms[i])) continue;
      if (probIou(centreTerms[i], determinants[i], block.root[i], box.root) > threshold_) {
        return true;
      }
    }
    return false;
  }

  std::vector<Group> groups_;
  float threshold_;
  float farApart_;
};

std::vector<Candidate> greedyGaussians(Candidates& candidates, const RotatedSource& decode,
                                       const Rules& rules) {
  return offerInTurn<KeptGaussians>(candidates, decode, rules);
}

}  // namespace
}  // namespace graft::ops::nms::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops::nms {

std::vector<Candidate> suppressGaussians(Candidates& candidates, const RotatedSource& decode,
                                         const Rules& rules) {
  return GRAFT_SIMD_DISPATCH(greedyGaussians)(candidates, decode, rules);
}

}  // namespace graft::ops::nms
#endif
