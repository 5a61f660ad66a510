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

// The elements that break one bound, and the one that does so most.
struct Outliers {
  int64_t count = 0;
  size_t worst = 0;
  double excess = 0;

  void add(size_t index, double over) {
    if (!(over > 0)) return;
    ++count;
    if (over > excess) std::tie(excess, worst) = std::pair(over, index);
  }
};

template <class T>
void describeWorst(Difference& difference, const Outliers& outliers, const Tensor& actual,
                   const Tensor& expected) {
  difference.mismatches = outliers.count;
  if (outliers.count == 0) return;
  const auto text = [&](const Tensor& tensor) {
    const T value = tensor.values<T>()[outliers.worst];
    return std::is_integral_v<T> ? fmt::to_string(value)
                                 : fmt::format("{:.6g}", static_cast<double>(value));
  };
  difference.found = fmt::format("{} at {}", text(actual),
                                 position(static_cast<int64_t>(outliers.worst), actual.shape()));
  difference.expected = text(expected);
}

Difference compareIntegers(const Tensor& actual, const Tensor& expected) {
  const auto wide = [](const Tensor& tensor) {
    if (tensor.type() != ElementType::kUint64) return tensor.cast(ElementType::kInt64);
    Tensor bits(ElementType::kInt64, tensor.shape());
    std::ranges::copy(tensor.bytes(), bits.bytes().begin());
    return bits;
  };
  const Tensor found = wide(actual);
  const Tensor wanted = wide(expected);
  const auto a = found.values<int64_t>();
  const auto e = wanted.values<int64_t>();
  Outliers outliers;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == e[i]) continue;
    outliers.add(i, std::max(1.0, std::abs(static_cast<double>(a[i]) - static_cast<double>(e[i]))));
  }
  Difference difference{.largest = outliers.excess, .count = expected.size()};
  difference.relative = outliers.count > 0 ? INFINITY : 0;
  describeWorst<int64_t>(difference, outliers, found, wanted);
  return difference;
}

template <class T>
Difference compareFloats(const Tensor& actual, const Tensor& expected, Bounds bounds) {
  const Tensor found = actual.cast(kElementType<T>);
  const Tensor wanted = expected.cast(kElementType<T>);
  const auto a = found.values<T>();
  const auto e = wanted.values<T>();
  const auto [channels, step] = channelsOf(expected.shape());
  std::vector<double> ranges(channels);
  for (size_t first = 0; first < e.size(); first += step) {
    double& range = ranges[first / step % channels];
    for (const T value : e.subspan(first, step)) {
      if (std::isfinite(value)) range = std::max<double>(range, std::abs(value));
    }
  }
  // A channel of scores that happen to be low has the range of any score, and one quiet channel of
  // a feature map that of the others.
  const double top = std::ranges::max(ranges);
  const double floor = std::max(1e-30, expected.shape().size() > 3 ? top : std::min(top, 1.0));
  const bool half = actual.type() == ElementType::kHalf || expected.type() == ElementType::kHalf;
  const double share = half ? 2e-3 : 1e-3;
  // Not a plain fraction of the largest value: scores share a tensor with pixel coordinates.
  const double absolute = std::max((half ? 1e-3 : 1e-4) * std::min(top, 1.0), 2e-6 * top);

  Difference difference{.count = expected.size()};
  Outliers ofRounding;
  Outliers ofRange;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == e[i] || (std::isnan(a[i]) && std::isnan(e[i]))) continue;
    const bool finite = std::isfinite(a[i]) && std::isfinite(e[i]);
    const double error = finite ? std::abs(static_cast<double>(a[i]) - e[i]) : INFINITY;
    difference.largest = std::max(difference.largest, error);
    if (error <= bounds.resolution) continue;
    const double relative = error / std::max(floor, ranges[i / step % channels]);
    difference.relative = std::max(difference.relative, relative);
    ofRounding.add(i, finite ? error - absolute - share * std::abs(e[i]) : INFINITY);
    ofRange.add(i, relative - bounds.ofRange);
  }
  const bool byRounding = bounds.rounding && ofRounding.count <= ofRange.count;
  describeWorst<T>(difference, byRounding ? ofRounding : ofRange, found, wanted);
  return difference;
}

Difference wholly(std::string found, std::string expected, int64_t count) {
  count = std::max<int64_t>(count, 1);
  return {std::move(found), std::move(expected), 0, INFINITY, count, count, true};
}

}  // namespace

Difference compareTensors(const Tensor& actual, const Tensor& expected, Bounds bounds) {
  const auto typeAndShape = [](const Tensor& t) {
    return fmt::format("{} {}", nameOf(t.type()), describe(t.shape()));
  };
  if (isFloating(actual.type()) != isFloating(expected.type()) ||
      actual.shape() != expected.shape()) {
    return wholly(typeAndShape(actual), typeAndShape(expected), expected.size());
  }
  if (actual.type() == expected.type() && std::ranges::equal(actual.bytes(), expected.bytes())) {
    return {.count = expected.size()};
  }
  if (!isFloating(expected.type())) return compareIntegers(actual, expected);
  const bool wide =
      actual.type() == ElementType::kDouble || expected.type() == ElementType::kDouble;
  return wide ? compareFloats<double>(actual, expected, bounds)
              : compareFloats<float>(actual, expected, bounds);
}

Difference compareParts(const runtime::Parts& actual, const runtime::Parts& expected,
                        Bounds bounds) {
  if (actual.size() != expected.size()) {
    return wholly(fmt::format("{} tensors", actual.size()), fmt::to_string(expected.size()), 1);
  }
  Difference all;
  for (size_t i = 0; i < actual.size(); ++i) {
    const Difference one = compareTensors(actual[i], expected[i], bounds);
    if (all.agrees()) std::tie(all.found, all.expected) = std::pair(one.found, one.expected);
    all.largest = std::max(all.largest, one.largest);
    all.relative = std::max(all.relative, one.relative);
    all.mismatches += one.mismatches;
    all.count += one.count;
    all.otherShape |= one.otherShape;
  }
  return all;
}

}  // namespace graft::verify
