#include "detect/settings.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "support/error.h"

namespace graft::detect {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kKey = "graft";
constexpr int kVersion = 1;

// 0.45F as 0.45, not as 0.44999998807907104.
double shortest(float value) {
  const std::string text = fmt::format("{}", value);
  double wide = 0;
  std::from_chars(text.data(), text.data() + text.size(), wide);
  return wide;
}

Json shortest(const std::array<float, 3>& values) {
  return {shortest(values[0]), shortest(values[1]), shortest(values[2])};
}

bool choice(const Json& json, const char* key, const char* ifTrue, const char* ifFalse) {
  const auto value = json.at(key).get<std::string>();
  if (value != ifTrue && value != ifFalse) throw badInput("'{}' is '{}'", key, value);
  return value == ifTrue;
}

std::optional<passes::ImageSize> sizeFrom(const Json& json) {
  const auto isSide = [](const Json& side) {
    return side.is_number_integer() && side >= 1 && side <= kLargestSide;
  };
  if (!json.is_array() || json.size() != 2 || !std::ranges::all_of(json, isSide)) {
    return std::nullopt;
  }
  return passes::ImageSize{json[0].get<int64_t>(), json[1].get<int64_t>()};
}

void readStored(const Json& json, Settings& settings) {
  const Json& preprocess = json.at("preprocess");
  settings.preprocess = {.centred = choice(preprocess, "placement", "centre", "top-left"),
                         .bgr = choice(preprocess, "channels", "bgr", "rgb"),
                         .pad = preprocess.at("pad").get<uint8_t>(),
                         .mean = preprocess.at("mean").get<std::array<float, 3>>(),
                         .deviation = preprocess.at("std").get<std::array<float, 3>>()};
  if (std::ranges::count(settings.preprocess.deviation, 0.0F) > 0) {
    throw badInput("'std' holds a 0");
  }
  if (json.contains("imgsz")) {
    settings.imageSize = sizeFrom(json["imgsz"]);
    if (!settings.imageSize) throw badInput("'imgsz' is not a height and a width");
  }
  settings.head = json.value("head", "");
  settings.headTensor = json.value("head_tensor", "");
  settings.classes = json.value("classes", int64_t{0});
  if (json.contains("nms")) {
    const Json& nms = json["nms"];
    settings.nms = NmsOptions{.form = nmsFormNamed(nms.at("form").get<std::string>()),
                              .confidence = nms.at("conf").get<float>(),
                              .iou = nms.at("iou").get<float>(),
                              .maxDetections = nms.at("max_det").get<int64_t>(),
                              .topK = nms.at("top_k").get<int64_t>(),
                              .agnostic = nms.at("agnostic").get<bool>(),
                              .multiLabel = nms.at("multi_label").get<bool>()};
  }
  settings.stored = true;
}

}  // namespace

image::Preprocess preprocessNamed(std::string_view name) {
  if (name == "letterbox") return {};
  if (name == "yolox") return {.centred = false, .bgr = true, .deviation = {1, 1, 1}};
  if (name == "yolox-legacy") {
    return {.centred = false,
            .mean = {123.675F, 116.28F, 103.53F},
            .deviation = {58.395F, 57.12F, 57.375F}};
  }
  throw badInput("there is no pre-processing named '{}'", name)
      .expected("letterbox, yolox or yolox-legacy");
}

Settings readSettings(const graph::Model& model) {
  Settings settings;
  if (const auto text = model.metadata("imgsz")) {
    settings.imageSize = sizeFrom(Json::parse(*text, nullptr, /*allow_exceptions=*/false));
  }
  const auto text = model.metadata(kKey);
  if (!text) return settings;
  int64_t version = 0;
  try {
    const Json json = Json::parse(*text);
    version = json.at("version").get<int64_t>();
    if (version == kVersion) readStored(json, settings);
  } catch (const std::exception& error) {
    throw badInput("the model's '{}' metadata is damaged: {}", kKey, error.what());
  }
  if (version != kVersion) {
    throw badInput("the model's '{}' metadata has version {}, and this Graft reads version {}",
                   kKey, version, kVersion)
        .hint("use a newer Graft");
  }
  return settings;
}

void writeSettings(graph::Model& model, const Settings& settings) {
  const image::Preprocess& preprocess = settings.preprocess;
  Json json = {{"version", kVersion},
               {"preprocess",
                {{"placement", preprocess.centred ? "centre" : "top-left"},
                 {"channels", preprocess.bgr ? "bgr" : "rgb"},
                 {"pad", preprocess.pad},
                 {"mean", shortest(preprocess.mean)},
                 {"std", shortest(preprocess.deviation)}}}};
  if (settings.imageSize) json["imgsz"] = {settings.imageSize->height, settings.imageSize->width};
  if (!settings.head.empty()) json["head"] = settings.head;
  if (!settings.headTensor.empty()) json["head_tensor"] = settings.headTensor;
  if (settings.classes > 0) json["classes"] = settings.classes;
  if (const auto& nms = settings.nms) {
    json["nms"] = {{"form", nameOf(nms->form)},
                   {"conf", shortest(nms->confidence)},
                   {"iou", shortest(nms->iou)},
                   {"max_det", nms->maxDetections},
                   {"top_k", nms->topK},
                   {"agnostic", nms->agnostic},
                   {"multi_label", nms->multiLabel}};
  }
  model.setMetadata(kKey, json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace graft::detect
