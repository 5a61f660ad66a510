#include "predict/tiles.h"

#include <algorithm>
#include <numeric>

#include "detect/rows.h"
#include "image/draw.h"
#include "image/mask_runs.h"
#include "image/rectangles.h"

namespace graft::predict {
namespace {

using Corners = std::array<float, 4>;

// One window's view of an object.
struct Sighting {
  Detection detection;
  size_t window;
  Corners visible;
  /// How far off a box's edge may be, at the window's resolution.
  float margin;
  /// It reaches an edge of its tile that lies inside the picture.
  bool isCut;
};

std::vector<int> tileStarts(int64_t length, int side) {
  if (length <= side) return {0};
  const int64_t step = std::max(side - side / 4, 1);
  const int64_t gaps = (length - side + step - 1) / step;
  std::vector<int> starts;
  for (int64_t i = 0; i <= gaps; ++i) {
    starts.push_back(static_cast<int>(i * (length - side) / gaps));
  }
  return starts;
}

Corners sharedBy(const Corners& a, const Corners& b) {
  return {std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])};
}

float areaOf(const Corners& box) {
  return std::max(box[2] - box[0], 0.0F) * std::max(box[3] - box[1], 0.0F);
}

float iouOf(const Corners& a, const Corners& b) {
  const float shared = areaOf(sharedBy(a, b));
  return shared > 0 ? shared / (areaOf(a) + areaOf(b) - shared) : 0;
}

Sighting sightingOf(Detection found, size_t index, const Window& window, const Window& whole) {
  const auto x = static_cast<float>(window.left);
  const auto y = static_cast<float>(window.top);
  const Corners visible = {x, y, x + static_cast<float>(window.width),
                           y + static_cast<float>(window.height)};
  const Corners picture = {0, 0, static_cast<float>(whole.width), static_cast<float>(whole.height)};
  const float margin = 2 + static_cast<float>(std::max(window.width, window.height)) / 100;
  bool isCut = false;
  for (size_t i = 0; i < 4; ++i) {
    found.box[i] += i % 2 == 0 ? x : y;
    isCut = isCut || (visible[i] != picture[i] && std::abs(found.box[i] - visible[i]) < margin);
  }
  for (Keypoint& point : found.keypoints) point = {point.x + x, point.y + y, point.score};
  if (auto& box = found.rotated) {
    box = {box->x + x, box->y + y, box->width, box->height, box->angle};
  }
  if (found.mask && index > 0) {
    found.mask = image::placedIn(*found.mask, window.left, window.top, whole.width, whole.height);
  }
  return {std::move(found), index, visible, margin, isCut};
}

Corners reachOf(const Sighting& one) {
  const Corners& box = one.detection.box;
  return {box[0] - one.margin, box[1] - one.margin, box[2] + one.margin, box[3] + one.margin};
}

// Within one window, the model's own NMS has decided already.
bool mayBeOne(const Sighting& a, const Sighting& b) {
  return a.window != b.window && a.detection.classId == b.detection.classId &&
         areaOf(sharedBy(reachOf(a), reachOf(b))) > 0;
}

bool isTwin(const Sighting& a, const Sighting& b) {
  const Corners& p = a.detection.box;
  const Corners& q = b.detection.box;
  if (const auto [s, t] = std::pair(a.detection.rotated, b.detection.rotated); s && t) {
    return detect::overlapOf({{s->x, s->y, s->width, s->height}, 0, 0, {s->angle}},
                             {{t->x, t->y, t->width, t->height}, 0, 0, {t->angle}}, true) > 0.5F;
  }
  // At the whole picture's low resolution, a small object's box is rough.
  const bool isRough = std::min(a.window, b.window) == 0 &&
                       areaOf(sharedBy(p, q)) > 0.75F * std::min(areaOf(p), areaOf(q));
  return iouOf(p, q) > (isRough ? 0.2F : 0.5F);
}

// Of a small object, the whole picture may get even the class wrong. A tile that has all of it in
// view knows better.
bool isMisreadingOf(const Sighting& rough, const Sighting& sharp) {
  const Corners& box = rough.detection.box;
  const float side = std::max(rough.visible[2], rough.visible[3]);
  return rough.window == 0 && sharp.window != 0 && !sharp.isCut &&
         std::max(box[2] - box[0], box[3] - box[1]) < side / 10 && isTwin(rough, sharp);
}

