#include "compile/profiles.h"

#include <algorithm>

#include "passes/probe.h"
#include "support/error.h"

namespace graft::compiler {
namespace {

using graph::Value;

struct Seen {
  Shape shape;
  std::vector<double> values;
};

using Observations = std::unordered_map<const Value*, Seen>;

bool needsContents(const ValueInfo& info, const Value& value) {
  const ElementType type = info.type(value);
  return info.isShapeTensor(value) && (type == ElementType::kInt32 || type == ElementType::kInt64);
}

// The model runs only for what inference cannot tell.
Observations observe(const ValueInfo& info, const Trial& trial,
                     const std::vector<const Value*>& values,
                     const runtime::SessionOptions& options) {
  Observations seen;
  std::optional<graph::ShapeTable> inferred;
  std::optional<passes::Probe> probe;
  std::vector<const Value*> open;
  std::vector<std::string> answers;
  for (const Value* value : values) {
    const auto fed = trial.shapes.find(value->name());
    if (fed == trial.shapes.end() && !inferred) {
      inferred = graph::inferShapes(info.model(), trial.shapes);
    }
    const Shape* shape = fed != trial.shapes.end() ? &fed->second : inferred.value().find(*value);
    if (shape != nullptr && !needsContents(info, *value)) {
      seen[value].shape = *shape;
      continue;
    }
    if (!probe) probe.emplace(info.model());
    open.push_back(value);
    answers.push_back(
        probe->add(needsContents(info, *value) ? "Identity" : "Shape", {value->name()}));
  }
  if (!probe) return seen;
  runtime::Tensors results;
  try {
    const runtime::Tensors feeds = trial.feeds();
    results = probe->run({&feeds, 1}, answers, options)[0];
  } catch (const Error& error) {
    throw badInput("the model does not run at {}, so the range of '{}' is not known", trial.name,
                   open[0]->name())
        .found(error.message())
        .hint("give shapes that it takes with --shape, or inputs with --sample");
  }
  for (size_t i = 0; i < open.size(); ++i) {
    const Tensor numbers = results.at(answers[i]).cast(ElementType::kDouble);
    const auto all = numbers.values<double>();
    seen[open[i]] = needsContents(info, *open[i]) ? Seen{numbers.shape(), {all.begin(), all.end()}}
                                                  : Seen{{all.begin(), all.end()}};
  }
  return seen;
}

void requireSettings(const ValueInfo& info, const Trial& trial) {
  for (const graph::Declaration* feed : info.model().graph().feeds()) {
    const std::string& name = feed->value->name();
    if (needsContents(info, *feed->value) && std::ranges::count(trial.given, name) == 0) {
      throw badInput("the contents of the input '{}' decide shapes, so TensorRT needs their range",
                     name)
          .hint("add --sample with .npz files that hold its least, usual and largest values");
    }
  }
}

}  // namespace

void collectProfiles(const ValueInfo& info, std::span<const Trial> trials,
                     std::span<Boundary> boundaries, const runtime::SessionOptions& options) {
  std::vector<const Value*> values;
  ValueSet listed;
  for (const Boundary& boundary : boundaries) {
    std::ranges::copy_if(boundary.inputs, std::back_inserter(values),
                         [&](const Value* v) { return listed.insert(v).second; });
  }
  if (values.empty()) return;
  std::unordered_map<const Value*, passes::ShapeRange> ranges;
  for (const Trial& trial : trials) {
    requireSettings(info, trial);
    const Observations seen = observe(info, trial, values, options);
    for (const Value* value : values) {
      const auto& [shape, contents] = seen.at(value);
      passes::ShapeRange& range =
          ranges
              .try_emplace(
                  value, passes::ShapeRange{{shape, shape, shape}, {contents, contents, contents}})
              .first->second;
      if (range.widen(shape, contents)) continue;
      throw badInput(
          "'{}' has the shape {} for some inputs and {} for others, which one profile cannot hold",
          value->name(), describe(range.shapes[1]), describe(shape))
          .hint("keep the op that uses it out with --disable-op");
    }
  }
  for (Boundary& boundary : boundaries) {
    for (const Value* input : boundary.inputs) boundary.profile.push_back(ranges.at(input));
  }
}

}  // namespace graft::compiler
