#include "ops/deform/filters.h"

#include "ops/deform/strassen.h"

namespace graft::ops::deform {

Filters::Filters(const float* weights, const op::Shape& shape, int64_t groups, int64_t offsetGroups)
    : shape_(shape) {
  const int64_t outputs = shape[0] / groups;
  const int64_t inputs = shape[1];
  const int64_t taps = shape[2] * shape[3];
  if (inputs == 1 && outputs == 1 && groups >= 4) {
    order_ = Order::kDepthwise;
    float* packed = allocate(1, groups * taps);
    for (int64_t i = 0; i < groups * taps; ++i) packed[i % taps * groups + i / taps] = weights[i];
    return;
  }
  if (groups == 1 && taps == 9 && inputs % (kSlice * offsetGroups) == 0 && outputs >= 128 &&
      outputs % 32 == 0 && findScales(weights)) {
    order_ = Order::kSlices;
    packSlices(weights);
    return;
  }
  allocate(groups, matrixAt(nullptr, taps * inputs, outputs).bytes() / 4);
  std::vector<float> columns(static_cast<size_t>(outputs * taps * inputs));
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t i = 0; i < std::ssize(columns); ++i, ++weights) {
      columns[i - i % (taps * inputs) + i % taps * inputs + i / taps % inputs] = *weights;
    }
    matrixAt(part(group), taps * inputs, outputs)
        .pack(Operand::of(columns.data(), 1, taps * inputs), taps * inputs);
  }
}

float* Filters::allocate(int64_t parts, int64_t partSize) {
  partSize_ = partSize;
  lines_.resize(static_cast<size_t>(ceilDiv(parts * partSize, 16)));
  return reinterpret_cast<float*>(lines_.data());
}

// Fails for weights that are not finite, or too small or large to scale.
bool Filters::findScales(const float* weights) {
  const int64_t size = 9 * shape_[1];
  for (int64_t output = 0; output < shape_[0]; ++output) {
    float sum = 0;
    for (const float weight : std::span(weights + output * size, size)) sum += std::abs(weight);
    if (sum != 0 && !(sum > 1e-30F && sum < 1e30F)) return false;
    scales_.push_back(sum == 0 ? 0 : std::ldexp(1.0F, std::ilogb(sum)));
  }
  return true;
}

void Filters::packSlices(const float* weights) {
  const int64_t outputs = shape_[0];
  const int64_t paired = strassenSize(kPairedDepth, outputs);
  float* packed = allocate(shape_[1] / kSlice, paired + kSlice * outputs);
  for (int64_t first = 0; first < shape_[1]; first += kSlice, packed += partSize_) {
    const auto at = [&](int64_t k, int64_t output) {
      return weights[(output * shape_[1] + first + k % kSlice) * 9 + k / kSlice];
    };
    const auto scaled = [&](int64_t k, int64_t output) {
      return scales_[output] == 0 ? 0 : at(k, output) / scales_[output];
    };
    packStrassen(matrixAt(packed, kPairedDepth, outputs), scaled);
    matrixAt(packed + paired, kSlice, outputs)
        .pack(Operand::of(weights + first * 9 + 8, 9, shape_[1] * 9), kSlice);
  }
}

}  // namespace graft::ops::deform
