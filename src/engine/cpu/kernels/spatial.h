// Pooling and resizing, channels-last.
#pragma once

#include <span>

#include "engine/cpu/kernels/tensor.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

enum class Pooling : uint8_t { kMax, kMean, kMeanWithPadding };

void pool(Pooling pooling, const Window& window, const Images& out, const Images& in,
          const Threads& threads);

/// Where an output lies along one axis: `share` of the way from one input to another.
struct Sample {
  int64_t first;
  int64_t second;
  float share;
};

/// Without `blend`, each output is its sample's first input.
void resize(std::span<const Sample> ys, std::span<const Sample> xs, bool blend, const Images& out,
            const Images& in, const Threads& threads);

}  // namespace graft::engine::cpu
