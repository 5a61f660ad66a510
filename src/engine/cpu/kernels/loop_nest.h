// A loop over tensors of equal sizes, in the order of the first one's memory.
#pragma once

#include <array>
#include <span>

#include "engine/cpu/kernels/tensor.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

/// Axes that are contiguous in every tensor are merged. At least two remain.
struct LoopNest {
  static constexpr size_t kMaxTensors = 4;
  using Pointers = std::array<void*, kMaxTensors>;
  using FloatPointers = std::array<float*, kMaxTensors>;

  static FloatPointers floats(const Pointers& at) {
    FloatPointers typed;
    std::ranges::transform(at, typed.begin(), [](void* p) { return static_cast<float*>(p); });
    return typed;
  }

  explicit LoopNest(std::span<const Tensor> tensors);

  /// Puts an axis last but one.
  void makeRows(int64_t axis);
  /// Each tensor's address at the flat `index` of the axes before `axis`.
  Pointers at(int64_t index, int64_t axis) const;

  /// A part of the last two axes.
  struct Block {
    Pointers at{};
    int64_t rows = 0;
    int64_t length = 0;
  };

  /// Calls body(block, next) on blocks that have at most `elements` in all and `longest` in a row.
  /// `next` is the one that the thread takes after it, and may have no rows.
  template <class Body>
  void forBlocks(int64_t elements, int64_t longest, const Threads& threads,
                 const Body& body) const {
    const int64_t rows = dims[-2];
    const int64_t length = dims[-1];
    const int64_t width = std::min(length, longest);
    const int64_t height = std::min(rows, elements / width);
    const int64_t across = ceilDiv(length, width);
    const int64_t blocks = ceilDiv(rows, height) * across;
    const int64_t outer = dims.count() / (rows * length);
    const auto blockAt = [&](int64_t item) {
      const int64_t row = item % blocks / across * height;
      const int64_t column = item % across * width;
      Block block{at(item / blocks, dims.rank() - 2), std::min(height, rows - row),
                  std::min(width, length - column)};
      for (size_t t = 0; t < count; ++t) {
        advance(block.at, t, row * strides[t][-2] + column * strides[t][-1]);
      }
      return block;
    };
    threads.split(outer * blocks, width * height / 2 + 50, [&](int64_t begin, int64_t end) {
      Block next = blockAt(begin);
      for (int64_t item = begin + 1; item <= end; ++item) {
        const Block block = std::exchange(next, item < end ? blockAt(item) : Block());
        body(block, next);
      }
    });
  }

  void advance(Pointers& pointers, size_t tensor, int64_t elements) const {
    pointers[tensor] = static_cast<std::byte*>(pointers[tensor]) + elements * elementBytes[tensor];
  }

  size_t count;
  Dims dims;
  Pointers data{};
  std::array<int64_t, kMaxTensors> elementBytes{};
  std::array<Dims, kMaxTensors> strides;
};

}  // namespace graft::engine::cpu
