// A last layer with its Softmax, ReduceMax and ArgMax. It takes a block of classes at a time, so
// the logits of all never exist.
#include "engine/cpu/kernels/top_class.h"

#include "engine/cpu/layers/filter.h"
#include "engine/cpu/ops/fused.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

using FilterBlocks = std::vector<std::shared_ptr<Filter>>;

void packBlocks(Node& node, const Constants& /*constants*/, const KernelOptions& options) {
  const auto whole = std::static_pointer_cast<const Filter>(node.packed);
  auto blocks = std::make_shared<FilterBlocks>();
  const int64_t classes = whole->shape().outputs();
  for (int64_t first = 0; first < classes; first += kClassBlock) {
    blocks->emplace_back(whole->outputs(first, std::min(kClassBlock, classes - first)))
        ->pack(node, options);
  }
  node.packed = std::move(blocks);
}

void convertTopClass(Planner& p) {
  Dims dims = p.dims(0).part(0, p.dims(0).rank() - 1);
  const int64_t rows = dims.count();
  View state;
  int64_t first = 0;
  for (const auto& block : *std::static_pointer_cast<const FilterBlocks>(p.node().packed)) {
    const int64_t count = block->shape().outputs();
    const View logits = p.reshaped(block->applyToRows(p, p.view(0)), {rows, count});
    const View before = std::exchange(state, p.fresh({rows, kTopClassFields}, plainOrder(2)));
    p.add({.method = "top class",
           .kernel =
               [first](std::span<const Tensor> t, const Threads& threads) {
                 updateTopClass(first, t[0], t[1], t[2], threads);
               }},
          {state, logits, first == 0 ? logits : before});
    first += count;
  }
  if (p.node().integer("keepdims", 1) != 0) dims.append(1);
  const View total = state.sliced(1, kTopTotal, 1);
  p.give(0, p.reshaped(elementWise(p, Operation::kDiv, {filled(p, {}, 1), total}), dims));
  p.give(1, p.reshaped(p.cast(state.sliced(1, kTopIndex, 1), kInt64), dims));
}

}  // namespace

const Op& topClassOp() {
  static const Op kOp = {.convert = convertTopClass, .severalOutputs = true, .pack = packBlocks};
  return kOp;
}

}  // namespace graft::engine::cpu
