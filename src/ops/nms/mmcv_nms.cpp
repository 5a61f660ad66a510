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

class HardNms : public gpu::AnyDevice {
 public:
  explicit HardNms(const op::Attributes& attributes) {
    rules_.iouThreshold = readIou(attributes);
    rules_.areaOffset = rules_.intersectionOffset = rules_.widestGap = readOffset(attributes);
    rules_.anyOrder = false;
  }

  void operator()(op::Call& call) const {
    Floats floats(call, "boxes");
    const auto boxes = floats.input("boxes", {op::kAny, 4});
    const auto scores = floats.input("scores", {boxes.dim(0)});
    const auto output = [&](int64_t rows) {
      return call.output<int64_t>("indices", {rows}).data();
    };
    if (gpu::serves(call)) {
      const Search search = searchInEachClass(boxes.array, scores.array, {1, 1, scores.size()}, 4,
                                              std::nullopt, rules_);
      return gpu::launch(call, ListJob{search, 1, output});
    }
    Candidates candidates = candidatesOf(scores.data(), scores.size(), std::nullopt);
    const auto kept = suppress(
        candidates, [&](const Candidate& c) { return widen(boxes.data() + int64_t{c.box} * 4); },
        rules_);
    std::ranges::transform(kept, output(std::ssize(kept)), &Detection::box);
  }

 private:
  Rules rules_;
};

class SoftNms : public gpu::AnyDevice {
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
    Floats floats(call, "boxes");
    const auto boxes = floats.input("boxes", {op::kAny, 4});
    const auto scores = floats.input("scores", {boxes.dim(0)});
    if (scores.size() > INT32_MAX) {
      op::fail("there are ", scores.size(), " boxes; the limit is 2^31");
    }
    if (gpu::serves(call)) {
      const auto outputs = [&](int64_t rows) {
        return SoftJob::Outputs{floats.output("dets", {rows, 5}).array,
                                call.output<int64_t>("indices", {rows}).data()};
      };
      return gpu::launch(call, SoftJob{boxes.array, scores.array, scores.size(), rules_, outputs});
    }
    const auto chosen =
        suppressSoftly(boxes.data(), {scores.data(), static_cast<size_t>(scores.size())}, rules_);
    float* dets = floats.output("dets", {std::ssize(chosen), 5}).data();
    int64_t* indices = call.output<int64_t>("indices", {std::ssize(chosen)}).data();
    for (const Candidate& one : chosen) {
      dets = std::copy_n(boxes.data() + int64_t{one.box} * 4, 4, dets);
      *dets++ = one.score;
      *indices++ = one.box;
    }
    floats.finish();
  }

 private:
  SoftRules rules_;
};

template <class T>
void addFor(op::Registry& registry) {
  const std::vector inputs = {op::port<T>("boxes", "[N,4]"), op::port<T>("scores", "[N]")};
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
       {op::port<T>("dets", "[K,5]"), indices},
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

}  // namespace

void addMmcvNms(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::nms
