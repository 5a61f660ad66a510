#include "engine/cpu/kernels/amx_gemm.h"

#include "support/simd.h"

namespace graft::engine::cpu {
namespace {

void emulate(const AmxGemmArgs& p) {
  const auto segments = std::ssize(p.offsets);
  const auto a = scratch<const void*>(Slot::kPointers, segments * p.m);
  for (int64_t i = 0; i < segments * p.m; ++i) a[i] = p.a.from(i % p.m, p.offsets[i / p.m]).data;
  for (int64_t strip = 0; strip < p.strips; ++strip) {
    ops::gemm({.a = a,
               .m = p.m,
               .kc = p.kc,
               .segments = segments,
               .b = p.b.at(static_cast<std::byte*>(p.b.data) + strip * p.b.bytes()),
               .bias = p.bias + strip * kAmxRows,
               .c = p.c.from(0, strip * kAmxRows)});
  }
}

#ifdef GRAFT_SIMD_TILES

// GCC's intrinsics do not tell it which memory they touch.
using Configuration = std::array<uint8_t, 64>;

void save(Configuration& to) { asm volatile("sttilecfg %0" : "=m"(to)); }
void configure(const Configuration& from) { asm volatile("ldtilecfg %0" : : "m"(from)); }

template <int kTile>
void load(const BFloat16* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,2), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
}

// Each row of the tile gets the same 16 floats.
template <int kTile>
void broadcast(const float* from) {
  load<kTile>(reinterpret_cast<const BFloat16*>(from), 0);
}

// For what is not read again while L1 could keep it.
template <int kTile>
void stream(const BFloat16* from) {
  asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2"
               :
               : "r"(from), "r"(kAmxRows), "i"(kTile)
               : "memory");
}

template <int kTile>
void store(Rows to) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,4)"
               :
               : "r"(to.data), "r"(to.stride), "i"(kTile)
               : "memory");
}

template <int kC, int kA, int kB>
void accumulate() {
  asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kC), "i"(kA), "i"(kB));
}

constexpr Configuration kWholeTiles = [] {
  Configuration bytes{1};
  for (size_t tile = 0; tile < 8; ++tile) {
    bytes[16 + 2 * tile] = kAmxRows * sizeof(float);
    bytes[48 + tile] = kAmxRows;
  }
  return bytes;
}();

// Tiles 0 to 3 hold C, 4 and 5 A, and 6 and 7 B.
template <bool kTall, bool kWide>
void runStrips(const AmxGemmArgs& p, int64_t strip) {
  const int64_t each = p.b.k * kAmxRows;
  const BFloat16* b = static_cast<const BFloat16*>(p.b.data) + strip * each;
  const float* bias = p.bias + strip * kAmxRows;
  const int64_t stride = p.a.stride;
  const int64_t length = p.kc;
  uintptr_t ahead = p.ahead->address;
  const uintptr_t step = p.ahead->step;
  broadcast<0>(bias);
  if (kWide) broadcast<1>(bias + kAmxRows);
  if (kTall) broadcast<2>(bias);
  if (kTall && kWide) broadcast<3>(bias + kAmxRows);
  for (const int64_t offset : p.offsets) {
    const BFloat16* a = p.a.data + offset;
    for (int64_t k = 0; k < length; k += kAmxK, b += kAmxK * kAmxRows) {
      load<4>(a + k, stride);
      stream<6>(b);
      accumulate<0, 4, 6>();
      if (kWide) stream<7>(b + each);
      if (kWide) accumulate<1, 4, 7>();
      if (kTall) load<5>(a + k + kAmxRows * stride, stride);
      if (kTall) accumulate<2, 5, 6>();
      if (kTall && kWide) accumulate<3, 5, 7>();
      for (const uintptr_t end = ahead + step; ahead < end; ahead += kLineBytes) prefetchL2(ahead);
    }
  }
  p.ahead->address = ahead;
  p.prefetcher->step();
  const Rows out = p.c.from(0, strip * kAmxRows);
  store<0>(out);
  if (kWide) store<1>(out.from(0, kAmxRows));
  if (kTall) store<2>(out.from(kAmxRows, 0));
  if (kTall && kWide) store<3>(out.from(kAmxRows, kAmxRows));
}

template <bool kTall>
void runAll(const AmxGemmArgs& p) {
  int64_t strip = 0;
  for (; strip + 2 <= p.strips; strip += 2) runStrips<kTall, true>(p, strip);
  if (strip < p.strips) runStrips<kTall, false>(p, strip);
}

#endif

}  // namespace

#ifdef GRAFT_SIMD_TILES

AmxTiles::AmxTiles(bool emulated) : emulated_(emulated) {
  if (emulated_) return;
  save(former_);
  configure(kWholeTiles);
}

AmxTiles::~AmxTiles() {
  if (!emulated_) configure(former_);
}

void AmxTiles::gemm(const AmxGemmArgs& args) const {
  if (emulated_) return emulate(args);
  if (args.m > kAmxRows) return runAll<true>(args);
  runAll<false>(args);
}

#else

AmxTiles::AmxTiles(bool emulated) : emulated_(emulated) {}
AmxTiles::~AmxTiles() = default;
void AmxTiles::gemm(const AmxGemmArgs& args) const { emulate(args); }

#endif

}  // namespace graft::engine::cpu
