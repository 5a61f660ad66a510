// Heads in one tensor of rank 3: the YOLO families, and RT-DETR as Ultralytics exports it.
#include <algorithm>

#include "detect/boxes.h"
#include "detect/grid.h"
#include "detect/heads/families.h"
#include "detect/ultralytics.h"

namespace graft::detect {
namespace {

using graph::Value;
using namespace origin;

// What the graph shows of one value, with its channels taken to be on one axis.
struct Reading {
  const HeadKind* kind = nullptr;
  bool channelsFirst = false;
  ChannelTrace trace;
};

bool has(Origin flags, Origin wanted) { return (flags & wanted) == wanted; }

const char* kindFor(std::span<const Origin> channels) {
  const Origin centre = channels[0];
  const Origin size = channels[2];
  const Origin fifth = channels[4];
  const bool fromCorners = has(centre, kHalved) && !has(size, kHalved) && !has(centre | size, kExp);
  if (fromCorners && isScore(fifth)) return "yolov8";
  const bool anchored = isScore(fifth) && !has(centre | size, kHalved) &&
                        has(centre, kSigmoid | kComputed) && has(size, kComputed);
  if (anchored && channels.size() == 5) return "centres";  // YOLOv5 with objectness as its score
  if (channels.size() < 6 || !isScore(channels[5])) return nullptr;
  if (fromCorners && has(fifth, kConstant)) return "yolov6";
  if (anchored) return "yolov5";
  if (!isScore(fifth) || has(centre | size, kHalved)) return nullptr;
  if (!has(fifth, kAlone) || has(centre, kSigmoid)) return nullptr;
  if (has(centre, kComputed) && has(size, kExp)) return "yolox-decoded";
  return centre == kLayer && size == kLayer ? "yolox" : nullptr;
}

Reading read(const Value* value, const Evidence& evidence) {
  for (const size_t axis : {1, 2}) {
    ChannelTrace trace = evidence.trace(value, axis);
    const HeadKind* kind = singleKindOf(trace.channels);
    if (kind != nullptr) return {kind, axis == 1, std::move(trace)};
  }
  return {};
}

const Value* chooseValue(const Evidence& evidence) {
  const Values possible = evidence.ofRank(3);
  if (possible.size() == 1) return possible[0];
  Values recognised = possible;
  std::erase_if(recognised, [&](const Value* v) { return read(v, evidence).kind == nullptr; });
  return recognised.size() == 1 ? recognised[0] : nullptr;
}

// Ultralytics' metadata gives the task and the classes, which the shape must then bear out.
bool metadataShowsYolov8(const Value* value, const Evidence& evidence) {
  const auto task = taskNamed(evidence.model.metadata("task").value_or(""));
  if (!task || isEndToEnd(evidence.model) || evidence.names() == 0) return false;
  const int64_t extras = evidence.shape(value)[1] - 4 - evidence.names();
  const auto points = ultralyticsKeypoints(evidence.model);
  switch (*task) {
    case Task::kSegment:
      return extras > 0 && evidence.prototypes(extras) != nullptr;
    case Task::kPose:
      return points && extras == (*points)[0] * (*points)[1];
    default:
      return extras == (*task == Task::kOriented ? 1 : 0);
  }
}

// Returns whether the graph bears the kind out.
bool chooseKind(Head& head, const Reading& reading, const HeadKind* asked, Warnings& warnings) {
  const HeadKind* seen = reading.kind;
  // "yolox" is also the name of the family, and decoding twice is never wanted.
  if (seen != nullptr && asked->name == "yolox" && seen->name == "yolox-decoded") asked = seen;
  const bool agrees = seen != nullptr && seen->objectness == asked->objectness &&
                      seen->gridCoded == asked->gridCoded && seen->preprocess == asked->preprocess;
  if (seen != nullptr && !agrees) {
    warnings.push_back(fmt::format("the graph looks like a {} head, but it is read as {}, as asked",
                                   seen->name, asked->name));
  }
  head.kind = asked;
  head.channelsFirst = agrees ? reading.channelsFirst : asked->channelsFirst;
  return agrees;
}

Tail tailOf(const Head& head, const Shape& shape, const Reading* reading) {
  Tail tail{.channels = shape[head.channelsFirst ? 1 : 2] - head.firstClass()};
  if (reading == nullptr) return tail;
  const auto origins = std::span(reading->trace.channels).subspan(head.firstClass());
  const auto end = std::ranges::find_if_not(origins, isScore);
  tail.scores = end - origins.begin();
  tail.origins.assign(end, origins.end());
  return tail;
}

}  // namespace

const HeadKind* singleKindOf(std::span<const Origin> channels) {
  const char* name = channels.size() < 5 ? nullptr : kindFor(channels);
  return name != nullptr ? &headKindNamed(name) : nullptr;
}

bool showsCorners(std::span<const Origin> channels) {
  if (channels.size() < 5 || !isScore(channels[4])) return false;
  const bool objectness = has(channels[4], kAlone) && channels.size() > 5 && isScore(channels[5]);
  return !objectness && std::ranges::all_of(channels.first(4), [](Origin flags) {
    return has(flags, kComputed) && (flags & (kHalved | kExp | kSigmoid)) == 0;
  });
}

std::optional<Head> readSingle(const Evidence& evidence, const HeadKind* asked) {
  const Value* value = chooseValue(evidence);
  if (value == nullptr) return std::nullopt;
  const Shape& shape = evidence.shape(value);
  const Reading reading = read(value, evidence);
  if (asked == nullptr) asked = reading.kind;
  if (asked == nullptr && metadataShowsYolov8(value, evidence)) asked = &headKindNamed("yolov8");
  if (asked == nullptr) return std::nullopt;

  Head head{.sources = {value->name()}, .tensor = value->name(), .type = evidence.type(value)};
  const bool agrees = chooseKind(head, reading, asked, evidence.warnings);
  const Tail tail = tailOf(head, shape, agrees ? &reading : nullptr);
  if (tail.channels < 1 || shape[0] != evidence.measurement.inputs.batch()) return std::nullopt;
  splitTail(head, tail, evidence, {&value, 1});
  head.boxes = shape[head.channelsFirst ? 2 : 1];
  if (head.classes < 1 || head.boxes < 1) return std::nullopt;
  if (reading.kind == nullptr && head.classes > std::max<int64_t>(head.boxes, 1000)) {
    evidence.warnings.push_back(
        fmt::format("as a {} head, {} has {} classes but only {} boxes; check --head",
                    head.kind->name, describe(shape), head.classes, head.boxes));
  }
  if (head.kind->gridCoded) {
    findGrid(head, evidence.hasImageSize() ? std::optional(evidence.imageSize()) : std::nullopt,
             reading.trace.levels, evidence.warnings);
  }
  return head;
}

std::optional<Head> readCorners(const Evidence& evidence, const HeadKind* asked) {
  const Values values = evidence.ofRank(3);
  if (asked == nullptr || values.size() != 1) return std::nullopt;
  const Shape& shape = evidence.shape(values[0]);
  const size_t axis = asked->channelsFirst ? 1 : 2;
  if (shape[axis] < 5) return std::nullopt;
  Head head{.kind = asked,
            .sources = namesOf(values),
            .classes = shape[axis] - 4,
            .channelsFirst = asked->channelsFirst,
            .boxes = shape[3 - axis]};
  const Reading reading{asked, asked->channelsFirst, evidence.trace(values[0], axis)};
  const bool shown = showsCorners(reading.trace.channels);
  if (shown || evidence.request.task) {
    splitTail(head, tailOf(head, shape, shown ? &reading : nullptr), evidence, values);
  }
  return head.classes > 0 ? std::optional(head) : std::nullopt;
}

std::optional<Head> readQueries(const Evidence& evidence, const HeadKind* asked) {
  const Values values = evidence.ofRank(3);
  if (values.size() != 1 || evidence.shape(values[0])[2] < 5) return std::nullopt;
  const auto channels = evidence.trace(values[0], 2).channels;
  const bool evident =
      !channels.empty() && std::ranges::all_of(channels, isScore) &&
      std::ranges::any_of(evidence.model.graph().nodes(),
                          [](const graph::Node* node) { return node->is("TopK"); });
  if (asked == nullptr && !evident) return std::nullopt;
  const Shape& shape = evidence.shape(values[0]);
  const HeadKind* kind = asked != nullptr ? asked : &headKindNamed("rtdetr");
  return Head{.kind = kind,
              .sources = namesOf(values),
              .classes = shape[2] - 4,
              .boxes = shape[1],
              .gridSize = kind->normalised ? evidence.imageSize() : passes::ImageSize{}};
}

Value* decodeQueries(graph::Builder& build, Sources sources, const Head& head,
                     const passes::Inputs& inputs) {
  const int64_t axis = head.channelsFirst ? 1 : 2;
  Value* boxes = head.kind->normalised
                     ? toPixels(build, build.slice(sources[0], 2, 0, 4), head.gridSize, inputs)
                     : cornersToCentres(build, sources[0], axis);
  return build.concat({boxes, build.slice(sources[0], axis, 4, head.channels())}, axis);
}

}  // namespace graft::detect
