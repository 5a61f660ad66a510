// Neighbouring elements that a thread reads or writes with one instruction.
#pragma once

#include "ops/gpu/launch.h"

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {

/// T is float or Half. A part of a pack, or one that is not aligned, goes element by element.
template <class T, int kElements = 16 / sizeof(T)>
struct alignas(kElements * sizeof(T)) Pack {
  static constexpr int kSize = kElements;

  std::array<uint32_t, kSize * sizeof(T) / 4> words;

  /// Those past `count` are 0.
  GRAFT_DEVICE static Pack read(const T* from, int64_t count) {
    if (isWholeAt(from, count)) return loadAligned<Pack>(from);
    Pack pack{};
    GRAFT_UNROLL
    for (int i = 0; i < kSize; ++i) {
      if (i < count) pack.put(i, from[i]);
    }
    return pack;
  }

  GRAFT_DEVICE static Pack of(const std::array<float, kSize>& values) {
    Pack pack{};
    GRAFT_UNROLL
    for (int i = 0; i < kSize; ++i) pack.put(i, T(values[i]));
    return pack;
  }

  GRAFT_DEVICE void write(T* to, int64_t count) const {
    if (isWholeAt(to, count)) return storeAligned(to, *this);
    GRAFT_UNROLL
    for (int i = 0; i < kSize; ++i) {
      if (i < count) to[i] = at(i);
    }
  }

  GRAFT_DEVICE float operator[](int i) const { return static_cast<float>(at(i)); }

 private:
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint16_t>;
  static constexpr int kPerWord = 4 / sizeof(T);

  GRAFT_DEVICE static bool isWholeAt(const T* address, int64_t count) {
    return count >= kSize && reinterpret_cast<uintptr_t>(address) % sizeof(Pack) == 0;
  }

  GRAFT_DEVICE T at(int i) const {
    return __builtin_bit_cast(T, static_cast<Bits>(words[i / kPerWord] >> i % kPerWord * 16));
  }

  GRAFT_DEVICE void put(int i, T value) {
    words[i / kPerWord] |= uint32_t{__builtin_bit_cast(Bits, value)} << i % kPerWord * 16;
  }
};

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
