// The ops that take scores [B,C,N] and list indices by image and class: the standard
// NonMaxSuppression, and MMDeploy's NMSRotated and NMSMatch.
#include "ops/common/contract.h"
#include "ops/nms/contract.h"
#include "ops/nms/nms_ops.h"
#include "ops/nms/pairwise.h"
#include "ops/nms/rotated.h"

namespace graft::ops::nms {
namespace {

// The tensors of a call, whose boxes are `width` numbers.
struct Selection {
  Selection(op::Call& current, int64_t numbers)
      : call(current),
        width(numbers),
        floats(call, "scores"),
        scores(floats.input("scores", {op::kAny, op::kAny, op::kAny})),
        boxes(floats.input("boxes", {scores.dim(0), scores.dim(2), width})) {}

  Search search(std::optional<float> threshold, const Rules& rules) const {
    return searchInEachClass(boxes.array, scores.array, scores.shape(), width, threshold, rules);
  }

  // Allocates the output, given its rows.
  auto output(int64_t columns) const {
    return [this, columns](int64_t rows) {
      return call.output<int64_t>("selected", {rows, columns}).data();
    };
  }

  op::Call& call;
  int64_t width;
  Floats floats;
  FloatTensor<const float> scores;
  FloatTensor<const float> boxes;
};

// `select(boxes, scores, count)` gives the rest of each row for one image and class.
template <size_t kIndices, class Select>
void listRows(const Selection& in, const Select& select) {
  const int64_t classes = in.scores.dim(1);
  const int64_t count = in.scores.dim(2);
  std::vector<std::vector<std::array<int32_t, kIndices>>> lists(
      static_cast<size_t>(in.scores.size() / std::max<int64_t>(count, 1)));
  parallelRanges(in.call, std::ssize(lists), grainFor(16 * count),
                 [&](int64_t first, int64_t size) {
                   for (int64_t i = first; i < first + size; ++i) {
                     lists[i] = select(in.boxes.data() + i / classes * count * in.width,
                                       in.scores.data() + i * count, count);
                   }
                 });
  int64_t rows = 0;
  for (const auto& list : lists) rows += std::ssize(list);
  int64_t* out = in.output(2 + int64_t{kIndices})(rows);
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

float singleNumber(const op::Call& call, const char* name) {
  return call.inputIs<Half>(name) ? static_cast<float>(singleValue<Half>(call, name))
                                  : singleValue<float>(call, name);
}

class StandardNms : public gpu::AnyDevice {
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
    const Selection in(call, 4);
    if (gpu::serves(call)) {
      Search search = in.search(threshold, rules);
      search.boxes.centres = centres_;
      return gpu::launch(call, ListJob{search, 3, in.output(3)});
    }
    listRows<1>(in, [&](const float* boxes, const float* scores, int64_t count) {
      if (const auto few = loneCandidate(scores, count, threshold);
          few && rules.maxDetections > 0) {
        return *few;
      }
      Candidates candidates = candidatesOf(scores, count, threshold);
      const auto box = [&](const Candidate& candidate) {
        return decode(widen(boxes + int64_t{candidate.box} * 4), centres_);
      };
      return boxesOf(suppress(candidates, box, rules));
    });
  }

 private:
  bool centres_;
};

class RotatedNms : public gpu::AnyDevice {
 public:
  explicit RotatedNms(const op::Attributes& attributes)
      : threshold_(checkedScore("score_threshold", attributes.require<float>("score_threshold"))) {
    rules_.iouThreshold =
        checkedThreshold("iou_threshold", attributes.require<float>("iou_threshold"));
  }

  void operator()(op::Call& call) const {
    const Selection in(call, 5);
    if (gpu::serves(call)) {
      return gpu::launch(call, ListJob{in.search(threshold_, rules_), 3, in.output(3)});
    }
    listRows<1>(in, [&](const float* boxes, const float* scores, int64_t count) {
      Candidates candidates = candidatesOf(scores, count, threshold_);
      const auto decode = [&](const Candidate& c) { return rotatedAt(boxes + int64_t{c.box} * 5); };
      return boxesOf(suppressRectangles(candidates, decode, rules_));
    });
  }

 private:
  float threshold_;
  Rules rules_;
};

class MatchNms : public gpu::AnyDevice {
 public:
  explicit MatchNms(const op::Attributes& /*attributes*/) {}

  void operator()(op::Call& call) const {
    const float iou = singleNumber(call, "iou_threshold");
    const float threshold = singleNumber(call, "score_threshold");
    const Selection in(call, 4);
    if (gpu::serves(call)) {
      const Rules rules{
          .iouThreshold = justBelow(iou), .unionGuard = kMatchGuard, .anyOrder = false};
      return gpu::launch(call, MatchJob{in.search(std::nullopt, rules), threshold, in.output(4)});
    }
    listRows<2>(in, [&](const float* boxes, const float* scores, int64_t count) {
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

op::Port onHost(op::Port port) {
  port.onHost = true;
  return port;
}

template <class T>
void addFor(op::Registry& registry) {
  const op::Port boxes = op::port<T>("boxes", "[B,N,4]");
  const op::Port scores = op::port<T>("scores", "[B,C,N]");
  registry.add<StandardNms>(
      {"ai.graft"}, "NonMaxSuppression",
      {{boxes, scores, onHost(op::optionalPort<int64_t>("max_output_boxes_per_class", "[1]")),
        onHost(op::optionalPort<float>("iou_threshold", "[1]")),
        onHost(op::optionalPort<float>("score_threshold", "[1]"))},
       {op::port<int64_t>("selected", "[K,3]")},
       infer<3>,
       "The standard op of opset 11, as `--fuse` writes it.",
       {{"center_point_box", "0", "0 for corners, 1 for centres"}, formatVersionNote()}});
  registry.add<RotatedNms>(
      {"mmdeploy"}, "NMSRotated",
      {{op::port<T>("boxes", "[B,N,5]"), scores},
       {op::port<int64_t>("selected", "[K,3]")},
       infer<3>,
       "NMS in each class by the exact IoU of rotated boxes. A row is image, class and box.",
       {{"iou_threshold", "", "Compares with >"}, {"score_threshold", "", "Compares with >"}}});
  registry.add<MatchNms>(
      {"mmdeploy"}, "NMSMatch",
      {{boxes, scores, onHost(op::port<T>("iou_threshold", "[1]")),
        onHost(op::port<T>("score_threshold", "[1]"))},
       {op::port<int64_t>("selected", "[K,4]")},
       infer<4>,
       "A row of image, class, keeper and box for each box that NMS suppresses, if the keeper "
       "scores above the threshold. IoU compares with >=."});
}

}  // namespace

void addSelectingNms(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::nms
