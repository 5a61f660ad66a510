#include "passes/batch/one_image.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "passes/batch/outputs.h"
#include "passes/batch/per_image_loop.h"
#include "passes/probe.h"

namespace graft::passes::batch {
namespace {

using graph::Node;
using graph::Value;

// Two batches of noise. The last image of the first is the first of the second.
std::array<runtime::Tensors, 2> overlappingBatches(const Inputs& inputs) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): checks must be repeatable
  const int64_t size = inputs.batch();
  std::array batches = {inputs.ones(size), inputs.ones(size)};
  for (const Input& input : inputs.all()) {
    if (!input.batched) continue;
    const Tensor noise(ElementType::kFloat, inputs.shapes(2 * size - 1).at(input.name));
    for (float& value : noise.values<float>()) value = 0x1p-24F * static_cast<float>(random() >> 8);
    batches[0][input.name] = noise.rows(0, size).cast(input.type);
    batches[1][input.name] = noise.rows(size - 1, size).cast(input.type);
  }
  return batches;
}

bool imagesAreIndependent(const graph::Model& model, const Survey& survey) {
  const int64_t size = survey.inputs.batch();
  std::vector<std::string> names;
  for (const graph::Declaration& output : model.graph().outputs()) {
    names.push_back(output.value->name());
  }
  const auto results = Probe(model).run(overlappingBatches(survey.inputs), names, survey.options);
  return std::ranges::all_of(names, [&](const std::string& name) {
    const Tensor first = results[0].at(name).cast(ElementType::kFloat);
    const Tensor second = results[1].at(name).cast(ElementType::kFloat);
    const auto close = [](float a, float b) {
      return std::abs(a - b) <= 1e-3F * (0.1F + std::abs(a));
    };
    return first.shape() == second.shape() && !first.shape().empty() && first.shape()[0] == size &&
           std::ranges::equal(first.rows(size - 1, 1).values<float>(),
                              second.rows(0, 1).values<float>(), close);
  });
}

}  // namespace

size_t cutToOneImage(graph::Model& model, const Survey& survey) {
  if (!imagesAreIndependent(model, survey)) return 0;
  graph::Rewriter rewriter(model, "graft/copies/");
  Tracker tracker(rewriter, survey);
  const Analysis analysis = analyse(tracker);
  const Region region(analysis.stuck.begin(), analysis.stuck.end());
  std::vector<std::pair<std::string, BatchAxis>> entries;
  for (const Node* node : analysis.stuck) {
    for (const Value* input : node->dependencies()) {
      const auto at = tracker.find(input);
      if (at && !region.contains(input->producer())) entries.emplace_back(input->name(), *at);
    }
  }
  if (std::ranges::any_of(entries, [](const auto& entry) { return entry.second.outer != 1; })) {
    tracker.sweep();
    return 0;
  }
  tracker.apply([&](const Node& node) { return !region.contains(&node); });

  graph::Builder& build = tracker.build();
  for (const auto& [name, at] : entries) {
    Value* entry = model.graph().find(name);
    Shape repeats(tracker.shape(*entry).size(), 1);
    repeats[at.axis] = tracker.exportBatch();
    const std::vector<graph::Use> uses(entry->uses().begin(), entry->uses().end());
    Value* copies = build.op("Tile", {entry, build.ints(repeats)});
    for (const graph::Use use : uses) {
      if (region.contains(&use.node->outermost())) rewriter.setInput(*use.node, use.index, copies);
    }
  }
  for (const graph::Declaration& output : model.graph().outputs()) {
    if (!region.contains(output.value->producer())) continue;
    tracker.mark(*output.value, {});
    rewriter.replaceOutput(*output.value, *build.slice(output.value, 0, 0, 1));
  }
  tracker.sweep();
  rewriter.clearValueInfo();
  declareBatch(rewriter, survey, tracker.axes(), 1, !tracker.hasOpenSize());
  return region.size();
}

}  // namespace graft::passes::batch
