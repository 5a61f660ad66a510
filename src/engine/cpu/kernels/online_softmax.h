// A softmax whose rows come in blocks. The weighted sums so far are rescaled whenever a row's
// maximum grows, and are divided by its total at the end.
#pragma once

#include <cmath>

#include "engine/cpu/kernels/tensor.h"

namespace graft::engine::cpu {

/// Of one row.
struct SoftmaxState {
  float max = -INFINITY;
  float total = 0;
};

/// Which rows give zeros.
enum class ZeroRows : uint8_t {
  kNone,
  kNaN,     ///< those that would be NaN
  kMasked,  ///< those whose scores are all the lowest float or less
};

struct SoftmaxBlock {
  /// They become e^(score + mask - max). Each row has room for whole cache lines.
  Rows scores;
  int64_t rows;
  int64_t length;
  /// May be null.
  Matrix<const float> mask;
  /// The scores of the first row that count. Each later row has one more.
  int64_t visible = INT32_MAX;
  /// If not null, the results go here instead, with zeros up to an even length.
  Matrix<BFloat16> rounded;
  /// The weighted sums; null in the first block.
  Rows sums;
  int64_t sumLength;
};

void updateSoftmax(const SoftmaxBlock& block, SoftmaxState* states);
void finishSoftmax(const SoftmaxState* states, ZeroRows zeroRows, Rows sums, int64_t rows,
                   int64_t length);

}  // namespace graft::engine::cpu
