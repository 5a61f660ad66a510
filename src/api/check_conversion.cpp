#include <algorithm>

#include "api/conversion.h"
#include "detect/audit.h"
#include "detect/grid.h"
#include "graph/rewriter.h"
#include "passes/execution.h"
#include "verify/verify.h"

namespace graft::api {
namespace {

// The audit's head comes from another run of the network, or is the very one that NMS was given.
constexpr float kAcrossRuns = 2e-3F;
constexpr float kSameHead = 1e-5F;

class TailCheck {
 public:
  TailCheck(const detect::Head& head, const detect::NmsPlan& plan, const passes::Inputs& inputs)
      : head_(head), plan_(plan), inputs_(inputs), outputs_(detect::outputNames(plan.form)) {}

  const std::vector<std::string>& outputs() const { return outputs_; }
  int64_t detections() const { return detections_; }
  bool sawOddScores() const { return oddScores_; }

  void inspect(const verify::Trial& trial) {
    const Tensor values = trial.expected.at(head_.tensor).cast(ElementType::kFloat);
    const Shape& shape = values.shape();
    if (shape.size() != 3 ||
        shape != head_.shape(trial.batch, shape[head_.channelsFirst ? 2 : 1])) {
      throw checkFailed("on a batch of {}, the original's head '{}' has the shape {}", trial.batch,
                        head_.tensor, describe(shape))
          .hint("if its batch is dynamic in name only, add --dynamic-batch");
    }
    if (firstFeeds_.empty()) {
      std::tie(firstFeeds_, firstShape_) = std::pair(trial.feeds, shape);
      oddScores_ = hasOddScores(values);
    }
    audit(trial.actual, values, trial.feeds, kAcrossRuns);
  }

  // Cuts the network off, and gives the tail alone a head that is full of work.
  void checkOnCrowds(const graph::Model& converted, const runtime::SessionOptions& options) {
    graph::Model tail(converted.toProto());
    graph::Rewriter rewriter(tail, "graft/check/");
    graph::Value& input =
        rewriter.addInput(graph::tensorType(head_.type, head_.shape(kDynamic, head_.boxes)));
    rewriter.replace(*tail.graph().find(head_.tensor), input);
    rewriter.finish();

    const Tensor crowds =
        detect::crowdedHead(head_, firstShape_[0], firstShape_[head_.channelsFirst ? 2 : 1]);
    runtime::Tensors feeds = firstFeeds_;
    feeds[input.name()] = crowds;
    audit(passes::openSession(tail.toProto(), options).run(feeds, outputs_),
          crowds.cast(ElementType::kFloat), feeds, kSameHead);
  }

 private:
  bool hasOddScores(const Tensor& tensor) const {
    const auto values = tensor.values<float>();
    const int64_t step = head_.channelsFirst ? tensor.shape()[2] : 1;
    for (int64_t at = 0; at < tensor.size(); at += head_.channels() * step) {
      const auto scores = values.subspan(at + 4 * step, (head_.channels() - 4) * step);
      if (std::ranges::any_of(scores,
                              [](float score) { return score < -0.01F || score > 1.01F; })) {
        return true;
      }
    }
    return false;
  }

  Tensor gridFor(const runtime::Tensors& feeds) const {
    if (!head_.kind->gridCoded) return {ElementType::kFloat, {0}};
    if (inputs_.image() == nullptr) return detect::makeGrid(head_.strides, head_.gridSize);
    const Shape& shape = feeds.at(inputs_.image()->name).shape();
    const size_t first = image::heightAxis(shape);
    return detect::makeGrid(head_.strides, {shape[first], shape[first + 1]});
  }

  void audit(const runtime::Tensors& outputs, const Tensor& values, const runtime::Tensors& feeds,
             float tolerance) {
    const auto images = detect::readRows(outputs, outputs_);
    if (std::ssize(images) != values.shape()[0]) {
      throw checkFailed("NMS gives results for {} images in a batch of {}", images.size(),
                        values.shape()[0]);
    }
    const Tensor grid = gridFor(feeds);
    for (int64_t i = 0; i < std::ssize(images); ++i) {
      if (const auto fault = detect::auditRows(images[i], values.rows(i, 1).values<float>(),
                                               grid.values<float>(), head_, plan_, tolerance)) {
        throw checkFailed("the output '{}' is wrong for image {} in a batch of {}: {}", outputs_[0],
                          i + 1, images.size(), *fault);
      }
      detections_ += std::ssize(images[i]);
    }
  }

  const detect::Head& head_;
  const detect::NmsPlan& plan_;
  const passes::Inputs& inputs_;
  std::vector<std::string> outputs_;
  runtime::Tensors firstFeeds_;
  Shape firstShape_;
  int64_t detections_ = 0;
  bool oddScores_ = false;
};

Verification checkOutputs(verify::Comparison comparison, const verify::Samples& samples,
                          const runtime::SessionOptions& options) {
  std::vector<std::string> unchecked;
  for (const graph::Declaration& output : comparison.result.graph().outputs()) {
    const std::string& name = output.value->name();
    if (sizeOf(output.type()) == 0 && output.proto.has_type()) {
      unchecked.push_back(fmt::format("the output '{}', which is no tensor of numbers", name));
    } else if (std::ranges::count(comparison.compared, name) == 0) {
      comparison.compared.push_back(name);
    }
  }
  Verification verification;
  if (!comparison.compared.empty()) {
    verification = verify::compareModels(comparison, samples, options);
  }
  verification.unchecked.insert(verification.unchecked.end(), unchecked.begin(), unchecked.end());
  return verification;
}

}  // namespace

Verification checkConversion(Conversion& conversion, const passes::Inputs& inputs,
                             const onnx::ModelProto& original, const ConvertOptions& options) {
  const verify::Samples samples(inputs, conversion.settings.preprocess, options.samples);
  verify::Comparison comparison{.original = original,
                                .result = conversion.model,
                                .axes = conversion.axes ? &*conversion.axes : nullptr};
  if (!conversion.nms || !conversion.head) {
    return checkOutputs(comparison, samples, conversion.session);
  }

  const detect::Head& head = *conversion.head;
  const detect::NmsPlan& plan = *conversion.nms;
  TailCheck tail(head, plan, inputs);
  comparison.compared = {head.tensor};
  comparison.inspected = tail.outputs();
  comparison.inspect = [&](const verify::Trial& trial) { tail.inspect(trial); };
  Verification verification = verify::compareModels(comparison, samples, conversion.session);
  tail.checkOnCrowds(conversion.model, conversion.session);

  verification.detections = tail.detections();
  if (plan.form == NmsForm::kTrtEfficient || plan.form == NmsForm::kTrtBatched) {
    verification.unchecked.emplace_back(
        "TensorRT's own plugin; Graft's CPU version of it ran instead");
  }
  if (tail.sawOddScores()) {
    conversion.warnings.push_back(
        fmt::format("read as a {} head, '{}' has scores outside 0 to 1; it may be of another kind",
                    head.kind->name, head.tensor));
  }
  return verification;
}

}  // namespace graft::api
