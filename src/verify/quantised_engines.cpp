#include "verify/quantised_engines.h"

#include <cmath>

#include "graph/builder.h"
#include "graph/dataflow.h"
#include "passes/batch/unloop.h"
#include "passes/engines.h"

namespace graft::verify {
namespace {

using graph::Node;
using graph::Trait;
using graph::Value;

constexpr std::string_view kEngine = "graft/engine/";
// A float this near a tie, relative to its size, may round either way.
constexpr float kNearTie = 3e-4F;
// Of the other elements, so many may be a step off.
constexpr double kShareOff = 0.01;

// A node of the plain model that makes an 8-bit value.
struct Cut {
  std::string node;
  /// That value; for a dynamic quantiser, also its scale and its zero point.
  Names values;
  /// What it makes of its input, a little smaller and a little larger; or nothing.
  Names nudged;
};

std::string inEngine(const std::string& name) { return std::string(kEngine) + name; }

class Anchoring {
 public:
  Anchoring(const graph::Model& plain, const graph::Model& compiled)
      : plain_(plain), compiled_(compiled) {
    graph::Model expanded(compiled.toProto());
    passes::expandEngines(expanded);
    const graph::ShapeTable shapes = graph::inferShapes(expanded);
    const graph::ValueSet varying = graph::dependingOnInputs(plain);
    for (const Node* node : plain.graph().nodes()) {
      if (!node->has(Trait::kQuantised) || !varying.contains(&node->output())) continue;
      const Value* same = expanded.graph().find(node->output().name());
      const Node* maker = same == nullptr ? nullptr : same->producer();
      if (maker == nullptr || !maker->has(Trait::kQuantises)) continue;
      const Value* zero = maker->optionalInput(2);
      const ElementType type =
          (zero == nullptr ? shapes.at(*same) : shapes.at(*zero)).type == ElementType::kInt8
              ? ElementType::kInt8
              : ElementType::kUint8;
      Cut cut{node->describe()};
      for (const Value* output : node->outputs()) {
        if (output == nullptr || expanded.graph().find(output->name()) == nullptr) break;
        types_[output->name()] = cut.values.size() == 1 ? ElementType::kFloat : type;
        cut.values.push_back(output->name());
      }
      if (cut.values.size() == node->outputs().size()) cuts.push_back(std::move(cut));
    }
  }

  /// The plain model, whose nodes read the engine's values at the cuts. With `layers`, it gives
  /// both models' values there, in place of its outputs.
  graph::Model anchored(bool layers) {
    graph::Model model(joined());
    graph::Rewriter rewriter(model, "graft/check/");
    graph::Builder build(rewriter);
    if (layers) rewriter.clearOutputs();
    for (Cut& cut : cuts) {
      for (const std::string& name : cut.values) {
        Value& ours = *model.graph().find(name);
        Value& theirs = *model.graph().find(inEngine(name));
        rewriter.replace(ours, theirs);
        for (Value* value : {&ours, &theirs}) {
          if (layers) rewriter.addOutput(*value, value->name(), {});
        }
      }
    }
    for (Cut& cut : cuts) {
      if (layers) addNudged(build, *model.graph().find(cut.values[0])->producer(), cut);
    }
    rewriter.finish();
    return model;
  }

  std::vector<Cut> cuts;

 private:
  static void addNudged(graph::Builder& build, const Node& node, Cut& cut) {
    const std::optional<Tensor> scale =
        node.is("QuantizeLinear") ? node.input(1).view() : std::nullopt;
    if (!scale || scale->type() != ElementType::kFloat) return;
    for (const float factor : {1 - kNearTie, 1 + kNearTie}) {
      std::vector<Value*> inputs(node.inputs().begin(), node.inputs().end());
      inputs[0] = build.times(inputs[0], factor);
      Value* nudged = build.op(node.op(), inputs, node.attributes());
      build.rewriter().addOutput(*nudged, nudged->name(), {});
      cut.nudged.push_back(nudged->name());
    }
  }

