#include "eval/metrics/rle.h"

#include <algorithm>
#include <cmath>

#include "image/image.h"
#include "support/error.h"

namespace graft::eval {
namespace {

using PixelRun = std::array<uint32_t, 2>;

// pycocotools walks a polygon's edges on a grid five times as fine as the pixels. The inside starts
// or ends wherever the walk crosses the middle of a pixel column. Its roundings are kept, since
// they decide the pixels along every edge.
class EdgeWalk {
 public:
  EdgeWalk(const Polygon& polygon, int width, int height) : width_(width), height_(height) {
    const auto corner = [&](size_t i) {
      return Cell{rounded(kFine * polygon[i % polygon.size()]),
                  rounded(kFine * polygon[i % polygon.size() + 1])};
    };
    for (size_t i = 0; i < polygon.size(); i += 2) walk(corner(i), corner(i + 2));
    std::ranges::sort(crossings_);
  }

  void addRuns(std::vector<PixelRun>& runs) const {
    const auto end = static_cast<uint32_t>(width_) * static_cast<uint32_t>(height_);
    for (size_t i = 0; i < crossings_.size(); i += 2) {
      runs.push_back({crossings_[i], i + 1 < crossings_.size() ? crossings_[i + 1] : end});
    }
  }

 private:
  using Cell = std::array<int, 2>;
  static constexpr int kFine = 5;

  // NOLINTNEXTLINE(bugprone-incorrect-roundings): negative numbers must round as in pycocotools
  static int rounded(double value) { return static_cast<int>(value + 0.5); }

  // A step of one along the longer axis, with the other measured from the edge's lower end.
  void walk(Cell from, Cell to) {
    const size_t along = std::abs(to[0] - from[0]) >= std::abs(to[1] - from[1]) ? 0 : 1;
    const bool backwards = from[along] > to[along];
    if (backwards) std::swap(from, to);
    const int steps = to[along] - from[along];
    const double slope = static_cast<double>(to[1 - along] - from[1 - along]) / std::max(steps, 1);
    for (int i = 0; i <= steps; ++i) {
      const int distance = backwards ? steps - i : i;
      Cell cell{};
      cell[along] = from[along] + distance;
      cell[1 - along] = rounded(from[1 - along] + slope * distance);
      visit(cell);
    }
  }

  void visit(const Cell& cell) {
    const std::optional<Cell> last = std::exchange(last_, cell);
    if (!last || (*last)[0] == cell[0]) return;
    const int boundary = cell[0] < (*last)[0] ? cell[0] : cell[0] - 1;
    if (boundary < 0 || boundary % kFine != kFine / 2 || boundary / kFine >= width_) return;
    const double y = (std::min(cell[1], (*last)[1]) + 0.5) / kFine - 0.5;
    const auto row = static_cast<uint32_t>(std::ceil(std::clamp<double>(y, 0, height_)));
    crossings_.push_back(static_cast<uint32_t>(boundary / kFine * height_) + row);
  }

