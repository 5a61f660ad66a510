#include "engine/cpu/kernels/resize.h"

#include "engine/cpu/kernels/memory.h"
#include "engine/cpu/kernels/row_ranges.h"
#include "support/portable.h"
#include "support/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/kernels/resize.cpp"
#include <hwy/foreach_target.h>

#include "engine/cpu/kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace graft::engine::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec mix(Vec a, Vec b, Vec share) {
  return madd(share, b, hn::Mul(hn::Sub(splat(1), share), a));
}

// It prefetches the next row's outputs, which may be a slice of a Concat.
void resizeRow(const Resizing& r, const Epilogue& epilogue, std::span<const Tensor> tensors,
               int64_t row) {
  const Images in(tensors[1]);
  const int64_t height = std::ssize(r.ys);
  const int64_t image = row / height;
  const Sample y = r.ys[row % height];
  const auto rowOf = [&](size_t tensor, int64_t index) {
    if (tensor >= tensors.size()) return Rows();
    return Rows{Images(tensors[tensor]).at(image, index, 0), tensors[tensor].strides[3]};
  };
  const float* upper = in.at(image, y.first, 0);
  const float* lower = in.at(image, y.second, 0);
  const int64_t channels = in.channels;
  const int64_t pitch = in.pixelStride;
  const bool blend = r.blend;
  const Rows out = rowOf(0, row % height);
  const int64_t next = row % height + 1 < height ? tensors[0].strides[2] : 0;
  const Rows added = rowOf(2, row % height);
  for (int64_t i = 0; const Sample x : r.xs) {
    float* to = out.from(i, 0).data;
    const float* other = added.from(i++, 0).data;
    forVectors(channels, [&](int64_t c, auto lanes) HWY_ATTR {
      const auto along = [&](const float* line) HWY_ATTR {
        return mix(lanes.load(line + x.first * pitch + c), lanes.load(line + x.second * pitch + c),
                   splat(x.share));
      };
      prefetchLine<2>(to + next + c);
      const Vec value = blend ? mix(along(upper), along(lower), splat(y.share))
                              : lanes.load(upper + x.first * pitch + c);
      lanes.store(other == nullptr ? value : hn::Add(value, lanes.load(other + c)), to + c);
    });
  }
  applyEpilogue(epilogue, out, {}, out, std::ssize(r.xs), channels);
}

// A cache of the last two horizontally resized input rows, which neighbouring output rows share.
class Stretched {
 public:
  Stretched(const Resizing& r, int64_t width)
      : r_(r),
        width_(width),
        pitch_(roundUp(std::ssize(r.xs), kLanes)),
        data_(scratch<float>(Slot::kInputs, 4 * pitch_)),
        places_(scratch<int32_t>(Slot::kOffsets, 2 * pitch_)) {
    std::ranges::transform(r.xs, shares(), &Sample::share);
    for (int64_t i = 0; i < pitch_ && permutes_; ++i) {
      const Sample& x = r.xs[std::min(i, std::ssize(r.xs) - 1)];
      const int64_t origin = r.xs[i - i % kLanes].first;
      const int64_t second = r.blend ? x.second : x.first;
      permutes_ =
          std::min(x.first, second) >= origin && std::max(x.first, second) < origin + kLanes;
      places_[i] = static_cast<int32_t>(x.first - origin);
      places_[pitch_ + i] = static_cast<int32_t>(second - origin);
    }
  }

  // It does not evict the row `kept`, and it prefetches the row `next`.
  const float* of(const float* row, const float* kept, const float* next) {
    if (row != rows_[0] && row != rows_[1]) {
      const int64_t slot = rows_[0] == kept ? 1 : 0;
      rows_[slot] = row;
      stretch(row, next, data_ + slot * pitch_);
    }
    return data_ + (row == rows_[0] ? 0 : pitch_);
  }

 private:
  float* seconds() const { return data_ + 2 * pitch_; }
  float* shares() const { return data_ + 3 * pitch_; }

