#include "detect/settings.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "support/error.h"

namespace graft::detect {
namespace {

using image::Fit;
using image::kLargestSide;
using Json = nlohmann::ordered_json;

constexpr int kVersion = 2;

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

template <class Enum>
Enum enumFrom(const Json& json, const char* key, std::span<const std::string_view> names) {
  const auto name = json.at(key).get<std::string>();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw badInput("'{}' is '{}'", key, name);
  return static_cast<Enum>(found - names.begin());
}

// Version 1 had one resize, one grey for padding, and roundings that went with the placement.
Json fromVersion1(Json json) {
  Json& preprocess = json.at("preprocess");
  const auto grey = preprocess.at("pad").get<uint8_t>();
  preprocess["pad"] = {grey, grey, grey};
  preprocess["interpolation"] = "opencv-linear";
  preprocess["size_rounding"] = preprocess.at("placement") == "top-left" ? "down" : "nearest";
  preprocess["crop_rounding"] = "down";
  if (preprocess["placement"] != "crop") preprocess.erase("crop");
  return json;
}

image::Preprocess preprocessFrom(const Json& json) {
  using image::Rounding;
  const image::Preprocess preprocess{
      .fit = enumFrom<Fit>(json, "placement", image::kFitNames),
      .interpolation =
          enumFrom<image::Interpolation>(json, "interpolation", image::kInterpolationNames),
      .crop = json.value("crop", 1.0F),
      .sizeRounding = enumFrom<Rounding>(json, "size_rounding", image::kRoundingNames),
      .cropRounding = enumFrom<Rounding>(json, "crop_rounding", image::kRoundingNames),
      .multiple = json.value("multiple", int64_t{0}),
      .shortestEdge = json.value("shortest_edge", int64_t{0}),
      .longestEdge = json.value("longest_edge", int64_t{0}),
      .bgr = choice(json, "channels", "bgr", "rgb"),
      .pad = json.at("pad").get<image::PerChannel>(),
      .mean = json.at("mean").get<image::PerChannel>(),
      .deviation = json.at("std").get<image::PerChannel>()};
  image::requireValid(preprocess);
  return preprocess;
}

Json toJson(const image::Preprocess& preprocess) {
  const auto name = [](const auto& names, auto value) {
    return names.at(static_cast<size_t>(value));
  };
  Json json = {{"placement", name(image::kFitNames, preprocess.fit)},
               {"interpolation", name(image::kInterpolationNames, preprocess.interpolation)},
               {"size_rounding", name(image::kRoundingNames, preprocess.sizeRounding)},
               {"crop_rounding", name(image::kRoundingNames, preprocess.cropRounding)},
               {"channels", preprocess.bgr ? "bgr" : "rgb"},
               {"pad", shortest(preprocess.pad)},
               {"mean", shortest(preprocess.mean)},
               {"std", shortest(preprocess.deviation)}};
  if (preprocess.crops()) json["crop"] = shortest(preprocess.crop);
  if (preprocess.multiple > 0) json["multiple"] = preprocess.multiple;
  if (preprocess.shortestEdge > 0) json["shortest_edge"] = preprocess.shortestEdge;
  if (preprocess.longestEdge > 0) json["longest_edge"] = preprocess.longestEdge;
  return json;
}

void readStored(const Json& json, Settings& settings) {
  if (json.contains("preprocess")) settings.preprocess = preprocessFrom(json["preprocess"]);
  HeadRequest& head = settings.head;
  if (json.contains("imgsz")) {
    head.imageSize = sizeFrom(json["imgsz"]);
    if (!head.imageSize) throw badInput("'imgsz' is not a height and a width");
  }
  head.kind = json.value("head", "");
  head.tensors = json.value("head_tensor", "");
  head.task = taskNamed(json.value("task", ""));
  head.anchors = json.value("anchors", std::vector<float>());
  if (json.contains("keypoints")) {
    const auto [points, each] =
        head.keypoints.emplace(json["keypoints"].get<std::array<int64_t, 2>>());
    if (points < 1 || points > kLargestSide || each < 2 || each > 3) {
      throw badInput("'keypoints' is {}x{}", points, each);
    }
  }
  settings.classes = json.value("classes", int64_t{0});
  if (json.contains("text_boxes")) {
    const Json& rules = json["text_boxes"];
    settings.textBoxes = {rules.at("thresh").get<float>(), rules.at("box_thresh").get<float>(),
                          rules.at("unclip_ratio").get<float>()};
    if (!settings.textBoxes->isValid()) throw badInput("'text_boxes' is out of range");
  }
  if (json.contains("nms")) {
    const Json& nms = json["nms"];
    settings.nms = NmsRules{.form = nmsFormNamed(nms.at("form").get<std::string>()),
                            .confidence = nms.at("conf").get<float>(),
                            .iou = nms.at("iou").get<float>(),
                            .maxDetections = nms.at("max_det").get<int64_t>(),
                            .topK = nms.at("top_k").get<int64_t>(),
                            .agnostic = nms.at("agnostic").get<bool>(),
                            .multiLabel = nms.at("multi_label").get<bool>()};
  }
}

}  // namespace

HeadRequest Settings::outputHead() const {
  if (!nms) return head;
  return {.kind = isPlugin(nms->form) ? "plugin" : "rows",
          .imageSize = head.imageSize,
          .task = head.task,
          .keypoints = head.keypoints};
}

void Settings::remember(const Head& found) {
  head.kind = found.kind->name;
  head.task = found.extras.task;
  head.anchors = found.anchors;
  head.keypoints.reset();
  if (const int64_t each = found.extras.perKeypoint; each > 0) {
    head.keypoints = {found.extras.count / each, each};
  }
}

std::string_view usualPreprocess(const graph::Model& model, const Head& head) {
  const bool ultralytics = model.metadata("task") == "classify";
  if (!head.preprocess.empty()) return head.preprocess;
  return head.extras.task == Task::kClassify && ultralytics ? "crop" : head.kind->preprocess;
}

Settings readSettings(const graph::Model& model) {
  Settings settings;
  if (const auto text = model.metadata("imgsz")) {
    settings.head.imageSize = sizeFrom(Json::parse(*text, nullptr, /*allow_exceptions=*/false));
  }
  const auto text = model.metadata(kSettingsKey);
  if (!text) return settings;
  int64_t version = 0;
  try {
    const Json json = Json::parse(*text);
    version = json.at("version").get<int64_t>();
    if (version == 1) readStored(fromVersion1(json), settings);
    if (version == kVersion) readStored(json, settings);
  } catch (const std::exception& error) {
    throw badInput("the model's '{}' metadata is damaged: {}", kSettingsKey, error.what());
  }
  if (version < 1 || version > kVersion) {
    throw badInput(
        "the model's '{}' metadata has version {}, and this Graft reads versions 1 to {}",
        kSettingsKey, version, kVersion)
        .hint("use a newer Graft");
  }
  return settings;
}

void writeSettings(graph::Model& model, const Settings& settings) {
  Json json = {{"version", kVersion}};
  if (settings.preprocess) json["preprocess"] = toJson(*settings.preprocess);
  const HeadRequest& head = settings.head;
  if (head.imageSize) json["imgsz"] = {head.imageSize->height, head.imageSize->width};
  if (!head.kind.empty()) json["head"] = head.kind;
  if (!head.tensors.empty()) json["head_tensor"] = head.tensors;
  if (head.task) json["task"] = nameOf(*head.task);
  if (head.keypoints) json["keypoints"] = *head.keypoints;
  for (const float side : head.anchors) json["anchors"].push_back(shortest(side));
  if (settings.classes > 0) json["classes"] = settings.classes;
  if (const auto& rules = settings.textBoxes) {
    json["text_boxes"] = {{"thresh", shortest(rules->threshold)},
                          {"box_thresh", shortest(rules->boxThreshold)},
                          {"unclip_ratio", shortest(rules->unclipRatio)}};
  }
  if (const auto& nms = settings.nms) {
    json["nms"] = {{"form", nameOf(nms->form)},
                   {"conf", shortest(nms->confidence)},
                   {"iou", shortest(nms->iou)},
                   {"max_det", nms->maxDetections},
                   {"top_k", nms->topK},
                   {"agnostic", nms->agnostic},
                   {"multi_label", nms->multiLabel}};
  }
  model.setMetadata(kSettingsKey, json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace graft::detect
