#include "passes/batch/one_image.h"

#include <algorithm>
#include <cmath>

#include "passes/batch/outputs.h"
#include "passes/batch/per_image_loop.h"
#include "passes/probe.h"
#include "passes/samples.h"

namespace graft::passes::batch {
namespace {

using graph::Node;
using graph::Value;

// The last image of one batch is the first of another.
bool imagesAreIndependent(const graph::Model& model, const MeasuredShapes& measurement) {
  const int64_t size = measurement.inputs.batch();
  const Samples samples(measurement.inputs, {}, {});
  const std::array batches = {samples.batch(indicesFrom(0, size)),
                              samples.batch(indicesFrom(size - 1, size))};
  const std::vector<std::string> names = graph::namesOf(model.graph().outputs());
  const auto results = Probe(model).run(batches, names, measurement.options);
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

size_t cutToOneImage(graph::Model& model, const MeasuredShapes& measurement) {
  if (!imagesAreIndependent(model, measurement)) return 0;
  graph::Rewriter rewriter(model, "graft/copies/");
  Tracker tracker(rewriter, measurement);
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
  declareBatch(rewriter, measurement, tracker.axes(), 1, !tracker.hasOpenSize());
  return region.size();
}

}  // namespace graft::passes::batch
