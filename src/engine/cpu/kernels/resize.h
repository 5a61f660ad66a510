// Nearest and linear resizing of the last two axes.
#pragma once

#include <span>

#include "engine/cpu/kernels/epilogue.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

/// The position of an output along one axis: `share` of the way from one input to another.
struct Sample {
  int64_t first;
  int64_t second;
  float share;
};

struct Resizing {
  std::span<const Sample> ys;
  std::span<const Sample> xs;
  /// Without it, each output is its sample's first input.
  bool blend;
};

/// The tensors are the output, the input and perhaps a residual, all with dense channels. That may
/// be the output, and is added before the epilogue, which has none of its own.
void resizePixels(const Resizing& r, const Epilogue& epilogue, std::span<const Tensor> tensors,
                  const Threads& threads);

/// The same numbers for tensors [N,C,H,W] with dense rows.
void resizePlanes(const Resizing& r, const Epilogue& epilogue, const Tensor& out, const Tensor& in,
                  const Threads& threads);

}  // namespace graft::engine::cpu
