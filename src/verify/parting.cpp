#include "verify/parting.h"

#include <algorithm>
#include <ranges>

#include "passes/execution.h"
#include "support/error.h"
#include "verify/choices.h"

namespace graft::verify {
namespace {

using graph::Node;
using graph::Value;
using Values = std::vector<const Value*>;

Values comparableValues(const Side& side) {
  const ValueSet varying = dependingOnInputs(side.model);
  const ValueSet chosen = downstreamOf(side.model, chooses);
  Values values;
  for (const Node* node : side.model.graph().nodes()) {
    for (const Value* value : node->outputs()) {
      // Graft's own names are numbered as they come, so they mean other things in another file.
      if (varying.contains(value) && !chosen.contains(value) &&
          !value->name().starts_with("graft/") && isFloating(side.survey.shapes.at(*value).type) &&
          side.survey.shapes.find(*value) != nullptr) {
        values.push_back(value);
      }
    }
  }
  return values;
}

}  // namespace

Reference::Runner Side::open(const Names& names, const runtime::SessionOptions& options) const {
  std::optional<runtime::Session> session;
  try {
    session = passes::openSession(model.toProto(), options, names);
  } catch (const Error& error) {
    throw badInput("{} does not load", title)
        .found(error.message())
        .hint("`graft inspect` may show why");
  }
  return [this, names, loaded = *session](const runtime::Tensors& samples) {
    runtime::Tensors feeds;
    for (const passes::Input& input : survey.inputs.all()) {
      feeds[input.name] = samples.at(sources.at(input.name)).cast(input.type);
    }
    return loaded.run(feeds, names);
  };
}

Reference Side::reference(const Names& names, size_t size,
                          const runtime::SessionOptions& options) const {
  const passes::Inputs& inputs = survey.inputs;
  const bool whole = inputs.hasOpenBatch() || std::cmp_equal(size, inputs.batch());
  return {open(names, options), inputs.batch(), whole ? nullptr : &batch};
}

Pairs innerPairs(const Side& first, const Side& second) {
  const Values ours = comparableValues(first);
  const Values theirs = comparableValues(second);
  const auto alike = [&](const Value* a, const Value* b) {
    const auto perImage = [](const Side& side, const Value* value) {
      return elementCount(side.survey.shapes.of(*value)) / side.survey.inputs.batch();
    };
    return perImage(first, a) == perImage(second, b);
  };
  Pairs pairs;
  const auto add = [&](const Value* a, const Value* b) {
    if (!alike(a, b)) return;
    pairs.first.push_back(a->name());
    pairs.second.push_back(b->name());
  };
  const ValueSet known(theirs.begin(), theirs.end());
  size_t sameOp = 0;
  for (const Value* value : ours) {
    const Value* other = second.model.graph().find(value->name());
    if (!known.contains(other)) continue;
    add(value, other);
    sameOp += other->producer()->op() == value->producer()->op() ? 1 : 0;
  }
  const size_t common = std::min(ours.size(), theirs.size());
  if (pairs.first.size() * 2 > common && sameOp * 2 >= pairs.first.size()) return pairs;

  pairs = {};
  std::map<std::string, std::array<Values, 2>> byOp;
  for (const Value* value : ours) byOp[value->producer()->op()][0].push_back(value);
  for (const Value* value : theirs) byOp[value->producer()->op()][1].push_back(value);
  std::map<std::string, size_t> seen;
  for (const Value* value : ours) {
    const auto& [own, other] = byOp[value->producer()->op()];
    if (own.size() == other.size()) add(value, other[seen[value->producer()->op()]++]);
  }
  return pairs;
}

Pairs lastOf(const Pairs& pairs, const Side& first) {
  const graph::Graph& graph = first.model.graph();
  ValueSet paired;
  for (const std::string& name : pairs.first) paired.insert(graph.find(name));
  ValueSet superseded;
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : std::views::reverse(nodes)) {
    const auto leads = [&](const Value* v) { return paired.contains(v) || superseded.contains(v); };
    if (std::ranges::none_of(node->outputs(), leads)) continue;
    for (const Value* input : node->dependencies()) superseded.insert(input);
  }
  Pairs last;
  for (size_t i = 0; i < pairs.first.size(); ++i) {
    if (superseded.contains(graph.find(pairs.first[i]))) continue;
    last.first.push_back(pairs.first[i]);
    last.second.push_back(pairs.second[i]);
  }
  return last;
}

}  // namespace graft::verify
