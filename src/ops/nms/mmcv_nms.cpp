// MMCV's NonMaxSuppression and SoftNonMaxSuppression, on the boxes of one image and class.
#include "ops/common/contract.h"
#include "ops/nms/contract.h"
#include "ops/nms/nms_ops.h"
#include "ops/nms/pairwise.h"

namespace graft::ops::nms {
namespace {

float readOffset(const op::Attributes& attributes) {
  return static_cast<float>(checkedRange("offset", attributes.require<int64_t>("offset"), 0, 1));
}

float readIou(const op::Attributes& attributes) {
  return checkedThreshold("iou_threshold", attributes.require<float>("iou_threshold"));
}

class HardNms {
 public:
  explicit HardNms(const op::Attributes& attributes) {
    rules_.iouThreshold = readIou(attributes);
    rules_.areaOffset = rules_.intersectionOffset = rules_.widestGap = readOffset(attributes);
    rules_.anyOrder = false;
  }

  void operator()(op::Call& call) const {
    const auto boxes = call.input<float>("boxes", {op::kAny, 4});
    const auto scores = call.input<float>("scores", {boxes.dim(0)});
    Candidates candidates = candidatesOf(scores.data(), scores.size(), std::nullopt);
    const auto kept = suppress(
        candidates, [&](const Candidate& c) { return widen(boxes.data() + int64_t{c.box} * 4); },
        rules_);
    std::ranges::transform(kept, call.output<int64_t>("indices", {std::ssize(kept)}).data(),
                           &Detection::box);
  }

 private:
  Rules rules_;
};

class SoftNms {
 public:
  explicit SoftNms(const op::Attributes& attributes)
      : rules_{static_cast<SoftRules::Method>(
                   checkedRange("method", attributes.require<int64_t>("method"), 0, 2)),
               readIou(attributes), attributes.require<float>("sigma"),
               checkedScore("min_score", attributes.require<float>("min_score")),
               readOffset(attributes)} {
    if (rules_.method == SoftRules::Method::kGaussian && !(rules_.sigma > 0)) {
      op::fail("the attribute 'sigma' is ", rules_.sigma, "; expected over 0");
    }
  }

  void operator()(op::Call& call) const {
    const auto boxes = call.input<float>("boxes", {op::kAny, 4});
    const auto scores = call.input<float>("scores", {boxes.dim(0)});
    if (scores.size() > INT32_MAX) {
      op::fail("there are ", scores.size(), " boxes; the limit is 2^31");
    }
    const auto chosen =
        suppressSoftly(boxes.data(), {scores.data(), static_cast<size_t>(scores.size())}, rules_);
    float* dets = call.output<float>("dets", {std::ssize(chosen), 5}).data();
    int64_t* indices = call.output<int64_t>("indices", {std::ssize(chosen)}).data();
    for (const Candidate& one : chosen) {
      dets = std::copy_n(boxes.data() + int64_t{one.box} * 4, 4, dets);
      *dets++ = one.score;
      *indices++ = one.box;
    }
  }

 private:
  SoftRules rules_;
};

}  // namespace

void addMmcvNms(op::Registry& registry) {
  const std::vector inputs = {op::port<float>("boxes", "[N,4]"), op::port<float>("scores", "[N]")};
  const op::Port indices = op::port<int64_t>("indices", "[K]");
  const op::AttributeNote offset = {"offset", "", "0 or 1, which is added to every side"};
  registry.add<HardNms>({"mmcv"}, "NonMaxSuppression",
                        {inputs,
                         {indices},
                         [](op::Inference& in) { in.set("indices", {op::Dim{}}); },
                         "The kept boxes, best first. An inverted box overlaps nothing.",
                         {{"iou_threshold", "", "Compares with >"}, offset}});
  registry.add<SoftNms>(
      {"mmcv"}, "SoftNonMaxSuppression",
      {inputs,
       {op::port<float>("dets", "[K,5]"), indices},
       [](op::Inference& in) {
         in.set("dets", {{}, {5}});
         in.set("indices", {op::Dim{}});
       },
       "Chooses the best box that is left, and lowers the scores of the rest, until none is left.",
       {{"method", "", "A score is multiplied by 0 (0) or 1 - IoU (1), or by exp(-IoU²/sigma) (2)"},
        {"iou_threshold", "", "Methods 0 and 1 apply from here on"},
        {"sigma", "", "For method 2"},
        {"min_score", "", "A box below it leaves, unless it is the first choice"},
        offset}});
}

}  // namespace graft::ops::nms
