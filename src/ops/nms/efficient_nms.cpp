// TensorRT's EfficientNMS_TRT and EfficientNMS_ONNX_TRT, and TensorRT-YOLO's EfficientIdxNMS_TRT
// and EfficientRotatedNMS_TRT.
#include "ops/nms/contract.h"
#include "ops/nms/nms_ops.h"
#include "ops/nms/rotated.h"

namespace graft::ops::nms {
namespace {

constexpr int64_t kCandidatesPerImage = 5000;
constexpr int64_t kRotatedCandidatesPerImage = 2000;

// The plugins compare with >=, for scores and for IoU.
struct Settings {
  Settings(const op::Attributes& attributes, int64_t rows)
      : threshold(checkedThreshold("score_threshold", attributes.get("score_threshold", 0.5F))) {
    const float iou = checkedThreshold("iou_threshold", attributes.get("iou_threshold", 0.5F));
    rules.iouThreshold = justBelow(iou);
    rules.candidatesPerImage = kCandidatesPerImage;
    rules.maxDetections = rows;
  }

  float threshold;
  int64_t background = -1;
  bool centres = false;
  Rules rules;
};

template <class T, int64_t kWidth>
Search gpuSearch(const PluginInputs<T, kWidth>& in, const Settings& settings) {
  Search search = in.search(justBelow(settings.threshold), settings.background, TieOrder::kBoxFirst,
                            settings.rules);
  search.boxes.centres = settings.centres;
  search.boxes.turnsCorners = true;
  if (kWidth == 5) search.overlap = Overlap::kGaussians;
  return search;
}

// `anchors` is null, or holds those of this image.
template <class T, int64_t kWidth>
std::vector<Detection> detect(const PluginInputs<T, kWidth>& in, const T* anchors, int64_t image,
                              const Settings& settings) {
  Candidates candidates =
      in.candidates(image, justBelow(settings.threshold), settings.background, TieOrder::kBoxFirst);
  const auto box = [&](const Candidate& candidate) {
    const Box raw = in.box(image, candidate);
    if (anchors == nullptr) return decode(raw, settings.centres);
    return decode(raw, widen(anchors + int64_t{candidate.box} * 4), settings.centres);
  };
  if constexpr (kWidth == 4) return suppress(candidates, box, settings.rules);
  const auto rotated = [&](const Candidate& candidate) {
    const auto angle = static_cast<float>(in.numbers(image, candidate)[kWidth - 1]);
    return RotatedBox::fromCorners(box(candidate), angle);
  };
  std::vector<Detection> detections;
  for (const Candidate& kept : suppressGaussians(candidates, rotated, settings.rules)) {
    detections.push_back({kept, box(kept)});
  }
  return detections;
}

template <class T, bool kWithIndices, int64_t kWidth = 4>
class EfficientNms : public gpu::AnyDevice {
 public:
  explicit EfficientNms(const op::Attributes& attributes)
      : settings_(attributes, checkedRows("max_output_boxes",
                                          attributes.get<int64_t>("max_output_boxes", 100))),
        logits_(attributes.get("score_activation", false)) {
    settings_.background = attributes.get<int64_t>("background_class", -1);
    settings_.rules.agnostic = attributes.get("class_agnostic", false);
    const auto coding = attributes.get<int64_t>("box_coding", 0);
    if (coding != 0 && coding != 1) {
      op::fail("the attribute 'box_coding' is ", coding, "; expected 0 (corners) or 1 (centres)");
    }
    settings_.centres = coding == 1;
    if (kWidth == 5) settings_.rules.candidatesPerImage = kRotatedCandidatesPerImage;
    if (logits_) {
      const float probability = std::min(settings_.threshold, 1.0F);
      settings_.threshold = std::log(probability / (1 - probability));
    }
  }

  void operator()(op::Call& call) const {
    const PluginInputs<T, kWidth> in(call);
    const T* anchors = nullptr;
    int64_t anchorStride = 0;
    if (call.hasInput("anchors")) {
      const auto tensor = call.input<T>("anchors", {op::kAny, in.count(), 4});
      if (tensor.dim(0) != 1 && tensor.dim(0) != in.batch()) {
        op::fail("the input 'anchors' has the shape ", tensor.shape(),
                 "; expected a batch of 1 or ", in.batch());
      }
      anchors = tensor.data();
      anchorStride = tensor.dim(0) == 1 ? 0 : in.count() * 4;
    }
    const int64_t rows = settings_.rules.maxDetections;
    const PluginOutputs<T, int32_t, kWidth> out(call, {in.batch(), 1}, rows, 0);
    int32_t* indices = nullptr;
    if constexpr (kWithIndices) {
      indices = call.output<int32_t>("detection_indices", {in.batch(), rows}).data();
    }
    if (gpu::serves(call)) {
      PaddedJob job = out.job(gpuSearch(in, settings_));
      job.search.boxes.anchors = anchors;
      job.search.boxes.anchorStride = anchorStride;
      job.indices = {indices, 1};
      job.logits = logits_;
      return gpu::launch(call, job);
    }
    call.parallelFor(in.batch(), [&](int64_t image) {
      auto detections = detect(in, anchors + image * anchorStride, image, settings_);
      if (logits_) {
        for (Detection& detection : detections) {
          detection.score = 1 / (1 + std::exp(-detection.score));
        }
      }
      out.write(image, detections);
      for (int64_t row = 0; kWidth == 5 && row < std::ssize(detections); ++row) {
        out.angle(image, row) = in.numbers(image, detections[row])[kWidth - 1];
      }
      if constexpr (kWithIndices) {
        int32_t* padding =
            std::ranges::transform(detections, indices + image * rows, &Detection::box).out;
        std::fill(padding, indices + (image + 1) * rows, 0);
      }
    });
  }

