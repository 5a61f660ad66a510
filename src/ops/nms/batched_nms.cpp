// TensorRT's BatchedNMS_TRT and BatchedNMSDynamic_TRT.
#include "ops/nms/contract.h"
#include "ops/nms/nms_ops.h"

namespace graft::ops::nms {
namespace {

// The two plugins differ only in the rank of num_detections.
template <class T, size_t kCountRank>
class BatchedNms : public gpu::AnyDevice {
 public:
  explicit BatchedNms(const op::Attributes& attributes)
      : shareLocation_(attributes.require<bool>("shareLocation")),
        clip_(attributes.get("clipBoxes", true)),
        background_(attributes.require<int64_t>("backgroundLabelId")),
        classes_(attributes.require<int64_t>("numClasses")),
        threshold_(checkedScore("scoreThreshold", attributes.require<float>("scoreThreshold"))),
        countRank_(attributes.declaredOutputRank(0)) {
    if (countRank_ != 1 && countRank_ != 2) countRank_ = kCountRank;
    rules_.iouThreshold =
        checkedThreshold("iouThreshold", attributes.require<float>("iouThreshold"));
    rules_.maxDetections = checkedRows("keepTopK", attributes.require<int64_t>("keepTopK"));
    rules_.candidatesPerClass = attributes.require<int64_t>("topK");
    if (rules_.candidatesPerClass < 1) {
      op::fail("the attribute 'topK' is ", rules_.candidatesPerClass, "; expected 1 or more");
    }
    if (!attributes.get("isNormalized", true)) {
      // Without caffeSemantics the plugin still adds 1 to the areas. Deployed engines depend on it.
      rules_.areaOffset = 1;
      rules_.intersectionOffset = attributes.get("caffeSemantics", true) ? 1 : 0;
    }
  }

  void operator()(op::Call& call) const {
    const PluginInputs<T> in(call);
    if (in.classes() != classes_) {
      op::fail("the input 'scores' has ", in.classes(), " classes, but numClasses is ", classes_);
    }
    if (const int64_t expected = shareLocation_ ? 1 : classes_; in.boxesPerRow() != expected) {
      op::fail("the input 'boxes' has ", in.boxesPerRow(),
               " boxes per row, but shareLocation=", int{shareLocation_}, " with ", classes_,
               " classes needs ", expected);
    }
    const op::Shape countShape = countRank_ == 1 ? op::Shape{in.batch()} : op::Shape{in.batch(), 1};
    const PluginOutputs<T, T> out(call, countShape, rules_.maxDetections, T(-1));
    if (gpu::serves(call)) {
      PaddedJob job = out.job(in.search(threshold_, background_, TieOrder::kClassFirst, rules_));
      job.clip = clip_;
      return gpu::launch(call, job);
    }
    call.parallelFor(in.batch(), [&](int64_t image) {
      Candidates candidates = in.candidates(image, threshold_, background_, TieOrder::kClassFirst);
      auto detections =
          suppress(candidates, [&](const Candidate& c) { return in.box(image, c); }, rules_);
      if (clip_) {
        for (Detection& detection : detections) clipToUnit(detection.corners);
      }
      out.write(image, detections);
    });
  }

 private:
  static void clipToUnit(Box& box) {
    for (float* value : {&box.x1, &box.y1, &box.x2, &box.y2}) *value = std::clamp(*value, 0.F, 1.F);
  }

  bool shareLocation_;
  bool clip_;
  int64_t background_;
  int64_t classes_;
  float threshold_;
  size_t countRank_;
  Rules rules_;
};

// No inference: it could not know which rank the file declares for the count.
template <class T>
void addFor(op::Registry& registry) {
  op::Signature signature = pluginSignature<T, T>("[B]");
  signature.summary =
      "TensorRT's NMS in each class, on corners. Classes are padded with -1. Equal scores go by "
      "class, then by box. The count has the other rank if the file declares that.";
  signature.attributes = {
      {"shareLocation", "", "All classes have the same boxes"},
      {"backgroundLabelId", "", "A class to leave out, or -1"},
      {"numClasses", "", "C"},
      {"topK", "", "Candidates per class"},
      {"keepTopK", "", "K"},
      {"scoreThreshold", "", "Compares with >"},
      {"iouThreshold", "", "Compares with >"},
      {"clipBoxes", "1", "Clamps the output to [0,1], whatever `isNormalized` says"},
      {"isNormalized", "1", "0 adds 1 to the sides of each box"},
      {"caffeSemantics", "1", "That 1 is added to the sides of an intersection too"}};
  registry.add<BatchedNms<T, 1>>({"", "TRT"}, "BatchedNMS_TRT", signature);
  signature.outputs[0].shape = "[B,1]";
  signature.summary = "`BatchedNMS_TRT`, with another shape for the count.";
  registry.add<BatchedNms<T, 2>>({"", "TRT"}, "BatchedNMSDynamic_TRT", signature);
}

}  // namespace

void addBatchedNms(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::nms
