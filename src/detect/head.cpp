#include "detect/head.h"

#include <algorithm>

#include "detect/heads/evidence.h"
#include "detect/nms_plan.h"
#include "detect/quantised_head.h"
#include "graph/shapes.h"
#include "passes/opset.h"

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

// The kinds whose shapes fit. One that lacks only an option fits too.
Error ambiguity(const graph::Model& model, const passes::Survey& survey,
                const HeadRequest& request) {
  Warnings ignored;
  const Evidence evidence(model, survey, request, ignored);
  std::vector<std::string> candidates;
  for (const HeadKind& kind : headKinds()) {
    try {
      const std::optional<Head> head = kind.read(evidence, &kind);
      const bool plausible =
          head && (head->isFinal() ? head->extras.count == 0
                                   : head->classes <= std::max<int64_t>(head->boxes, 100));
      if (plausible) candidates.push_back(std::string(kind.name) + classesOf(*head));
    } catch (const Error& error) {
      if (!error.hint().empty() && kind.rows == RowFormat::kNone) {
        candidates.emplace_back(kind.name);
      }
    }
  }
  if (candidates.empty()) {
    return badInput("the model has no head that Graft knows")
        .found(describeValues(evidence))
        .hint("if inner values hold its boxes and scores, name them with --head-tensor");
  }
  return badInput("the graph does not show what kind of head {} is", describeValues(evidence))
      .hint(fmt::format("name it with --head; the shapes fit {}", fmt::join(candidates, ", ")));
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
  const auto& [inputs, shapes, options] = evidence.survey;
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
    const bool isNms =
        node.op() == "NonMaxSuppression" || node.op().find("NMS") != std::string::npos;
    if (isNms && found == nullptr) found = &node;
  });
  return found;
}

bool isStandardNms(const graph::Node& node) {
  return node.op() == "NonMaxSuppression" && (node.isStandard() || node.domain() == "ai.graft");
}

Head findHead(const graph::Model& model, const passes::Survey& survey, const HeadRequest& request,
              Warnings& warnings) {
  const Evidence evidence(model, survey, request, warnings);
  const HeadKind* asked = request.kind.empty() ? nullptr : &headKindNamed(request.kind);
  std::optional<Head> head = asked != nullptr ? asked->read(evidence, asked) : recognise(evidence);
  if (!head && asked == nullptr) throw ambiguity(model, survey, request);
  if (!head) {
    throw badInput("the model does not have the layout of a {} head", asked->name)
        .found(describeValues(evidence))
        .expected(fmt::format("{}, with B = {}", asked->outputs, survey.inputs.batch()))
        .hint("--head-tensor names the values that hold the head");
  }
  if (!head->isFinal()) checkSizes(*head, evidence);
  return *std::move(head);
}

std::vector<std::string> exposeHead(graph::Model& model, const passes::Inputs& inputs, Head& head) {
  const bool decodes = head.tensor.empty();
  if (decodes && head.boxes == kDynamic && model.opset() < kTailOpset) {
    passes::changeOpset(model, kTailOpset);
  }
  graph::Rewriter rewriter(model, "graft/head/");
  graph::Builder build(rewriter);
  Value* tensor = decodes ? decode(build, inputs, head) : model.graph().find(head.tensor);
  refineScores(rewriter, *tensor);
  if (tensor->producer() == nullptr) tensor = build.op("Identity", {tensor});
  head.tensor = tensor->name();

  std::vector<std::string> unused;
  std::optional<onnx::TypeProto> prototypes;
  for (const graph::Declaration& output : model.graph().outputs()) {
    const std::string& name = output.value->name();
    if (name == head.extras.prototypes) {
      prototypes = output.proto.type();
    } else if (std::ranges::count(head.sources, beforeCoarseQuantisation(*output.value).name()) ==
               0) {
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
