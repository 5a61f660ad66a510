// The raw heads of two small detectors for phones: FastestDet and MediaPipe's BlazeFace.
#include <algorithm>

#include "detect/boxes.h"
#include "detect/grid.h"
#include "detect/heads/families.h"

namespace graft::detect {
namespace {

using graph::Builder;
using graph::Value;

// The cells of a side, and the anchors of a cell, at any input size.
constexpr std::array<std::pair<int64_t, int64_t>, 2> kBlazeLevels = {{{16, 2}, {8, 6}}};
constexpr int64_t kBlazeAnchors = 896;
constexpr int64_t kBlazeKeypoints = 6;
constexpr int64_t kBlazeValues = 4 + 2 * kBlazeKeypoints;

// What is added to each value of a candidate: its anchor's centre, except for the size.
Tensor blazeOffsets(passes::ImageSize size) {
  std::vector<float> offsets;
  for (const auto& [side, perCell] : kBlazeLevels) {
    for (int64_t anchor = 0; anchor < side * side * perCell; ++anchor) {
      const auto centre = [&](int64_t cell, int64_t pixels) {
        return (static_cast<float>(cell) + 0.5F) * static_cast<float>(pixels) /
               static_cast<float>(side);
      };
      for (int64_t pair = 0; pair < kBlazeValues / 2; ++pair) {
        offsets.push_back(pair == 1 ? 0 : centre(anchor / perCell % side, size.width));
        offsets.push_back(pair == 1 ? 0 : centre(anchor / perCell / side, size.height));
      }
    }
  }
  return Tensor::of<float>({kBlazeAnchors, kBlazeValues}, offsets);
}

}  // namespace

std::optional<Head> readFastestDet(const Evidence& evidence, const HeadKind* asked) {
  const Values maps = evidence.ofRank(4);
  if (evidence.values().size() != 1 || maps.size() != 1 || evidence.shape(maps[0])[1] < 6 ||
      !evidence.hasImageSize()) {
    return std::nullopt;
  }
  const Shape& shape = evidence.shape(maps[0]);
  const auto origins = evidence.trace(maps[0], 1).channels;
  const bool evident = !origins.empty() && isScore(origins[0]) && origins[1] == origin::kLayer &&
                       origins[4] == origin::kLayer && (origins[5] & origin::kSoftmax) != 0;
  Head head{.kind = &headKindNamed("fastestdet"),
            .sources = namesOf(maps),
            .classes = shape[1] - 5,
            .channelsFirst = true,
            .boxes = shape[2] * shape[3],
            .strides = stridesOfLevels(evidence.imageSize(), Shape{shape[2] * shape[3]}),
            .gridSize = evidence.imageSize()};
  if (head.strides.empty() || (asked == nullptr && !evident)) return std::nullopt;
  return head;
}

Value* decodeFastestDet(Builder& build, Sources sources, const Head& head,
                        const passes::Inputs& inputs) {
  Value* raw = build.reshape(sources[0], {0, 0, -1});
  Value* coded = build.transpose(build.slice(raw, 1, 1, 5), {0, 2, 1});
  Value* cells = build.slice(addGrid(build, head, head.strides, inputs), 1, 0, 2);
  Value* centre = build.times(build.add(build.op("Tanh", {build.slice(coded, 2, 0, 2)}), cells),
                              static_cast<float>(head.strides[0]));
  Value* size =
      build.slice(toPixels(build, build.op("Sigmoid", {coded}), head.gridSize, inputs), 2, 2, 4);
  const auto power = [&](int64_t begin, int64_t end, float exponent) {
    // ORT's sigmoid may return a little less than 0.
    return build.op(
        "Pow", {build.op("Relu", {build.slice(raw, 1, begin, end)}), build.floatScalar(exponent)});
  };
  return build.concat({build.transpose(build.concat({centre, size}, 2), {0, 2, 1}),
                       build.mul(power(0, 1, 0.6F), power(5, 5 + head.classes, 0.4F))},
                      1);
}

std::optional<Head> readBlazeFace(const Evidence& evidence, const HeadKind* /*asked*/) {
  Values values = evidence.ofRank(3);
  std::ranges::sort(values, {}, [&](const Value* value) {
    return std::pair(evidence.shape(value)[2], -evidence.shape(value)[1]);
  });
  Shape sizes;
  for (const Value* value : values) {
    sizes.insert(sizes.end(), evidence.shape(value).begin() + 1, evidence.shape(value).end());
  }
  if (sizes != Shape{kBlazeAnchors, 1, kBlazeAnchors, kBlazeValues} &&
      sizes != Shape{512, 1, 384, 1, 512, kBlazeValues, 384, kBlazeValues}) {
    return std::nullopt;
  }
  return Head{.kind = &headKindNamed("blazeface"),
              .sources = namesOf(values),
              .classes = 1,
              .extras = {.task = Task::kPose, .count = 2 * kBlazeKeypoints, .perKeypoint = 2},
              .boxes = kBlazeAnchors,
              .gridSize = evidence.imageSize()};
}

Value* decodeBlazeFace(Builder& build, Sources sources, const Head& head,
                       const passes::Inputs& /*inputs*/) {
  const auto middle = sources.begin() + std::ssize(sources) / 2;
  Value* placed = build.add(build.concat({middle, sources.end()}, 1),
                            build.constant(blazeOffsets(head.gridSize)));
  return build.concat({build.slice(placed, 2, 0, 4),
                       build.op("Sigmoid", {build.concat({sources.begin(), middle}, 1)}),
                       build.slice(placed, 2, 4, kBlazeValues)},
                      2);
}

}  // namespace graft::detect
