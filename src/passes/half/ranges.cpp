#include <algorithm>
#include <cmath>

#include "passes/half/half.h"
#include "passes/probe.h"
#include "support/error.h"

namespace graft::passes {
namespace {

// Infinity is a value like any other in a constant, such as a mask: float16 has it too.
float largestFinite(const Tensor& tensor) {
  float largest = 0;
  for (const float value : tensor.values<float>()) {
    largest = std::max(largest, std::abs(value) < INFINITY ? std::abs(value) : 0);
  }
  return largest;
}

}  // namespace

Ranges measureRanges(const graph::Model& model, const Survey& survey,
                     std::span<const runtime::Tensors> samples) {
  Ranges ranges;
  Probe probe(model);
  const auto constant = [&](const Tensor& tensor) {
    return probe.add("Constant", {}, {graph::tensorAttribute("value", tensor)});
  };
  const std::string flat = constant(Tensor::of<int64_t>({1}, {-1}));
  const std::string zero = constant(Tensor::of<float>({1}, {0}));
  std::vector<std::string> names;
  std::vector<std::string> answers;
  const auto measure = [&](const graph::Value* value) {
    if (value == nullptr || survey.shapes.at(*value).type != ElementType::kFloat) return;
    if (const auto contents = value->view()) {
      ranges[value->name()] = largestFinite(*contents);
      return;
    }
    std::string magnitudes = probe.add("Abs", {value->name()});
    const Shape* shape = survey.shapes.find(*value);
    if (survey.shapes.at(*value).measured || shape == nullptr || elementCount(*shape) == 0) {
      // It may be empty, and then has no largest entry.
      magnitudes = probe.add("Concat", {probe.add("Reshape", {magnitudes, flat}), zero},
                             {graph::intAttribute("axis", 0)});
    }
    names.push_back(value->name());
    answers.push_back(probe.add("ReduceMax", {magnitudes}));
  };
  for (const graph::Declaration* feed : model.graph().feeds()) measure(feed->value);
  std::ranges::for_each(model.graph().initializers(), measure);
  for (const graph::Node* node : model.graph().nodes())
    std::ranges::for_each(node->outputs(), measure);
  if (names.empty()) return ranges;

  try {
    for (const runtime::Tensors& results : probe.run(samples, answers, survey.options)) {
      for (size_t i = 0; i < names.size(); ++i) {
        const float largest = results.at(answers[i]).values<float>()[0];
        ranges[names[i]] = std::isnan(largest) ? INFINITY : std::max(ranges[names[i]], largest);
      }
    }
  } catch (const Error& error) {
    throw badInput("--fp16 must run the model to measure its ranges, and it does not run")
        .found(error.message())
        .hint("give inputs that suit it with --sample");
  }
  return ranges;
}

}  // namespace graft::passes
