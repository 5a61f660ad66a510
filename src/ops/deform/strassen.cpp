#include "ops/deform/strassen.h"

#include <array>

#include "ops/common/gemm.h"
#include "support/simd.h"

namespace graft::ops::deform {
namespace {

// One quarter, plus `sign` times another. Quarters are numbered row by row.
struct Factor {
  int64_t first;
  int64_t second;
  float sign;
};

constexpr std::array<Factor, 7> kLeft = {
    {{0, 3, 1}, {2, 3, 1}, {0, 0, 0}, {3, 3, 0}, {0, 1, 1}, {2, 0, -1}, {1, 3, -1}}};
constexpr std::array<Factor, 7> kRight = {
    {{0, 3, 1}, {0, 0, 0}, {1, 3, -1}, {2, 0, -1}, {3, 3, 0}, {0, 1, 1}, {2, 3, 1}}};

}  // namespace

void packStrassen(int64_t depth, int64_t columns, const std::function<float(int64_t, int64_t)>& at,
                  float* packed) {
  std::vector<float> whole(static_cast<size_t>(depth * columns));
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t k = 0; k < depth; ++k) whole[k * columns + column] = at(k, column);
  }
  const auto quarter = [&](int64_t number) {
    return whole.data() + number / 2 * (depth / 2) * columns + number % 2 * (columns / 2);
  };
  for (const Factor& factor : kRight) {
    const auto entry = [&, a = quarter(factor.first), b = quarter(factor.second)](int64_t k,
                                                                                  int64_t column) {
      return a[k * columns + column] + factor.sign * b[k * columns + column];
    };
    packPanels(depth / 2, columns / 2, entry, packed);
    packed += depth * columns / 4;
  }
}

StrassenSum::StrassenSum(const op::Call& call, int64_t rows, int64_t depth, int64_t columns)
    : rows_(rows),
      pairs_(ceilDiv(rows, 2)),
      depth_(depth / 2),
      columns_(columns / 2),
      productStride_(columns_ + 16),
      productSize_(roundUp(pairs_, kTileRows) * productStride_),
      memory_(call.scratch<float>(7 * productSize_ + pairs_ * (depth_ + 16))) {
  std::fill(product(0), product(7), 0.0F);
}

void StrassenSum::add(float* left, int64_t rowStride, const float* packed) {
  if (rows_ % 2 == 1) std::fill_n(left + rows_ * rowStride, 2 * depth_, 0.0F);
  const auto quarter = [&](int64_t number) {
    return left + number / 2 * rowStride + number % 2 * depth_;
  };
  for (int64_t number = 0; number < 7; ++number) {
    const Factor factor = kLeft[number];
    LeftSide side{quarter(factor.first), pairs_, 2 * rowStride, depth_};
    for (int64_t pair = 0; pair < pairs_ && factor.sign != 0; ++pair) {
      const float* a = quarter(factor.first) + 2 * pair * rowStride;
      const float* b = quarter(factor.second) + 2 * pair * rowStride;
      float* to = product(7) + pair * (depth_ + 16);
      simd::forEach(depth_, [=](int64_t k) { to[k] = a[k] + factor.sign * b[k]; });
    }
    if (factor.sign != 0) side = {product(7), pairs_, depth_ + 16, depth_};
    addProduct(side, {packed + number * depth_ * columns_, depth_, columns_}, product(number),
               productStride_);
  }
}

void StrassenSum::addTo(float* sums, int64_t rowStride, std::span<const float> scales) const {
  for (int64_t pair = 0; pair < pairs_; ++pair) {
    float* upper = sums + 2 * pair * rowStride;
    float* lower = upper + rowStride;
    simd::forEach(columns_, [=, first = product(0) + pair * productStride_, step = productSize_,
                             half = columns_, scale = scales.data()](int64_t c) {
      const auto m = [&](int64_t number) { return first[(number - 1) * step + c]; };
      upper[c] += (m(1) + m(4) - m(5) + m(7)) * scale[c];
      upper[half + c] += (m(3) + m(5)) * scale[half + c];
      lower[c] += (m(2) + m(4)) * scale[c];
      lower[half + c] += (m(1) - m(2) + m(3) + m(6)) * scale[half + c];
    });
  }
}

}  // namespace graft::ops::deform
