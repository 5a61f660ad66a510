// Element-wise kernels for all types. A block of each input is widened to float or int64, so an op
// needs one loop for each of those two, and a type needs one loop to load it and one to store it.
#pragma once

#include "engine/cpu/kernels/loop_nest.h"
#include "support/simd.h"

namespace graft::engine::cpu {

/// Rows of a tensor, with strides in elements.
struct Block2d {
  void* data;
  ElementType type;
  int64_t rows, rowStride;
  int64_t length, stride;
};

/// Wide is float or int64_t, and its side is dense. They convert as ONNX's Cast does.
template <class Wide>
void loadBlock(const Block2d& from, Wide* to);
template <class Wide>
void storeBlock(const Wide* from, const Block2d& to);

/// Sets each element of the first tensor to function(a, b, c), of which it takes as many as there
/// are other tensors. Those are read as In.
template <class In, size_t kInputs, class Function>
void mapElements(std::span<const Tensor> tensors, const Threads& threads,
                 const Function& function) {
  constexpr int64_t kBlock = 512;
  const LoopNest nest(tensors);
  nest.forBlocks(kBlock, kBlock, threads,
                 [&](const LoopNest::Block& block, const LoopNest::Block&) {
                   const auto blockOf = [&](size_t t) {
                     return Block2d{block.at[t],         tensors[t].type, block.rows,
                                    nest.strides[t][-2], block.length,    nest.strides[t][-1]};
                   };
                   [&]<size_t... kEach>(std::index_sequence<kEach...>) {
                     using Result = decltype(function((static_cast<void>(kEach), In())...));
                     using Out = std::conditional_t<std::is_same_v<Result, bool>, In, Result>;
                     std::array<std::array<In, kBlock>, kInputs> inputs;
                     std::array<Out, kBlock> results;
                     (loadBlock(blockOf(kEach + 1), inputs[kEach].data()), ...);
                     simd::forEach(block.rows * block.length,
                                   [function, in = inputs.data(), out = results.data()](int64_t i) {
                                     out[i] = static_cast<Out>(function(in[kEach][i]...));
                                   });
                     storeBlock(results.data(), blockOf(0));
                   }(std::make_index_sequence<kInputs>());
                 });
}

/// copy() for the types other than float32.
void cast(std::span<const Tensor> tensors, const Threads& threads);

}  // namespace graft::engine::cpu
