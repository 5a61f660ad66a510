#include "engine/cpu/kernels/int8/requantise.h"

#include "engine/cpu/kernels/int8/bytes.h"
#include "engine/cpu/kernels/loop_nest.h"
#include "engine/cpu/kernels/packed_weights.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/int8/requantise.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/int8/scaling-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

using Kind = Activation::Kind;
using Residual = Epilogue::Residual;

template <Kind kKind, size_t kCount>
HWY_INLINE void activateRows(std::array<Vec, kCount>& xs, const Activation& a, bool isClamp,
                             bool isOpen) {
  const auto each = [&](const auto& changed) HWY_ATTR {
    HWY_UNROLL(8)
    for (size_t i = 0; i < kCount; ++i) xs[i] = changed(xs[i]);
  };
  const auto clamped = [&](Vec x)
                           HWY_ATTR { return clamp(x, splat(a.bounds.low), splat(a.bounds.high)); };
  const auto line = [&](Vec x) HWY_ATTR { return madd(a.alpha, x, splat(a.beta)); };
  if constexpr (kKind == Kind::kHardSwish) {
    each([&](Vec x) HWY_ATTR { return hn::Mul(x, clamped(line(x))); });
  } else if constexpr (kKind == Kind::kLeaky) {
    each([&](Vec x) HWY_ATTR {
      return hn::IfThenElse(hn::Lt(x, splat(0)), hn::Mul(x, splat(a.alpha)), x);
    });
  } else {
    if (!isClamp) each(line);
    if (!isOpen) each(clamped);
  }
}

// One vector of columns, whose parameters stay in registers. Several rows hide each other's
// latency.
template <Kind kKind, class Lanes>
HWY_INLINE void runColumns(const OutputStage& stage, TypedRows from, const StageOutput out,
                           int64_t rows, int64_t first, Lanes lanes) {
  const ColumnScaling source = columnsOf(stage.source, first, lanes);
  const ColumnScaling added = columnsOf(stage.residual, first, lanes);
  const ColumnScaling result = columnsOf(stage.result, first, lanes);
  const Vec lowest = hn::Sub(splat(kMagic), result.offset);
  const Epilogue e = stage.epilogue;
  const bool isClamp = e.activation.isClamp();
  const bool isOpen = e.activation.bounds.isOpen();
  const bool isScaled = e.isScaled();
  const auto sourceFlip = flipOf(stage.source);
  const auto addedFlip = flipOf(stage.residual);
  const auto flip = flipOf(stage.result);
  const auto step = [&]<size_t kCount>(int64_t row, std::array<Vec, kCount> xs) HWY_ATTR {
    const auto each = [&](const auto& change) HWY_ATTR {
      HWY_UNROLL(8)
      for (size_t i = 0; i < kCount; ++i) change(xs[i], row + static_cast<int64_t>(i));
    };
    const auto at = []<class T>(const TypedRows& all, int64_t r, T /*type*/) {
      return static_cast<T*>(all.data) + r * all.stride;
    };
    const auto addResidual = [&]() HWY_ATTR {
      if (out.residual.type == kFloat32) {
        return each([&](Vec& x, int64_t r) HWY_ATTR {
          x = hn::Add(x, lanes.load(kFloats, at(out.residual, r, float{})));
        });
      }
      each([&](Vec& x, int64_t r) HWY_ATTR {
        x = hn::Add(x, dequantised(hn::Xor(lanes.load(kLaneBytes, at(out.residual, r, uint8_t{})),
                                           addedFlip),
                                   added));
      });
    };
    if (from.type == kInt32) {
      each([&](Vec& x, int64_t r) HWY_ATTR {
        x = madd(hn::ConvertTo(kFloats, lanes.load(kInts, at(from, r, int32_t{}))), source.scale,
                 source.offset);
      });
    } else if (from.type == kFloat32) {
      each([&](Vec& x, int64_t r) HWY_ATTR { x = lanes.load(kFloats, at(from, r, float{})); });
    } else {
      each([&](Vec& x, int64_t r) HWY_ATTR {
        x = dequantised(hn::Xor(lanes.load(kLaneBytes, at(from, r, uint8_t{})), sourceFlip),
                        source);
      });
    }
    if (e.residual == Residual::kBefore) addResidual();
    activateRows<kKind>(xs, e.activation, isClamp, isOpen);
    if (isScaled) each([&](Vec& x, int64_t) HWY_ATTR { x = madd(e.scale, x, splat(e.shift)); });
    if (e.residual == Residual::kAfter) addResidual();
    if (out.to.type == kFloat32) {
      return each([&](Vec& x, int64_t r)
                      HWY_ATTR { lanes.store(x, kFloats, at(out.to, r, float{})); });
    }
    // Pixels and dequantised numbers often fall on ties, which only a division decides as ONNX
    // does.
    each([&](Vec& x, int64_t r) HWY_ATTR {
      const auto q = saturated(hn::Add(hn::Div(x, result.scale), splat(kMagic)), lowest);
      lanes.store(hn::Xor(q, flip), kLaneBytes, at(out.to, r, uint8_t{}));
    });
  };
  constexpr int64_t kRows = 4;
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) step(opaque(row), std::array<Vec, kRows>());
  for (; row < rows; ++row) step(opaque(row), std::array<Vec, 1>());
}

