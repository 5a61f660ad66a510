// IEEE 754 half precision, as ONNX's float16 tensors store it.
#pragma once

#include <cstdint>

#include "graft/op/device.h"

namespace graft {

/// A storage type: widen it to compute. Narrowing rounds to the nearest, ties to even.
// GCC, Clang, MSVC and nvcc all have these builtins, which unlike std::bit_cast serve a GPU too.
struct Half {
  uint16_t bits;

  Half() = default;

  GRAFT_HOST_DEVICE explicit constexpr Half(float value) : bits(0) {
#if defined(__CUDA_ARCH__)
    if (!__builtin_is_constant_evaluated()) {
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
      return;
    }
#elif defined(__HIP_DEVICE_COMPILE__)
    bits = __builtin_bit_cast(uint16_t, static_cast<_Float16>(value));
    return;
#endif
    const auto wide = __builtin_bit_cast(uint32_t, value);
    const uint32_t magnitude = wide & 0x7FFFFFFFU;
    uint32_t narrow = 0;
    if (magnitude > 0x7F800000U) {  // NaN
      narrow = 0x7E00U;
    } else if (magnitude >= 0x47800000U) {  // 65536 and beyond
      narrow = 0x7C00U;
    } else if (magnitude < 0x38800000U) {
      // Subnormal. Floats near 0.5 are 2^-24 apart, like these halves, so the sum does the
      // rounding.
      narrow =
          __builtin_bit_cast(uint32_t, __builtin_bit_cast(float, magnitude) + 0.5F) - 0x3F000000U;
    } else {
      narrow = (magnitude - 0x38000000U + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
    }
    bits = static_cast<uint16_t>(((wide >> 16) & 0x8000U) | narrow);
  }

  GRAFT_HOST_DEVICE explicit constexpr operator float() const {
#if defined(__CUDA_ARCH__)
    if (!__builtin_is_constant_evaluated()) {
      float value = 0;
      asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
      return value;
    }
#elif defined(__HIP_DEVICE_COMPILE__)
    return __builtin_bit_cast(_Float16, bits);
#endif
    const uint32_t magnitude = bits & 0x7FFFU;
    uint32_t wide = (magnitude << 13) + 0x38000000U;
    if (magnitude >= 0x7C00U) {
      wide |= 0x7F800000U;
    } else if (magnitude < 0x0400U) {
      wide = __builtin_bit_cast(uint32_t, static_cast<float>(magnitude) * 0x1p-24F);
    }
    return __builtin_bit_cast(float, wide | (uint32_t{bits} & 0x8000U) << 16);
  }
};

}  // namespace graft
