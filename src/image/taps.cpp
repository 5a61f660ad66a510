#include "image/taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace graft::image {
namespace {

// The weights of source pixels from `first` on. They may lie outside the picture.
struct Taps {
  int first;
  std::vector<double> weights;
};

void normaliseSum(std::vector<double>& weights) {
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= sum;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

// Keys' cubic convolution.
double cubic(double x, double a) {
  x = std::abs(x);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

double lanczos(double x, double lobes) {
  return std::abs(x) < lobes ? sinc(x) * sinc(x / lobes) : 0;
}

struct Filter {
  double radius;
  double (*weight)(double);
};

Filter pillowFilter(Interpolation interpolation) {
  switch (interpolation) {
    case Interpolation::kPillowBicubic:
      return {2, [](double x) { return cubic(x, -0.5); }};
    case Interpolation::kPillowLanczos:
      return {3, [](double x) { return lanczos(x, 3); }};
    case Interpolation::kPillowBox:
      return {0.5, [](double x) { return x > -0.5 && x <= 0.5 ? 1.0 : 0.0; }};
    case Interpolation::kPillowHamming:
      return {1, [](double x) {
                return std::abs(x) < 1 ? sinc(x) * (0.54 + 0.46 * std::cos(x * std::numbers::pi))
                                       : 0;
              }};
    default:
      return {1, [](double x) { return std::max(0.0, 1 - std::abs(x)); }};
  }
}

// The filter widens with the reduction, and is cut off at the picture's edges.
Taps pillowTaps(const ResizeAxis& axis, int index, const Filter& filter) {
  const double step = static_cast<double>(axis.source) / axis.size;
  const double width = std::max(step, 1.0);
  const double centre = (index + 0.5) * step;
  const auto edge = [&](double at) { return static_cast<int>(std::floor(at + 0.5)); };
  Taps taps{std::max(edge(centre - filter.radius * width), 0), {}};
  for (int x = taps.first; x < std::min(edge(centre + filter.radius * width), axis.source); ++x) {
    taps.weights.push_back(filter.weight((x - centre + 0.5) * (1 / width)));
  }
  normaliseSum(taps.weights);
  return taps;
}

// OpenCV keeps 11 bits of each weight of its interpolating filters.
Taps roundedAsInOpenCv(Taps taps) {
  for (double& weight : taps.weights) weight = std::nearbyint(weight * 2048) / 2048;
  return taps;
}

Taps openCvTaps(const ResizeAxis& axis, int index, const Filter& filter) {
  const auto position = static_cast<float>((index + 0.5) * axis.step - 0.5);
  const auto radius = static_cast<int>(filter.radius);
  Taps taps{static_cast<int>(std::floor(position)) - radius + 1, {}};
  for (int i = 0; i < 2 * radius; ++i) {
    taps.weights.push_back(filter.weight(static_cast<double>(position) - (taps.first + i)));
  }
  normaliseSum(taps.weights);
  return roundedAsInOpenCv(std::move(taps));
}

// The share that each source pixel has in the area of the new one.
Taps areaTaps(const ResizeAxis& axis, int index) {
  const double from = std::min(index * axis.step, axis.source - 1.0);
  const double to = std::min<double>(from + axis.step, axis.source);
  Taps taps{static_cast<int>(from), {}};
  for (int x = taps.first; x < to; ++x) {
    taps.weights.push_back(std::min(x + 1.0, to) - std::max<double>(x, from));
  }
  normaliseSum(taps.weights);
  return taps;
}

// If either axis grows, OpenCV's `area` blends just two pixels along both.
Taps growingAreaTaps(const ResizeAxis& axis, int index) {
  const auto first = static_cast<int>(std::floor(index * axis.step));
  const double factor = static_cast<double>(axis.size) / axis.source;
  const auto beyond = static_cast<float>(index + 1 - (first + 1) * factor);
  const double share = beyond <= 0 ? 0 : beyond - std::floor(beyond);
  return roundedAsInOpenCv({first, {1 - share, share}});
}

// Pixels outside the picture repeat its edge.
void append(TapTable& table, const Taps& taps, int source) {
  const auto inside = [&](int64_t x) {
    return static_cast<int32_t>(std::clamp<int64_t>(x, 0, source - 1));
  };
  const int32_t first = inside(taps.first);
  const int32_t count = inside(taps.first + std::ssize(taps.weights) - 1) - first + 1;
  const size_t start = table.weights.size();
  table.entries.push_back({first, count, start});
  table.weights.resize(start + count);
  for (int64_t i = 0; i < std::ssize(taps.weights); ++i) {
    table.weights[start + inside(taps.first + i) - first] +=
        static_cast<int32_t>(std::lround(taps.weights[i] * (1 << kWeightBits)));
  }
}

// Pillow adds up its steps, and the rounding errors decide pixels that lie halfway.
TapTable pillowNearest(const ResizeAxis& axis) {
  TapTable table;
  const double step = static_cast<double>(axis.source) / axis.size;
  double position = step / 2;
  for (int index = 0; index < axis.first + axis.count; ++index) {
    if (index >= axis.first) append(table, {static_cast<int>(position), {1}}, axis.source);
    position += step;
  }
  return table;
}

Taps tapsFor(const ResizeAxis& axis, int index, Interpolation interpolation, bool shrinks) {
  switch (interpolation) {
    case Interpolation::kOpenCvNearest:
      return {static_cast<int>(index * axis.step), {1}};
    case Interpolation::kOpenCvCubic:
      return openCvTaps(axis, index, {2, [](double x) { return cubic(x, -0.75); }});
    case Interpolation::kOpenCvLanczos:
      return openCvTaps(axis, index, {4, [](double x) { return lanczos(x, 4); }});
    case Interpolation::kOpenCvArea:
      return shrinks ? areaTaps(axis, index) : growingAreaTaps(axis, index);
    default:
      return pillowTaps(axis, index, pillowFilter(interpolation));
  }
}

}  // namespace

TapTable makeTaps(const ResizeAxis& axis, Interpolation interpolation, bool shrinks) {
  if (interpolation == Interpolation::kPillowNearest) return pillowNearest(axis);
  TapTable table;
  for (int index = axis.first; index < axis.first + axis.count; ++index) {
    append(table, tapsFor(axis, index, interpolation, shrinks), axis.source);
  }
  return table;
}

}  // namespace graft::image