  int width_, height_;
  std::optional<Cell> last_;
  std::vector<uint32_t> crossings_;
};

}  // namespace

Region::Region(const Outline& outline, int width, int height) {
  std::vector<PixelRun> runs;
  if (const std::optional<Mask>& mask = outline.mask) {
    if (mask->width != width || mask->height != height) {
      throw badInput("a mask has {}x{} pixels, and the picture {}x{}", mask->width, mask->height,
                     width, height);
    }
    uint32_t at = 0;
    for (size_t i = 0; i < mask->runs.size(); at += mask->runs[i++]) {
      if (i % 2 == 1) runs.push_back({at, at + mask->runs[i]});
    }
  } else {
    if (width < 1 || int64_t{width} * height > image::kMaxPixels) {
      throw badInput("polygons cannot be drawn in a picture of {}x{} pixels", width, height);
    }
    for (const Polygon& polygon : outline.polygons) EdgeWalk(polygon, width, height).addRuns(runs);
    std::ranges::sort(runs);
  }
  for (const PixelRun& run : runs) {
    if (!runs_.empty() && run[0] <= runs_.back()[1]) {
      runs_.back()[1] = std::max(runs_.back()[1], run[1]);
    } else if (run[0] < run[1]) {
      runs_.push_back(run);
    }
  }
  for (const auto& [start, end] : runs_) area_ += end - start;
}

double Region::sharedWith(const Region& other) const {
  if (runs_.empty() || other.runs_.empty()) return 0;
  const auto from = [](const std::vector<PixelRun>& runs, uint32_t pixel) {
    return std::ranges::upper_bound(runs, pixel, {}, [](const PixelRun& run) { return run[1]; });
  };
  uint32_t shared = 0;
  auto a = from(runs_, other.runs_[0][0]);
  auto b = from(other.runs_, runs_[0][0]);
  while (a != runs_.end() && b != other.runs_.end()) {
    const uint32_t start = std::max((*a)[0], (*b)[0]);
    shared += std::max(std::min((*a)[1], (*b)[1]), start) - start;
    ++((*a)[1] < (*b)[1] ? a : b);
  }
  return shared;
}

Mask Region::toMask(int width, int height) const {
  Mask mask{width, height, {}};
  uint32_t at = 0;
  for (const auto& [start, end] : runs_) {
    mask.runs.insert(mask.runs.end(), {start - at, end - start});
    at = end;
  }
  mask.runs.push_back(static_cast<uint32_t>(width * height) - at);
  return mask;
}

Box boundsOf(const Mask& mask) {
  const auto height = static_cast<uint32_t>(mask.height);
  std::array<uint32_t, 2> low = {UINT32_MAX, UINT32_MAX};
  std::array<uint32_t, 2> high = {0, 0};
  uint32_t at = 0;
  for (size_t i = 0; i < mask.runs.size(); at += mask.runs[i++]) {
    if (i % 2 == 0 || mask.runs[i] == 0) continue;
    const uint32_t last = at + mask.runs[i] - 1;
    const bool wraps = last / height > at / height;
    low = {std::min(low[0], at / height), std::min(low[1], wraps ? 0 : at % height)};
    high = {std::max(high[0], last / height + 1),
            std::max(high[1], wraps ? height : last % height + 1)};
  }
  if (high[0] == 0) return {};
  const auto wide = [](uint32_t value) { return static_cast<double>(value); };
  return {wide(low[0]), wide(low[1]), wide(high[0] - low[0]), wide(high[1] - low[1])};
}

// Each character holds five bits of a signed number, lowest first, and a sixth if more follow. From
// the fourth number on, that is the difference to the run before the last.
std::vector<uint32_t> decompressRuns(std::string_view text) {
  std::vector<uint32_t> runs;
  int64_t number = 0;
  int bits = 0;
  for (const char character : text) {
    const int group = character - '0';
    if (group < 0 || group > 63 || bits > 35) throw badInput("the mask's 'counts' are damaged");
    number |= int64_t{group & 31} << bits;
    bits += 5;
    if ((group & 32) != 0) continue;
    if ((group & 16) != 0) number -= int64_t{1} << bits;
    if (runs.size() > 2) number += runs[runs.size() - 2];
    if (number < 0 || number > UINT32_MAX) throw badInput("the mask's 'counts' are damaged");
    runs.push_back(static_cast<uint32_t>(number));
    number = bits = 0;
  }
  return runs;
}

std::string compressRuns(std::span<const uint32_t> runs) {
  std::string text;
  for (size_t i = 0; i < runs.size(); ++i) {
    int64_t number = int64_t{runs[i]} - (i > 2 ? runs[i - 2] : 0);
    for (bool more = true; more;) {
      const auto group = static_cast<int>(number & 31);
      number >>= 5;
      more = number != ((group & 16) != 0 ? -1 : 0);
      text += static_cast<char>('0' + group + (more ? 32 : 0));
    }
  }
  return text;
}

}  // namespace graft::eval
