// The raw heads of small detectors for phones: FastestDet, and MediaPipe's BlazeFace and BlazePalm.
#include <algorithm>

#include "detect/boxes.h"
#include "detect/grid.h"
#include "detect/heads/families.h"

namespace graft::detect {
namespace {

using graph::Builder;
using graph::Value;

constexpr int64_t kBlazeFaceValues = 4 + 2 * 6;
constexpr int64_t kBlazePalmValues = 4 + 2 * 7;

// For each level the cells of a side and the anchors of a cell, at any input size.
std::vector<std::pair<int64_t, int64_t>> blazeLevels(int64_t anchors) {
  if (anchors == 896) return {{16, 2}, {8, 6}};
  if (anchors == 2016) return {{24, 2}, {12, 6}};
  if (anchors == 2944) return {{32, 2}, {16, 2}, {8, 6}};
  return {};
}

// What is added to each value of a candidate: its anchor's centre, except for the size.
Tensor blazeOffsets(int64_t anchors, int64_t values, passes::ImageSize size) {
  std::vector<float> offsets;
  for (const auto& [side, perCell] : blazeLevels(anchors)) {
    for (int64_t anchor = 0; anchor < side * side * perCell; ++anchor) {
      const auto centre = [&](int64_t cell, int64_t pixels) {
        return (static_cast<float>(cell) + 0.5F) * static_cast<float>(pixels) /
               static_cast<float>(side);
      };
      for (int64_t pair = 0; pair < values / 2; ++pair) {
        offsets.push_back(pair == 1 ? 0 : centre(anchor / perCell % side, size.width));
        offsets.push_back(pair == 1 ? 0 : centre(anchor / perCell / side, size.height));
      }
    }
  }
  return Tensor::of<float>({anchors, values}, offsets);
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

std::optional<Head> readBlaze(const Evidence& evidence, const HeadKind* asked) {
  Values values = evidence.ofRank(3);
  if (values.size() != 2 && values.size() != 4) return std::nullopt;
  std::ranges::sort(values, {}, [&](const Value* value) {
    return std::pair(evidence.shape(value)[2], -evidence.shape(value)[1]);
  });
  const size_t parts = values.size() / 2;
  const int64_t width = evidence.shape(values.back())[2];
  int64_t anchors = 0;
  for (size_t i = 0; i < parts; ++i) {
    const Shape& scores = evidence.shape(values[i]);
    if (scores[2] != 1 || evidence.shape(values[parts + i]) != Shape{scores[0], scores[1], width}) {
      return std::nullopt;
    }
    anchors += scores[1];
  }
  const bool isPalm = width == kBlazePalmValues;
  const HeadKind* kind = &headKindNamed(isPalm ? "blazepalm" : "blazeface");
  if ((!isPalm && width != kBlazeFaceValues) || blazeLevels(anchors).empty() ||
      (asked != nullptr && asked != kind)) {
    return std::nullopt;
  }
  return Head{.kind = kind,
              .sources = namesOf(values),
              .classes = 1,
              .extras = {.task = Task::kPose, .count = width - 4, .perKeypoint = 2},
              .boxes = anchors,
              .gridSize = evidence.imageSize(),
              .preprocess = isPalm && anchors != 2016 ? "palm-signed" : ""};
}

Value* decodeBlaze(Builder& build, Sources sources, const Head& head,
                   const passes::Inputs& /*inputs*/) {
  const int64_t width = 4 + head.extras.count;
  const auto middle = sources.begin() + std::ssize(sources) / 2;
  Value* placed = build.add(build.concat({middle, sources.end()}, 1),
                            build.constant(blazeOffsets(head.boxes, width, head.gridSize)));
  return build.concat({build.slice(placed, 2, 0, 4),
                       build.op("Sigmoid", {build.concat({sources.begin(), middle}, 1)}),
                       build.slice(placed, 2, 4, width)},
                      2);
}

}  // namespace graft::detect
