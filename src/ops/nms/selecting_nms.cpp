// The ops that take scores [B,C,N] and list indices by image and class: the standard
// NonMaxSuppression, and MMDeploy's NMSRotated and NMSMatch.
#include "ops/common/contract.h"
#include "ops/nms/contract.h"
#include "ops/nms/nms_ops.h"
#include "ops/nms/pairwise.h"
#include "ops/nms/rotated.h"

namespace graft::ops::nms {
namespace {

// `select(boxes, scores, count)` gives the rest of each row for one image and class.
template <size_t kIndices, class Select>
void listRows(op::Call& call, int64_t width, const Select& select) {
  const auto scores = call.input<float>("scores", {op::kAny, op::kAny, op::kAny});
  const int64_t classes = scores.dim(1);
  const int64_t count = scores.dim(2);
  const auto boxes = call.input<float>("boxes", {scores.dim(0), count, width});
  std::vector<std::vector<std::array<int32_t, kIndices>>> lists(
      static_cast<size_t>(scores.size() / std::max<int64_t>(count, 1)));
  parallelRanges(call, std::ssize(lists), grainFor(16 * count), [&](int64_t first, int64_t size) {
    for (int64_t i = first; i < first + size; ++i) {
      lists[i] =
          select(boxes.data() + i / classes * count * width, scores.data() + i * count, count);
    }
  });
  int64_t rows = 0;
  for (const auto& list : lists) rows += std::ssize(list);
  int64_t* out = call.output<int64_t>("selected", {rows, 2 + int64_t{kIndices}}).data();
  for (int64_t i = 0; i < std::ssize(lists); ++i) {
    for (const auto& indices : lists[i]) {
      *out++ = i / classes;
      *out++ = i % classes;
      out = std::ranges::copy(indices, out).out;
    }
  }
}

template <class Kept>
std::vector<std::array<int32_t, 1>> boxesOf(const std::vector<Kept>& kept) {
  std::vector<std::array<int32_t, 1>> rows(kept.size());
  std::ranges::transform(kept, rows.begin(), [](const Kept& one) { return std::array{one.box}; });
  return rows;
}

// The result for a short class with at most one candidate, which most classes are.
std::optional<std::vector<std::array<int32_t, 1>>> loneCandidate(const float* scores, int64_t count,
                                                                 std::optional<float> threshold) {
  if (!threshold || count > 256) return std::nullopt;
  std::vector<std::array<int32_t, 1>> rows;
  for (int32_t box = 0; box < count; ++box) {
    if (!(scores[box] > *threshold)) continue;
    if (!rows.empty()) return std::nullopt;
    rows.push_back({box});
  }
  return rows;
}

template <class T>
T singleValue(const op::Call& call, const char* name) {
  const auto tensor = call.input<T>(name);
  if (tensor.size() != 1) {
    op::fail("the input '", name, "' has the shape ", tensor.shape(), "; expected one element");
  }
  return *tensor.data();
}

class StandardNms {
 public:
  explicit StandardNms(const op::Attributes& attributes)
      : centres_(attributes.get("center_point_box", false)) {
    checkFormatVersion(attributes);
  }

  void operator()(op::Call& call) const {
    const auto given = [&]<class T>(const char* name, T) {
      return call.hasInput(name) ? std::optional(singleValue<T>(call, name)) : std::nullopt;
    };
    const Rules rules{.iouThreshold = given("iou_threshold", 0.0F).value_or(0),
                      .anyOrder = !centres_,
                      .maxDetections = std::max<int64_t>(
                          given("max_output_boxes_per_class", int64_t{}).value_or(0), 0)};
    if (!(rules.iouThreshold >= 0 && rules.iouThreshold <= 1)) {
      op::fail("the input 'iou_threshold' is ", rules.iouThreshold, "; expected 0 to 1");
    }
    const std::optional<float> threshold = given("score_threshold", 0.0F);
    listRows<1>(call, 4, [&](const float* boxes, const float* scores, int64_t count) {
      if (const auto few = loneCandidate(scores, count, threshold);
          few && rules.maxDetections > 0) {
        return *few;
      }
      Candidates candidates = candidatesOf(scores, count, threshold);
      const auto decode = [&](const Candidate& candidate) {
        const Box raw = widen(boxes + int64_t{candidate.box} * 4);
        return centres_ ? Box::fromCentre(raw.x1, raw.y1, raw.x2, raw.y2) : raw;
      };
      return boxesOf(suppress(candidates, decode, rules));
    });
  }

