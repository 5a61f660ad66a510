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

// ORT takes time for each node times each output, so the answers are joined into a few vectors.
class Meter {
 public:
  Meter(const graph::Model& model, const MeasuredShapes& measurement)
      : probe_(model),
        measurement_(measurement),
        flat_(constant(Tensor::of<int64_t>({1}, {-1}))),
        zero_(constant(Tensor::of<float>({1}, {0}))) {}

  void add(const graph::Value& value) {
    std::string entries = probe_.add("Reshape", {value.name(), flat_});
    const Shape* shape = measurement_.shapes.find(value);
    if (measurement_.shapes.at(value).measured || shape == nullptr || elementCount(*shape) == 0) {
      entries = join({entries, zero_});  // it may be empty, and then has no largest entry
    }
    names_.push_back(value.name());
    answers_.push_back(probe_.add("ReduceMax", {probe_.add("Abs", {entries})}));
  }

  void run(std::span<const runtime::Tensors> samples, Ranges& ranges) {
    constexpr size_t kGroup = 256;
    std::vector<std::string> groups;
    for (size_t first = 0; first < answers_.size(); first += kGroup) {
      const auto group =
          std::span(answers_).subspan(first, std::min(kGroup, answers_.size() - first));
      groups.push_back(join({group.begin(), group.end()}));
    }
    if (groups.empty()) return;
    for (const runtime::Tensors& results : probe_.run(samples, groups, measurement_.options)) {
      for (size_t i = 0; i < names_.size(); ++i) {
        const float largest = results.at(groups[i / kGroup]).values<float>()[i % kGroup];
        ranges[names_[i]] = std::isnan(largest) ? INFINITY : std::max(ranges[names_[i]], largest);
      }
    }
  }

 private:
  std::string constant(const Tensor& tensor) {
    return probe_.add("Constant", {}, {graph::tensorAttribute("value", tensor)});
  }
  std::string join(const std::vector<std::string>& parts) {
    return probe_.add("Concat", parts, {graph::intAttribute("axis", 0)});
  }

  Probe probe_;
  const MeasuredShapes& measurement_;
  std::string flat_;
  std::string zero_;
  std::vector<std::string> names_;
  std::vector<std::string> answers_;
};

}  // namespace

Ranges measureRanges(const graph::Model& model, const MeasuredShapes& measurement,
                     std::span<const runtime::Tensors> samples) {
  Ranges ranges;
  Meter meter(model, measurement);
  std::vector<const graph::Node*> moves;
  const auto measure = [&](const graph::Value* value) {
    if (value == nullptr || measurement.shapes.at(*value).type != ElementType::kFloat) return;
    const graph::Node* node = value->producer();
    if (const auto contents = value->view()) {
      ranges[value->name()] = largestFinite(*contents);
    } else if (node != nullptr && (node->has(graph::Trait::kView) || node->is("Transpose"))) {
      moves.push_back(node);
    } else {
      meter.add(*value);
    }
  };
  for (const graph::Declaration* feed : model.graph().feeds()) measure(feed->value);
  std::ranges::for_each(model.graph().initializers(), measure);
  for (const graph::Node* node : model.graph().nodes()) {
    std::ranges::for_each(node->outputs(), measure);
  }
  try {
    meter.run(samples, ranges);
  } catch (const Error& error) {
    throw badInput("--fp16 must run the model to measure its ranges, and it does not run")
        .found(error.message())
        .hint("give inputs that suit it with --sample");
  }
  for (const graph::Node* node : moves) {
    ranges[node->output().name()] = ranges[node->input(0).name()];
  }
  return ranges;
}

}  // namespace graft::passes