// In the part of the picture that both windows have.
bool agreeWhereBothSee(const Sighting& a, const Sighting& b) {
  return iouOf(sharedBy(a.detection.box, b.visible), sharedBy(b.detection.box, a.visible)) > 0.5F;
}

bool isPartOf(const Sighting& part, const Sighting& whole) {
  const Corners& box = part.detection.box;
  return agreeWhereBothSee(part, whole) ||
         areaOf(sharedBy(box, reachOf(whole))) > 0.8F * areaOf(box);
}

void absorb(Detection& into, const Detection& part) {
  for (size_t i = 0; i < 4; ++i) {
    into.box[i] = i < 2 ? std::min(into.box[i], part.box[i]) : std::max(into.box[i], part.box[i]);
  }
  for (size_t i = 0; i < into.keypoints.size(); ++i) {
    if (part.keypoints[i].score > into.keypoints[i].score) into.keypoints[i] = part.keypoints[i];
  }
  if (into.mask && part.mask) {
    std::vector<image::MaskRun> runs = image::runsOf(*into.mask);
    std::ranges::copy(image::runsOf(*part.mask), std::back_inserter(runs));
    into.mask = image::maskFrom(std::move(runs), into.mask->width, into.mask->height);
  }
  if (into.rotated && part.rotated) {
    std::vector<image::Corner> corners;
    for (const RotatedBox& box : {*into.rotated, *part.rotated}) {
      for (const auto& [x, y] : image::cornersOf(box)) corners.push_back({x, y});
    }
    into.rotated = image::smallestRectangle(std::move(corners));
  }
}

// They stand best first, and each group becomes its best part, grown by the others.
void joinParts(std::vector<Sighting>& parts, std::vector<Detection>& joined) {
  std::vector<size_t> groups(parts.size());
  std::iota(groups.begin(), groups.end(), 0);
  for (size_t i = 0; i < parts.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (!mayBeOne(parts[i], parts[j]) || !agreeWhereBothSee(parts[i], parts[j])) continue;
      const auto [kept, ended] = std::minmax({groups[i], groups[j]});
      std::ranges::replace(groups, ended, kept);
    }
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    if (groups[i] != i) absorb(parts[groups[i]].detection, parts[i].detection);
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    if (groups[i] == i) joined.push_back(std::move(parts[i].detection));
  }
}

}  // namespace

std::vector<Window> windowsOf(image::Size picture, int side) {
  const auto width = static_cast<int>(picture.width);
  const auto height = static_cast<int>(picture.height);
  std::vector<Window> windows = {{0, 0, width, height}};
  if (side == 0 || std::max(width, height) <= side) return windows;
  for (const int top : tileStarts(height, side)) {
    for (const int left : tileStarts(width, side)) {
      windows.push_back({left, top, std::min(side, width), std::min(side, height)});
    }
  }
  return windows;
}

std::vector<Detection> mergeWindows(const std::vector<Window>& windows,
                                    std::vector<std::vector<Detection>> found) {
  if (windows.size() == 1) return std::move(found[0]);
  std::vector<Sighting> all;
  for (size_t i = 0; i < windows.size(); ++i) {
    for (Detection& one : found[i]) {
      all.push_back(sightingOf(std::move(one), i, windows[i], windows[0]));
    }
  }
  std::ranges::stable_sort(
      all, {}, [](const Sighting& one) { return std::pair(one.isCut, -one.detection.score); });
  std::vector<Sighting> whole;
  std::vector<Sighting> parts;
  for (Sighting& one : all) {
    const auto explains = [&](const Sighting& kept) {
      if (isMisreadingOf(one, kept)) return true;
      return mayBeOne(one, kept) && (one.isCut ? isPartOf(one, kept) : isTwin(one, kept));
    };
    if (std::ranges::any_of(whole, explains)) continue;
    (one.isCut ? parts : whole).push_back(std::move(one));
  }
  std::vector<Detection> merged;
  merged.reserve(whole.size());
  for (Sighting& one : whole) merged.push_back(std::move(one.detection));
  joinParts(parts, merged);
  std::ranges::stable_sort(merged, std::greater(), &Detection::score);
  return merged;
}

}  // namespace graft::predict
