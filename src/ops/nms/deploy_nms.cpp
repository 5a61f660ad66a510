// MMDeploy's TensorRT plugins: TRTBatchedNMS, TRTBatchedRotatedNMS and TRTBatchedBEVNMS.
#include "ops/common/contract.h"
#include "ops/nms/contract.h"
#include "ops/nms/nms_ops.h"
#include "ops/nms/rotated.h"

namespace graft::ops::nms {
namespace {

template <class T, int64_t kWidth, bool kWithIndex>
class DeployNms : public gpu::AnyDevice {
 public:
  explicit DeployNms(const op::Attributes& attributes)
      : classes_(attributes.get<int64_t>("num_classes", 0)),
        background_(attributes.get<int64_t>("background_label_id", 0)),
        threshold_(checkedScore("score_threshold", attributes.get("score_threshold", 0.0F))),
        clip_(attributes.get("clip_boxes", true)) {
    rules_.iouThreshold = checkedThreshold("iou_threshold", attributes.get("iou_threshold", 0.0F));
    rules_.maxDetections =
        checkedRange("keep_topk", attributes.get<int64_t>("keep_topk", 0), 0, kMaxRows);
    rules_.anyOrder = false;
    const auto topK = attributes.get<int64_t>("topk", 0);
    if (topK > 0) rules_.candidatesPerClass = topK;
  }

  void operator()(op::Call& call) const {
    const PluginInputs<T, kWidth> in(call);
    if (classes_ != 0 && in.classes() != classes_) {
      op::fail("the input 'scores' has ", in.classes(), " classes, but num_classes is ", classes_);
    }
    const int64_t rows = rules_.maxDetections;
    const auto dets = call.output<T>("dets", checkedOutput("dets", {in.batch(), rows, kWidth + 1}));
    int64_t* labels = call.output<int64_t>("labels", {in.batch(), rows}).data();
    int64_t* index =
        kWithIndex ? call.output<int64_t>("index", {in.batch(), rows}).data() : nullptr;
    if (dets.size() == 0) return;
    if (gpu::serves(call)) {
      const gpu::Array out = dets.data();
      return gpu::launch(call, PaddedJob{.search = in.search(threshold_, background_,
                                                             TieOrder::kClassFirst, rules_),
                                         .boxes = {out, kWidth + 1},
                                         .scores = {out + kWidth, kWidth + 1},
                                         .labels = {labels, 1, -1},
                                         .extras = {4, 4, kWidth - 4},
                                         .indices = {index, 1, -1},
                                         .indexPerLabel = in.boxesPerRow() == 1 ? 0 : in.count(),
                                         .clip = clip_});
    }
    call.parallelFor(in.batch(), [&](int64_t image) {
      int64_t row = image * rows;
      std::fill_n(dets.data() + row * (kWidth + 1), rows * (kWidth + 1), T(0));
      std::fill_n(labels + row, rows, -1);
      if (index != nullptr) std::fill_n(index + row, rows, -1);
      for (const Candidate& kept : select(in, image)) {
        T* out = dets.data() + row * (kWidth + 1);
        *std::copy_n(in.numbers(image, kept), kWidth, out) = T(kept.score);
        for (int i = 0; i < 4 && clip_; ++i) {
          out[i] = T(std::clamp(static_cast<float>(out[i]), 0.0F, 1.0F));
        }
        if (index != nullptr) {
          index[row] = kept.box + (in.boxesPerRow() == 1 ? 0 : kept.label * in.count());
        }
        labels[row++] = kept.label;
      }
    });
  }

 private:
  auto select(const PluginInputs<T, kWidth>& in, int64_t image) const {
    Candidates candidates = in.candidates(image, threshold_, background_, TieOrder::kClassFirst);
    if constexpr (kWidth == 4) {
      return suppress(candidates, [&](const Candidate& c) { return in.box(image, c); }, rules_);
    } else {
      return suppressRectangles(
          candidates, [&](const Candidate& c) { return rotatedAt(in.numbers(image, c)); }, rules_);
    }
  }

  int64_t classes_;
  int64_t background_;
  float threshold_;
  bool clip_;
  Rules rules_;
};

template <class T, int64_t kWidth, bool kWithIndex>
void add(op::Registry& registry, const char* name, const char* summary) {
  op::Signature signature{
      pluginSignature<T, int64_t>("", std::to_string(kWidth)).inputs,
      {op::port<T>("dets", "[B,K," + std::to_string(kWidth + 1) + "]"),
       op::port<int64_t>("labels", "[B,K]")},
      [](op::Inference& in) {
        const op::Dim batch = in.dim("scores", 0);
        const op::Dim rows = in.size("keep_topk", 0);
        in.set("dets", {batch, rows, {kWidth + 1}});
        in.set("labels", {batch, rows});
      },
      summary,
      {{"num_classes", "0", "C, or 0 for any"},
       {"background_label_id", "0", "A class to leave out, or -1"},
       {"topk", "0", "Candidates per class; 0 for all"},
       {"keep_topk", "0", "K"},
       {"score_threshold", "0", "Compares with >"},
       {"iou_threshold", "0", "Compares with >"},
       {"clip_boxes", "1", "Clamps the first four numbers of each output box to [0,1]"}}};
  if (kWithIndex) signature.outputs.push_back(op::optionalPort<int64_t>("index", "[B,K]"));
  registry.add<DeployNms<T, kWidth, kWithIndex>>({"mmdeploy"}, name, signature);
}

template <class T>
void addFor(op::Registry& registry) {
  add<T, 4, true>(
      registry, "TRTBatchedNMS",
      "NMS in each class. A row is the corners and the score, padded with 0; labels and "
      "indices are padded with -1. An index is n, or c·N + n with a box per class. Equal "
      "scores go by class, then by box. An inverted box overlaps nothing.");
  add<T, 5, false>(registry, "TRTBatchedRotatedNMS",
                   "`TRTBatchedNMS` by the exact IoU of rotated boxes: cx, cy, w, h, angle.");
  add<T, 5, true>(registry, "TRTBatchedBEVNMS", "`TRTBatchedRotatedNMS`, with the indices.");
}

}  // namespace

void addDeployNms(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::nms
