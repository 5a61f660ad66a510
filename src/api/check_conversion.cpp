#include <algorithm>

#include "api/conversion.h"
#include "detect/audit.h"
#include "detect/grid.h"
#include "graph/rewriter.h"
#include "passes/execution.h"
#include "verify/choices.h"
#include "verify/verify.h"

namespace graft::api {
namespace {

// The audit's head comes from another run of the network, or is the very one that NMS was given.
constexpr float kAcrossRuns = 2e-3F;
constexpr float kSameHead = 1e-5F;

class TailCheck {
 public:
  TailCheck(const detect::Head& head, const detect::Head& rows, const detect::NmsPlan& plan,
            const passes::Inputs& inputs)
      : head_(head), rows_(rows), plan_(plan), inputs_(inputs) {}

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
    if (trial.tolerance == 0) {
      audit(trial.actual, values, trial.feeds, kAcrossRuns);
    } else if (const auto own = trial.actual.find(head_.tensor); own != trial.actual.end()) {
      audit(trial.actual, own->second.cast(ElementType::kFloat), trial.feeds, kAcrossRuns);
    }
  }

  // Cuts the network off, and gives the tail alone a head that is full of work.
  void checkOnCrowds(const graph::Model& converted, const runtime::SessionOptions& options) {
    graph::Model tail(converted.toProto());
    graph::Rewriter rewriter(tail, "graft/check/");
    graph::Value& input =
        rewriter.addInput(graph::tensorType(head_.type, head_.shape(kDynamic, head_.boxes)));
    rewriter.replace(*tail.graph().find(head_.tensor), input);
    rewriter.clearOutputs();
    for (const graph::Declaration& output : converted.graph().outputs()) {
      const std::string& name = output.value->name();
      if (name != head_.extras.prototypes) {
        rewriter.addOutput(*tail.graph().find(name), name, output.proto.type());
      }
    }
    rewriter.finish();

    const Tensor crowds =
        detect::crowdedHead(head_, firstShape_[0], firstShape_[head_.channelsFirst ? 2 : 1]);
    runtime::Tensors feeds = firstFeeds_;
    feeds[input.name()] = crowds;
    audit(passes::openSession(tail.toProto(), options).run(feeds, rows_.sources),
          crowds.cast(ElementType::kFloat), feeds, kSameHead);
  }

