#include "ops/nms/pairwise.h"

#include <utility>

#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nms/pairwise.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// After highway.h.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace graft::ops::nms::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

// The boxes still in play, in a fixed order. One that has left has a NaN score.
class Field {
 public:
  Field(const float* boxes, std::span<const Candidate> candidates, float offset)
      : size_(candidates.size()), offset_(offset), numbers_(size_) {
    for (auto& column : columns_) column.assign(size_ + kLanes, NAN);
    for (size_t i = 0; i < size_; ++i) {
      const float* box = boxes + int64_t{candidates[i].box} * 4;
      for (size_t k = 0; k < 4; ++k) columns_[k][i] = box[k];
      columns_[kArea][i] = (box[2] - box[0] + offset) * (box[3] - box[1] + offset);
      scores()[i] = candidates[i].score;
      numbers_[i] = candidates[i].box;
    }
  }

  size_t size() const { return size_; }
  float* scores() { return columns_[kScore].data(); }
  int32_t numberAt(size_t place) const { return numbers_[place]; }

  // Of the box at `place` with the vector from `first` on.
  HWY_INLINE auto overlaps(size_t place, size_t first, float guard) const {
    const auto one = [&](size_t k) HWY_ATTR { return hn::Set(kFloats, columns_[k][place]); };
    const auto many = [&](size_t k) HWY_ATTR { return hn::LoadU(kFloats, &columns_[k][first]); };
    const auto side = [&](size_t k) HWY_ATTR {
      const auto length = hn::Sub(hn::Min(one(k + 2), many(k + 2)), hn::Max(one(k), many(k)));
      return hn::Max(hn::Add(length, hn::Set(kFloats, offset_)), hn::Zero(kFloats));
    };
    const auto shared = hn::Mul(side(0), side(1));
    const auto total =
        hn::Add(hn::Sub(hn::Add(one(kArea), many(kArea)), shared), hn::Set(kFloats, guard));
    return hn::IfThenElseZero(hn::Gt(total, hn::Zero(kFloats)), hn::Div(shared, total));
  }

  // Closes the gaps once half of the boxes have left.
  void compact(size_t alive) {
    if (2 * alive + kLanes > size_) return;
    size_t to = 0;
    for (size_t from = 0; from < size_; ++from) {
      if (std::isnan(scores()[from])) continue;
      for (auto& column : columns_) column[to] = column[from];
      numbers_[to++] = numbers_[from];
    }
    size_ = to;
    std::fill_n(scores() + size_, kLanes, NAN);
  }

  // The first place of the highest score. Some box must be left.
  size_t best() {
    auto highest = hn::Set(kFloats, -INFINITY);
    for (size_t i = 0; i < size_; i += kLanes) {
      const auto next = hn::LoadU(kFloats, scores() + i);
      highest = hn::IfThenElse(hn::Gt(next, highest), next, highest);
    }
    highest = hn::MaxOfLanes(kFloats, highest);
    for (size_t i = 0;; i += kLanes) {
      const auto lane =
          hn::FindFirstTrue(kFloats, hn::Eq(hn::LoadU(kFloats, scores() + i), highest));
      if (lane >= 0) return i + static_cast<size_t>(lane);
    }
  }

 private:
  static constexpr size_t kArea = 4;  // the corners come first
  static constexpr size_t kScore = 5;

  size_t size_;
  float offset_;
  std::array<std::vector<float>, 6> columns_;
  std::vector<int32_t> numbers_;
};

HWY_INLINE auto decay(hn::Vec<decltype(kFloats)> iou, const SoftRules& rules) {
  const auto one = hn::Set(kFloats, 1);
  if (rules.method == SoftRules::Method::kGaussian) {
    if (hn::AllFalse(kFloats, hn::Gt(iou, hn::Zero(kFloats)))) return one;
    const auto exponent = hn::Div(hn::Mul(iou, iou), hn::Set(kFloats, -rules.sigma));
    return hn::Exp(kFloats, hn::Max(exponent, hn::Set(kFloats, -110)));
  }
  const auto hit = hn::Ge(iou, hn::Set(kFloats, rules.iouThreshold));
  const bool linear = rules.method == SoftRules::Method::kLinear;
  return hn::IfThenElse(hit, linear ? hn::Sub(one, iou) : hn::Zero(kFloats), one);
}

std::vector<Candidate> chooseSoftly(const float* boxes, std::span<const Candidate> candidates,
                                    const SoftRules& rules) {
  Field field(boxes, candidates, rules.offset);
  std::vector<Candidate> chosen;
  for (size_t alive = field.size(); alive > 0; field.compact(alive)) {
    const size_t place = field.best();
    chosen.push_back({std::exchange(field.scores()[place], NAN), field.numberAt(place), 0});
    alive = 0;
    for (size_t i = 0; i < field.size(); i += kLanes) {
      const auto scores = hn::Mul(hn::LoadU(kFloats, field.scores() + i),
                                  decay(field.overlaps(place, i, 0), rules));
      const auto stay = hn::Ge(scores, hn::Set(kFloats, rules.minScore));
      hn::StoreU(hn::IfThenElse(stay, scores, hn::Set(kFloats, NAN)), kFloats, field.scores() + i);
      alive += hn::CountTrue(kFloats, stay);
    }
  }
  return chosen;
}

std::vector<std::array<int32_t, 2>> matchAll(const float* boxes, std::span<const Candidate> ranked,
                                             float iouThreshold, float scoreThreshold) {
  Field field(boxes, ranked, 0);
  std::vector<std::array<int32_t, 2>> pairs;
  for (size_t alive = field.size(), place = 0; alive > 0;) {
    while (std::isnan(field.scores()[place])) ++place;
    if (!(std::exchange(field.scores()[place], NAN) > scoreThreshold)) break;
    --alive;
    for (size_t i = place + 1; i < field.size(); i += kLanes) {
      const auto hit =
          hn::AndNot(hn::IsNaN(hn::LoadU(kFloats, field.scores() + i)),
                     hn::Ge(field.overlaps(place, i, kMatchGuard), hn::Set(kFloats, iouThreshold)));
      for (uint64_t lanes = hn::BitsFromMask(kFloats, hit); lanes != 0; lanes &= lanes - 1) {
        const size_t other = i + static_cast<size_t>(std::countr_zero(lanes));
        pairs.push_back({field.numberAt(place), field.numberAt(other)});
        field.scores()[other] = NAN;
        --alive;
      }
    }
    const size_t before = field.size();
    field.compact(alive);
    if (field.size() < before) place = 0;
  }
  return pairs;
}

}  // namespace
}  // namespace graft::ops::nms::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops::nms {

std::vector<Candidate> suppressSoftly(const float* boxes, std::span<const float> scores,
                                      const SoftRules& rules) {
  std::vector<Candidate> candidates;
  for (size_t i = 0; i < scores.size(); ++i) {
    if (!std::isnan(scores[i])) candidates.push_back({scores[i], static_cast<int32_t>(i), 0});
  }
  return GRAFT_SIMD_DISPATCH(chooseSoftly)(boxes, candidates, rules);
}

std::vector<std::array<int32_t, 2>> match(const float* boxes, std::span<const Candidate> ranked,
                                          float iouThreshold, float scoreThreshold) {
  return GRAFT_SIMD_DISPATCH(matchAll)(boxes, ranked, iouThreshold, scoreThreshold);
}

}  // namespace graft::ops::nms
#endif
