// The output stage between two int8 layers, with a loop for each activation and width.
#include "engine/cpu/kernels/int8/requantise.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/int8/sums_to_bytes.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/int8/scaling-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

using Kind = Activation::Kind;
using Residual = Epilogue::Residual;

constexpr float kMinusLog2E = -1.44269504F;

// x / (1 + 2^t), within 1e-4 of its size, which is a fortieth of a step at most.
HWY_INLINE Vec gated(Vec x, Vec t) {
#if HWY_TARGET == HWY_AVX3
  const Vec r{_mm512_reduce_ps(t.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
  Vec power = madd(madd(0.0780245F, r, splat(0.2260671F)), r, splat(0.6958336F));
  power = madd(power, r, splat(0.9999252F));
  power.raw = _mm512_scalef_ps(power.raw, t.raw);
  return hn::Mul(x, hn::ApproximateReciprocal(hn::Add(power, splat(1))));
#else
  const Vec within = clamp(t, splat(-100), splat(100));
  const Vec biased = hn::Add(within, splat(kMagic + 127));
  const Vec r = hn::Sub(within, hn::Sub(biased, splat(kMagic + 127)));
  Vec mantissa = madd(madd(0.0551717F, r, splat(0.2426111F)), r, splat(0.6932610F));
  mantissa = madd(mantissa, r, splat(0.9999281F));
  const Vec power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, biased)));
  return hn::Div(x, madd(mantissa, power, splat(1)));
#endif
}

// Each `kKind` stands for those that it can compute. kGelu is x * sigmoid(x * P(x^2)).
template <Kind kKind>
class FastActivation {
 public:
  HWY_INLINE explicit FastActivation(const Epilogue& epilogue) : a_(epilogue.activation) {
    if (a_.kind == Kind::kGelu) {
      terms_ = {-3.2291674e-6F, 8.8241067e-5F, 3.6026077e-4F, -0.10522667F,
                -2.3020454F};  // within 3e-6
    } else {
      terms_ = {0, 0, 0, a_.kind == Kind::kSwish ? 0 : kMinusLog2E * a_.beta,
                kMinusLog2E * a_.alpha};
    }
  }

  HWY_INLINE Vec operator()(Vec x) const {
    const Vec low = splat(a_.bounds.low);
    const Vec high = splat(a_.bounds.high);
    if constexpr (kKind == Kind::kLinear) return clamp(x, low, high);
    if constexpr (kKind == Kind::kHardSwish) {
      return hn::Mul(x, clamp(madd(a_.alpha, x, splat(a_.beta)), low, high));
    }
    if constexpr (kKind == Kind::kLeaky) {
      return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, splat(a_.alpha)), x);
    }
    if constexpr (kKind == Kind::kSilu) return gated(x, hn::Mul(x, splat(kMinusLog2E)));
    const Vec square = hn::Min(hn::Mul(x, x), splat(1e4F));
    Vec sum = splat(terms_[0]);
    for (size_t i = 1; i < terms_.size(); ++i) sum = madd(sum, square, splat(terms_[i]));
    return gated(x, hn::Mul(x, sum));
  }

 private:
  Activation a_;
  std::array<float, 5> terms_{};
};

// As saturated(), for two vectors. NEON narrows both in three instructions.
template <class Flip>
HWY_INLINE void storeSaturated(const std::array<Vec, 2>& biased, const std::array<Vec, 2>& lowest,
                               Flip flip, uint8_t* to) {
  const hn::Twice<hn::DFromV<Flip>> bytes;
  const auto words =
      hn::OrderedDemote2To(hn::Repartition<int16_t, hn::DFromV<Ints>>(),
                           stepsAbove(biased[0], lowest[0]), stepsAbove(biased[1], lowest[1]));
  hn::StoreU(hn::Xor(hn::DemoteTo(bytes, words), hn::Combine(bytes, flip, flip)), bytes, to);
}

