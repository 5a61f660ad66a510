#include "detect/head.h"

#include <algorithm>

#include "detect/channels.h"
#include "detect/grid.h"

namespace graft::detect {
namespace {

using graph::Value;
using namespace origin;

// What the graph shows of one value, with its channels taken to be on one axis.
struct Reading {
  const HeadKind* kind = nullptr;
  bool channelsFirst = false;
  bool hasExtras = false;  // masks, keypoints or an angle follow the scores
  std::vector<int64_t> levels;
};

bool has(Origin flags, Origin wanted) { return (flags & wanted) == wanted; }
bool isScore(Origin flags) { return (flags & ~kAlone) == kSigmoid; }

const char* kindFor(std::span<const Origin> channels) {
  const Origin centre = channels[0];
  const Origin size = channels[2];
  const Origin fifth = channels[4];
  const bool fromCorners = has(centre, kHalved) && !has(size, kHalved) && !has(centre | size, kExp);
  if (fromCorners && isScore(fifth)) return "yolov8";
  if (channels.size() < 6 || !isScore(channels[5])) return nullptr;
  if (fromCorners && has(fifth, kConstant)) return "yolov6";
  if (!isScore(fifth) || has(centre | size, kHalved)) return nullptr;
  if (has(centre, kSigmoid | kComputed) && has(size, kComputed)) return "yolov5";
  if (!has(fifth, kAlone) || has(centre, kSigmoid)) return nullptr;
  if (has(centre, kComputed) && has(size, kExp)) return "yolox-decoded";
  return centre == kLayer && size == kLayer ? "yolox" : nullptr;
}

Reading read(const Value& value, const graph::ShapeTable& shapes) {
  for (const size_t axis : {1, 2}) {
    ChannelTrace trace = traceChannels(value, axis, shapes);
    const std::span<const Origin> channels = trace.channels;
    const char* name = channels.size() < 5 ? nullptr : kindFor(channels);
    if (name == nullptr) continue;
    return {&headKindNamed(name), axis == 1, !std::ranges::all_of(channels.subspan(5), isScore),
            std::move(trace.levels)};
  }
  return {};
}

std::string kindChoices() {
  std::vector<std::string> choices;
  for (const HeadKind& kind : headKinds()) choices.emplace_back(kind.name);
  return fmt::format("{}", fmt::join(choices, ", "));
}

std::string describeOutputs(const graph::Model& model, const graph::ShapeTable& shapes) {
  std::vector<std::string> outputs;
  for (const graph::Declaration& output : model.graph().outputs()) {
    const auto& shape = shapes.at(*output.value).shape;
    outputs.push_back(fmt::format("'{}' {}", output.value->name(), shape ? describe(*shape) : ""));
  }
  return fmt::format("{}", fmt::join(outputs, ", "));
}

const Value& chooseValue(const graph::Model& model, const graph::ShapeTable& shapes,
                         const HeadRequest& request) {
  const auto hasRank3 = [&](const Value* v) {
    return shapes.find(*v) != nullptr && shapes.of(*v).size() == 3;
  };
  if (!request.tensor.empty()) {
    const Value* value = model.graph().find(request.tensor);
    if (value != nullptr && hasRank3(value)) return *value;
    throw badInput("the model has no value '{}' of rank 3 to take as its head", request.tensor)
        .found("the outputs " + describeOutputs(model, shapes));
  }
  std::vector<const Value*> possible;
  std::vector<const Value*> recognised;
  for (const graph::Declaration& output : model.graph().outputs()) {
    if (!hasRank3(output.value)) continue;
    possible.push_back(output.value);
    if (read(*output.value, shapes).kind != nullptr) recognised.push_back(output.value);
  }
  if (recognised.size() == 1) return *recognised[0];
  if (possible.size() == 1) return *possible[0];
  Error error = possible.empty()
                    ? badInput("no output of the model is a YOLO head, which has rank 3")
                    : badInput("no single output of the model is clearly its head");
  throw std::move(error)
      .found(describeOutputs(model, shapes))
      .hint("if one value holds both boxes and scores, name it with --head-tensor");
}

// A quantiser that gives boxes and scores one scale rounds every score to 0 or to more than 1.
// Returns the value before such a step, or null if there is none.
const Value* beforeCoarseQuantisation(const Value& value, Warnings& warnings) {
  constexpr float kCoarsestStep = 0.02F;
  const graph::Node* last = value.producer();
  if (last == nullptr || last->op() != "DequantizeLinear") return nullptr;
  const graph::Node* quantise = last->input(0).producer();
  if (quantise == nullptr || quantise->op() != "QuantizeLinear") return nullptr;
  const std::optional<Tensor> scale = last->input(1).constant();
  if (!scale || scale->size() != 1) return nullptr;
  const float step = scale->cast(ElementType::kFloat).values<float>()[0];
  if (step <= kCoarsestStep) return nullptr;
  warnings.push_back(
      fmt::format("'{}' is quantised in steps of {:.3g}, which ruins the scores; the head is read "
                  "before that, at '{}'",
                  value.name(), step, quantise->input(0).name()));
  return &quantise->input(0);
}

void chooseKind(Head& head, const Reading& reading, const HeadRequest& request, const Shape& shape,
                Warnings& warnings) {
  if (reading.hasExtras) {
    throw badInput("the head '{}' {} has masks, keypoints or angles after its scores", head.tensor,
                   describe(shape))
        .expected("boxes and scores only");
  }
  if (request.kind.empty() && reading.kind == nullptr) {
    throw badInput("the graph does not show what kind of head '{}' {} is", head.tensor,
                   describe(shape))
        .hint("if its layout is one of these, name it with --head: " + kindChoices());
  }
  const HeadKind* asked = request.kind.empty() ? reading.kind : &headKindNamed(request.kind);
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
}

ElementType typeOf(const Value& value, const graph::ShapeTable& shapes) {
  const ElementType type = shapes.at(value).type;
  if (type == ElementType::kUnknown) return ElementType::kFloat;
  if (!isFloating(type)) {
    throw badInput("the head '{}' is {}; expected floating point", value.name(), nameOf(type));
  }
  return type;
}

}  // namespace

std::span<const HeadKind> headKinds() {
  static const std::vector<HeadKind> kKinds = {
      {.name = "yolov5", .aliases = {"yolov7"}, .objectness = true, .preprocess = "letterbox"},
      {.name = "yolov6", .objectness = true, .preprocess = "letterbox"},
      {.name = "yolov8",
       .aliases = {"yolo11", "yolo12", "yolov11", "yolov12"},
       .channelsFirst = true,
       .preprocess = "letterbox"},
      {.name = "yolox",
       .aliases = {"yolox-raw"},
       .objectness = true,
       .gridCoded = true,
       .preprocess = "yolox"},
      {.name = "yolox-decoded", .objectness = true, .preprocess = "yolox"},
  };
  return kKinds;
}

const HeadKind& headKindNamed(std::string_view name) {
  for (const HeadKind& kind : headKinds()) {
    if (kind.name == name || std::ranges::count(kind.aliases, name) > 0) return kind;
  }
  throw badInput("there is no head named '{}'", name).expected(kindChoices());
}

const graph::Node* findNms(const graph::Model& model) {
  const graph::Node* found = nullptr;
  model.graph().forEachNode([&](const graph::Node& node) {
    const bool isNms =
        node.op() == "NonMaxSuppression" || node.op().find("NMS") != std::string::npos;
    if (isNms && found == nullptr) found = &node;
  });
  return found;
}

Head findHead(const graph::Model& model, const passes::Survey& survey, const HeadRequest& request,
              Warnings& warnings) {
  const auto& [inputs, shapes, options] = survey;
  const Value& chosen = chooseValue(model, shapes, request);
  const Value* finer = beforeCoarseQuantisation(chosen, warnings);
  const Value& value = finer != nullptr ? *finer : chosen;
  const Shape& shape = shapes.of(value);
  const Reading reading = read(value, shapes);

  Head head{.tensor = value.name(), .type = typeOf(value, shapes)};
  chooseKind(head, reading, request, shape, warnings);
  head.boxes = shape[head.channelsFirst ? 2 : 1];
  head.classes = shape[head.channelsFirst ? 1 : 2] - head.firstClass();
  if (head.classes < 1 || head.boxes < 1 || shape[0] != inputs.batch()) {
    throw badInput("'{}' does not have the layout of a {} head", head.tensor, head.kind->name)
        .found(describe(shape))
        .expected(fmt::format(
            fmt::runtime(head.channelsFirst ? "[{},{}+classes,boxes]" : "[{},boxes,{}+classes]"),
            inputs.batch(), head.firstClass()));
  }
  if (reading.kind == nullptr && head.classes > std::max<int64_t>(head.boxes, 1000)) {
    warnings.push_back(
        fmt::format("as a {} head, {} has {} classes but only {} boxes; check --head",
                    head.kind->name, describe(shape), head.classes, head.boxes));
  }

  bool boxesVary = false;
  if (inputs.hasOpenSize()) {
    const Shape other =
        passes::measureShapes(model, inputs.resized(), inputs.batch(), options).of(value);
    if (other.size() != 3 || other[head.channelsFirst ? 1 : 2] != head.channels()) {
      throw badInput("the number of classes in '{}' is not fixed", head.tensor)
          .found(
              fmt::format("{} and {} for inputs of two sizes", describe(shape), describe(other)));
    }
    boxesVary = other != shape;
  }
  if (head.kind->gridCoded) {
    if (boxesVary && inputs.image() == nullptr) {
      throw badInput("'{}' has neither a fixed number of boxes nor a picture to take its grid from",
                     head.tensor);
    }
    findGrid(head, inputs.image() != nullptr ? inputs.imageSize() : request.imageSize,
             reading.levels, warnings);
  }
  if (boxesVary) head.boxes = kDynamic;
  return head;
}

}  // namespace graft::detect
