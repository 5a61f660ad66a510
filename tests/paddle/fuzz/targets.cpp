#include "paddle/fuzz/targets.h"

#include <google/protobuf/unknown_field_set.h>

#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "paddle/check.h"
#include "paddle/convert/converter.h"
#include "paddle/emit/evaluate.h"
#include "paddle/legacy/rule.h"
#include "paddle/legacy/upgrade.h"
#include "paddle/read/config_file.h"
#include "paddle/read/graph_file.h"
#include "paddle/read/weight_file.h"
#include "paddle/translate.h"
#include "passes/fold_affine.h"
#include "support/files.h"

namespace graft::test {
namespace {

using Json = nlohmann::json;

constexpr int64_t kLargestFile = 1 << 20;

template <class Body>
void orRefuse(const Body& body) {
  try {
    body();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

void collect(Json& json, std::vector<Json*>& places, int depth) {
  if (json.is_number() || json.is_boolean() || json.is_array()) places.push_back(&json);
  if (!json.is_structured() || depth > 64) return;
  for (const auto& [key, value] : json.items()) {
    if (key == "OA") continue;
    if ((key == "#" || key == "D") && value.is_string()) places.push_back(&value);
    collect(value, places, depth + 1);
  }
}

void change(Json& place, const std::vector<Json*>& all, std::mt19937& random) {
  static const Json kNumbers = {0,         1,         2,         3,   4,       5,
                                -1,        -2,        -9,        64,  1 << 16, INT32_MAX,
                                INT32_MIN, INT64_MAX, INT64_MIN, 0.5, 1e300};
  const auto& converters = paddle::converters().all();
  if (place.is_array() && !place.empty()) {
    const size_t index = random() % place.size();
    if (random() % 2 == 0) return place.erase(index);
    place.push_back(Json(place[index]));
  } else if (place.is_boolean()) {
    place = !place.get<bool>();
  } else if (place.is_number()) {
    place = kNumbers[random() % kNumbers.size()];
  } else if (place.is_string() && place.get<std::string>().starts_with("1.")) {
    place = std::next(converters.begin(), random() % converters.size())->first;
  } else if (const Json& other = *all[random() % all.size()]; !other.is_structured()) {
    place = other;
  }
}

void convert(const paddle::Program& program) {
  paddle::checkProgram(program, "graph");
  paddle::Weights weights;
  for (const auto& [name, type] : paddle::storedWeights(program)) {
    if (elementCount(type->shape) > kLargestFile) return;
    weights[name] = paddle::tensorOf(type->element, type->shape, paddle::Ints{1});
  }
  Warnings warnings;
  graph::Model model = paddle::translate(program, weights, "graph", false, warnings);
  passes::foldAffine(model);
}

// Returns how many fields it has passed. With `target` among them, that one changes.
size_t changeField(google::protobuf::UnknownFieldSet& message, size_t target, std::mt19937& random,
                   int depth) {
  using Field = google::protobuf::UnknownField;
  constexpr std::array<int64_t, 12> kValues = {0,  1,  2,  3,  5,         7,
                                               13, -1, -2, 64, INT32_MAX, INT64_MIN};
  const auto& rules = paddle::legacy::rules().all();
  size_t passed = 0;
  for (int i = 0; i < message.field_count() && passed <= target; ++i) {
    Field& field = *message.mutable_field(i);
    const bool isText = field.type() == Field::TYPE_LENGTH_DELIMITED;
    google::protobuf::UnknownFieldSet inner;
    if (passed++ == target) {
      if (field.type() == Field::TYPE_VARINT) {
        field.set_varint(kValues[random() % kValues.size()]);
      } else if (isText && rules.contains(std::string(field.length_delimited()))) {
        field.set_length_delimited(std::next(rules.begin(), random() % rules.size())->first);
      } else {
        message.DeleteSubrange(i, 1);
      }
    } else if (isText && depth < 6 && inner.ParseFromString(field.length_delimited())) {
      passed += changeField(inner, target - passed, random, depth + 1);
      std::string bytes;
      if (passed > target && inner.SerializeToString(&bytes)) field.set_length_delimited(bytes);
    }
  }
  return passed;
}

}  // namespace

void tryGraph(std::string_view text) {
  orRefuse([&] { convert(paddle::parseProgram(text, "graph")); });
}

void tryLegacyGraph(std::string_view bytes) {
  using namespace paddle::legacy;
  orRefuse([&] { convert(upgrade(parseProgramDesc(bytes, "graph"), "graph")); });
}

void tryWeights(std::string_view bytes) {
  static const paddle::Program kSample = paddle::parseProgram(
      readFile(GRAFT_SOURCE_DIR "/tests/paddle/sample/inference.json", kLargestFile), "graph");
  std::istringstream stream{std::string(bytes)};
  orRefuse([&] {
    paddle::readWeights(stream, bytes.size(), paddle::storedWeights(kSample), "weights");
  });
}

void tryConfig(std::string_view text) {
  Warnings warnings;
  orRefuse([&] { paddle::parseConfig(std::string(text), "config", warnings); });
}

std::string withOtherValues(std::string_view text, uint32_t seed) {
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded()) return std::string(text);
  std::mt19937 random(seed);
  for (auto count = 1 + random() % 3; count > 0; --count) {
    std::vector<Json*> places;
    collect(json, places, 0);
    if (!places.empty()) change(*places[random() % places.size()], places, random);
  }
  return json.dump();
}

std::string withOtherFields(std::string_view bytes, uint32_t seed) {
  google::protobuf::UnknownFieldSet message;
  std::string changed(bytes);
  if (!message.ParseFromString(changed)) return changed;
  std::mt19937 random(seed);
  const size_t fields = changeField(message, SIZE_MAX - 1, random, 0);
  for (auto count = 1 + random() % 3; count > 0 && fields > 0; --count) {
    changeField(message, random() % fields, random, 0);
  }
  return message.SerializeToString(&changed) ? changed : std::string(bytes);
}

}  // namespace graft::test
