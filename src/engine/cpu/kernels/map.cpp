#include "engine/cpu/kernels/map.h"

#include "ops/common/half.h"

namespace graft::engine::cpu {
namespace {

// ONNX stores it as a byte. Any value but 0 is true.
struct Bool {
  uint8_t byte;
};

template <class To, class From>
To converted(From x) {
  if constexpr (std::is_same_v<From, Bool>) {
    return static_cast<To>(x.byte != 0);
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {static_cast<uint8_t>(x != 0)};
  } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    // Out of range, it gives what x86 does.
    using Signed = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr Signed kLowest = std::numeric_limits<Signed>::min();
    const auto real = static_cast<float>(x);
    const bool fits = std::abs(real) < -static_cast<float>(kLowest);
    return static_cast<To>(fits ? static_cast<Signed>(real) : kLowest);
  } else if constexpr (std::is_integral_v<To>) {
    return static_cast<To>(x);
  } else {
    return To(static_cast<float>(x));
  }
}

template <class To, class From>
void convertRow(const From* from, int64_t fromStride, To* to, int64_t toStride, int64_t length) {
  if (fromStride == 0 && toStride == 1) {
    std::fill_n(to, length, converted<To>(*from));
  } else if (fromStride != 1 || toStride != 1 || length < 8) {
    for (int64_t i = 0; i < length; ++i) to[i * toStride] = converted<To>(from[i * fromStride]);
  } else if constexpr (std::is_same_v<From, Half> && std::is_same_v<To, float>) {
    ops::widen(from, length, to);
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Half>) {
    ops::narrow(from, length, to);
  } else {
    simd::forEach(length, [=](int64_t i) { to[i] = converted<To>(from[i]); });
  }
}

// Calls body(pointer) with the block's data as its own type.
template <class Body>
void withType(const Block2d& block, const Body& body) {
  switch (block.type) {
    case ElementType::kFloat:
      return body(static_cast<float*>(block.data));
    case ElementType::kHalf:
      return body(static_cast<Half*>(block.data));
    case ElementType::kBfloat16:
      return body(static_cast<BFloat16*>(block.data));
    case ElementType::kInt8:
      return body(static_cast<int8_t*>(block.data));
    case ElementType::kUint8:
      return body(static_cast<uint8_t*>(block.data));
    case ElementType::kInt32:
      return body(static_cast<int32_t*>(block.data));
    case ElementType::kInt64:
      return body(static_cast<int64_t*>(block.data));
    default:
      return body(static_cast<Bool*>(block.data));
  }
}

}  // namespace

template <class Wide>
void loadBlock(const Block2d& from, Wide* to) {
  withType(from, [&](const auto* data) {
    for (int64_t row = 0; row < from.rows; ++row) {
      convertRow(data + row * from.rowStride, from.stride, to + row * from.length, 1, from.length);
    }
  });
}

template <class Wide>
void storeBlock(const Wide* from, const Block2d& to) {
  withType(to, [&](auto* data) {
    for (int64_t row = 0; row < to.rows; ++row) {
      convertRow(from + row * to.length, 1, data + row * to.rowStride, to.stride, to.length);
    }
  });
}

template void loadBlock(const Block2d&, float*);
template void loadBlock(const Block2d&, int64_t*);
template void storeBlock(const float*, const Block2d&);
template void storeBlock(const int64_t*, const Block2d&);

void cast(std::span<const Tensor> tensors, const Threads& threads) {
  // Between float32 and another type, the block need not be widened first.
  const size_t wide = tensors[0].type == kFloat32 ? 0 : 1;
  const LoopNest nest(tensors);
  if (tensors[wide].type == kFloat32 && nest.strides[wide][-1] == 1 && nest.dims[-1] >= 64) {
    const size_t other = 1 - wide;
    return nest.forBlocks(4096, 4096, threads, [&](const LoopNest::Block& block, const auto&) {
      for (LoopNest::Block row = block; row.rows > 0; --row.rows) {
        const Block2d narrow{row.at[other], tensors[other].type,    1, 0,
                             row.length,    nest.strides[other][-1]};
        auto* floats = static_cast<float*>(row.at[wide]);
        wide == 0 ? loadBlock(narrow, floats) : storeBlock(floats, narrow);
        for (size_t t = 0; t < 2; ++t) nest.advance(row.at, t, nest.strides[t][-2]);
      }
    });
  }
  // Float32 holds any integer of one byte.
  if (isInteger(tensors[0].type) && isInteger(tensors[1].type) && bytesOf(tensors[1].type) > 1) {
    return mapElements<int64_t, 1>(tensors, threads, [](auto x) { return x; });
  }
  mapElements<float, 1>(tensors, threads, [](auto x) { return x; });
}

}  // namespace graft::engine::cpu
