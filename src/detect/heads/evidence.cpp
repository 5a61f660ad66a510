#include "detect/heads/evidence.h"

#include <algorithm>

#include "detect/names.h"
#include "detect/ultralytics.h"
#include "passes/probe.h"
#include "support/text.h"

namespace graft::detect {
namespace {

using graph::Value;

Values namedValues(const graph::Model& model, const std::string& list) {
  if (const Value* whole = model.graph().find(list)) return {whole};
  Values values;
  for (const std::string_view name : splitAt(list, ',')) {
    values.push_back(model.graph().find(std::string(name)));
    if (values.back() == nullptr) {
      throw badInput("the model has no value '{}' to take as its head", name);
    }
  }
  return values;
}

Task taskOf(const Head& head, const Tail& tail, const Evidence& evidence, const Value* prototypes) {
  if (head.kind->task != Task::kDetect) return head.kind->task;
  if (tail.scores == tail.channels) return Task::kDetect;
  if (const auto stated = evidence.task(); stated && *stated != Task::kClassify) return *stated;
  if (evidence.request.keypoints) return Task::kPose;
  if (prototypes != nullptr) return Task::kSegment;
  if (!tail.scores) return Task::kDetect;
  return tail.channels - *tail.scores == 1 ? Task::kOriented : Task::kPose;
}

int64_t numbersPerKeypoint(int64_t count, std::span<const Origin> origins) {
  if (origins.size() >= 3 && (origins[0] & origin::kComputed) != 0) {
    if (origins[2] == origin::kSigmoid && count % 3 == 0) return 3;
    if ((origins[2] & origin::kSigmoid) == 0 && count % 2 == 0 && count % 3 != 0) return 2;
  }
  if ((count % 3 == 0) == (count % 2 == 0)) return 0;
  return count % 3 == 0 ? 3 : 2;
}

void countKeypoints(Extras& extras, const Tail& tail, const Evidence& evidence) {
  auto shape = evidence.request.keypoints;
  if (!shape) shape = ultralyticsKeypoints(evidence.model);
  if (shape) {
    extras.count = (*shape)[0] * (*shape)[1];
    extras.perKeypoint = (*shape)[1];
    return;
  }
  if (tail.scores || evidence.names() > 0) {
    extras.count = tail.channels - tail.scores.value_or(evidence.names());
    extras.perKeypoint = numbersPerKeypoint(extras.count, tail.origins);
  }
  if (extras.count < 2 || extras.perKeypoint == 0) {
    throw MissingOption(
        "--keypoints",
        badInput("the model does not show how its {} channels after the box part into classes "
                 "and keypoints",
                 tail.channels)
            .hint("give the keypoints and the numbers of each, like --keypoints 17x3"));
  }
}

}  // namespace

Evidence::Evidence(const graph::Model& of, const passes::MeasuredShapes& measured,
                   const HeadRequest& said, Warnings& notes)
    : model(of), measurement(measured), request(said), warnings(notes) {
  if (!request.tensors.empty()) {
    values_ = namedValues(model, request.tensors);
  } else {
    for (const graph::Declaration& output : model.graph().outputs()) {
      values_.push_back(output.value);
    }
  }
  std::erase_if(values_,
                [&](const Value* value) { return measurement.shapes.find(*value) == nullptr; });
}

Values Evidence::ofRank(size_t rank) const {
  Values values = values_;
  std::erase_if(values, [&](const Value* value) { return shape(value).size() != rank; });
  return values;
}

ElementType Evidence::type(const Value* value) const {
  const ElementType type = measurement.shapes.at(*value).type;
  return type == ElementType::kUnknown ? ElementType::kFloat : type;
}

bool Evidence::shows(const Value* value, size_t axis, Origin flags) const {
  const std::vector<Origin> channels = trace(value, axis).channels;
  return !channels.empty() &&
         std::ranges::all_of(channels, [&](Origin found) { return (found & flags) == flags; });
}

passes::ImageSize Evidence::imageSize() const {
  if (const auto size = measurement.inputs.imageSize()) return *size;
  if (request.imageSize) return *request.imageSize;
  throw MissingOption(
      "--imgsz",
      badInput("this head needs the size of the picture, and no input of the model is one")
          .hint("give the size with --imgsz"));
}

Tensor Evidence::sample(const Value* value) const {
  const runtime::Tensors feeds = measurement.inputs.example(measurement.inputs.batch());
  const auto results = passes::Probe(model).run({&feeds, 1}, {value->name()}, measurement.options);
  return results[0].at(value->name()).cast(ElementType::kFloat);
}

std::optional<Task> Evidence::task() const {
  return request.task ? request.task : taskNamed(model.metadata("task").value_or(""));
}

int64_t Evidence::names() const {
  Warnings ignored;
  return request.names > 0 ? request.names
                           : std::ssize(storedNames(model.metadata(kNamesKey), 0, ignored));
}

const Value* Evidence::prototypes(int64_t count, std::span<const Value* const> taken) const {
  Values maps = values_;
  for (const graph::Declaration& output : model.graph().outputs()) maps.push_back(output.value);
  std::erase_if(maps, [&](const Value* value) {
    const Shape* dims = measurement.shapes.find(*value);
    return dims == nullptr || dims->size() != 4 || (count != 0 && (*dims)[1] != count) ||
           std::ranges::count(taken, value) > 0;
  });
  // Several maps are the raw levels that some exports return too.
  const bool alone = !maps.empty() && std::ranges::count(maps, maps[0]) == std::ssize(maps);
  return alone || (count != 0 && !maps.empty()) ? maps.back() : nullptr;
}

void splitTail(Head& head, const Tail& tail, const Evidence& evidence,
               std::span<const Value* const> sources) {
  const Value* prototypes =
      evidence.prototypes(tail.scores ? tail.channels - *tail.scores : 0, sources);
  if (prototypes != nullptr && evidence.shape(prototypes)[1] >= tail.channels && !head.isFinal()) {
    prototypes = nullptr;
  }
  Extras& extras = head.extras = {.task = taskOf(head, tail, evidence, prototypes)};
  if (extras.task == Task::kOriented) extras.count = 1;
  if (extras.task == Task::kPose) countKeypoints(extras, tail, evidence);
  if (extras.task == Task::kSegment) {
    if (prototypes == nullptr) {
      throw badInput("'{}' is read as a segmentation head, but no output holds its mask prototypes",
                     sources[0]->name());
    }
    extras.count = evidence.shape(prototypes)[1];
    extras.prototypes = prototypes->name();
  }
  head.classes = tail.channels - extras.count;
  if (tail.scores && head.classes != *tail.scores) {
    throw badInput("'{}' has {} numbers after its scores, where the task '{}' has {}",
                   sources[0]->name(), tail.channels - *tail.scores, nameOf(extras.task),
                   extras.count);
  }
}

std::vector<std::string> namesOf(std::span<const Value* const> values) {
  std::vector<std::string> names;
  for (const Value* value : values) names.push_back(value->name());
  return names;
}

}  // namespace graft::detect
