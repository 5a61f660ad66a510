#include "detect/ultralytics.h"

#include "support/text.h"

namespace graft::detect {
namespace {

// Where the value of a key lies in the text of a dictionary of plain values.
std::optional<std::pair<size_t, size_t>> findArgument(const std::string& text,
                                                      std::string_view key) {
  const std::string start = fmt::format("'{}':", key);
  const size_t at = text.find(start);
  const size_t end = at == std::string::npos ? at : text.find_first_of(",}", at);
  if (end == std::string::npos) return std::nullopt;
  return std::pair(at + start.size(), end - at - start.size());
}

void setArgument(graph::Model& model, std::string_view key, const std::string& value) {
  std::string text(trim(model.metadata("args").value_or("")));
  if (!text.starts_with('{') || !text.ends_with('}')) text = "{}";
  if (const auto place = findArgument(text, key)) {
    text.replace(place->first, place->second, " " + value);
  } else {
    text.insert(1, fmt::format("'{}': {}{}", key, value, text.size() > 2 ? ", " : ""));
  }
  model.setMetadata("args", text);
}

}  // namespace

std::optional<std::array<int64_t, 2>> ultralyticsKeypoints(const graph::Model& model) {
  const std::vector<double> numbers = numbersIn(model.metadata("kpt_shape").value_or(""));
  if (numbers.size() != 2 || numbers[0] < 1 || numbers[0] > 1e6 ||
      (numbers[1] != 2 && numbers[1] != 3)) {
    return std::nullopt;
  }
  return std::array{static_cast<int64_t>(numbers[0]), static_cast<int64_t>(numbers[1])};
}

bool isEndToEnd(const graph::Model& model) {
  const std::string arguments = model.metadata("args").value_or("");
  const auto nms = findArgument(arguments, "nms");
  return model.metadata("end2end") == "True" ||
         (nms && trim(std::string_view(arguments).substr(nms->first, nms->second)) == "True");
}

void describeForUltralytics(graph::Model& model, const passes::Inputs& inputs, const Head& head,
                            bool withNms) {
  const std::optional<passes::ImageSize> size = inputs.imageSize();
  if (!size || (!withNms && !model.metadata("task"))) return;
  model.setMetadata("imgsz", fmt::format("[{}, {}]", size->height, size->width));
  model.setMetadata("batch", std::to_string(inputs.batch()));
  if (!withNms) return;
  setArgument(model, "nms", "True");
  model.setMetadata("task", std::string(nameOf(head.extras.task)));
  if (const int64_t each = head.extras.perKeypoint; each > 0) {
    model.setMetadata("kpt_shape", fmt::format("[{}, {}]", head.extras.count / each, each));
  }
}

}  // namespace graft::detect
