// The int8 GEMM on AMX tiles. One loop drives the real instructions, or a model of them.
#include <cstring>

#include "engine/cpu/kernels/int8/gemm.h"
#include "support/simd.h"

namespace graft::engine::cpu {
namespace {

constexpr int64_t kTileRows = 16;

class EmulatedTiles {
 public:
  template <int kTile>
  void load(const void* from, int64_t stride) {
    for (int64_t row = 0; row < kTileRows; ++row) {
      std::memcpy(&tiles_[kTile][row], static_cast<const std::byte*>(from) + row * stride,
                  kSlotBytes);
    }
  }

  template <int kTile>
  void store(void* to, int64_t stride) const {
    for (int64_t row = 0; row < kTileRows; ++row) {
      std::memcpy(static_cast<std::byte*>(to) + row * stride, &tiles_[kTile][row], kSlotBytes);
    }
  }

  template <int kC, int kA, int kB>
  void accumulate() {
    for (int64_t row = 0; row < kTileRows; ++row) {
      auto sums = std::bit_cast<std::array<uint32_t, kSlotSteps>>(tiles_[kC][row]);
      for (int64_t k = 0; k < kSlotBytes; ++k) {
        for (int64_t j = 0; j < kSlotSteps; ++j) {
          sums[j] += tiles_[kA][row][k] * static_cast<int8_t>(tiles_[kB][k / 4][4 * j + k % 4]);
        }
      }
      tiles_[kC][row] = std::bit_cast<Row>(sums);
    }
  }

 private:
  using Row = std::array<uint8_t, kSlotBytes>;

  std::array<std::array<Row, kTileRows>, 8> tiles_{};
};

#ifdef GRAFT_SIMD_TILES
struct RealTiles {
  template <int kTile>
  static void load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }

  template <int kTile>
  static void store(void* to, int64_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
  }

  template <int kC, int kA, int kB>
  static void accumulate() {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kC), "i"(kA), "i"(kB));
  }
};
#else
using RealTiles = EmulatedTiles;
#endif

// Tiles 0 to 3 hold C, 4 and 5 A, and 6 and 7 B.
template <bool kTall, bool kWide, class Tiles>
void runTiles(Tiles& t, const Int8GemmArgs& p, int64_t row, int64_t vector) {
  const int64_t pitch = p.vectors * kSlotBytes;  // of B and of C
  const int32_t* initial = p.initial + vector * kSlotSteps;
  t.template load<0>(initial, 0);
  if (kWide) t.template load<1>(initial + kSlotSteps, 0);
  if (kTall) t.template load<2>(initial, 0);
  if (kTall && kWide) t.template load<3>(initial + kSlotSteps, 0);
  const std::byte* b = p.b + vector * kSlotBytes;
  for (size_t k = 0; k < p.offsets.size(); k += kSlotSteps, b += kSlotSteps * pitch) {
    const uint8_t* a = p.a + p.offsets[k] + row * kSlotBytes;
    t.template load<4>(a, kSlotBytes);
    t.template load<6>(b, pitch);
    t.template accumulate<0, 4, 6>();
    if (kWide) t.template load<7>(b + kSlotBytes, pitch);
    if (kWide) t.template accumulate<1, 4, 7>();
    if (kTall) t.template load<5>(a + kTileRows * kSlotBytes, kSlotBytes);
    if (kTall) t.template accumulate<2, 5, 6>();
    if (kTall && kWide) t.template accumulate<3, 5, 7>();
    for (int64_t i = 0; i < kSlotSteps / 2; ++i) p.ahead->fetch(1, 2);
  }
  int32_t* c = p.c + (row * p.vectors + vector) * kSlotSteps;
  int32_t* below = c + kTileRows * p.vectors * kSlotSteps;
  t.template store<0>(c, pitch);
  if (kWide) t.template store<1>(c + kSlotSteps, pitch);
  if (kTall) t.template store<2>(below, pitch);
  if (kTall && kWide) t.template store<3>(below + kSlotSteps, pitch);
}

template <bool kTall, class Tiles>
void runRows(Tiles& tiles, const Int8GemmArgs& p, int64_t row) {
  int64_t vector = 0;
  for (; vector + 2 <= p.vectors; vector += 2) runTiles<kTall, true>(tiles, p, row, vector);
  if (vector < p.vectors) runTiles<kTall, false>(tiles, p, row, vector);
}

template <class Tiles>
void runAll(const Int8GemmArgs& p) {
  Tiles tiles;
  int64_t row = 0;
  for (; p.m - row > kTileRows; row += 2 * kTileRows) runRows<true>(tiles, p, row);
  if (row < p.m) runRows<false>(tiles, p, row);
}

}  // namespace

void int8GemmOnTiles(const Int8GemmArgs& args, bool emulated) {
  emulated ? runAll<EmulatedTiles>(args) : runAll<RealTiles>(args);
}

}  // namespace graft::engine::cpu
