// Depth-first fusion: consecutive layers are computed a few rows at a time, so their intermediates
// stay in one core's L2. Each result has the bits that the layer alone would give.
#pragma once

#include <functional>

#include "engine/cpu/kernels/convolution.h"

namespace graft::engine::cpu {

using Convolver = std::function<void(const Convolution&, const Threads&)>;

/// A layer that can compute any of its rows alone.
struct FusedLayer {
  /// Of its input.
  int64_t height = 0;
  int64_t width = 0;
  Window window;
  int64_t outputs = 0;
  const float* bias = nullptr;
  Epilogue epilogue;
  Convolver convolve;

  /// Of one row of its output.
  int64_t rowFloats() const { return window.x.outputs * outputs; }
};

inline constexpr size_t kMaxFusedLayers = 4;

/// The rows of the last layer whose intermediates fit in L2. It may be 0.
int64_t rowsAtATime(std::span<const FusedLayer> layers);

/// The tensors are the last layer's output, the first one's input, and perhaps the last one's
/// residual. The input may have all pixels of an image in one row.
void convolveDepthFirst(std::span<const FusedLayer> layers, std::span<const Tensor> tensors,
                        const Threads& threads);

}  // namespace graft::engine::cpu
