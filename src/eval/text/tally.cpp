#include "eval/text/tally.h"

#include <cmath>

namespace graft::eval {
namespace {

using Contour = std::vector<image::Corner>;

// Positive if it runs clockwise in a picture.
double signedArea(const Contour& outline) {
  double twice = 0;
  for (size_t i = 0; i < outline.size(); ++i) {
    const image::Corner& next = outline[(i + 1) % outline.size()];
    twice += outline[i][0] * next[1] - next[0] * outline[i][1];
  }
  return twice / 2;
}

// Sutherland and Hodgman's clipping. The window is convex and clockwise.
double sharedArea(Contour outline, const Contour& window) {
  for (size_t edge = 0; edge < window.size() && !outline.empty(); ++edge) {
    const image::Corner& a = window[edge];
    const image::Corner& b = window[(edge + 1) % window.size()];
    const auto depth = [&](const image::Corner& p) {
      return (b[0] - a[0]) * (p[1] - a[1]) - (b[1] - a[1]) * (p[0] - a[0]);
    };
    Contour kept;
    for (size_t i = 0; i < outline.size(); ++i) {
      const image::Corner& p = outline[i];
      const image::Corner& q = outline[(i + 1) % outline.size()];
      if (depth(p) >= 0) kept.push_back(p);
      if ((depth(p) >= 0) == (depth(q) >= 0)) continue;
      const double t = depth(p) / (depth(p) - depth(q));
      kept.push_back({std::lerp(p[0], q[0], t), std::lerp(p[1], q[1], t)});
    }
    outline = std::move(kept);
  }
  return std::abs(signedArea(outline));
}

}  // namespace

// As in ICDAR 2015: each label takes the first free box that it overlaps by an IoU above a half.
void TextTally::add(std::span<const TextLabel> labels, std::span<const TextLine> lines) {
  std::vector<Contour> free;
  std::unordered_map<std::string, int64_t> bag;
  for (const TextLine& line : lines) {
    Contour box;
    for (const auto& [x, y] : line.polygon) box.push_back({x, y});
    if (std::ranges::any_of(labels, [&](const TextLabel& label) {
          return label.ignored && sharedArea(label.polygon, box) > signedArea(box) / 2;
        })) {
      continue;
    }
    free.push_back(std::move(box));
    ++boxes.found;
    for (std::string& word : wordsOf(line.text)) {
      ++bag[std::move(word)];
      ++words.found;
    }
  }
  for (const TextLabel& label : labels) {
    if (label.ignored) continue;
    ++boxes.labelled;
    const double area = std::abs(signedArea(label.polygon));
    const auto match = std::ranges::find_if(free, [&](const Contour& box) {
      return signedArea(box) > 0 && 3 * sharedArea(label.polygon, box) > area + signedArea(box);
    });
    if (match != free.end()) {
      ++boxes.right;
      free.erase(match);
    }
    for (const std::string& word : wordsOf(label.text)) {
      ++words.labelled;
      if (--bag[word] >= 0) ++words.right;
    }
  }
}

}  // namespace graft::eval
