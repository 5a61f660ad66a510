#include "engine/cpu/plan/program.h"

#include <ranges>

#include "engine/cpu/ops/op.h"
#include "engine/cpu/plan/fuse.h"
#include "engine/cpu/plan/gates.h"
#include "engine/cpu/plan/group_norms.h"
#include "engine/cpu/plan/hoist.h"

namespace graft::engine::cpu {
namespace {

Operand operandOf(const Constant& constant) {
  Operand operand{Known::kAlways, constant.type, constant.dims};
  if (constant.isFloat() && constant.count() == 1) operand.scalar = constant.scalar();
  return operand;
}

void markLeaving(Subgraph& graph) {
  std::vector<bool> leaving(graph.constants.size());
  std::vector<bool> staying(graph.constants.size());
  for (const Subgraph::Port& output : graph.outputs) leaving[output.value] = true;
  for (Node& node : graph.nodes | std::views::reverse) {
    const int result = node.outputs[0];
    node.leaves = result != kAbsent && leaving[result] && !staying[result];
    const bool keepsLayout = node.op->activation != nullptr || node.type == "Softmax";
    const bool handsOn = node.leaves && keepsLayout && node.op->means == Means::kKernel;
    for (const int value : node.inputs) {
      if (value != kAbsent && !node.evaluated) (handsOn ? leaving : staying)[value] = true;
    }
  }
}

}  // namespace

Program::Program(Subgraph graph, std::span<const int64_t> shapeInputs,
                 std::span<const int64_t> bf16Nodes, Choices choices)
    : graph_(std::move(graph)), shapeInputs_(shapeInputs.begin(), shapeInputs.end()) {
  if (shapeInputs_.size() != graph_.inputs.size()) fail("its inputs are not those of its subgraph");
  for (const int64_t place : bf16Nodes) {
    if (place < 0 || place >= std::ssize(graph_.nodes)) {
      fail("its subgraph has no node number ", place);
    }
    graph_.nodes[place].bf16 = true;
  }
  checkAndFold();
  for (Node& node : graph_.nodes) {
    node.hostVersion = choices.hostVersion;
    if (node.op->filter != nullptr) {
      naming(node, [&] { node.filter = node.op->filter(node, graph_.constants); });
    }
    if (node.filter) node.inputs.resize(1);
  }
  joinGroupNorms(graph_);
  joinGates(graph_);
  fuse(graph_);
  hoistAboveResize(graph_);
  markLeaving(graph_);
  dropUnusedConstants();
  choices.fixedImages = graph_.hasFixedImages && std::ranges::count(shapeInputs_, 1) == 0;
  for (const Node& node : graph_.nodes) {
    if (node.filter) naming(node, [&] { node.filter->pack(node, choices); });
  }
}

void Program::checkAndFold() {
  std::vector<Operand> operands(graph_.constants.size());
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    const auto [value, type] = graph_.inputs[i];
    if (decidesShapes(i) ? !isSupported(type) : !isReal(type)) {
      fail("its input ", i, " has the element type number ", static_cast<int>(type));
    }
    operands[value] = {decidesShapes(i) ? Known::kWithShapes : Known::kInRun, type};
  }
  Planner folder(graph_.constants, 1);
  for (Node& node : std::exchange(graph_.nodes, {})) {
    Site site{node};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kAbsent) continue;
      const Constant* constant = constantOf(node, i, graph_.constants);
      site.inputs[i] = constant == nullptr ? operands[node.inputs[i]] : operandOf(*constant);
    }
    if (const std::string refusal = refusalOf(site); !refusal.empty()) {
      fail(node.describe(), ": ", refusal);
    }
    node.op = &opTable().at(node.type);
    node.evaluated = isEvaluated(site);
    const auto constant = [&](const auto& input) { return site.isConstant(input.first); };
    const bool folded = node.evaluated && std::ranges::all_of(site.inputs, constant);
    if (folded) folder.convert(node);
    for (const int value : node.outputs) {
      if (value == kAbsent) continue;
      if (folded) graph_.constants[value] = *folder.knownValue(value);
      operands[value].known = node.evaluated ? Known::kWithShapes : Known::kInRun;
    }
    if (!folded) graph_.nodes.push_back(std::move(node));
  }
}

void Program::dropUnusedConstants() {
  Constants kept(graph_.constants.size());
  const auto keep = [&](int value) {
    if (value != kAbsent) kept[value] = graph_.constants[value];
  };
  for (const Node& node : graph_.nodes) {
    std::ranges::for_each(node.inputs, keep);
    keep(node.residual);
  }
  std::ranges::for_each(graph_.outputs, keep, &Subgraph::Port::value);
  graph_.constants = std::move(kept);
}

Plan Program::plan(std::span<const Feed> feeds, int64_t threads) const {
  Planner planner(graph_.constants, threads);
  int64_t batch = 0;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const auto [value, type] = graph_.inputs[i];
    if (decidesShapes(i)) {
      planner.feed(value, Constant::fromBytes(type, feeds[i].dims, feeds[i].data));
    } else {
      planner.feed(graph_.inputs[i], i, feeds[i].dims);
      if (batch == 0 && feeds[i].dims.rank() > 0) batch = feeds[i].dims[0];
    }
  }
  for (const Node& node : graph_.nodes) planner.convert(node);
  return planner.finish(graph_.outputs, batch);
}

}  // namespace graft::engine::cpu
