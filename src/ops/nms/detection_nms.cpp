// ai.graft::DetectionNMS: from a detector's raw head to its detections, reading the head once.
#include "ops/nms/contract.h"
#include "ops/nms/nms_ops.h"

namespace graft::ops::nms {
namespace {

constexpr int64_t kFormatVersion = 1;
constexpr int64_t kColumns = 6;

template <class T>
class DetectionNms {
 public:
  explicit DetectionNms(const op::Attributes& attributes)
      : channelsFirst_(attributes.get("channels_first", false)),
        objectness_(attributes.get("objectness", false)),
        multiLabel_(attributes.get("multi_label", false)),
        threshold_(checkedThreshold("score_threshold", attributes.get("score_threshold", 0.25F))) {
    const int64_t version = attributes.get("format_version", kFormatVersion);
    if (version != kFormatVersion) {
      op::fail("the node has format version ", version, ", and this library reads version ",
               kFormatVersion, "; use a newer libgraft_ops");
    }
    rules_.iouThreshold = checkedThreshold("iou_threshold", attributes.get("iou_threshold", 0.45F));
    rules_.agnostic = attributes.get("class_agnostic", false);
    rules_.maxDetections =
        checkedRows("max_detections", attributes.get<int64_t>("max_detections", 300));
    const auto topK = attributes.get<int64_t>("top_k", 0);
    if (topK < 0) op::fail("the attribute 'top_k' is ", topK, "; expected 0 (no limit) or more");
    if (topK > 0) rules_.candidatesPerImage = topK;
  }

  void operator()(op::Call& call) const {
    const auto head = call.input<T>("head", {op::kAny, op::kAny, op::kAny});
    const int64_t batch = head.dim(0);
    const int64_t boxes = head.dim(channelsFirst_ ? 2 : 1);
    const int64_t channels = head.dim(channelsFirst_ ? 1 : 2);
    if (channels <= firstClass()) {
      op::fail("the input 'head' has the shape ", head.shape(), "; expected more than ",
               firstClass(), " channels on axis ", channelsFirst_ ? 1 : 2);
    }
    const float* grid =
        call.hasInput("grid") ? call.input<float>("grid", {boxes, 3}).data() : nullptr;
    const int64_t rows = rules_.maxDetections;
    float* const detections = call.output<float>("detections", {batch, rows, kColumns}).data();

    call.parallelFor(batch, [&](int64_t image) {
      float* out = detections + image * rows * kColumns;
      float* const end = out + rows * kColumns;
      if (boxes > 0) {
        for (const Detection& kept :
             detect(head.data() + image * boxes * channels, boxes, channels, grid)) {
          const Box& box = kept.corners;
          const auto label = static_cast<float>(kept.label);
          out =
              std::ranges::copy(std::array{box.x1, box.y1, box.x2, box.y2, kept.score, label}, out)
                  .out;
        }
      }
      std::fill(out, end, 0.0F);
    });
  }

 private:
  int64_t firstClass() const { return objectness_ ? 5 : 4; }

  std::vector<Detection> detect(const T* head, int64_t boxes, int64_t channels,
                                const float* grid) const {
    const int64_t boxStride = channelsFirst_ ? 1 : channels;
    const int64_t step = channelsFirst_ ? boxes : 1;
    Candidates candidates(boxes, channels - firstClass(), TieOrder::kBoxFirst);
    const ScoreMatrix<T> scores{.data = head + firstClass() * step,
                                .boxes = boxes,
                                .classes = candidates.classes(),
                                .boxStride = boxStride,
                                .classStride = step,
                                .objectness = objectness_ ? head + 4 * step : nullptr,
                                .coordinates = channelsFirst_ ? head : nullptr};
    if (multiLabel_) {
      collectAllClasses(scores, threshold_, -1, candidates);
    } else {
      collectBestClass(scores, threshold_, candidates);
    }

    const auto decode = [&](const Candidate& candidate) {
      const T* values = head + candidate.box * boxStride;
      const auto at = [&](int64_t channel) { return static_cast<float>(values[channel * step]); };
      if (grid == nullptr) return Box::fromCentre(at(0), at(1), at(2), at(3));
      const float* cell = grid + int64_t{candidate.box} * 3;
      const float stride = cell[2];
      return Box::fromCentre((at(0) + cell[0]) * stride, (at(1) + cell[1]) * stride,
                             std::exp(at(2)) * stride, std::exp(at(3)) * stride);
    };
    return suppress(candidates, decode, rules_);
  }

  bool channelsFirst_;
  bool objectness_;
  bool multiLabel_;
  float threshold_;
  Rules rules_;
};

template <class T>
void addFor(op::Registry& registry) {
  registry.add<DetectionNms<T>>(
      {"ai.graft"}, "DetectionNMS",
      {{op::port<T>("head"), op::optionalPort<float>("grid")}, {op::port<float>("detections")}});
}

}  // namespace

void addDetectionNms(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::nms
