// Heads that give results: NMS inside, networks that need none, and classifiers.
#include <algorithm>

#include "detect/heads/families.h"
#include "detect/nms_plan.h"
#include "detect/ultralytics.h"

namespace graft::detect {
namespace {

using graph::Node;
using graph::Value;

const Value* named(const Evidence& evidence, std::string_view name) {
  const auto found = std::ranges::find(evidence.values(), name, &Value::name);
  return found == evidence.values().end() ? nullptr : *found;
}

bool isInteger(std::span<const Origin> origins, size_t column) {
  return column < origins.size() && (origins[column] & origin::kInteger) != 0;
}

// End-to-end heads find the class as the remainder of an index into [candidates x classes].
int64_t modulusBefore(const Value* value, int depth) {
  const Node* node = value == nullptr ? nullptr : value->producer();
  if (node == nullptr || depth == 0) return 0;
  if (node->isAnyOf({"Mod", "Div"})) {
    const Node* source = node->input(0).producer();
    const auto divisor = node->ints("", 1);
    return source != nullptr && source->is("TopK") && divisor && divisor->size() == 1
               ? (*divisor)[0]
               : 0;
  }
  if (!node->isAnyOf({"Cast", "Concat", "Mul", "Reshape", "Sub", "Unsqueeze"})) return 0;
  for (const Value* input : node->inputs()) {
    if (const int64_t modulus = modulusBefore(input, depth - 1)) return modulus;
  }
  return 0;
}

int64_t classesBehind(const Evidence& evidence, const Value* labels) {
  const Node* nms = findNms(evidence.model);
  const Shape* scores = nms != nullptr && nms->optionalInput(1) != nullptr
                            ? evidence.measurement.shapes.find(nms->input(1))
                            : nullptr;
  if (scores == nullptr || scores->size() < 3) return modulusBefore(labels, 8);
  // One class may stand for all, with the true ones gathered afterwards.
  const int64_t classes = (*scores)[isStandardNms(*nms) ? 1 : 2];
  return classes > 1 ? classes : 0;
}

void splitExtras(Head& head, int64_t count, const Evidence& evidence, const Value* rows) {
  splitTail(head, {.channels = count, .scores = 0}, evidence, {&rows, 1});
  head.classes = classesBehind(evidence, rows);
}

}  // namespace

std::optional<Head> readPaddedRows(const Evidence& evidence, const HeadKind* asked) {
  const Values values = evidence.ofRank(3);
  if (values.size() != 1 || evidence.shape(values[0])[2] < 6) return std::nullopt;
  const auto origins = evidence.trace(values[0], 2).channels;
  const int64_t extras = evidence.shape(values[0])[2] - 6;
  const bool afterNms = findNms(evidence.model) != nullptr && !isInteger(origins, 0) &&
                        !isInteger(origins, 4) &&
                        (extras == 0 || evidence.task() || evidence.prototypes(extras));
  const bool evident = isEndToEnd(evidence.model) || afterNms ||
                       (isInteger(origins, 5) && !isInteger(origins, 0) && !isInteger(origins, 4));
  if (asked == nullptr && !evident) return std::nullopt;
  Head head{.kind = &headKindNamed("rows"), .sources = namesOf(values)};
  splitExtras(head, extras, evidence, values[0]);
  return head;
}

std::optional<Head> readPluginRows(const Evidence& evidence, const HeadKind* asked) {
  Values values;
  for (const NmsForm form : {NmsForm::kTrtEfficient, NmsForm::kTrtBatched}) {
    Values ours;
    for (const std::string& name : outputNames(form, /*withExtras=*/true)) {
      if (const Value* value = named(evidence, name)) ours.push_back(value);
    }
    if (ours.size() >= 4) values = ours;
  }
  const Node* nms = findNms(evidence.model);
  if (values.empty() && nms != nullptr && nms->outputs().size() >= 4) {
    values.assign(nms->outputs().begin(), nms->outputs().begin() + 4);
    if (!std::ranges::all_of(values,
                             [](const Value* v) { return v != nullptr && v->isOutput(); })) {
      values.clear();
    }
  }
  if (values.empty() && (asked != nullptr || nms != nullptr)) values = evidence.values();
  const auto rank = [&](size_t i) { return evidence.shape(values[i]).size(); };
  if (values.size() < 4 || values.size() > 5 || rank(1) != 3 || rank(2) != 2 || rank(3) != 2 ||
      (values.size() == 5 && rank(4) != 3)) {
    return std::nullopt;
  }
  Head head{.kind = &headKindNamed("plugin"), .sources = namesOf(values)};
  const int64_t angles = evidence.shape(values[1])[2] - 4;
  splitExtras(head, values.size() == 5 ? evidence.shape(values[4])[2] : angles, evidence,
              values[1]);
  return head;
}

std::optional<Head> readRowList(const Evidence& evidence, const HeadKind* asked) {
  const Values tables = evidence.ofRank(2);
  if (tables.size() != 1 || (asked == nullptr && findNms(evidence.model) == nullptr)) {
    return std::nullopt;
  }
  const int64_t columns = evidence.shape(tables[0])[1];
  const auto origins = evidence.trace(tables[0], 1).channels;
  Head head{.kind = &headKindNamed(columns == 6 ? "paddle" : "indexed"),
            .sources = namesOf(tables),
            .classes = classesBehind(evidence, tables[0]),
            .classesFirst = !isInteger(origins, 6)};
  if ((columns != 6 && columns != 7) || (asked != nullptr && asked != head.kind)) {
    return std::nullopt;
  }
  const Values counts = evidence.ofRank(1);
  if (counts.size() == 1) head.sources.push_back(counts[0]->name());
  const bool evident =
      columns == 6 ? !isInteger(origins, 5) && (isInteger(origins, 0) || counts.size() == 1)
                   : isInteger(origins, 0) && isInteger(origins, 5) != isInteger(origins, 6);
  return asked != nullptr || evident ? std::optional(head) : std::nullopt;
}

std::optional<Head> readApart(const Evidence& evidence, const HeadKind* asked) {
  const Value* boxes = named(evidence, "boxes");
  const Value* labels = named(evidence, "labels");
  const Values usual = boxes != nullptr ? Values{boxes, named(evidence, "scores"), labels}
                                        : Values{named(evidence, "dets"), labels};
  const Values& values =
      asked != nullptr && !evidence.request.tensors.empty() ? evidence.values() : usual;
  if (values.size() < 2 || values.size() > 3 || std::ranges::count(values, nullptr) > 0) {
    return std::nullopt;
  }
  Shape shape = evidence.shape(values[0]);
  if (shape.size() < 2 || shape.size() > 3 || shape.back() != (values.size() == 2 ? 5 : 4)) {
    return std::nullopt;
  }
  shape.pop_back();
  if (evidence.shape(values[1]) != shape || evidence.shape(values.back()) != shape) {
    return std::nullopt;
  }
  Head head{.kind = &headKindNamed("rtdetr-original"),
            .sources = namesOf(values),
            .classes = classesBehind(evidence, values.back())};
  if (const Value* count = named(evidence, values[0]->name() + "_count")) {
    head.sources.push_back(count->name());
  }
  return head;
}

std::optional<Head> readClassifier(const Evidence& evidence, const HeadKind* asked) {
  if (evidence.values().size() != 1 ||
      (asked == nullptr &&
       (evidence.measurement.inputs.image() == nullptr || findNms(evidence.model) != nullptr))) {
    return std::nullopt;
  }
  const Value* value = evidence.values()[0];
  const Shape& shape = evidence.shape(value);
  if (shape.size() < 2 || shape[0] != evidence.measurement.inputs.batch() || shape[1] < 2 ||
      elementCount(std::span(shape).subspan(2)) != 1) {
    return std::nullopt;
  }
  return Head{.kind = &headKindNamed("classifier"),
              .sources = {value->name()},
              .classes = shape[1],
              .extras = {.task = Task::kClassify},
              .logits = !evidence.shows(value, 1, origin::kSigmoid)};
}

}  // namespace graft::detect
