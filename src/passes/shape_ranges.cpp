#include "passes/shape_ranges.h"

#include <nlohmann/json.hpp>

#include "graph/model.h"
#include "support/error.h"

namespace graft::passes {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kKey = "graft.shapes";
constexpr int kVersion = 1;
constexpr std::array kNames = {"min", "opt", "max"};

}  // namespace

bool ShapeRange::isOrdered() const {
  constexpr double kMaxElements = 0x1p48;
  const auto& [minimum, usual, largest] = shapes;
  double elements = 1;
  for (const int64_t size : largest) elements *= static_cast<double>(std::max<int64_t>(size, 1));
  return isStatic(minimum) && elements <= kMaxElements &&
         std::ranges::equal(minimum, usual, std::less_equal()) &&
         std::ranges::equal(usual, largest, std::less_equal());
}

bool ShapeRange::widen(const Shape& shape, const std::vector<double>& contents) {
  if (shape.size() != shapes[1].size() || contents.size() != values[1].size()) return false;
  const auto cover = [](auto& range, const auto& numbers) {
    for (size_t i = 0; i < numbers.size(); ++i) {
      range[0][i] = std::min(range[0][i], numbers[i]);
      range[2][i] = std::max(range[2][i], numbers[i]);
    }
  };
  cover(shapes, shape);
  cover(values, contents);
  return true;
}

std::array<Shape, 3> ShapeRange::integerValues() const {
  std::array<Shape, 3> whole;
  for (size_t i = 0; i < whole.size(); ++i) {
    const Tensor numbers =
        Tensor::of<double>({std::ssize(values[i])}, values[i]).cast(ElementType::kInt64);
    whole[i].assign(numbers.values<int64_t>().begin(), numbers.values<int64_t>().end());
  }
  return whole;
}

ShapeRanges readShapeRanges(const graph::Model& model) {
  const auto text = model.metadata(kKey);
  if (!text) return {};
  ShapeRanges ranges;
  try {
    const Json json = Json::parse(*text);
    if (json.at("version") != kVersion) {
      throw badInput("it has version {}, and this Graft reads version {}",
                     json["version"].get<int64_t>(), kVersion);
    }
    for (const auto& [name, entry] : json.at("inputs").items()) {
      ShapeRange& range = ranges[name];
      for (size_t i = 0; i < kNames.size(); ++i) range.shapes[i] = entry.at(kNames[i]).get<Shape>();
      if (entry.contains("values")) entry["values"].get_to(range.values);
      if (!range.isOrdered()) throw badInput("the shapes of '{}' are not in order", name);
    }
  } catch (const std::exception& error) {
    throw badInput("the model's '{}' metadata cannot be read: {}", kKey, error.what());
  }
  return ranges;
}

void writeShapeRanges(graph::Model& model, const ShapeRanges& ranges) {
  Json json = {{"version", kVersion}, {"inputs", Json::object()}};
  for (const auto& [name, range] : ranges) {
    Json& entry = json["inputs"][name];
    for (size_t i = 0; i < kNames.size(); ++i) entry[kNames[i]] = range.shapes[i];
    if (!range.values[1].empty()) entry["values"] = range.values;
  }
  model.setMetadata(kKey, json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace graft::passes
