#include <algorithm>

#include "api/conversion.h"
#include "detect/audit.h"
#include "detect/grid.h"
#include "detect/plugins/lower.h"
#include "graph/rewriter.h"
#include "passes/execution.h"
#include "verify/difference.h"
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

// A model of this one node. Its first inputs are the model's; the others get ones as their weights.
graph::Model nodeAlone(const graph::Node& node, std::span<const Tensor> inputs,
                       Conversion& conversion) {
  const graph::ShapeTable& shapes = conversion.survey().shapes;
  onnx::ModelProto empty;
  empty.set_ir_version(std::max<int64_t>(conversion.model.irVersion(), 4));
  empty.mutable_graph()->set_name("alone");
  graph::Model model(std::move(empty));
  model.importDomain("", conversion.model.opset());
  graph::Rewriter rewriter(model, "");
  std::vector<graph::Value*> values;
  for (size_t i = 0; i < node.inputs().size() && node.inputs()[i] != nullptr; ++i) {
    if (i < inputs.size()) {
      values.push_back(&rewriter.addInput(graph::tensorType(inputs[i].type(), inputs[i].shape())));
      continue;
    }
    const Tensor ones(ElementType::kFloat, shapes.of(node.input(i)));
    std::ranges::fill(ones.values<float>(), 1.0F);
    values.push_back(&rewriter.addConstant(
        node.input(i).constant().value_or(ones.cast(shapes.at(node.input(i)).type))));
  }
  const graph::Node& copy =
      rewriter.add({node.op(), values, node.attributes(), node.outputs().size(), node.domain()});
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const graph::Value& output = node.output(i);
    rewriter.addOutput(copy.output(i), output.name(),
                       graph::tensorType(shapes.at(output).type, shapes.of(output)));
  }
  return model;
}

}  // namespace

void checkChange(Conversion& conversion, const Change& change) {
  const verify::Comparison comparison{.original = change.original,
                                      .result = conversion.model,
                                      .batch = change.batch ? &*change.batch : nullptr,
                                      .batchSize = change.batch && conversion.options.batch > 0
                                                       ? conversion.options.batch
                                                       : kDynamic};
  const Verification found = change.rows && conversion.head && conversion.nms
                                 ? checkTail(conversion, comparison, change.samples,
                                             *conversion.head, *change.rows, *conversion.nms)
                                 : checkOutputs(comparison, change.samples, conversion.session);
  Verification& all = conversion.report.verification;
  all.done |= found.done;
  all.batchSizes = found.batchSizes;
  all.largestDifference = std::max(all.largestDifference, found.largestDifference);
  all.detections += found.detections;
  all.unchecked.insert(all.unchecked.end(), found.unchecked.begin(), found.unchecked.end());
}

void checkLowering(Conversion& conversion) {
  for (graph::Node* node : conversion.model.graph().nodes()) {
    if (!detect::canLower(*node)) continue;
    const std::vector<Tensor> inputs = detect::crowdedInputs(*node, conversion.survey().shapes);
    graph::Model model = nodeAlone(*node, inputs, conversion);
    runtime::Tensors feeds;
    for (size_t i = 0; i < inputs.size(); ++i) {
      feeds[model.graph().feeds()[i]->value->name()] = inputs[i];
    }
    std::vector<std::string> names;
    for (const graph::Declaration& output : model.graph().outputs()) {
      names.push_back(output.value->name());
    }
    const runtime::Tensors expected =
        passes::openSession(model.toProto(), conversion.session).run(feeds, names);
    Warnings ignored;
    detect::lowerNms(model, passes::survey(model, passes::Inputs(model, {}), conversion.session),
                     ignored);
    for (const auto& [name, actual] :
         passes::openSession(model.toProto(), conversion.session).run(feeds, names)) {
      const verify::Difference difference = verify::compareTensors(actual, expected.at(name));
      if (difference.found.empty()) continue;
      throw checkFailed("on overlapping boxes, the standard form of {} differs from it in '{}'",
                        node->describe(), name)
          .found(difference.found)
          .expected(difference.expected);
    }
  }
}

}  // namespace graft::api