template <Kind kKind, bool kResidual, int64_t kVectors, class Lanes>
HWY_NOINLINE void runRows(const OutputStage& stage, Matrix<const int32_t> sums,
                          const StageOutput& out, int64_t rows, int64_t first, Lanes lanes) {
  const Epilogue& e = stage.epilogue;
  const FastActivation<kKind> activate(e);
  const bool before = e.residual == Residual::kBefore;
  std::array<ColumnScaling, kVectors> source;
  std::array<ColumnScaling, kVectors> added;
  std::array<ColumnScaling, kVectors> result;
  std::array<Vec, kVectors> lowest;
  for (int64_t v = 0; v < kVectors; ++v) {
    source[v] = columnsOf(stage.source, first + v * kLanes, lanes);
    const ColumnScaling steps = columnsOf(stage.result, first + v * kLanes, lanes);
    // The epilogue's scale joins the rounding, and so a later residual is divided by it.
    result[v].scale = hn::Div(splat(e.scale), steps.scale);
    lowest[v] = hn::Sub(splat(kMagic), steps.offset);
    if (!kResidual) continue;
    added[v] = columnsOf(stage.residual, first + v * kLanes, lanes);
    if (!before) added[v].scale = hn::Div(added[v].scale, splat(e.scale));
  }
  const auto flip = flipOf(stage.result);
  const auto addedFlip = flipOf(stage.residual);
  const Matrix<uint8_t> to{static_cast<uint8_t*>(out.to.data), out.to.stride};
  const Matrix<uint8_t> residual{static_cast<uint8_t*>(out.residual.data), out.residual.stride};
  const auto step = [&]<size_t kCount>(int64_t row, std::array<Vec, kCount> xs) HWY_ATTR {
    const auto each = [&](const auto& change) HWY_ATTR {
      HWY_UNROLL(8)
      for (int64_t i = 0; i < static_cast<int64_t>(kCount); ++i) {
        change(xs[i], i / kVectors, i % kVectors);
      }
    };
    const int32_t* from = opaque(sums.data + row * sums.stride);
    const uint8_t* other = kResidual ? opaque(residual.data + row * residual.stride) : nullptr;
    uint8_t* bytes = opaque(to.data + row * to.stride);
    const auto addResidual = [&](Vec& x, int64_t r, int64_t v) HWY_ATTR {
      const auto q = lanes.load(kLaneBytes, other + r * residual.stride + v * kLanes);
      x = hn::Add(x, dequantised(hn::Xor(q, addedFlip), added[v]));
    };
    each([&](Vec& x, int64_t r, int64_t v) HWY_ATTR {
      const Ints sum = lanes.load(kInts, from + r * sums.stride + v * kLanes);
      x = madd(hn::ConvertTo(kFloats, sum), source[v].scale, source[v].offset);
    });
    if (kResidual && before) each(addResidual);
    each([&](Vec& x, int64_t, int64_t) HWY_ATTR { x = activate(x); });
    if (kResidual && !before) each(addResidual);
    each([&](Vec& x, int64_t r, int64_t v) HWY_ATTR {
      x = madd(x, result[v].scale, splat(kMagic));
      if constexpr (HWY_ARCH_ARM_A64 && kVectors == 2) {
        if (v == 1) storeSaturated({xs[2 * r], x}, lowest, flip, bytes + r * to.stride);
      } else {
        const auto q = saturated(x, lowest[v]);
        lanes.store(hn::Xor(q, flip), kLaneBytes, bytes + r * to.stride + v * kLanes);
      }
    });
  };
  // Arm takes no operand from memory, so its constants need more of the registers.
  constexpr int64_t kRows = (HWY_REGISTERS >= 32 && !HWY_ARCH_ARM_A64 ? 8 : 4) / kVectors;
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) step(row, std::array<Vec, kRows * kVectors>());
  for (; row < rows; ++row) step(row, std::array<Vec, kVectors>());
}

template <Kind kKind, bool kResidual>
void runColumns(const OutputStage& stage, TypedRows from, const StageOutput& out, int64_t rows,
                int64_t first, int64_t length) {
  const Matrix<const int32_t> sums{static_cast<const int32_t*>(from.data), from.stride};
  int64_t i = 0;
  for (; i + 2 * kLanes <= length; i += 2 * kLanes) {
    runRows<kKind, kResidual, 2>(stage, sums.from(0, i), out.from(0, i), rows, first + i,
                                 AllLanes());
  }
  if (i + kLanes <= length) {
    runRows<kKind, kResidual, 1>(stage, sums.from(0, i), out.from(0, i), rows, first + i,
                                 AllLanes());
    i += kLanes;
  }
  if (i == length) return;
  runRows<kKind, kResidual, 1>(stage, sums.from(0, i), out.from(0, i), rows, first + i,
                               FirstLanes{static_cast<size_t>(length - i)});
}

template <Kind kKind>
auto loopFor(bool residual) {
  return residual ? runColumns<kKind, true> : runColumns<kKind, false>;
}

bool roundSums(const OutputStage& stage, TypedRows from, const StageOutput& out, int64_t rows,
               int64_t first, int64_t length) {
  const Activation& a = stage.epilogue.activation;
  const bool residual = out.residual.data != nullptr;
  decltype(loopFor<Kind::kLinear>(false)) loop = nullptr;
  if (a.isClamp()) loop = loopFor<Kind::kLinear>(residual);
  if (a.kind == Kind::kSilu) loop = loopFor<Kind::kSilu>(residual);
  if (a.kind == Kind::kHardSwish) loop = loopFor<Kind::kHardSwish>(residual);
  if (a.kind == Kind::kLeaky) loop = loopFor<Kind::kLeaky>(residual);
  if (a.kind == Kind::kGelu || a.kind == Kind::kSwish ||
      (a.kind == Kind::kCubicSwish && a.alpha > 1 && a.beta > 0)) {
    loop = loopFor<Kind::kGelu>(residual);
  }
  if (loop != nullptr) loop(stage, from, out, rows, first, length);
  return loop != nullptr;
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

bool roundSumsQuickly(const OutputStage& stage, TypedRows from, const StageOutput& out,
                      int64_t rows, int64_t first, int64_t length) {
  const Epilogue& e = stage.epilogue;
  return from.type == kInt32 && isByte(out.to.type) && e.shift == 0 && std::isnormal(e.scale) &&
         (out.residual.data == nullptr || isByte(out.residual.type)) &&
         GRAFT_SIMD_DISPATCH(roundSums)(stage, from, out, rows, first, length);
}

}  // namespace graft::engine::cpu
#endif
