#include "eval/data/coco_json.h"

#include <algorithm>
#include <cmath>

#include "eval/data/readers.h"
#include "eval/metrics/polygons.h"
#include "eval/metrics/rle.h"
#include "image/image.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::eval {
namespace {

using JsonValue = simdjson::ondemand::value;
using JsonType = simdjson::ondemand::json_type;

// Some tools write numbers as texts, and flags as booleans.
double cocoNumberOf(JsonValue value) {
  const JsonType type = value.type();
  if (type == JsonType::boolean) return value.get_bool().value() ? 1 : 0;
  return type == JsonType::string ? value.get_double_in_string().value()
                                  : value.get_double().value();
}

// Drawing a polygon takes a time that grows with its edges.
std::vector<double> coordinatesOf(JsonValue list) {
  constexpr double kFarthest = 1 << 20;
  std::vector<double> numbers;
  for (auto item : list.get_array()) {
    numbers.push_back(cocoNumberOf(item.value()));
    if (std::abs(numbers.back()) > kFarthest) {
      throw badInput("a coordinate is {}; the limit is {}", numbers.back(), kFarthest);
    }
  }
  return numbers;
}

Mask runLengthsOf(simdjson::ondemand::object fields) {
  Mask mask;
  for (auto field : fields) {
    const std::string_view key = field.unescaped_key();
    JsonValue value = field.value();
    if (key == "size") {
      const std::vector<double> size = coordinatesOf(value);
      if (size.size() != 2) throw badInput("the mask's size is not a height and a width");
      mask.height = static_cast<int>(size[0]);
      mask.width = static_cast<int>(size[1]);
    } else if (key == "counts" && value.type() == JsonType::string) {
      mask.runs = decompressRuns(value.get_string().value());
    } else if (key == "counts") {
      for (auto run : value.get_array()) {
        mask.runs.push_back(
            static_cast<uint32_t>(std::min<uint64_t>(run.get_uint64().value(), UINT32_MAX)));
      }
    }
  }
  const int64_t pixels = int64_t{mask.width} * mask.height;
  int64_t covered = 0;
  for (const uint32_t run : mask.runs) covered += run;
  if (mask.width < 1 || mask.height < 1 || pixels > image::kMaxPixels || covered != pixels) {
    throw badInput("the mask's runs cover {} pixels, and its size is {}x{}", covered, mask.width,
                   mask.height);
  }
  return mask;
}

void readSegmentation(JsonValue value, Outline& outline) {
  if (value.type() == JsonType::object) {
    outline.mask = runLengthsOf(value.get_object());
    return;
  }
  for (auto item : value.get_array()) {
    Polygon polygon = coordinatesOf(item.value());
    if (polygon.size() % 2 != 0) throw badInput("a polygon has {} numbers", polygon.size());
    if (polygon.size() >= 6) outline.polygons.push_back(std::move(polygon));
  }
}

Box boundsOfOutline(const Outline& outline) {
  if (outline.mask) return boundsOf(*outline.mask);
  if (outline.polygons.empty()) return boundsOf(outline.keypoints, 3);
  Polygon all;
  for (const Polygon& polygon : outline.polygons) {
    all.insert(all.end(), polygon.begin(), polygon.end());
  }
  return boundsOf(all, 2);
}

void readBox(JsonValue value, CocoEntry& entry) {
  size_t count = 0;
  for (auto item : value.get_array()) {
    if (count < 4) entry.object.box[count] = cocoNumberOf(item.value());
    ++count;
  }
  if (count != 0 && count != 4) throw badInput("'bbox' has {} numbers, not 4", count);
  entry.hasBox = count == 4;
}

}  // namespace

CocoFile::CocoFile(const std::filesystem::path& file)
    : name_(file.string()), text_(readText(file, uint64_t{1} << 31)) {
  text_.reserve(text_.size() + simdjson::SIMDJSON_PADDING);
  if (const auto fault =
          parser_.iterate(text_.data(), text_.size(), text_.capacity()).get(document_)) {
    throw badInput("{} is not valid JSON: {}", name_, simdjson::error_message(fault));
  }
}

size_t CocoFile::offset() {
  const char* at = nullptr;
  return document_.current_location().get(at) == simdjson::SUCCESS ? at - text_.data()
                                                                   : text_.size();
}

std::string CocoFile::describe(const Place& place) const {
  return fmt::format(
      "{}, line {}{}", name_, lineAt(text_, place.offset),
      place.noun == nullptr ? "" : fmt::format(" ({} {})", place.noun, place.index + 1));
}

CocoId cocoIdOf(JsonValue value) {
  CocoId id;
  if (value.type() == JsonType::string) {
    id.text = value.get_string().value();
    if (parseInteger(id.text, id.number)) id.text.clear();
  } else if (value.get_int64().get(id.number) != simdjson::SUCCESS) {
    const double number = value.get_double();
    if (number != std::floor(number) || std::abs(number) > 1e15) {
      throw badInput("{} is no integer", number);
    }
    id.number = static_cast<int64_t>(number);
  }
  if (!id.text.empty()) id.number = 0;
  return id;
}

int64_t cocoIntegerOf(JsonValue value) {
  const CocoId id = cocoIdOf(value);
  if (!id.text.empty()) throw badInput("'{}' is no integer", id.text);
  return id.number;
}

std::string describe(const CocoId& id) {
  return id.text.empty() ? std::to_string(id.number) : id.text;
}

CocoEntry readCocoEntry(simdjson::ondemand::object fields) {
  CocoEntry entry;
  Outline outline;
  for (auto field : fields) {
    const std::string_view key = field.escaped_key();
    JsonValue value = field.value();
    if (value.type() == JsonType::null) continue;
    if (key == "image_id") {
      entry.image = cocoIdOf(value);
    } else if (key == "category_id") {
      entry.category = cocoIntegerOf(value);
    } else if (key == "bbox") {
      readBox(value, entry);
    } else if (key == "score") {
      entry.object.score = static_cast<float>(std::clamp(cocoNumberOf(value), -1e30, 1e30));
      entry.hasScore = true;
    } else if (key == "area") {
      entry.object.area = cocoNumberOf(value);
    } else if (key == "iscrowd") {
      entry.object.crowd = cocoNumberOf(value) != 0;
    } else if (key == "segmentation") {
      readSegmentation(value, outline);
    } else if (key == "keypoints") {
      outline.keypoints = coordinatesOf(value);
    }
  }
  if (!entry.image || !entry.category) throw badInput("'image_id' or 'category_id' is missing");
  if (outline.keypoints.size() % 3 != 0) throw badInput("'keypoints' are not triples");
  if (outline.hasPixels() || !outline.keypoints.empty()) {
    if (!entry.hasBox) entry.object.box = boundsOfOutline(outline);
    entry.object.outline = std::make_shared<Outline>(std::move(outline));
  } else if (!entry.hasBox) {
    throw badInput("'bbox' is missing");
  }
  return entry;
}

}  // namespace graft::eval
