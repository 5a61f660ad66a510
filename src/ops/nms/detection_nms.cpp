// ai.graft::DetectionNMS: from a detector's raw head to its detections, reading the head once.
#include "ops/common/contract.h"
#include "ops/nms/contract.h"
#include "ops/nms/nms_ops.h"
#include "ops/nms/rotated.h"

namespace graft::ops::nms {
namespace {

constexpr int64_t kColumns = 6;

template <class T>
class DetectionNms : public gpu::AnyDevice {
 public:
  explicit DetectionNms(const op::Attributes& attributes)
      : channelsFirst_(attributes.get("channels_first", false)),
        objectness_(attributes.get("objectness", false)),
        multiLabel_(attributes.get("multi_label", false)),
        rotated_(attributes.get("rotated", false)),
        extras_(attributes.get<int64_t>("extras", 0)),
        threshold_(checkedThreshold("score_threshold", attributes.get("score_threshold", 0.25F))) {
    checkFormatVersion(attributes);
    rules_.iouThreshold = checkedThreshold("iou_threshold", attributes.get("iou_threshold", 0.45F));
    rules_.agnostic = attributes.get("class_agnostic", false);
    rules_.maxDetections =
        checkedRows("max_detections", attributes.get<int64_t>("max_detections", 300));
    const auto topK = attributes.get<int64_t>("top_k", 0);
    if (topK < 0) op::fail("the attribute 'top_k' is ", topK, "; expected 0 (no limit) or more");
    if (extras_ < (rotated_ ? 1 : 0) || extras_ > kMaxRows) {
      op::fail("the attribute 'extras' is ", extras_, "; expected ", int{rotated_}, " to ",
               kMaxRows);
    }
    if (topK > 0) rules_.candidatesPerImage = topK;
  }

  void operator()(op::Call& call) const {
    const auto head = call.input<T>("head", {op::kAny, op::kAny, op::kAny});
    const int64_t batch = head.dim(0);
    const int64_t boxes = head.dim(channelsFirst_ ? 2 : 1);
    const int64_t channels = head.dim(channelsFirst_ ? 1 : 2);
    if (channels <= firstClass() + extras_) {
      op::fail("the input 'head' has the shape ", head.shape(), "; expected more than ",
               firstClass() + extras_, " channels on axis ", channelsFirst_ ? 1 : 2);
    }
    const float* grid =
        call.hasInput("grid") ? call.input<float>("grid", {boxes, 3}).data() : nullptr;
    const int64_t rows = rules_.maxDetections;
    const int64_t columns = kColumns + extras_;
    float* const detections = call.output<float>("detections", {batch, rows, columns}).data();
    if (gpu::serves(call)) {
      return gpu::launch(call, gpuJob(head.data(), batch, boxes, channels, grid, detections));
    }

    const int64_t boxStride = channelsFirst_ ? 1 : channels;
    const int64_t step = channelsFirst_ ? boxes : 1;
    call.parallelFor(batch, [&](int64_t image) {
      const T* values = head.data() + image * boxes * channels;
      float* out = detections + image * rows * columns;
      float* const end = out + rows * columns;
      if (boxes > 0) {
        for (const Detection& kept : detect(values, boxes, channels, grid)) {
          const Box& box = kept.corners;
          const auto label = static_cast<float>(kept.label);
          out =
              std::ranges::copy(std::array{box.x1, box.y1, box.x2, box.y2, kept.score, label}, out)
                  .out;
          for (int64_t channel = channels - extras_; channel < channels; ++channel) {
            *out++ = static_cast<float>(values[kept.box * boxStride + channel * step]);
          }
        }
      }
      std::fill(out, end, 0.0F);
    });
  }

 private:
  int64_t firstClass() const { return objectness_ ? 5 : 4; }