  // The compiled model up to the cuts, under other names.
  onnx::ModelProto engineSide() const {
    onnx::ModelProto proto = compiled_.toProto();
    passes::exposeInEngines(*proto.mutable_graph(), types_);
    graph::Model model(std::move(proto));
    graph::Rewriter rewriter(model, "");
    rewriter.clearOutputs();
    rewriter.clearValueInfo();
    for (const auto& [name, type] : types_) rewriter.addOutput(*model.graph().find(name), name, {});
    rewriter.finish();
    std::vector<Value*> values(model.graph().initializers().begin(),
                               model.graph().initializers().end());
    for (const Node* node : model.graph().nodes()) {
      std::ranges::copy(node->outputs(), std::back_inserter(values));
    }
    for (Value* value : values) {
      if (value != nullptr) rewriter.claimName(*value, inEngine(value->name()));
    }
    return model.release();
  }

  onnx::ModelProto joined() const {
    onnx::ModelProto all = plain_.toProto();
    onnx::ModelProto engine = engineSide();
    onnx::GraphProto& graph = *all.mutable_graph();
    for (onnx::NodeProto& node : *engine.mutable_graph()->mutable_node()) {
      if (!node.name().empty()) node.set_name(inEngine(node.name()));
      *graph.add_node() = std::move(node);
    }
    for (onnx::TensorProto& tensor : *engine.mutable_graph()->mutable_initializer()) {
      *graph.add_initializer() = std::move(tensor);
    }
    passes::declareEngineOutputs(graph);
    all.set_ir_version(std::max(all.ir_version(), engine.ir_version()));
    for (const onnx::OperatorSetIdProto& domain : engine.opset_import()) {
      if (std::ranges::count(all.opset_import(), domain.domain(),
                             &onnx::OperatorSetIdProto::domain) == 0) {
        *all.add_opset_import() = domain;
      }
    }
    return all;
  }

  const graph::Model& plain_;
  const graph::Model& compiled_;
  std::map<std::string, ElementType> types_;
};

// Says what is wrong, if anything. A lower precision may move any element by its tolerance.
std::optional<std::string> faultOf(const Cut& cut, const runtime::Results& results,
                                   double tolerance) {
  const auto tensorOf = [&](const std::string& name) { return results.at(name).at(0); };
  const Tensor ours = tensorOf(cut.values[0]);
  const Tensor theirs = tensorOf(inEngine(cut.values[0]));
  if (ours.shape() != theirs.shape() || ours.type() != theirs.type()) {
    return fmt::format("{} {}", nameOf(theirs.type()), describe(theirs.shape()));
  }
  int shift = 0;
  if (cut.values.size() == 3) {
    const auto number = [&](const std::string& name) {
      return tensorOf(name).cast(ElementType::kFloat).values<float>()[0];
    };
    const float scale = number(inEngine(cut.values[1]));
    if (!(std::abs(scale / number(cut.values[1]) - 1) <= std::max<double>(kNearTie, tolerance))) {
      return fmt::format("the scale {} in place of {}", scale, number(cut.values[1]));
    }
    shift = static_cast<int>(number(inEngine(cut.values[2])) - number(cut.values[2]));
  }
  const int flip = ours.type() == ElementType::kInt8 ? 0x80 : 0;
  const std::span<const std::byte> a = ours.bytes();
  const std::span<const std::byte> b = theirs.bytes();
  const Tensor below = cut.nudged.empty() ? ours : tensorOf(cut.nudged[0]);
  const Tensor above = cut.nudged.empty() ? ours : tensorOf(cut.nudged[1]);
  int largest = 0;
  int64_t off = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] && shift == 0) continue;
    const int steps =
        std::abs((static_cast<int>(b[i]) ^ flip) - shift - (static_cast<int>(a[i]) ^ flip));
    largest = std::max(largest, steps);
    const bool isTie = shift == 0 && (b[i] == below.bytes()[i] || b[i] == above.bytes()[i]);
    off += steps > 0 && !isTie ? 1 : 0;
  }
  const bool isRare = static_cast<double>(off) <= 2 + kShareOff * static_cast<double>(a.size());
  if (largest <= 1 + 255 * tolerance && (isRare || tolerance > 0)) return std::nullopt;
  return fmt::format("{} of {} elements off, by up to {} step{}", off, a.size(), largest,
                     largest == 1 ? "" : "s");
}

