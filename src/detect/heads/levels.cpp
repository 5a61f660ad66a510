// Raw heads with a tensor for each stride: YOLOv5 and YOLOv8 cut before their decoding, NanoDet and
// PicoDet.
#include <algorithm>
#include <numbers>
#include <numeric>

#include "detect/grid.h"
#include "detect/heads/families.h"

namespace graft::detect {
namespace {

using graph::Builder;
using graph::Value;

constexpr int64_t kYoloBins = 16;
constexpr int64_t kNanoDetBins = 8;

// Sorts the levels, finest first, and sets what follows from their sizes.
bool placeLevels(Head& head, Values& levels, const Evidence& evidence,
                 const std::function<int64_t(const Shape&)>& cellsOf) {
  const auto cells = [&](const Value* level) { return cellsOf(evidence.shape(level)); };
  std::ranges::stable_sort(levels, std::greater(), cells);
  std::vector<int64_t> counts;
  std::ranges::transform(levels, std::back_inserter(counts), cells);
  if (levels.empty() || std::ranges::adjacent_find(counts) != counts.end()) return false;
  if (head.kind == nullptr && !evidence.hasImageSize()) return false;
  head.gridSize = evidence.imageSize();
  head.strides = stridesOfLevels(head.gridSize, counts);
  head.boxes = std::reduce(counts.begin(), counts.end());
  head.sources = namesOf(levels);
  return !head.strides.empty();
}

// The feature maps that share their number of channels; prototypes have another.
Values mapsOfOneWidth(const Evidence& evidence) {
  Values maps = evidence.ofRank(4);
  int64_t widest = 0;
  for (const Value* map : maps) widest = std::max(widest, evidence.shape(map)[1]);
  std::erase_if(maps, [&](const Value* map) { return evidence.shape(map)[1] != widest; });
  return maps;
}

// The sizes of what the last Concat joins into a feature map.
Shape partsOf(const Value* map, const Evidence& evidence) {
  const graph::Node* node = map->producer();
  while (node != nullptr &&
         (node->has(graph::Trait::kQdq) || node->isAnyOf({"Cast", "Identity"}))) {
    node = node->input(0).producer();
  }
  Shape parts;
  if (node == nullptr || !node->is("Concat") || (node->intAttribute("axis", 0) + 4) % 4 != 1) {
    return parts;
  }
  for (const Value* input : node->inputs()) parts.push_back(evidence.shape(input).at(1));
  return parts;
}

// From [B,A,4*bins] to the distances to the left, top, right and bottom edge, in strides.
Value* distancesOf(Builder& build, Value* logits, int64_t bins) {
  std::vector<float> steps(bins);
  std::iota(steps.begin(), steps.end(), 0.0F);
  Value* weights =
      build.op("Softmax", {build.reshape(logits, {0, -1, bins})}, {graph::intAttribute("axis", 2)});
  return build.reshape(
      build.op("MatMul", {weights, build.constant(Tensor::of<float>({bins, 1}, steps))}),
      {0, -1, 4});
}

// `angle` is null, or turns the box about the point from which it is measured.
Value* boxesOf(Builder& build, Value* distances, Value* grid, float cellOffset, Value* angle) {
  Value* before = build.slice(distances, 2, 0, 2);
  Value* after = build.slice(distances, 2, 2, 4);
  Value* shift = build.times(build.sub(after, before), 0.5F);
  if (angle != nullptr) {
    Value* x = build.slice(shift, 2, 0, 1);
    Value* y = build.slice(shift, 2, 1, 2);
    Value* cos = build.op("Cos", {angle});
    Value* sin = build.op("Sin", {angle});
    shift = build.concat({build.sub(build.mul(x, cos), build.mul(y, sin)),
                          build.add(build.mul(x, sin), build.mul(y, cos))},
                         2);
  }
  Value* centre = build.add(shift, build.plus(build.slice(grid, 1, 0, 2), cellOffset));
  return build.mul(build.concat({centre, build.add(before, after)}, 2), build.slice(grid, 1, 2, 3));
}

// From and to [B,extras,A].
Value* keypointsOf(Builder& build, Value* raw, Value* grid, const Extras& extras) {
  Value* cells = build.transpose(grid, {1, 0});
  Value* points =
      build.reshape(raw, {0, extras.count / extras.perKeypoint, extras.perKeypoint, -1});
  std::vector<Value*> parts = {build.mul(
      build.add(build.times(build.slice(points, 2, 0, 2), 2), build.slice(cells, 0, 0, 2)),
      build.slice(cells, 0, 2, 3))};
  if (extras.perKeypoint == 3) parts.push_back(build.op("Sigmoid", {build.slice(points, 2, 2, 3)}));
  return build.reshape(build.concat(parts, 2), {0, extras.count, -1});
}

Value* activated(Builder& build, Value* scores, const Head& head) {
  return head.logits ? build.op("Sigmoid", {scores}) : scores;
}

}  // namespace

std::optional<Head> readAnchorLevels(const Evidence& evidence, const HeadKind* asked) {
  const std::vector<float>& anchors = evidence.request.anchors;
  Values levels = evidence.ofRank(5);
  const bool merged = levels.empty();  // anchors and channels share an axis
  if (merged && (asked != nullptr || !anchors.empty())) levels = mapsOfOneWidth(evidence);
  Head head{.kind = asked, .anchors = anchors, .classesFirst = merged};
  if (!placeLevels(head, levels, evidence, [](const Shape& s) { return s[2] * s[3]; })) {
    return std::nullopt;
  }
  const Shape& shape = evidence.shape(levels[0]);
  const int64_t given = std::ssize(anchors) / 2 / std::ssize(levels);
  const int64_t perCell = merged ? (given > 0 ? given : 3) : shape[1];
  const int64_t channels = merged ? shape[1] / perCell : shape[4];
  const auto differs = [&](const Value* level) {
    const Shape& other = evidence.shape(level);
    return other[1] != shape[1] || (!merged && other[4] != shape[4]);
  };
  if (channels < 6 || shape[1] % perCell != 0 || std::ranges::any_of(levels, differs)) {
    return std::nullopt;
  }
  if (std::ssize(anchors) != 2 * perCell * std::ssize(levels)) {
    throw MissingOption(
        "--anchors",
        badInput("a raw YOLOv5 head needs its anchors, which are not in the file")
            .found(fmt::format("{} numbers", anchors.size()))
            .expected(fmt::format("a width and a height for {} anchors on each of {} levels",
                                  perCell, levels.size()))
            .hint("give them with --anchors: numbers, the model's YAML file, or yolov5, yolov7 or "
                  "yolov7-tiny for those of the COCO models"));
  }
  head.kind = &headKindNamed("yolov5-raw");
  head.boxes *= perCell;
  const auto origins = evidence.trace(levels[0], merged ? 1 : 4).channels;
  head.logits = origins.empty() || !isScore(origins[4]);
  splitTail(head, {.channels = channels - 5}, evidence, levels);
  if (head.extras.task != Task::kDetect && head.extras.task != Task::kSegment) return std::nullopt;
  return head;
}

Value* decodeAnchorLevels(Builder& build, Sources sources, const Head& head,
                          const passes::Inputs& inputs) {
  const auto perCell = static_cast<int64_t>(head.anchors.size() / 2 / sources.size());
  const int64_t channels = head.channels();
  std::vector<Value*> levels;
  for (size_t i = 0; i < sources.size(); ++i) {
    Value* raw =
        head.classesFirst
            ? build.transpose(build.reshape(sources[i], {0, perCell, channels, -1}), {0, 1, 3, 2})
            : build.reshape(sources[i], {0, perCell, -1, channels});
    Value* y = activated(build, raw, head);
    Value* grid = addGrid(build, head, std::span(head.strides).subspan(i, 1), inputs);
    const auto first = head.anchors.begin() + static_cast<int64_t>(i) * 2 * perCell;
    Value* anchors =
        build.constant(Tensor::of<float>({perCell, 1, 2}, {first, first + 2 * perCell}));
    Value* centre = build.add(build.times(build.slice(y, 3, 0, 2), 2),
                              build.plus(build.slice(grid, 1, 0, 2), -0.5F));
    Value* root = build.times(build.slice(y, 3, 2, 4), 2);
    std::vector<Value*> parts = {build.times(centre, static_cast<float>(head.strides[i])),
                                 build.mul(build.mul(root, root), anchors),
                                 build.slice(y, 3, 4, head.firstExtra())};
    if (head.extras.count > 0) parts.push_back(build.slice(raw, 3, head.firstExtra(), channels));
    levels.push_back(build.reshape(build.concat(parts, 3), {0, -1, channels}));
  }
  return build.concat(levels, 1);
}

std::optional<Head> readBinLevels(const Evidence& evidence, const HeadKind* asked) {
  Values levels = mapsOfOneWidth(evidence);
  Head head{.kind = asked, .channelsFirst = true, .bins = kYoloBins};
  if (!placeLevels(head, levels, evidence, [](const Shape& s) { return s[2] * s[3]; })) {
    return std::nullopt;
  }
  Tail tail{.channels = evidence.shape(levels[0])[1] - 4 * kYoloBins};
  const Shape parts = partsOf(levels[0], evidence);
  const bool joined = parts.size() >= 2 && parts.size() <= 3 && parts[0] == 4 * kYoloBins;
  const bool evident = levels.size() > 1 && (joined || evidence.model.metadata("task"));
  if (tail.channels < 1 || (asked == nullptr && !evident)) return std::nullopt;
  if (joined) tail.scores = parts[1];
  head.kind = &headKindNamed("yolov8-raw");
  const auto origins = evidence.trace(levels[0], 1).channels;
  head.logits = origins.empty() || !isScore(origins[4 * kYoloBins]);
  splitTail(head, tail, evidence, levels);
  return head.classes > 0 ? std::optional(head) : std::nullopt;
}

Value* decodeBinLevels(Builder& build, Sources sources, const Head& head,
                       const passes::Inputs& inputs) {
  const int64_t scores = 4 * head.bins;
  const int64_t extras = scores + head.classes;
  std::vector<Value*> levels;
  for (Value* source : sources) levels.push_back(build.reshape(source, {0, 0, -1}));
  Value* raw = build.concat(levels, 2);
  Value* grid = addGrid(build, head, head.strides, inputs);
  Value* rest =
      head.extras.count > 0 ? build.slice(raw, 1, extras, extras + head.extras.count) : nullptr;
  Value* angle = nullptr;
  if (head.extras.task == Task::kPose) rest = keypointsOf(build, rest, grid, head.extras);
  if (head.isRotated()) {
    rest = build.times(build.plus(build.op("Sigmoid", {rest}), -0.25F), std::numbers::pi_v<float>);
    angle = build.transpose(rest, {0, 2, 1});
  }
  Value* distances =
      distancesOf(build, build.transpose(build.slice(raw, 1, 0, scores), {0, 2, 1}), head.bins);
  std::vector<Value*> parts = {
      build.transpose(boxesOf(build, distances, grid, 0.5F, angle), {0, 2, 1}),
      activated(build, build.slice(raw, 1, scores, extras), head)};
  if (rest != nullptr) parts.push_back(rest);
  return build.concat(parts, 1);
}

std::optional<Head> readNanoDet(const Evidence& evidence, const HeadKind* asked) {
  Values values = evidence.ofRank(3);
  if (values.size() < 4 || values.size() % 2 != 0) return std::nullopt;
  std::ranges::stable_sort(values, std::greater(),
                           [&](const Value* v) { return evidence.shape(v)[1]; });
  const auto width = [&](const Value* value) { return evidence.shape(value)[2]; };
  const auto hasScores = [&](const Value* value) {
    return evidence.shows(value, 2, origin::kSigmoid);
  };
  Values scores;
  Values bins;
  for (size_t i = 0; i < values.size(); i += 2) {
    const Value* a = values[i];
    const Value* b = values[i + 1];
    if (hasScores(a) != hasScores(b) ? hasScores(b) : width(b) != 4 * kNanoDetBins) std::swap(a, b);
    if (evidence.shape(a)[1] != evidence.shape(b)[1] || width(b) % 4 != 0 || width(b) < 16 ||
        (i > 0 && (width(a) != width(scores[0]) || width(b) != width(bins[0])))) {
      return std::nullopt;
    }
    scores.push_back(a);
    bins.push_back(b);
  }
  Head head{.kind = asked, .classes = width(scores[0]), .bins = width(bins[0]) / 4};
  if ((asked == nullptr && (!hasScores(scores[0]) || hasScores(bins[0]))) ||
      !placeLevels(head, scores, evidence, [](const Shape& s) { return s[1]; })) {
    return std::nullopt;
  }
  for (const Value* level : bins) head.sources.push_back(level->name());
  head.logits = evidence.shows(scores[0], 2, origin::kLayer) && !hasScores(scores[0]);
  // The two differ in their pre-processing alone, and Paddle names its input "image".
  const bool paddle = evidence.measurement.inputs.all()[0].name == "image" ||
                      evidence.model.header().producer_name().find("Paddle") != std::string::npos;
  if (asked == nullptr) head.kind = &headKindNamed(paddle ? "picodet" : "nanodet");
  return head;
}

std::optional<Head> readNanoDetPlus(const Evidence& evidence, const HeadKind* asked) {
  const Values values = evidence.ofRank(3);
  if (values.size() != 1 || !evidence.hasImageSize()) return std::nullopt;
  const Shape& shape = evidence.shape(values[0]);
  Head head{.kind = &headKindNamed("nanodet-plus"),
            .sources = namesOf(values),
            .classes = shape[2] - 4 * kNanoDetBins,
            .boxes = shape[1],
            .strides = stridesOfTotal(evidence.imageSize(), shape[1]),
            .gridSize = evidence.imageSize(),
            .bins = kNanoDetBins};
  const auto origins = evidence.trace(values[0], 2).channels;
  const bool evident = std::ranges::find_if_not(origins, isScore) - origins.begin() == head.classes;
  if (head.classes < 1 || head.strides.empty() || (asked == nullptr && !evident)) {
    return std::nullopt;
  }
  return head;
}

// NanoDet-Plus has one source, and measures from the corner of a cell.
Value* decodeNanoDet(Builder& build, Sources sources, const Head& head,
                     const passes::Inputs& inputs) {
  const bool plus = sources.size() == 1;
  const auto middle = sources.begin() + std::ssize(sources) / 2;
  Value* scores = plus ? build.slice(sources[0], 2, 0, head.classes)
                       : build.concat({sources.begin(), middle}, 1);
  Value* bins = plus ? build.slice(sources[0], 2, head.classes, head.classes + 4 * head.bins)
                     : build.concat({middle, sources.end()}, 1);
  Value* boxes = boxesOf(build, distancesOf(build, bins, head.bins),
                         addGrid(build, head, head.strides, inputs), plus ? 0 : 0.5F, nullptr);
  return build.concat({boxes, activated(build, scores, head)}, 2);
}

}  // namespace graft::detect