 private:
  Settings settings_;
  bool logits_;
};

template <class T>
class EfficientNmsOnnx : public gpu::AnyDevice {
 public:
  explicit EfficientNmsOnnx(const op::Attributes& attributes)
      : settings_(attributes, checkedRows(kRows, attributes.require<int64_t>(kRows))) {
    settings_.centres = attributes.get("center_point_box", false);
  }

  void operator()(op::Call& call) const {
    const PluginInputs<T> in(call);
    const int64_t rows = checkedProduct(in.batch(), settings_.rules.maxDetections).value_or(-1);
    if (rows < 0) op::fail("a batch of ", in.batch(), " images is too large");
    const auto selected = call.output<int32_t>("selected_indices", {rows, 3});
    if (gpu::serves(call)) {
      return gpu::launch(call, ListJob{gpuSearch(in, settings_), 3,
                                       [&](int64_t) { return selected.data(); }, rows});
    }
    std::vector<std::vector<Detection>> images(static_cast<size_t>(in.batch()));
    call.parallelFor(in.batch(), [&](int64_t image) {
      images[image] = detect<T>(in, nullptr, image, settings_);
    });

    // The real rows of all images come first, and the last of them fills the rest.
    int32_t* out = selected.data();
    std::array<int32_t, 3> row = {-1, -1, -1};
    for (size_t image = 0; image < images.size(); ++image) {
      for (const Detection& detection : images[image]) {
        row = {static_cast<int32_t>(image), detection.label, detection.box};
        out = std::ranges::copy(row, out).out;
      }
    }
    while (out != selected.data() + rows * 3) out = std::ranges::copy(row, out).out;
  }

 private:
  static constexpr const char* kRows = "max_output_boxes_per_class";  // and per image
  Settings settings_;
};

template <bool kWithIndices, int64_t kWidth>
void infer(op::Inference& in) {
  const op::Dim batch = in.dim("scores", 0);
  const op::Dim rows = in.size("max_output_boxes", 100);
  in.set("num_detections", {batch, {1}});
  in.set("detection_boxes", {batch, rows, {kWidth}});
  in.set("detection_scores", {batch, rows});
  in.set("detection_classes", {batch, rows});
  if (kWithIndices) in.set("detection_indices", {batch, rows});
}

template <class T, bool kWithIndices, int64_t kWidth>
void addPadded(op::Registry& registry, const char* name, const char* summary) {
  op::Signature signature = pluginSignature<T, int32_t>("[B,1]", std::to_string(kWidth));
  signature.inputs.push_back(op::optionalPort<T>("anchors", "[B or 1,N,4]"));
  if (kWithIndices) signature.outputs.push_back(op::port<int32_t>("detection_indices", "[B,K]"));
  signature.infer = infer<kWithIndices, kWidth>;
  signature.summary = summary;
  signature.attributes = {{"score_threshold", "0.5", "Compares with >="},
                          {"iou_threshold", "0.5", "Compares with >="},
                          {"max_output_boxes", "100", "K"},
                          {"background_class", "-1", "A class to leave out"},
                          {"score_activation", "0", "The scores are logits"},
                          {"box_coding", "0", "0 for corners, 1 for centres"},
                          {"class_agnostic", "0", "A box suppresses those of every class"}};
  registry.add<EfficientNms<T, kWithIndices, kWidth>>({"", "TRT"}, name, signature);
}

template <class T>
void addFor(op::Registry& registry) {
  addPadded<T, false, 4>(
      registry, "EfficientNMS_TRT",
      "TensorRT's NMS over the best 5000 pairs of box and class in an image. Boxes come out as "
      "corners, and all padding is 0. Equal scores go by box, then by class.");
  addPadded<T, true, 4>(registry, "EfficientIdxNMS_TRT",
                        "`EfficientNMS_TRT`, with the index of each row's box.");
  addPadded<T, false, 5>(
      registry, "EfficientRotatedNMS_TRT",
      "`EfficientNMS_TRT`, with an angle in radians as the fifth number of a box. The best 2000 "
      "pairs take part, and overlap is ProbIoU as Ultralytics computes it.");
  registry.add<EfficientNmsOnnx<T>>(
      {"", "TRT"}, "EfficientNMS_ONNX_TRT",
      {pluginSignature<T, int32_t>().inputs,
       {op::port<int32_t>("selected_indices", "[B·K,3]")},
       [](op::Inference& in) { in.set("selected_indices", {{}, {3}}); },
       "`EfficientNMS_TRT`, with rows of image, class and box. The real rows come first; the last "
       "of them fills the rest, or -1 if there is none.",
       {{"score_threshold", "0.5", "Compares with >="},
        {"iou_threshold", "0.5", "Compares with >="},
        {"max_output_boxes_per_class", "", "K, which caps each image too"},
        {"center_point_box", "0", "0 for corners, 1 for centres"}}});
}

}  // namespace

void addEfficientNms(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::nms
