#include "verify/difference.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace graft::verify {
namespace {

std::string position(int64_t flat, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) {
    index[axis] = flat % shape[axis];
  }
  return describe(index);
}

// The size and stride of a head's channel axis: the shorter of its last two. Other tensors have
// one.
std::pair<size_t, size_t> channelsOf(const Shape& shape) {
  if (elementCount(shape) == 0) return {1, 1};
  if (shape.size() == 3 && shape[1] < shape[2] && shape[1] > 1) return {shape[1], shape[2]};
  const bool rows = shape.size() >= 2 && shape[shape.size() - 2] > shape.back();
  return {rows && shape.size() <= 3 ? shape.back() : 1, 1};
}

}  // namespace

Difference compareTensors(const Tensor& actual, const Tensor& expected) {
  const auto typeAndShape = [](const Tensor& t) {
    return fmt::format("{} {}", nameOf(t.type()), describe(t.shape()));
  };
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return {typeAndShape(actual), typeAndShape(expected)};
  }
  if (std::ranges::equal(actual.bytes(), expected.bytes())) return {};

  const Tensor found = actual.cast(ElementType::kFloat);
  const Tensor wanted = expected.cast(ElementType::kFloat);
  const auto a = found.values<float>();
  const auto e = wanted.values<float>();
  float scale = 0;
  for (const float value : e) {
    scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  }
  const bool half = expected.type() == ElementType::kHalf;
  const float relative = half ? 2e-3F : 1e-3F;
  // Not a plain fraction of the largest value: scores share a tensor with pixel coordinates.
  const float absolute = std::max((half ? 1e-3F : 1e-4F) * std::min(scale, 1.0F), 2e-6F * scale);

  Difference difference;
  size_t worst =
      (std::ranges::mismatch(actual.bytes(), expected.bytes()).in1 - actual.bytes().begin()) /
      sizeOf(actual.type());
  float worstExcess = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == e[i] || (std::isnan(a[i]) && std::isnan(e[i]))) continue;
    const bool finite = std::isfinite(a[i]) && std::isfinite(e[i]);
    const float error = finite ? std::abs(a[i] - e[i]) : INFINITY;
    const float excess = finite ? error - absolute - relative * std::abs(e[i]) : INFINITY;
    difference.largest = std::max<double>(difference.largest, error);
    if (excess > worstExcess) std::tie(worstExcess, worst) = std::pair(excess, i);
  }
  if (worstExcess > 0 || !isFloating(expected.type())) {
    difference.found = fmt::format("{:.6g} at {}", a[worst],
                                   position(static_cast<int64_t>(worst), actual.shape()));
    difference.expected = fmt::format("{:.6g}", e[worst]);
  }
  return difference;
}

Difference compareLoosely(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (!isFloating(actual.type()) || !isFloating(expected.type()) ||
      actual.shape() != expected.shape()) {
    const bool whole = !isFloating(actual.type()) && !isFloating(expected.type());
    return compareTensors(whole ? actual.cast(expected.type()) : actual, expected);
  }
  const Tensor found = actual.cast(ElementType::kFloat);
  const Tensor wanted = expected.cast(ElementType::kFloat);
  const auto a = found.values<float>();
  const auto e = wanted.values<float>();
  const auto [channels, step] = channelsOf(expected.shape());
  std::vector<float> scales(channels);
  for (size_t i = 0; i < e.size(); ++i) {
    float& scale = scales[i / step % channels];
    if (std::isfinite(e[i])) scale = std::max(scale, std::abs(e[i]));
  }
  // A channel of scores that happen to be low has the range of any score, and one quiet channel of
  // a feature map that of the others.
  const float top = std::ranges::max(scales);
  const float floor = expected.shape().size() > 3 ? top : std::clamp(top, 1e-30F, 1.0F);

  Difference difference;
  size_t worst = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == e[i] || (std::isnan(a[i]) && std::isnan(e[i]))) continue;
    const double error =
        std::isfinite(a[i]) && std::isfinite(e[i]) ? std::abs(a[i] - e[i]) : INFINITY;
    const double relative = error / std::max(floor, scales[i / step % channels]);
    difference.largest = std::max(difference.largest, error);
    if (relative > difference.relative) {
      std::tie(difference.relative, worst) = std::pair(relative, i);
    }
  }
  if (difference.relative > tolerance) {
    difference.found = fmt::format("{:.6g} at {}", a[worst],
                                   position(static_cast<int64_t>(worst), actual.shape()));
    difference.expected = fmt::format("{:.6g}", e[worst]);
  }
  return difference;
}

Difference compareReordered(const Tensor& actual, const Tensor& expected, double noise) {
  Difference strict = compareTensors(actual, expected);
  if (strict.found.empty() || actual.type() != expected.type()) return strict;
  return compareLoosely(actual, expected, std::clamp(20 * noise, 1e-4, kHalfTolerance));
}

}  // namespace graft::verify
