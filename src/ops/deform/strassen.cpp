#include "ops/deform/strassen.h"

#include <array>

#include "support/simd.h"

namespace graft::ops::deform {
namespace {

// One quarter, plus `sign` times another. Quarters are numbered row by row.
struct Factor {
  int64_t first;
  int64_t second;
  float sign;
};

constexpr std::array<Factor, 7> kOfA = {
    {{0, 3, 1}, {2, 3, 1}, {0, 0, 0}, {3, 3, 0}, {0, 1, 1}, {2, 0, -1}, {1, 3, -1}}};
constexpr std::array<Factor, 7> kOfB = {
    {{0, 3, 1}, {0, 0, 0}, {1, 3, -1}, {2, 0, -1}, {3, 3, 0}, {0, 1, 1}, {2, 3, 1}}};

PackedB factorOf(const PackedB& b, int64_t number) {
  return {b.config, b.floats() + number * b.k * b.n / 4, b.k / 2, b.n / 2};
}

}  // namespace

void packStrassen(const PackedB& b, const std::function<float(int64_t, int64_t)>& at) {
  const int64_t k = b.k / 2;
  const int64_t n = b.n / 2;
  std::vector<float> quarters(static_cast<size_t>(5 * k * n));  // and a sum of two
  const auto quarter = [&](int64_t number) { return quarters.data() + number * k * n; };
  for (int64_t column = 0; column < b.n; ++column) {
    for (int64_t row = 0; row < b.k; ++row) {
      quarter(row / k * 2 + column / n)[row % k * n + column % n] = at(row, column);
    }
  }
  for (int64_t number = 0; number < 7; ++number) {
    const Factor factor = kOfB[number];
    for (int64_t i = 0; i < k * n; ++i) {
      quarter(4)[i] = quarter(factor.first)[i] + factor.sign * quarter(factor.second)[i];
    }
    factorOf(b, number).pack(Operand::of(quarter(4), n), k);
  }
}

StrassenSum::StrassenSum(const op::Call& call, int64_t rows, int64_t depth, int64_t columns)
    : rows_(rows),
      pairs_(ceilDiv(rows, 2)),
      depth_(depth / 2),
      columns_(columns / 2),
      productStride_(columns_ + 16),
      productSize_(pairs_ * productStride_),
      memory_(call.scratch<float>(7 * productSize_ + pairs_ * (depth_ + 16))) {
  std::fill(product(0), product(7), 0.0F);
}

void StrassenSum::add(float* a, int64_t rowStride, const PackedB& b) {
  if (rows_ % 2 == 1) std::fill_n(a + rows_ * rowStride, 2 * depth_, 0.0F);
  const auto quarter = [&](int64_t number) {
    return a + number / 2 * rowStride + number % 2 * depth_;
  };
  for (int64_t number = 0; number < 7; ++number) {
    const Factor factor = kOfA[number];
    for (int64_t pair = 0; pair < pairs_ && factor.sign != 0; ++pair) {
      const float* first = quarter(factor.first) + 2 * pair * rowStride;
      const float* second = quarter(factor.second) + 2 * pair * rowStride;
      float* to = product(7) + pair * (depth_ + 16);
      simd::forEach(depth_, [=](int64_t k) { to[k] = first[k] + factor.sign * second[k]; });
    }
    const Rows sums{product(number), productStride_};
    const PackedB own = factorOf(b, number);
    gemm({.m = pairs_, .kc = depth_, .b = own, .residual = sums, .c = sums, .nextB = own.end()},
         factor.sign == 0 ? Operand::of(quarter(factor.first), 2 * rowStride)
                          : Operand::of(product(7), depth_ + 16));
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
