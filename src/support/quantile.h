#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace graft {

/// Between the two nearest values, as in NumPy. There is at least one.
inline double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                   place - static_cast<double>(below));
}

}  // namespace graft
