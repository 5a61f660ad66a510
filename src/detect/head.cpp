#include "detect/head.h"

#include <algorithm>

#include "detect/heads/evidence.h"
#include "detect/nms_plan.h"
#include "detect/quantised_head.h"
#include "detect/refute.h"
#include "graph/shapes.h"
#include "passes/opset.h"
#include "passes/probe.h"

namespace graft::detect {
namespace {

using graph::Value;

std::string describeValues(const Evidence& evidence) {
  std::vector<std::string> values;
  for (const Value* value : evidence.values()) {
    values.push_back(fmt::format("'{}' {}", value->name(), describe(evidence.shape(value))));
  }
  return fmt::format("{}", fmt::join(values, ", "));
}

std::string classesOf(const Head& head) {
  if (head.classes == 0) return "";
  return fmt::format(" ({} class{})", head.classes, head.classes == 1 ? "" : "es");
}

// The evidence's values in one run. Nothing unless the model takes pictures and runs: what other
// inputs would make of its scores is not known.
std::optional<runtime::Tensors> sampleValues(const Evidence& evidence) {
  const auto& [inputs, shapes, options] = evidence.measurement;
  if (inputs.image() == nullptr || findRuinedScores(evidence.model)) return std::nullopt;
  const runtime::Tensors feeds = inputs.example(inputs.batch());
  try {
    return passes::Probe(evidence.model).run({&feeds, 1}, namesOf(evidence.values()), options)[0];
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<std::string> refuteBySample(const Head& head, const runtime::Tensors& values,
                                          const Evidence& evidence) {
  const auto sampled = [&](const std::string& name) { return values.contains(name); };
  if (!std::ranges::all_of(head.sources, sampled)) return std::nullopt;
  try {
    return refuteHead(head, values, evidence.measurement.inputs.batch());
  } catch (const Error&) {
    return std::nullopt;  // a layout that fails here fails later too, with its own remedy
  }
}

// The kinds that --head could name.
struct HeadCandidates {
  /// Those whose shapes and values fit, like "ssd (20 classes)". One that lacks only an option
  /// fits.
  std::vector<std::string> possible;
  /// Why the values rule out the first kind whose shapes fit.
  std::string refuted;

  std::string hint() const {
    return fmt::format("name it with --head in `graft convert`; the outputs fit {}",
                       fmt::join(possible, ", "));
  }
};

bool isPlausible(const Head& head, const Evidence& evidence) {
  if (head.extras.task == Task::kSemantic) return evidence.request.mayBeMap;
  if (head.isFinal()) return head.extras.count == 0;
  return head.classes <= std::max<int64_t>(head.boxes, 100) &&
         std::ranges::all_of(head.sources, [&](const std::string& name) {
           return isFloating(evidence.type(evidence.model.graph().find(name)));
         });
}

// The head and how to name it. A pose head that lacks its keypoints is judged by what any has: the
// box and one class.
std::pair<std::optional<Head>, std::string> readAs(const HeadKind& kind, const Evidence& evidence) {
  try {
    std::optional<Head> head = kind.read(evidence, &kind);
    if (!head || !isPlausible(*head, evidence)) return {};
    return {head, std::string(kind.name) + classesOf(*head)};
  } catch (const MissingOption& missing) {
    if (kind.rows != RowFormat::kNone) return {};
    const std::string name = fmt::format("{} (with {})", kind.name, missing.option());
    if (kind.task != Task::kPose || evidence.request.keypoints) return {std::nullopt, name};
    HeadRequest request = evidence.request;
    request.keypoints = {1, 2};
    std::optional<Head> head =
        readAs(kind, {evidence.model, evidence.measurement, request, evidence.warnings}).first;
    if (!head) return {};
    head->classes = 1;
    return {head, name};
  } catch (const Error&) {
    return {};
  }
}

HeadCandidates candidatesFor(const graph::Model& model, const passes::MeasuredShapes& measurement,
                             const HeadRequest& request) {
  Warnings ignored;
  const Evidence evidence(model, measurement, request, ignored);
  HeadCandidates candidates;
  std::optional<runtime::Tensors> values;
  bool sampled = false;
  for (const HeadKind& kind : headKinds()) {
    const auto [head, name] = readAs(kind, evidence);
    if (name.empty()) continue;
    if (head && !std::exchange(sampled, true)) values = sampleValues(evidence);
    std::optional<std::string> fault;
    if (head && values) {
      fault = refuteBySample(*head, *values, evidence);
      if (!fault && hasTinyBoxes(*head, *values)) fault = "boxes of a pixel or two";
    }
    if (!fault) {
      candidates.possible.push_back(name);
    } else if (candidates.refuted.empty()) {
      candidates.refuted = fmt::format("read as {}, they have {}", kind.name, *fault);
    }
  }
  return candidates;
}

[[noreturn]] void throwUnrecognised(const Evidence& evidence) {
  const HeadCandidates candidates =
      candidatesFor(evidence.model, evidence.measurement, evidence.request);
  const std::string values = describeValues(evidence);
  if (!candidates.possible.empty()) {
    throw AmbiguousHead(badInput("the graph does not show what kind of head {} is", values)
                            .hint(candidates.hint()));
  }
  Error unknown = badInput("the model has no head that Graft knows");
  if (!candidates.refuted.empty()) {
    throw std::move(unknown).found(values + "; " + candidates.refuted);
  }
  throw std::move(unknown).found(values).hint(
      "if inner values hold its boxes and scores, name them with --head-tensor in `graft convert`");
}

std::optional<Head> recognise(const Evidence& evidence) {
  // A model with NMS inside may return its raw head too.
  std::vector<const HeadKind*> kinds;
  for (const HeadKind& kind : headKinds()) kinds.push_back(&kind);
  if (findNms(evidence.model) != nullptr && evidence.request.tensors.empty()) {
    std::erase_if(kinds, [](const HeadKind* kind) { return kind->rows == RowFormat::kNone; });
  }
  HeadReader last = nullptr;
  for (const HeadKind* kind : kinds) {
    if (std::exchange(last, kind->read) == kind->read) continue;
    if (std::optional<Head> head = kind->read(evidence, nullptr)) return head;
  }
  return std::nullopt;
}

void checkSizes(Head& head, const Evidence& evidence) {
  const auto& [inputs, shapes, options] = evidence.measurement;
  for (const std::string& name : head.sources) {
    const ElementType type = evidence.type(evidence.model.graph().find(name));
    if (!isFloating(type)) {
      throw badInput("the head '{}' is {}; expected floating point", name, nameOf(type));
    }
  }
  if (!inputs.hasOpenSize()) return;
  const Value& first = *evidence.model.graph().find(head.sources[0]);
  const Shape other =
      passes::measureShapes(evidence.model, inputs.resized(), inputs.batch(), options).of(first);
  if (!head.tensor.empty() &&
      (other.size() != 3 || other[head.channelsFirst ? 1 : 2] != head.channels())) {
    throw badInput("the number of classes in '{}' is not fixed", head.tensor)
        .found(fmt::format("{} and {} for inputs of two sizes", describe(shapes.of(first)),
                           describe(other)));
  }
  if (other == shapes.of(first)) return;
  if (!head.strides.empty() && inputs.image() == nullptr) {
    throw badInput("'{}' has neither a fixed number of boxes nor a picture to take its grid from",
                   first.name());
  }
  head.boxes = kDynamic;
}

Value* decode(graph::Builder& build, const passes::Inputs& inputs, const Head& head) {
  const graph::Model& model = build.rewriter().model();
  const graph::ShapeTable types = graph::inferShapes(model, inputs.shapes(inputs.batch()));
  std::vector<Value*> sources;
  for (const std::string& name : head.sources) {
    Value* source = model.graph().find(name);
    const bool single = types.at(*source).type == ElementType::kFloat;
    sources.push_back(single ? source : build.cast(source, ElementType::kFloat));
  }
  return head.kind->decode(build, sources, head, inputs);
}

}  // namespace

const graph::Node* findNms(const graph::Model& model) {
  const graph::Node* found = nullptr;
  model.graph().forEachNode([&](const graph::Node& node) {
    if (found == nullptr && node.has(graph::Trait::kNms)) found = &node;
  });
  return found;
}

bool isStandardNms(const graph::Node& node) {
  return node.op() == "NonMaxSuppression" && (node.isStandard() || node.domain() == "ai.graft");
}

Head findHead(const graph::Model& model, const passes::MeasuredShapes& measurement,
              const HeadRequest& request, Warnings& warnings) {
  const Evidence evidence(model, measurement, request, warnings);
  const HeadKind* asked = request.kind.empty() ? nullptr : &headKindNamed(request.kind);
  std::optional<Head> head = asked != nullptr ? asked->read(evidence, asked) : recognise(evidence);
  if (!head && asked == nullptr) throwUnrecognised(evidence);
  if (!head) {
    const HeadCandidates candidates = candidatesFor(model, measurement, request);
    throw badInput("the model does not have the layout of a {} head", asked->name)
        .found(describeValues(evidence))
        .expected(fmt::format("{}, with B = {}", asked->outputs, measurement.inputs.batch()))
        .hint(candidates.possible.empty()
                  ? "if inner values have that layout, name them with --head-tensor"
                  : candidates.hint());
  }
  if (!head->isFinal()) checkSizes(*head, evidence);
  return *std::move(head);
}

void requirePossible(const Head& head, const graph::Model& model,
                     const passes::MeasuredShapes& measurement, const HeadRequest& request) {
  Warnings ignored;
  const Evidence evidence(model, measurement, request, ignored);
  const std::optional<runtime::Tensors> values = sampleValues(evidence);
  const auto fault = values ? refuteBySample(head, *values, evidence) : std::nullopt;
  if (!fault) return;
  const HeadCandidates candidates = candidatesFor(model, measurement, request);
  Error error =
      badInput("{} cannot be a head of the kind {}{}", describeValues(evidence), head.kind->name,
               candidates.possible.empty() ? ", or of any other that Graft knows" : "")
          .found(*fault)
          .expected(fmt::format("scores from 0 to 1, and boxes as {}", head.kind->box));
  throw candidates.possible.empty() ? std::move(error) : std::move(error).hint(candidates.hint());
}

std::vector<std::string> exposeHead(graph::Model& model, const passes::Inputs& inputs, Head& head) {
  mendRuinedScores(model);
  const bool decodes = head.tensor.empty();
  if (decodes && head.boxes == kDynamic && model.opset() < kTailOpset) {
    passes::changeOpset(model, kTailOpset);
  }
  graph::Rewriter rewriter(model, "graft/head/");
  graph::Builder build(rewriter);
  Value* tensor = decodes ? decode(build, inputs, head) : model.graph().find(head.tensor);
  if (tensor->producer() == nullptr) tensor = build.op("Identity", {tensor});
  head.tensor = tensor->name();

  std::vector<std::string> unused;
  std::optional<onnx::TypeProto> prototypes;
  for (const graph::Declaration& output : model.graph().outputs()) {
    const std::string& name = output.value->name();
    if (name == head.extras.prototypes) {
      prototypes = output.proto.type();
    } else if (std::ranges::count(head.sources, name) == 0) {
      unused.push_back(name);
    }
  }
  rewriter.clearOutputs();
  rewriter.addOutput(*tensor, head.tensor,
                     graph::tensorType(head.type, head.shape(kDynamic, head.boxes)));
  if (const std::string& name = head.extras.prototypes; !name.empty()) {
    rewriter.addOutput(*model.graph().find(name), name,
                       prototypes.value_or(graph::tensorType(head.type, Shape(4, kDynamic))));
  }
  rewriter.finish();
  return unused;
}

}  // namespace graft::detect
