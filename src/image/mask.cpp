#include "image/mask.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace graft::image {
namespace {

// For each pixel of the box along one axis: the two prototype cells around it, counted from `low`.
struct Taps {
  Taps(float from, float to, int size, float offset, float scale, int input, int64_t cells) {
    const auto bound = [&](float edge) {
      return edge > 0 ? static_cast<int>(std::ceil(std::min(edge, static_cast<float>(size)))) : 0;
    };
    first = bound(from);
    const float perPixel = static_cast<float>(cells) / static_cast<float>(input);
    for (int pixel = first; pixel < bound(to); ++pixel) {
      const float place = ((static_cast<float>(pixel) + 0.5F) * scale + offset) * perPixel - 0.5F;
      const float inside = std::clamp(place, 0.0F, static_cast<float>(cells - 1));
      const auto cell = static_cast<int64_t>(inside);
      if (before.empty()) low = cell;
      before.push_back(cell - low);
      after.push_back(std::min(cell + 1, cells - 1) - low);
      share.push_back(inside - static_cast<float>(cell));
    }
  }

  size_t span() const { return after.empty() ? 0 : after.back() + 1; }

  int first = 0;
  int64_t low = 0;
  std::vector<size_t> before, after;
  std::vector<float> share;
};

}  // namespace

Mask makeMask(const Tensor& prototypes, std::span<const float> weights,
              const std::array<float, 4>& box, const Frame& frame) {
  const Placement& at = frame.placement;
  const int64_t rows = prototypes.shape()[2];
  const int64_t columns = prototypes.shape()[3];
  const Taps xs(box[0], box[2], frame.width, static_cast<float>(at.left), at.scaleX,
                frame.inputWidth, columns);
  const Taps ys(box[1], box[3], frame.height, static_cast<float>(at.top), at.scaleY,
                frame.inputHeight, rows);

  // Only the cells under the box are summed.
  const size_t pitch = xs.span();
  std::vector<float> sums(pitch * ys.span());
  for (size_t channel = 0; channel < weights.size(); ++channel) {
    const float weight = weights[channel];
    for (size_t y = 0; y < ys.span(); ++y) {
      const float* row =
          prototypes.values<float>().data() + (channel * rows + ys.low + y) * columns + xs.low;
      float* sum = sums.data() + y * pitch;
      for (size_t x = 0; x < pitch; ++x) sum[x] += weight * row[x];
    }
  }

  Mask mask{frame.width, frame.height, {}};
  uint32_t start = 0;  // of the current run
  const auto turnAt = [&](uint32_t place) {
    if (place == start && !mask.runs.empty()) {  // the object goes on in the next column
      start -= mask.runs.back();
      mask.runs.pop_back();
    } else {
      mask.runs.push_back(place - start);
      start = place;
    }
  };
  std::vector<float> column(ys.span());
  for (size_t x = 0; x < xs.share.size(); ++x) {
    for (size_t y = 0; y < column.size(); ++y) {
      const float left = sums[y * pitch + xs.before[x]];
      column[y] = left + (sums[y * pitch + xs.after[x]] - left) * xs.share[x];
    }
    const size_t top = (xs.first + x) * frame.height + ys.first;
    bool inside = false;
    for (size_t y = 0; y < ys.share.size(); ++y) {
      const float upper = column[ys.before[y]];
      const bool here = upper + (column[ys.after[y]] - upper) * ys.share[y] > 0;
      if (std::exchange(inside, here) != here) turnAt(static_cast<uint32_t>(top + y));
    }
    if (inside) turnAt(static_cast<uint32_t>(top + ys.share.size()));
  }
  const uint32_t total = static_cast<uint32_t>(frame.width) * static_cast<uint32_t>(frame.height);
  if (start < total) mask.runs.push_back(total - start);
  return mask;
}

}  // namespace graft::image
