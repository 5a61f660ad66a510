// The table of GEMM configurations, for each SIMD target.
#include "ops/gemm/gemm.h"

#include <array>
#include <cstring>

#include "ops/common/layout.h"
// Without FMA, SSE4 has nothing for these kernels that the baseline lacks.
#define GRAFT_SIMD_WITHOUT HWY_SSE4
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/gemm/gemm.cpp"
#include <hwy/foreach_target.h>

#include "ops/gemm/microkernel-inl.h"
#include "ops/gemm/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::ops::HWY_NAMESPACE {
namespace {

constexpr ElementType kF32 = ElementType::kFloat;
constexpr ElementType kBf16 = ElementType::kBfloat16;

std::span<const GemmConfig> configsOfTarget(bool hasBf16Dot) {
  static constexpr std::array kConfigs = {
#if HWY_TARGET == HWY_AVX3
      GemmConfig{"bf16", kBf16, kBf16, kMR, kNR, 2, kLanes, packBf16, gemmWith<Dot::kBf16>},
#endif
      GemmConfig{"bf16, emulated", kBf16, kBf16, kEmulatedMR, kNR, 2, kLanes, packBf16,
                 gemmWith<Dot::kBf16Emulated>},
      GemmConfig{"f32", kF32, kF32, kMR, kNR, 1, kLanes, packF32, gemmWith<Dot::kF32>}};
  return std::span(kConfigs).subspan(HWY_TARGET == HWY_AVX3 && !hasBf16Dot ? 1 : 0);
}

}  // namespace
}  // namespace graft::ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::ops {

std::span<const GemmConfig> gemmConfigs(CpuProfile cpu) {
  return GRAFT_SIMD_DISPATCH(configsOfTarget)(cpu.hasBf16Dot);
}

const GemmConfig& gemmConfig(ElementType type, CpuProfile cpu) {
  return *std::ranges::find(gemmConfigs(cpu), type, &GemmConfig::a);
}

void gemm(GemmArgs args, const Operand& a) {
  constexpr int64_t kMC = 40 * kMR;
  std::array<const void*, kMC> rows;
  args.a = rows.data();
  for (int64_t first = 0, m = args.m; first < m; first += kMC) {
    args.m = std::min(kMC, m - first);
    for (int64_t row = 0; row < args.m; ++row) rows[row] = a.from(first + row, 0).data;
    if (first > 0) {
      args.residual = args.residual.from(kMC, 0);
      args.c = args.c.from(kMC, 0);
    }
    gemm(args);
  }
}

void toBf16(const Operand& from, Matrix<BFloat16> to, int64_t rows, int64_t length, int64_t width) {
  GRAFT_SIMD_DISPATCH(rowsToBf16)(from, to, rows, length, std::max(width, length));
}

}  // namespace graft::ops
#endif
