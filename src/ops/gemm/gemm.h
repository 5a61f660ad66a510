// The GEMM of the op library and the CPU engine: C = activation(A * B + bias + residual).
//
// B is packed. A is not: its rows are given by an indirection buffer, so a convolution needs no
// im2col, and A or C may be a slice of a wider tensor.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <string_view>

#include "ops/gemm/prefetcher.h"
#include "support/cpu_profile.h"

namespace graft::ops {

struct GemmArgs;
struct PackedB;

/// The rows of a microkernel's tile, at most.
inline constexpr int64_t kMR = 6;

/// A microkernel with its tile and its packing. A new type or instruction set is a new one of
/// these.
struct GemmConfig {
  std::string_view name;
  /// C is float32.
  ElementType a, b;
  /// The rows and columns of a tile, and the K that one instruction sums, which takes 32 bits.
  int64_t mr, nr, kr;
  /// The columns of one vector. B's last panel is padded to a multiple.
  int64_t lanes;
  void (*pack)(const PackedB& to, const Operand& from, int64_t k);
  void (*kernel)(const GemmArgs& args);
};

/// Those that the current SIMD target has, the fastest of each type first. Some may need more than
/// `cpu` has, and are left out.
std::span<const GemmConfig> gemmConfigs(CpuProfile cpu = cpuProfile());
/// For float32 or bfloat16. Without the instructions for it, bfloat16 is emulated.
const GemmConfig& gemmConfig(ElementType type = ElementType::kFloat, CpuProfile cpu = cpuProfile());

/// B in panels of NR columns. Within a panel, each column has KR elements side by side.
struct PackedB {
  const GemmConfig* config = nullptr;
  void* data = nullptr;
  /// A multiple of KR.
  int64_t k = 0;
  int64_t n = 0;

  /// With no memory yet. K is padded with zeros.
  static PackedB shaped(const GemmConfig& config, int64_t k, int64_t n) {
    return {&config, nullptr, roundUp(k, config.kr), n};
  }

  PackedB at(void* memory) const { return {config, memory, k, n}; }
  int64_t columnBytes() const {
    return 4 * k >> std::countr_zero(static_cast<uint64_t>(config->kr));
  }
  int64_t bytes() const { return columnBytes() * roundUp(n, config->lanes); }
  const void* end() const { return static_cast<std::byte*>(data) + bytes(); }
  /// Of a float32 matrix.
  float* floats() const { return static_cast<float*>(data); }

  /// `first` is a multiple of NR.
  PackedB part(int64_t first, int64_t count) const {
    return {config, static_cast<std::byte*>(data) + first * columnBytes(), k,
            std::min(count, n - first)};
  }

  /// `from` has `rows` rows, which may lack the padding. It is float32, or of B's type.
  void pack(const Operand& from, int64_t rows) const { config->pack(*this, from, rows); }
};

struct Bounds {
  float low = -INFINITY;
  float high = INFINITY;

  bool isOpen() const { return low == -INFINITY && high == INFINITY; }
};

/// What a microkernel applies to its accumulators before it stores them.
struct FusedActivation {
  enum class Kind : uint8_t {
    kNone,
    kClamp,
    kScale,      ///< x * scale
    kHardSwish,  ///< x * clamp(alpha * x + beta) * scale + shift
  };

  Kind kind = Kind::kNone;
  Bounds bounds;
  float alpha = 1;
  float beta = 0;
  float scale = 1;
  float shift = 0;
};

struct GemmArgs {
  /// The indirection buffer. Segment s of row r is the `kc` elements from `aOffset` on at
  /// a[s * m + r].
  const void* const* a;
  int64_t m;
  /// A multiple of KR, as both offsets are.
  int64_t kc;
  int64_t segments = 1;
  int64_t aOffset = 0;
  /// A row of zeros, or null. A segment is skipped if all rows of a tile point here.
  const void* zero = nullptr;
  PackedB b;
  /// The row of B that A's first element meets.
  int64_t bOffset = 0;
  /// Padded to whole vectors. This and all that follow, but for C, may be null.
  const float* bias = nullptr;
  /// It may be C.
  Rows residual;
  FusedActivation activation;
  Rows c;
  /// The B of the next call, which is prefetched during the last panel.
  const void* nextB = nullptr;
  /// The weights of a later layer. Every other tile prefetches those instead of the next panel.
  PrefetchCursor* laterWeights = nullptr;
  /// It takes a step for each tile.
  Prefetcher* prefetcher = nullptr;
};

inline void gemm(const GemmArgs& args) { args.b.config->kernel(args); }
/// With one segment, whose rows are those of `a`. That has A's type and dense rows.
void gemm(GemmArgs args, const Operand& a);

/// Rounds or copies `length` elements of each dense row, and adds zeros up to `width`.
void toBf16(const Operand& from, Matrix<BFloat16> to, int64_t rows, int64_t length,
            int64_t width = 0);

}  // namespace graft::ops