 private:
  bool centres_;
};

class RotatedNms {
 public:
  explicit RotatedNms(const op::Attributes& attributes)
      : threshold_(checkedScore("score_threshold", attributes.require<float>("score_threshold"))) {
    rules_.iouThreshold =
        checkedThreshold("iou_threshold", attributes.require<float>("iou_threshold"));
  }

  void operator()(op::Call& call) const {
    listRows<1>(call, 5, [&](const float* boxes, const float* scores, int64_t count) {
      Candidates candidates = candidatesOf(scores, count, threshold_);
      const auto decode = [&](const Candidate& c) { return rotatedAt(boxes + int64_t{c.box} * 5); };
      return boxesOf(suppressRectangles(candidates, decode, rules_));
    });
  }

 private:
  float threshold_;
  Rules rules_;
};

class MatchNms {
 public:
  explicit MatchNms(const op::Attributes& /*attributes*/) {}

  void operator()(op::Call& call) const {
    const auto iou = singleValue<float>(call, "iou_threshold");
    const auto threshold = singleValue<float>(call, "score_threshold");
    listRows<2>(call, 4, [&](const float* boxes, const float* scores, int64_t count) {
      Candidates candidates = candidatesOf(scores, count, std::nullopt);
      std::vector<Candidate> ranked;
      std::array<Candidate, Candidates::kChunk> chunk;
      while (const size_t size = candidates.next(chunk)) {
        ranked.insert(ranked.end(), chunk.begin(), chunk.begin() + size);
      }
      return match(boxes, ranked, iou, threshold);
    });
  }
};

template <int64_t kColumns>
void infer(op::Inference& in) {
  in.set("selected", {{}, {kColumns}});
}

}  // namespace

void addSelectingNms(op::Registry& registry) {
  const op::Port boxes = op::port<float>("boxes", "[B,N,4]");
  const op::Port scores = op::port<float>("scores", "[B,C,N]");
  registry.add<StandardNms>(
      {"ai.graft"}, "NonMaxSuppression",
      {{boxes, scores, op::optionalPort<int64_t>("max_output_boxes_per_class", "[1]"),
        op::optionalPort<float>("iou_threshold", "[1]"),
        op::optionalPort<float>("score_threshold", "[1]")},
       {op::port<int64_t>("selected", "[K,3]")},
       infer<3>,
       "The standard op of opset 11, as `--fuse` writes it.",
       {{"center_point_box", "0", "0 for corners, 1 for centres"}, formatVersionNote()}});
  registry.add<RotatedNms>(
      {"mmdeploy"}, "NMSRotated",
      {{op::port<float>("boxes", "[B,N,5]"), scores},
       {op::port<int64_t>("selected", "[K,3]")},
       infer<3>,
       "NMS in each class by the exact IoU of rotated boxes. A row is image, class and box.",
       {{"iou_threshold", "", "Compares with >"}, {"score_threshold", "", "Compares with >"}}});
  registry.add<MatchNms>(
      {"mmdeploy"}, "NMSMatch",
      {{boxes, scores, op::port<float>("iou_threshold", "[1]"),
        op::port<float>("score_threshold", "[1]")},
       {op::port<int64_t>("selected", "[K,4]")},
       infer<4>,
       "A row of image, class, keeper and box for each box that NMS suppresses, if the keeper "
       "scores above the threshold. IoU compares with >=."});
}

}  // namespace graft::ops::nms
