// One level of Strassen's product: seven multiplications of quarters where there would be eight.
//
// It adds up entries that the plain product keeps apart, so it rounds as well only if those are of
// one size. Rows are paired with their neighbours, the caller makes the two halves of the depth
// alike, and the columns are scaled by powers of two.
#pragma once

#include <functional>
#include <span>

#include "graft/op.h"
#include "ops/gemm/gemm.h"

namespace graft::ops::deform {

/// The floats of a packed B. `columns` is a multiple of 32, and `depth` is even.
inline int64_t strassenSize(int64_t depth, int64_t columns) { return 7 * depth * columns / 4; }

/// `at(k, column)` is an entry of B, scaled. `b` has B's sizes, and strassenSize() floats.
void packStrassen(const PackedB& b, const std::function<float(int64_t, int64_t)>& at);

/// A sum of products.
class StrassenSum {
 public:
  StrassenSum(const op::Call& call, int64_t rows, int64_t depth, int64_t columns);

  /// An odd number of rows needs room for one more.
  void add(float* a, int64_t rowStride, const PackedB& b);
  /// Adds the result, each column times its scale, to an even number of rows.
  void addTo(float* sums, int64_t rowStride, std::span<const float> scales) const;

 private:
  float* product(int64_t number) const { return memory_.get() + number * productSize_; }

  int64_t rows_;
  // Of a quarter.
  int64_t pairs_;
  int64_t depth_;
  int64_t columns_;
  int64_t productStride_;
  int64_t productSize_;
  op::Scratch<float> memory_;
};

}  // namespace graft::ops::deform
