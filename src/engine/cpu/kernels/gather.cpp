#include "engine/cpu/kernels/gather.h"

#include <cstring>

#include "engine/cpu/kernels/loop_nest.h"

namespace graft::engine::cpu {
namespace {

// With the output's sizes.
Tensor alignedWith(const Tensor& out, const Tensor& tensor, const Dims& axes) {
  Tensor aligned{tensor.data, tensor.type, out.dims};
  for (const int64_t axis : axes) aligned.strides.append(axis < 0 ? 0 : tensor.strides[axis]);
  return aligned;
}

[[noreturn]] void refuseIndex(int64_t index, int64_t size) {
  fail("the index ", index, " is outside an axis of the size ", size);
}

int64_t checked(int64_t index, int64_t size) {
  if (index < -size || index >= size) refuseIndex(index, size);
  return index < 0 ? index + size : index;
}

class Gatherer {
 public:
  Gatherer(const GatherAxes& axes, const Tensor& out, const Tensor& data, const Tensor& indices)
      : nest_(std::array{out, alignedWith(out, data, axes.ofData),
                         alignedWith(out, indices, axes.ofIndices)}),
        sizes_(data.dims.part(axes.first, axes.first + axes.count)),
        strides_(data.strides.part(axes.first, axes.first + axes.count)),
        tupleStride_(axes.count > 1 ? indices.strides[-1] : 0) {}

  template <int64_t kBytes>
  void run(const Threads& threads) const {
    nest_.forBlocks(2048, 2048, threads, [&](LoopNest::Block block, const LoopNest::Block&) {
      for (; block.rows > 0; --block.rows) {
        gatherRow<kBytes>(block.at, block.length);
        for (size_t t = 0; t < 3; ++t) nest_.advance(block.at, t, nest_.strides[t][-2]);
      }
    });
  }

 private:
  int64_t offsetOf(const int64_t* tuple) const {
    int64_t offset = 0;
    for (const int64_t* stride = strides_.begin(); const int64_t size : sizes_) {
      offset += checked(*tuple, size) * *stride++;
      tuple += tupleStride_;
    }
    return offset;
  }

  template <int64_t kBytes>
  void gatherRow(const LoopNest::Pointers& at, int64_t length) const {
    auto* to = static_cast<std::byte*>(at[0]);
    const auto* from = static_cast<const std::byte*>(at[1]);
    const auto* indices = static_cast<const int64_t*>(at[2]);
    const int64_t toStep = nest_.strides[0][-1];
    const int64_t fromStep = nest_.strides[1][-1];
    const int64_t indexStep = nest_.strides[2][-1];
    if (indexStep == 0 && toStep == 1 && fromStep == 1) {
      std::memcpy(to, from + offsetOf(indices) * kBytes, length * kBytes);
      return;
    }
    const auto each = [&](const auto& offsetAt) {
      for (int64_t i = 0; i < length; ++i) {
        const int64_t offset = offsetAt(indices + i * indexStep) + i * fromStep;
        std::memcpy(to + i * toStep * kBytes, from + offset * kBytes, kBytes);
      }
    };
    if (sizes_.rank() > 1) return each([&](const int64_t* tuple) { return offsetOf(tuple); });
    each([size = *sizes_.begin(), stride = *strides_.begin()](const int64_t* index) {
      return checked(*index, size) * stride;
    });
  }

  LoopNest nest_;
  Dims sizes_;
  Dims strides_;
  int64_t tupleStride_;
};

}  // namespace

void gather(const GatherAxes& axes, const Tensor& out, const Tensor& data, const Tensor& indices,
            const Threads& threads) {
  const Gatherer gatherer(axes, out, data, indices);
  switch (bytesOf(out.type)) {
    case 1:
      return gatherer.run<1>(threads);
    case 2:
      return gatherer.run<2>(threads);
    case 4:
      return gatherer.run<4>(threads);
    default:
      return gatherer.run<8>(threads);
  }
}

}  // namespace graft::engine::cpu