bool renamesInputs(const Side& side) {
  return std::ranges::any_of(side.sources,
                             [](const auto& pair) { return pair.first != pair.second; });
}

// The layers of one model lie in a Loop over the images. Its body stands in for it, once they have
// shown the same results.
std::optional<Verdict> compareWithoutLoop(const Side& plain, Side& compiled, bool isCandidate,
                                          const RunPlan& plan, Policy policy) {
  const std::optional<graph::Model> body = passes::withoutImageLoop(plain.model, plain.inputs);
  if (!body || passes::withoutImageLoop(compiled.model, compiled.inputs)) return std::nullopt;
  const RunPlan samples = bySamples(plan, plain.inputs);
  Side looped{plain.title, plain.model, plain.inputs, plain.head, plain.nms, {}, false};
  Side single{plain.title, *body, plain.inputs.after(*body), plain.head, plain.nms, {}, false};
  if (compare(single, looped, samples, {.ort = policy.ort}).mismatch) return std::nullopt;
  policy.grouping = Grouping::kTogether;
  policy.axes.clear();
  Verdict verdict = compare(single, compiled, samples, policy);
  if (verdict.mismatch && !isCandidate) {
    std::swap(verdict.mismatch->found, verdict.mismatch->expected);
  }
  return verdict;
}

}  // namespace

std::optional<Verdict> compareByLayers(Side& reference, Side& candidate, const RunPlan& plan,
                                       const Policy& policy) {
  const bool inCandidate = passes::hasQuantisedEngine(candidate.model);
  const Side& plain = inCandidate ? reference : candidate;
  Side& compiled = inCandidate ? candidate : reference;
  if (!passes::hasQuantisedEngine(compiled.model) || !passes::findEngines(plain.model).empty() ||
      renamesInputs(plain) || renamesInputs(compiled)) {
    return std::nullopt;
  }
  if (auto verdict = compareWithoutLoop(plain, compiled, inCandidate, plan, policy)) return verdict;
  Anchoring anchoring(plain.model, compiled.model);
  if (anchoring.cuts.empty()) return std::nullopt;

  const graph::Model layers = anchoring.anchored(/*layers=*/true);
  Side both{plain.title, layers, plain.inputs};
  const Runner& runner =
      both.runner({}, {.ort = policy.ort, .optimise = false, .bf16 = policy.lowPrecision});
  if (runner.loadError()) return std::nullopt;
  for (const Run& run : plan.runs) {
    Pieces pieces;
    try {
      if (!run.repeats) pieces = runner.run({run.make(), run.ids}, Grouping::kAlone);
    } catch (const Error&) {
      return std::nullopt;  // the whole models show which of them fails
    }
    for (const Piece& piece : pieces) {
      for (const Cut& cut : anchoring.cuts) {
        const std::optional<std::string> fault = faultOf(cut, piece.values, policy.tolerance);
        if (!fault) continue;
        Verdict verdict{.error = INFINITY, .worst = cut.values[0]};
        verdict.report.batchSizes = {run.batch};
        verdict.mismatch = {.run = static_cast<size_t>(&run - plan.runs.data()),
                            .where = run.name,
                            .value = cut.values[0],
                            .found = *fault,
                            .expected = "on the same 8-bit inputs, at most 1% of them, by one step",
                            .node = cut.node};
        for (const std::string& name : graph::namesOf(candidate.model.graph().outputs())) {
          verdict.report.outputs.push_back({name, Agreement::kDiffers, *fault});
        }
        return verdict;
      }
    }
  }
  both.loaded.clear();

  const graph::Model tail = anchoring.anchored(/*layers=*/false);
  Side anchored{plain.title, tail, plain.inputs, plain.head, plain.nms, {}, /*optimises=*/false};
  return compare(inCandidate ? anchored : reference, inCandidate ? candidate : anchored, plan,
                 policy);
}

}  // namespace graft::verify
