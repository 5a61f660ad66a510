// Pooling over windows, channels-last.
#pragma once

#include "engine/cpu/kernels/epilogue.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

enum class Pooling : uint8_t { kMax, kMean, kMeanWithPadding };

/// The epilogue has no residual.
void pool(Pooling pooling, const Window& window, const Epilogue& epilogue, const Images& out,
          const Images& in, const Threads& threads);

}  // namespace graft::engine::cpu