template <Kind kKind>
HWY_FLATTEN void runWith(const OutputStage& stage, TypedRows from, const StageOutput& out,
                         int64_t rows, int64_t first, int64_t length) {
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes) {
    runColumns<kKind>(stage, from.from(0, i), out.from(0, i), rows, first + i, AllLanes());
  }
  if (i == length) return;
  runColumns<kKind>(stage, from.from(0, i), out.from(0, i), rows, first + i,
                    FirstLanes{static_cast<size_t>(length - i)});
}

void runStage(const OutputStage& stage, TypedRows from, const StageOutput& out, int64_t rows,
              int64_t first, int64_t length) {
  switch (stage.epilogue.activation.kind) {
    case Kind::kLinear:
      return runWith<Kind::kLinear>(stage, from, out, rows, first, length);
    case Kind::kHardSwish:
      return runWith<Kind::kHardSwish>(stage, from, out, rows, first, length);
    case Kind::kLeaky:
      return runWith<Kind::kLeaky>(stage, from, out, rows, first, length);
    default:
      break;
  }
  // Any other activation takes a pass of its own, in L1.
  const Epilogue& e = stage.epilogue;
  const auto only = [&](Residual when) {
    return Epilogue{.residual = e.residual == when ? when : Residual::kNone};
  };
  const Rows floats{scratch<float>(Slot::kOutputs, rows * length), length};
  const TypedRows typed{floats.data, length};
  runWith<Kind::kLinear>({stage.source, only(Residual::kBefore), stage.residual}, from,
                         {typed, out.residual}, rows, first, length);
  if (out.to.type == kFloat32 && e.residual != Residual::kAfter) {
    return applyEpilogue(e.withoutResidual(), floats, {},
                         {static_cast<float*>(out.to.data), out.to.stride}, rows, length);
  }
  applyEpilogue(e.withoutResidual(), floats, {}, floats, rows, length);
  runWith<Kind::kLinear>({{}, only(Residual::kAfter), stage.residual, stage.result}, typed, out,
                         rows, first, length);
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {
namespace {

// With the same parameters everywhere, a long row is folded into rows of a cache line of bytes.
void requantiseUniform(const OutputStage& stage, std::span<const Tensor> tensors,
                       const Threads& threads) {
  const LoopNest nest(tensors);
  nest.forBlocks(2048, 2048, threads, [&](const LoopNest::Block& block, const auto&) {
    const auto rowsOf = [&](size_t t) {
      return t < nest.count ? TypedRows{block.at[t], nest.strides[t][-2], tensors[t].type}
                            : TypedRows();
    };
    const StageOutput out{rowsOf(0), rowsOf(2)};
    if (block.rows >= 8) return requantise(stage, rowsOf(1), out, block.rows, 0, block.length);
    const int64_t width = vectorFloats();
    const int64_t whole = block.length / width;
    for (int64_t row = 0; row < block.rows; ++row) {
      TypedRows from = rowsOf(1).from(row, 0);
      StageOutput to = out.from(row, 0);
      from.stride = to.to.stride = to.residual.stride = width;
      requantise(stage, from, to, whole, 0, width);
      requantise(stage, from.from(whole, 0), to.from(whole, 0), 1, 0, block.length % width);
    }
  });
}

}  // namespace

void requantise(const OutputStage& stage, TypedRows from, const StageOutput& out, int64_t rows,
                int64_t first, int64_t length) {
  if (rows == 0 || length == 0) return;
  if (!roundSumsQuickly(stage, from, out, rows, first, length)) {
    GRAFT_SIMD_DISPATCH(runStage)(stage, from, out, rows, first, length);
  }
  if (stage.table.empty()) return;
  const ByteRows bytes{static_cast<uint8_t*>(out.to.data), out.to.stride};
  lookUp(stage.table, bytes, bytes, rows, length);
}

void requantiseTensor(const OutputStage& stage, int64_t axis, std::span<const Tensor> tensors,
                      const Threads& threads) {
  if (stage.source.isUniform() && stage.residual.isUniform() && stage.result.isUniform()) {
    return requantiseUniform(stage, tensors, threads);
  }
  const Dims& dims = tensors[0].dims;
  if (dims.rank() == 2 && axis == 1 && tensors[0].strides[1] == 1) {
    constexpr int64_t kRows = 16;
    const StageOutput out{TypedRows::of(tensors[0]),
                          tensors.size() > 2 ? TypedRows::of(tensors[2]) : TypedRows()};
    return threads.split(ceilDiv(dims[0], kRows), 4 * dims[1], [&](int64_t begin, int64_t end) {
      for (int64_t row = begin * kRows; row < end * kRows; row += kRows) {
        requantise(stage, TypedRows::of(tensors[1]).from(row, 0), out.from(row, 0),
                   std::min(kRows, dims[0] - row), 0, dims[1]);
      }
    });
  }
  threads.split(dims[axis], dims.count() / dims[axis] / 4 + 50, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::array<Tensor, 3> slices;
      std::ranges::transform(tensors, slices.begin(), [&](Tensor slice) {
        slice.data = slice.at(i * slice.strides[axis]);
        slice.dims[axis] = 1;
        return slice;
      });
      requantiseUniform({stage.source.ofColumn(i), stage.epilogue, stage.residual.ofColumn(i),
                         stage.result.ofColumn(i), stage.table},
                        std::span(slices).first(tensors.size()), {});
    }
  });
}

}  // namespace graft::engine::cpu
#endif
