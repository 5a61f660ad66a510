#include "engine/cpu/plan/program.h"

#include <ranges>

#include "engine/cpu/ops/op.h"
#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

Operand operandOf(const Constant& constant) {
  return {Known::kAlways, constant.type, constant.dims};
}

void markLeaving(Subgraph& graph) {
  std::vector<bool> leaving(graph.constants.size());
  std::vector<bool> staying(graph.constants.size());
  for (const Subgraph::Port& output : graph.outputs) leaving[output.value] = true;
  for (Node& node : graph.nodes | std::views::reverse) {
    const int result = node.outputs[0];
    node.leaves = result != kAbsent && leaving[result] && !staying[result];
    const bool keepsLayout = node.op->activation != nullptr || node.type == "Softmax";
    const bool handsOn = node.leaves && keepsLayout && !node.op->takesIntegers;
    for (const int value : node.inputs) {
      if (value != kAbsent && !node.evaluated) (handsOn ? leaving : staying)[value] = true;
    }
  }
}

void markSettings(Subgraph& graph) {
  std::vector<bool> needed(graph.constants.size());
  for (Node& node : graph.nodes | std::views::reverse) {
    node.givesSetting = std::ranges::any_of(
        node.outputs, [&](int value) { return value != kAbsent && needed[value]; });
    for (size_t i = 0; i < node.inputs.size() && !node.op->readsOnlyShapes; ++i) {
      if (node.inputs[i] != kAbsent && (node.givesSetting || node.op->isSetting(i))) {
        needed[node.inputs[i]] = true;
      }
    }
  }
}

// So that a layer can find the integers in its weights again.
std::shared_ptr<const Steps> stepsOfResult(const Node& node, const Constants& constants) {
  const Constant* input = constantOf(node, 0, constants);
  if (node.type == "DequantizeLinear" && isByte(node.inputType)) {
    const std::span<const float> scale = constantOf(node, 1, constants)->floats();
    const int64_t axis = scale.size() == 1 ? 0 : input->dims.place(node.integer("axis", 1));
    return std::make_shared<Steps>(Steps{{scale.begin(), scale.end()}, axis});
  }
  if (input == nullptr || !input->steps) return nullptr;
  const bool keeps = node.op->selects != nullptr && node.op->selects(node);
  if (input->steps->scale.size() == 1 || node.type == "Identity") {
    return keeps ? input->steps : nullptr;
  }
  if (node.type != "Transpose") return nullptr;
  const std::span<const int64_t> axes = node.integers("perm");
  Steps steps = *input->steps;
  steps.axis = axes.empty() ? input->dims.rank() - 1 - steps.axis
                            : std::ranges::find(axes, steps.axis) - axes.begin();
  return std::make_shared<Steps>(std::move(steps));
}

void takeFilter(Node& node, const Constants& constants) {
  if (node.op->filter != nullptr) {
    naming(node, [&] { node.filter = node.op->filter(node, constants); });
  }
  if (node.filter) node.inputs.resize(1);
}

void pack(Node& node, const Constants& constants, const KernelOptions& options) {
  naming(node, [&] {
    if (node.filter) node.filter->pack(node, options);
    if (node.op->pack != nullptr) node.op->pack(node, constants, options);
  });
}

}  // namespace

Program::Program(Subgraph graph, std::span<const int64_t> shapeInputs,
                 std::span<const int64_t> bf16Nodes, KernelOptions options)
    : graph_(std::move(graph)), shapeInputs_(shapeInputs.begin(), shapeInputs.end()) {
  if (shapeInputs_.size() != graph_.inputs.size()) fail("its inputs are not those of its subgraph");
  for (const int64_t place : bf16Nodes) {
    if (place < 0 || place >= std::ssize(graph_.nodes)) {
      fail("its subgraph has no node number ", place);
    }
    Node& node = graph_.nodes[place];
    node.bf16 = true;
    // AMX is not used here, and Intel's bfloat16 vectors are slower than float32.
    if (options.bf16 != KernelOptions::Bf16::kAmx) node.gemm = &options.gemmConfig();
  }
  for (Node& node : graph_.nodes) node.hostVersion = options.hostVersion;
  checkAndFold();
  bypassIdentities(graph_);
  markSettings(graph_);
  for (Node& node : graph_.nodes) takeFilter(node, graph_.constants);
  const bool quantised = std::ranges::any_of(graph_.nodes, [](const Node& node) {
    return node.type == "QuantizeLinear" || node.type == "DequantizeLinear";
  });
  if (quantised) moveQuantisers(graph_);
  Rewriter rewriter(graph_);
  for (const auto pass :
       {fuseGroupNorms, fuseLayerNorms, fuseGatedActivations, fuseAroundAttention, fuseEpilogues}) {
    pass(rewriter);
  }
  if (quantised) fuseQuantisers(rewriter);
  fuseTopClass(rewriter);
  hoistAboveResize(rewriter);
  rewriter.finish();
  markLeaving(graph_);
  options.fixedImages = graph_.hasFixedImages && std::ranges::count(shapeInputs_, 1) == 0;
  dropUnusedConstants();  // so that each filter frees its original weights as it is packed
  for (Node& node : graph_.nodes) pack(node, graph_.constants, options);
  dropUnusedConstants();
}

void Program::checkAndFold() {
  std::vector<Operand> operands(graph_.constants.size());
  for (size_t i = 0; i < graph_.inputs.size(); ++i) {
    const auto [value, type] = graph_.inputs[i];
    if (!isSupported(type)) {
      fail("its input ", i, " has the element type number ", static_cast<int>(type));
    }
    operands[value] = {decidesShapes(i) ? Known::kWithShapes : Known::kInRun, type};
  }
  Planner folder(graph_.constants, 1);
  for (Node& node : std::exchange(graph_.nodes, {})) {
    NodeContext context{node};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kAbsent) continue;
      const Constant* constant = constantOf(node, i, graph_.constants);
      context.inputs[i] = constant == nullptr ? operands[node.inputs[i]] : operandOf(*constant);
    }
    if (const std::string refusal = refusalOf(context); !refusal.empty()) {
      fail(node.describe(), ": ", refusal);
    }
    node.op = &opTable().at(node.type);
    node.evaluated = isEvaluated(context);
    node.resultType = resultTypeOf(context, 0);
    node.inputType = context.type(0);
    const auto constant = [&](const auto& input) { return context.isConstant(input.first); };
    const bool folded = std::ranges::all_of(context.inputs, constant);
    if (folded) {
      node.givesSetting = true;
      takeFilter(node, graph_.constants);
      pack(node, graph_.constants, {});
      folder.convert(node);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const int value = node.outputs[i];
      if (value == kAbsent) continue;
      if (folded) {
        graph_.constants[value].emplace(folder.contentsOf(value)).steps =
            stepsOfResult(node, graph_.constants);
      }
      operands[value] = {node.evaluated ? Known::kWithShapes : Known::kInRun,
                         resultTypeOf(context, i)};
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
