// Kernels that move or choose 8-bit numbers, and compute nothing.
#pragma once

#include <span>

#include "engine/cpu/kernels/resize.h"

namespace graft::engine::cpu {

using ByteRows = Matrix<uint8_t>;

/// `table` has 256 entries. `from` may be `to`.
void lookUp(std::span<const uint8_t> table, ByteRows from, ByteRows to, int64_t rows,
            int64_t length);

/// From the second tensor to the first, with any strides; through the table, unless that is empty.
void copyBytes(std::span<const uint8_t> table, std::span<const Tensor> tensors,
               const Threads& threads);

/// These two are channels-last, and the second takes each sample's first input.
void maxPoolBytes(const Window& window, const Images& out, const Images& in,
                  const Threads& threads);
void resizeBytes(const Resizing& r, const Images& out, const Images& in, const Threads& threads);

}  // namespace graft::engine::cpu
