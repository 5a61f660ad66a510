#include "engine/cpu/kernels/tiles.h"

#include "support/simd.h"

namespace graft::engine::cpu {
namespace {

void multiplyInVectors(const TileProduct& p) {
  const auto pieces = std::ssize(p.offsets);
  const auto left = scratch<const float*>(Slot::kPointers, pieces * p.rows);
  for (int64_t i = 0; i < pieces * p.rows; ++i) {
    left[i] = p.left.from(i % p.rows, p.offsets[i / p.rows]).data;
  }
  const int64_t depth = pieces * p.length;
  for (int64_t column = 0; column < p.strips * kTileSide; column += kTileSide) {
    multiply({.left = left,
              .rows = p.rows,
              .length = p.length,
              .pieces = pieces,
              .right = {p.right + column * depth, depth, kTileSide},
              .bias = p.bias + column,
              .out = p.out.from(0, column),
              .arithmetic = Arithmetic::kBf16Emulated});
  }
}

#ifdef GRAFT_SIMD_TILES

// GCC's intrinsics do not tell it which memory they touch.
using Configuration = std::array<uint8_t, 64>;

void save(Configuration& to) { asm volatile("sttilecfg %0" : "=m"(to)); }
void configure(const Configuration& from) { asm volatile("ldtilecfg %0" : : "m"(from)); }

template <int kTile>
void load(const float* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
}

// For what is not read again while the first cache could keep it.
template <int kTile>
void stream(const float* from) {
  asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2"
               :
               : "r"(from), "r"(kTileSide), "i"(kTile)
               : "memory");
}

template <int kTile>
void store(Rows to) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)"
               :
               : "r"(to.data), "r"(to.stride), "i"(kTile)
               : "memory");
}

template <int kSums, int kLeft, int kRight>
void accumulate() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight));
}

constexpr Configuration kWholeTiles = [] {
  Configuration bytes{1};
  for (size_t tile = 0; tile < 8; ++tile) {
    bytes[16 + 2 * tile] = kTileSide * sizeof(float);
    bytes[48 + tile] = kTileSide;
  }
  return bytes;
}();

// Tiles 0 to 3 hold the sums, 4 and 5 the left side, and 6 and 7 the right.
template <bool kTall, bool kWide>
void multiplyStrips(const TileProduct& p, int64_t strip) {
  const int64_t each = std::ssize(p.offsets) * p.length * kTileSide;
  const float* right = p.right + strip * each;
  const float* bias = p.bias + strip * kTileSide;
  const int64_t stride = p.left.stride;
  const int64_t length = p.length;
  uintptr_t ahead = p.ahead->address;
  const uintptr_t step = p.ahead->step;
  load<0>(bias, 0);
  if (kWide) load<1>(bias + kTileSide, 0);
  if (kTall) load<2>(bias, 0);
  if (kTall && kWide) load<3>(bias + kTileSide, 0);
  for (const int64_t offset : p.offsets) {
    const float* left = p.left.data + offset;
    for (int64_t k = 0; k < length; k += kTileSide, right += kTileSide * kTileSide) {
      load<4>(left + k, stride);
      stream<6>(right);
      accumulate<0, 4, 6>();
      if (kWide) stream<7>(right + each);
      if (kWide) accumulate<1, 4, 7>();
      if (kTall) load<5>(left + k + kTileSide * stride, stride);
      if (kTall) accumulate<2, 5, 6>();
      if (kTall && kWide) accumulate<3, 5, 7>();
      for (const uintptr_t end = ahead + step; ahead < end; ahead += kLineFloats * sizeof(float)) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may point past the weights.
        prefetchLine<2>(reinterpret_cast<const void*>(ahead));
      }
    }
  }
  p.ahead->address = ahead;
  p.fetchers->step();
  const Rows out = p.out.from(0, strip * kTileSide);
  store<0>(out);
  if (kWide) store<1>(out.from(0, kTileSide));
  if (kTall) store<2>(out.from(kTileSide, 0));
  if (kTall && kWide) store<3>(out.from(kTileSide, kTileSide));
}

template <bool kTall>
void multiplyInTiles(const TileProduct& p) {
  int64_t strip = 0;
  for (; strip + 2 <= p.strips; strip += 2) multiplyStrips<kTall, true>(p, strip);
  if (strip < p.strips) multiplyStrips<kTall, false>(p, strip);
}

#endif

}  // namespace

#ifdef GRAFT_SIMD_TILES

Tiles::Tiles(bool emulated) : emulated_(emulated) {
  if (emulated_) return;
  save(former_);
  configure(kWholeTiles);
}

Tiles::~Tiles() {
  if (!emulated_) configure(former_);
}

void Tiles::multiply(const TileProduct& product) const {
  if (emulated_) return multiplyInVectors(product);
  if (product.rows > kTileSide) return multiplyInTiles<true>(product);
  multiplyInTiles<false>(product);
}

#else

Tiles::Tiles(bool emulated) : emulated_(emulated) {}
Tiles::~Tiles() = default;
void Tiles::multiply(const TileProduct& product) const { multiplyInVectors(product); }

#endif

}  // namespace graft::engine::cpu
