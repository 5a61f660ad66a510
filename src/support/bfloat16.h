#pragma once

#include <bit>
#include <cstdint>

namespace graft {

/// A storage type: the upper half of a float32. Narrowing rounds to the nearest, ties to even.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;
  explicit constexpr BFloat16(float value) : bits(0x7FC0) {
    const auto wide = std::bit_cast<uint32_t>(value);
    if ((wide & 0x7FFFFFFFU) > 0x7F800000U) return;  // NaN
    bits = static_cast<uint16_t>((wide + 0x7FFFU + (wide >> 16 & 1U)) >> 16);
  }
  explicit constexpr operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

}  // namespace graft