  // When upsampling, one vector holds the inputs of a vector of outputs.
  void permute(const float* row, float* to) const {
    const bool blend = r_.blend;
    for (int64_t i = 0; i < pitch_; i += kLanes) {
      const int64_t origin = r_.xs[i].first;
      const Vec inputs =
          origin + kLanes <= width_
              ? FullVector::load(row + origin)
              : PartialVector{static_cast<size_t>(width_ - origin)}.load(row + origin);
      const auto picked = [&](int64_t at) HWY_ATTR {
        return hn::TableLookupLanes(inputs, hn::SetTableIndices(kFloats, places_ + at));
      };
      FullVector::store(
          blend ? mix(picked(i), picked(pitch_ + i), FullVector::load(shares() + i)) : picked(i),
          to + i);
    }
  }

  void stretch(const float* row, const float* next, float* to) const {
    if (permutes_) return permute(row, to);
    if (!r_.blend) {
      for (const Sample& x : r_.xs) *to++ = row[x.first];
      return;
    }
    float* first = to;
    float* second = seconds();
    for (const Sample& x : r_.xs) {
      prefetchLine<2>(next + x.first);
      *first++ = row[x.first];
      *second++ = row[x.second];
    }
    for (int64_t i = 0; i < pitch_; i += kLanes) {
      FullVector::store(mix(FullVector::load(to + i), FullVector::load(seconds() + i),
                            FullVector::load(shares() + i)),
                        to + i);
    }
  }

  const Resizing& r_;
  int64_t width_;
  int64_t pitch_;
  float* data_;
  /// For permute(): the lanes of each output's first input, and then those of its second.
  int32_t* places_;
  bool permutes_ = true;
  std::array<const float*, 2> rows_{};
};

// Rows are numbered across all planes.
void resizeRowsOfPlanes(const Resizing& r, const Epilogue& epilogue, const Tensor& out,
                        const Tensor& in, int64_t begin, int64_t end) {
  constexpr int64_t kBand = 2048;  // floats, which L1 holds for the epilogue
  Stretched stretched(r, in.dims[3]);
  const bool blend = r.blend;
  const int64_t height = out.dims[2];
  const int64_t width = out.dims[3];
  for (RowRanges bands(begin, end, height, ceilDiv(kBand, width));
       const auto part = bands.next();) {
    const auto planeOf = [plane = part->image](const Tensor& t) {
      return Rows{t.floats() + plane / t.dims[1] * t.strides[0] + plane % t.dims[1] * t.strides[1],
                  t.strides[2]};
    };
    const Rows from = planeOf(in);
    const int64_t top = part->first;
    const Rows band = planeOf(out).from(top, 0);
    const int64_t rows = part->count();
    for (int64_t row = 0; row < rows; ++row) {
      const Sample y = r.ys[top + row];
      const Sample next = r.ys[std::min(top + row + 1, height - 1)];
      const float* first = from.from(y.first, 0).data;
      const float* second = blend ? from.from(y.second, 0).data : first;
      const float* upper = stretched.of(first, second, from.from(next.first, 0).data);
      const float* lower = stretched.of(second, first, from.from(next.second, 0).data);
      float* to = band.from(row, 0).data;
      forVectors(width, [&](int64_t i, auto lanes) HWY_ATTR {
        const Vec above = FullVector::load(upper + i);
        lanes.store(blend ? mix(above, FullVector::load(lower + i), splat(y.share)) : above,
                    to + i);
      });
    }
    applyEpilogue(epilogue, band, {}, band, rows, width);
  }
}

}  // namespace
}  // namespace graft::engine::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graft::engine::cpu {

void resizePixels(const Resizing& r, const Epilogue& epilogue, std::span<const Tensor> tensors,
                  const Threads& threads) {
  const Images out(tensors[0]);
  threads.split(out.count * out.height, out.width * ceilDiv(out.channels, 8) * 4,
                [&](int64_t begin, int64_t end) {
                  for (int64_t row = begin; row < end; ++row) {
                    GRAFT_SIMD_DISPATCH(resizeRow)(r, epilogue, tensors, row);
                  }
                });
}

void resizePlanes(const Resizing& r, const Epilogue& epilogue, const Tensor& out, const Tensor& in,
                  const Threads& threads) {
  threads.split(out.dims.part(0, 3).count(), out.dims[3] + 20, [&](int64_t begin, int64_t end) {
    GRAFT_SIMD_DISPATCH(resizeRowsOfPlanes)(r, epilogue, out, in, begin, end);
  });
}

}  // namespace graft::engine::cpu
#endif