  PaddedJob gpuJob(gpu::Array head, int64_t batch, int64_t boxes, int64_t channels,
                   const float* grid, gpu::Array out) const {
    const int64_t boxStride = channelsFirst_ ? 1 : channels;
    const int64_t step = channelsFirst_ ? boxes : 1;
    const Search search{.lists = batch,
                        .scores = {.data = head + firstClass() * step,
                                   .listStride = boxes * channels,
                                   .boxes = boxes,
                                   .classes = channels - firstClass() - extras_,
                                   .boxStride = boxStride,
                                   .classStride = step,
                                   .objectness = objectness_ ? head + 4 * step : gpu::Array(),
                                   .threshold = threshold_,
                                   .bestClass = !multiLabel_},
                        .boxes = {.data = head,
                                  .imageStride = boxes * channels,
                                  .boxStride = boxStride,
                                  .step = step,
                                  .angle = channels - 1,
                                  .centres = !rotated_,
                                  .grid = grid},
                        .overlap = rotated_ ? Overlap::kGaussians : Overlap::kUpright,
                        .rules = rules_};
    const int64_t pitch = kColumns + extras_;
    return {.search = search,
            .boxes = {out, pitch},
            .scores = {out + 4, pitch},
            .labels = {out + 5, pitch},
            .extras = {channels - extras_, kColumns, extras_}};
  }

  std::vector<Detection> detect(const T* head, int64_t boxes, int64_t channels,
                                const float* grid) const {
    const int64_t boxStride = channelsFirst_ ? 1 : channels;
    const int64_t step = channelsFirst_ ? boxes : 1;
    Candidates candidates(boxes, channels - firstClass() - extras_, TieOrder::kBoxFirst);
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

    const auto centred = [&](const Candidate& candidate) -> RotatedBox {
      const T* values = head + candidate.box * boxStride;
      const auto at = [&](int64_t channel) { return static_cast<float>(values[channel * step]); };
      const float angle = rotated_ ? at(channels - 1) : 0;
      Box box{at(0), at(1), at(2), at(3)};
      if (grid != nullptr) box = onGrid(box, grid + int64_t{candidate.box} * 3);
      return {box.x1, box.y1, box.x2, box.y2, angle};
    };
    if (!rotated_) {
      const auto corners = [&](const Candidate& candidate) {
        const RotatedBox box = centred(candidate);
        return Box::fromCentre(box.x, box.y, box.width, box.height);
      };
      return suppress(candidates, corners, rules_);
    }
    std::vector<Detection> detections;  // their rows keep the centre and size
    for (const Candidate& kept : suppressGaussians(candidates, centred, rules_)) {
      const RotatedBox box = centred(kept);
      detections.push_back({kept, {box.x, box.y, box.width, box.height}});
    }
    return detections;
  }

  bool channelsFirst_;
  bool objectness_;
  bool multiLabel_;
  bool rotated_;
  int64_t extras_;
  float threshold_;
  Rules rules_;
};

void infer(op::Inference& in) {
  const int64_t extras = in.size("extras", 0).size;
  in.set("detections", {in.dim("head", 0),
                        in.size("max_detections", 300),
                        {extras < 0 || extras > kMaxRows ? op::kAny : kColumns + extras}});
}

template <class T>
void addFor(op::Registry& registry) {
  registry.add<DetectionNms<T>>(
      {"ai.graft"}, "DetectionNMS",
      {{op::port<T>("head", "[B,A,channels]"), op::optionalPort<float>("grid", "[A,3]")},
       {op::port<float>("detections", "[B,max_detections,6+extras]")},
       infer,
       "From a raw head to detections, as `--nms fused` writes it. The channels are cx, cy, w, h, "
       "perhaps objectness, the classes and the extras. With `grid`, rows of x, y and stride, the "
       "centre is (cx + x, cy + y) times the stride, and the size is exp(w, h) times the stride.",
       {{"channels_first", "0", "`head` is [B,channels,A]"},
        {"objectness", "0", "The fifth channel is objectness"},
        {"score_threshold", "0.25", "Compares with >"},
        {"iou_threshold", "0.45", "Compares with >"},
        {"max_detections", "300", "Rows per image, padded with 0"},
        {"top_k", "0", "Candidates per image; 0 for all"},
        {"class_agnostic", "0", "As `--agnostic`"},
        {"multi_label", "0", "As `--multi-label`"},
        {"extras", "0", "Channels after the classes, which are copied to the end of each row"},
        {"rotated", "0",
         "The last channel is an angle. Overlap is ProbIoU, and rows keep the centre and size."},
        formatVersionNote()}});
}

}  // namespace

void addDetectionNms(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::nms
