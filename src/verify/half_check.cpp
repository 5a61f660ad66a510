#include "verify/half_check.h"

#include <algorithm>

#include "graph/rewriter.h"
#include "passes/execution.h"
#include "support/error.h"
#include "verify/choices.h"

namespace graft::verify {

using graph::Node;
using graph::Value;

HalfCheck::HalfCheck(const graph::Model& original, const passes::Survey& survey,
                     std::vector<runtime::Tensors> samples, double tolerance)
    : samples_(std::move(samples)), options_(survey.options), tolerance_(tolerance) {
  const auto typeOf = [&](const Value* value) { return survey.shapes.at(*value).type; };
  const ValueSet varying = dependingOnInputs(original);
  const auto isSignal = [&](const Value* value) {
    return varying.contains(value) && isFloating(typeOf(value));
  };
  const ValueSet hidden = downstreamOf(original, [&](const Node& node) {
    return chooses(node) && !node.is("TopK") && std::ranges::any_of(node.outputs(), isSignal);
  });
  const auto compare = [&](const Value* value) {
    if (isSignal(value) && !hidden.contains(value) &&
        std::ranges::count(compared_, value->name()) == 0) {
      compared_.push_back(value->name());
    }
  };
  for (const Node* node : original.graph().nodes()) {
    if (std::ranges::none_of(node->dependencies(), isSignal)) continue;
    if (chooses(*node)) std::ranges::for_each(node->dependencies(), compare);
    for (const Value* output : node->outputs()) {
      if (varying.contains(output) && !hidden.contains(output) && sizeOf(typeOf(output)) > 0 &&
          (!isFloating(typeOf(output)) || node->isAnyOf({"Ceil", "Floor", "Round"}))) {
        choices_.push_back(output->name());
      }
    }
  }
  for (const graph::Declaration& output : original.graph().outputs()) {
    compare(output.value);
    if (hidden.contains(output.value)) unchecked_.push_back(output.value->name());
  }
  std::vector<std::string> names = compared_;
  std::ranges::copy_if(choices_, std::back_inserter(names), [&](const std::string& name) {
    return std::ranges::count(compared_, name) == 0;
  });
  if (names.empty()) return;
  const runtime::Session session = passes::openSession(original.toProto(), options_, names);
  for (const runtime::Tensors& feeds : samples_) expected_.push_back(session.run(feeds, names));
}

HalfCheck::Result HalfCheck::measure(graph::Model version, bool optimise, size_t samples) const {
  if (compared_.empty()) return {};
  std::map<std::string, std::string> sources;  // by input of the version
  graph::Rewriter rewriter(version, "graft/check/");
  const graph::ShapeTable types = graph::inferShapes(version);
  for (const std::string& name : choices_) {
    Value* choice = version.graph().find(name);
    if (choice == nullptr) continue;  // an engine computes it from shapes
    const ElementType type = types.at(*choice).type;
    onnx::TypeProto declared;
    declared.mutable_tensor_type()->set_elem_type(
        static_cast<int32_t>(type == ElementType::kUnknown ? expected_[0].at(name).type() : type));
    Value& input = rewriter.addInput(declared);
    for (const graph::Use use : std::vector(choice->uses().begin(), choice->uses().end())) {
      rewriter.setInput(*use.node, use.index, &input);
    }
    sources[input.name()] = name;
  }
  std::map<std::string, ElementType> inputs;
  for (const graph::Declaration* feed : version.graph().feeds()) {
    inputs[feed->value->name()] = feed->type();
  }

  Result result;
  try {
    const runtime::Session session = passes::openSession(
        version.release(), {.ort = options_.ort, .optimise = optimise, .bf16 = true}, compared_);
    for (size_t i = 0; i < std::min(samples, samples_.size()); ++i) {
      runtime::Tensors feeds;
      for (const auto& [name, type] : inputs) {
        feeds[name] =
            (sources.contains(name) ? expected_[i].at(sources.at(name)) : samples_[i].at(name))
                .cast(type);
      }
      for (const auto& [name, actual] : session.run(feeds, compared_)) {
        Difference here = compareLoosely(actual, expected_[i].at(name), tolerance_);
        if (actual.shape() != expected_[i].at(name).shape()) here.relative = INFINITY;
        here.largest = std::max(here.largest, result.largest);
        if (here.relative >= result.relative) result = {here, name};
        result.largest = here.largest;
      }
    }
  } catch (const Error& error) {
    throw checkFailed("the model does not load or run in float16")
        .found(error.message())
        .hint("--keep-fp32 leaves a node, or all of one op, in float32");
  }
  return result;
}

}  // namespace graft::verify