 private:
  bool hasOddScores(const Tensor& tensor) const {
    const auto values = tensor.values<float>();
    const int64_t step = head_.channelsFirst ? tensor.shape()[2] : 1;
    for (int64_t at = 0; at < tensor.size(); at += head_.channels() * step) {
      const auto scores = values.subspan(at + 4 * step, (head_.firstExtra() - 4) * step);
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
    const auto images = detect::readRows(outputs, rows_, values.shape()[0]);
    const Tensor grid = gridFor(feeds);
    for (int64_t i = 0; i < std::ssize(images); ++i) {
      if (const auto fault = detect::auditRows(images[i], values.rows(i, 1).values<float>(),
                                               grid.values<float>(), head_, plan_, tolerance)) {
        throw checkFailed("the output '{}' is wrong for image {} in a batch of {}: {}",
                          rows_.sources[0], i + 1, images.size(), *fault);
      }
      detections_ += std::ssize(images[i]);
    }
  }

  const detect::Head& head_;
  const detect::Head& rows_;
  const detect::NmsPlan& plan_;
  const passes::Inputs& inputs_;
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
    } else if (std::ranges::count(comparison.compared, name) == 0 &&
               (comparison.batch == nullptr || !comparison.batch->counts.contains(name))) {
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

Verification checkTail(Conversion& conversion, verify::Comparison comparison,
                       const verify::Samples& samples, const detect::Head& head,
                       const detect::Head& rows, const detect::NmsPlan& plan) {
  TailCheck tail(head, rows, plan, samples.inputs());
  comparison.compared = {head.tensor};
  if (!head.extras.prototypes.empty()) comparison.compared.push_back(head.extras.prototypes);
  comparison.inspected = rows.sources;
  comparison.inspect = [&](const verify::Trial& trial) { tail.inspect(trial); };
  Verification verification = verify::compareModels(comparison, samples, conversion.session);
  tail.checkOnCrowds(conversion.model, conversion.session);

  verification.detections = tail.detections();
  if (detect::isPlugin(plan.form) && !conversion.options.lower) {
    verification.unchecked.emplace_back(
        "TensorRT's own plugin; Graft's CPU version of it ran instead");
  }
  if (tail.sawOddScores()) {
    conversion.report.warnings.push_back(
        fmt::format("read as a {} head, '{}' has scores outside 0 to 1; it may be of another kind",
                    head.kind->name, fmt::join(head.sources, ",")));
  }
  return verification;
}

bool roundsAnew(const graph::Node& node) {
  bool found = node.name().starts_with("graft/lower/") ||
               (node.name().starts_with("graft/fuse/") && !verify::chooses(node));
  for (const graph::Node::Nested& inner : node.nested()) {
    found |= std::ranges::any_of(inner.graph->nodes(),
                                 [](const graph::Node* nested) { return roundsAnew(*nested); });
  }
  return found;
}

// A replaced node may round differently, and a choice that follows may then order its rows
// differently. Returns the last values before such choices; none if there is no such choice.
std::vector<std::string> beforeChoices(const verify::Comparison& comparison) {
  const verify::ValueSet rounded = verify::downstreamOf(comparison.result, roundsAnew);
  const verify::ValueSet chosen =
      verify::downstreamOf(comparison.result, [&](const graph::Node& node) {
        return verify::chooses(node) && verify::usesAny(node, rounded);
      });
  std::vector<std::string> names;
  if (chosen.empty()) return names;
  for (const graph::Value* value :
       verify::lastBefore(comparison.result, comparison.original.graph(), chosen)) {
    if (rounded.contains(value) &&
        (comparison.batch == nullptr || comparison.batch->axes.contains(value->name()))) {
      names.push_back(value->name());
    }
  }
  return names;
}

// The nodes that were replaced have been checked alone, so less of the whole may do.
Verification checkSubstituted(Conversion& conversion, verify::Comparison comparison,
                              const verify::Samples& samples) {
  try {
    return checkOutputs(comparison, samples, conversion.session);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::kCheckFailed) {
      if (samples.givenCount() > 0 || comparison.batch != nullptr) throw;
      return {.unchecked = {fmt::format(
                  "the whole model, only each replaced node alone. Give inputs with --sample: on "
                  "generated ones, {}",
                  error.found().empty() ? error.message() : error.found())}};
    }
    comparison.compared = beforeChoices(comparison);
    if (comparison.compared.empty()) throw;
    // What is written must still run.
    const std::string& first = comparison.result.graph().outputs()[0].value->name();
    if (std::ranges::count(comparison.compared, first) == 0) comparison.inspected = {first};
  }
  Verification verification = verify::compareModels(comparison, samples, conversion.session);
  verification.unchecked.emplace_back(
      "what follows a choice between candidates, where the two models differed, as a near-tie "
      "makes them");
  return verification;
}

Verification checkAll(Conversion& conversion, const verify::Comparison& comparison,
                      const Change& change) {
  if (change.rows && conversion.head && conversion.nms) {
    return checkTail(conversion, comparison, change.samples, *conversion.head, *change.rows,
                     *conversion.nms);
  }
  if (conversion.report.lowered.empty() && conversion.report.fused.empty()) {
    return checkOutputs(comparison, change.samples, conversion.session);
  }
  return checkSubstituted(conversion, comparison, change.samples);
}

}  // namespace

void checkChange(Conversion& conversion, const Change& change) {
  const verify::Comparison comparison{.original = change.original,
                                      .result = conversion.model,
                                      .batch = change.batch ? &*change.batch : nullptr,
                                      .batchSize = change.batch && conversion.options.batch > 0
                                                       ? conversion.options.batch
                                                       : kDynamic};
  const Verification found = checkAll(conversion, comparison, change);
  Verification& all = conversion.report.verification;
  all.done |= found.done;
  all.batchSizes = found.batchSizes;
  all.largestDifference = std::max(all.largestDifference, found.largestDifference);
  all.detections += found.detections;
  all.unchecked.insert(all.unchecked.end(), found.unchecked.begin(), found.unchecked.end());
}

}  // namespace graft::api
