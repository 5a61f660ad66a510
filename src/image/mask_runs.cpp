#include "image/mask_runs.h"

#include <algorithm>
#include <map>

namespace graft::image {
namespace {

using Vertex = std::array<int, 2>;

// Calls visit(x, top, bottom) for each run within a column.
template <class Visit>
void forColumnRuns(const Mask& mask, const Visit& visit) {
  const auto height = static_cast<uint32_t>(mask.height);
  for (auto [at, end] : runsOf(mask)) {
    while (at < end) {
      const uint32_t count = std::min(end - at, height - at % height);
      visit(static_cast<int>(at / height), static_cast<int>(at % height),
            static_cast<int>(at % height + count));
      at += count;
    }
  }
}

// Each run is a rectangle, run through clockwise. Along the line between two columns, the sides
// that run up and down cancel, and what is left joins the top and bottom sides into loops.
std::multimap<Vertex, Vertex> boundaryOf(const Mask& mask) {
  std::multimap<Vertex, Vertex> edges;
  std::map<Vertex, int> changes;  // of the net direction, going down a line
  forColumnRuns(mask, [&](int x, int top, int bottom) {
    edges.insert({{{x, top}, {x + 1, top}}, {{x + 1, bottom}, {x, bottom}}});
    ++changes[{x + 1, top}];
    --changes[{x + 1, bottom}];
    --changes[{x, top}];
    ++changes[{x, bottom}];
  });
  int direction = 0;
  Vertex last{};
  for (const auto& [vertex, change] : changes) {
    if (direction > 0) edges.emplace(last, vertex);
    if (direction < 0) edges.emplace(vertex, last);
    direction += change;
    last = vertex;
  }
  return edges;
}

// Only its corners. It starts at the first vertex, which is one.
std::vector<Vertex> takeLoop(std::multimap<Vertex, Vertex>& edges) {
  std::vector<Vertex> loop = {edges.begin()->first};
  do {
    const Vertex next = edges.extract(loop.back()).mapped();
    const Vertex& before = loop[loop.size() < 2 ? 0 : loop.size() - 2];
    if (loop.size() >= 2 && (before[0] == next[0] || before[1] == next[1])) loop.pop_back();
    loop.push_back(next);
  } while (loop.back() != loop.front());
  return loop;
}

}  // namespace

std::vector<MaskRun> runsOf(const Mask& mask) {
  std::vector<MaskRun> runs;
  uint32_t at = 0;
  for (size_t i = 0; i < mask.runs.size(); at += mask.runs[i++]) {
    if (i % 2 == 1 && mask.runs[i] > 0) runs.push_back({at, at + mask.runs[i]});
  }
  return runs;
}

Mask maskFrom(std::vector<MaskRun> runs, int width, int height) {
  std::ranges::sort(runs);
  Mask mask{width, height, {}};
  uint32_t end = 0;
  for (const auto& [first, last] : runs) {
    if (mask.runs.empty() || first > end) {
      mask.runs.insert(mask.runs.end(), {first - end, last - first});
    } else if (last > end) {
      mask.runs.back() += last - end;
    }
    end = std::max(end, last);
  }
  const uint32_t total = static_cast<uint32_t>(width) * static_cast<uint32_t>(height);
  if (end < total) mask.runs.push_back(total - end);
  return mask;
}

Mask placedIn(const Mask& part, int left, int top, int width, int height) {
  std::vector<MaskRun> runs;
  forColumnRuns(part, [&](int x, int first, int last) {
    const auto column = static_cast<uint32_t>(left + x) * static_cast<uint32_t>(height) + top;
    runs.push_back({column + first, column + last});
  });
  return maskFrom(std::move(runs), width, height);
}

std::vector<Vertex> outlineOf(const Mask& mask) {
  std::multimap<Vertex, Vertex> edges = boundaryOf(mask);
  std::vector<Vertex> polygon;
  while (!edges.empty()) {
    std::vector<Vertex> loop = takeLoop(edges);
    const auto nearest = std::ranges::min_element(polygon, {}, [&](const Vertex& vertex) {
      return std::abs(vertex[0] - loop[0][0]) + std::abs(vertex[1] - loop[0][1]);
    });
    if (nearest == polygon.end()) {
      loop.pop_back();
    } else {
      loop.insert(loop.begin(), *nearest);
    }
    polygon.insert(nearest, loop.begin(), loop.end());
  }
  return polygon;
}

}  // namespace graft::image
