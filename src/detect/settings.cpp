#include "detect/settings.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "support/error.h"

namespace graft::detect {
namespace {

using image::Fit;
using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;
constexpr std::array<std::string_view, 4> kFitNames = {"centre", "top-left", "stretch", "crop"};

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

image::Preprocess preprocessFrom(const Json& json) {
  const auto placement = json.at("placement").get<std::string>();
  const auto* fit = std::ranges::find(kFitNames, placement);
  if (fit == kFitNames.end()) throw badInput("'placement' is '{}'", placement);
  const image::Preprocess preprocess{.fit = static_cast<Fit>(fit - kFitNames.begin()),
                                     .crop = json.value("crop", 1.0F),
                                     .bgr = choice(json, "channels", "bgr", "rgb"),
                                     .pad = json.at("pad").get<uint8_t>(),
                                     .mean = json.at("mean").get<std::array<float, 3>>(),
                                     .deviation = json.at("std").get<std::array<float, 3>>()};
  if (std::ranges::count(preprocess.deviation, 0.0F) > 0) throw badInput("'std' holds a 0");
  if (!(preprocess.crop > 0 && preprocess.crop <= 1)) {
    throw badInput("'crop' is {}", preprocess.crop);
  }
  return preprocess;
}

void readStored(const Json& json, Settings& settings) {
  settings.preprocess = preprocessFrom(json.at("preprocess"));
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

std::span<const NamedPreprocess> preprocessings() {
  constexpr std::array kMean = {123.675F, 116.28F, 103.53F};
  constexpr std::array kDeviation = {58.395F, 57.12F, 57.375F};
  static const std::vector<NamedPreprocess> kAll = {
      {"letterbox", {}},
      {"yolox", {.fit = Fit::kTopLeft, .bgr = true, .deviation = {1, 1, 1}}},
      {"yolox-legacy", {.fit = Fit::kTopLeft, .mean = kMean, .deviation = kDeviation}},
      {"stretch", {.fit = Fit::kStretch}},
      {"stretch-bgr", {.fit = Fit::kStretch, .bgr = true}},
      {"imagenet", {.fit = Fit::kStretch, .mean = kMean, .deviation = kDeviation}},
      {"nanodet",
       {.fit = Fit::kStretch,
        .bgr = true,
        .mean = {kMean[2], kMean[1], kMean[0]},
        .deviation = {kDeviation[2], kDeviation[1], kDeviation[0]}}},
      {"ssd", {.fit = Fit::kStretch, .mean = {127, 127, 127}, .deviation = {128, 128, 128}}},
      {"signed",
       {.fit = Fit::kStretch,
        .mean = {127.5F, 127.5F, 127.5F},
        .deviation = {127.5F, 127.5F, 127.5F}}},
      {"crop", {.fit = Fit::kCrop}},
      {"imagenet-crop",
       {.fit = Fit::kCrop, .crop = 0.875F, .mean = kMean, .deviation = kDeviation}},
  };
  return kAll;
}

image::Preprocess preprocessNamed(std::string_view name) {
  std::vector<std::string_view> choices;
  for (const NamedPreprocess& named : preprocessings()) {
    if (named.name == name) return named.preprocess;
    choices.push_back(named.name);
  }
  throw badInput("there is no pre-processing named '{}'", name)
      .expected(fmt::format("{}", fmt::join(choices, ", ")));
}

std::string_view placementName(Fit fit) { return kFitNames.at(static_cast<size_t>(fit)); }

std::string_view usualPreprocess(const graph::Model& model, const Head& head) {
  const bool ultralytics = model.metadata("task") == "classify";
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
    if (version == kVersion) readStored(json, settings);
  } catch (const std::exception& error) {
    throw badInput("the model's '{}' metadata is damaged: {}", kSettingsKey, error.what());
  }
  if (version != kVersion) {
    throw badInput("the model's '{}' metadata has version {}, and this Graft reads version {}",
                   kSettingsKey, version, kVersion)
        .hint("use a newer Graft");
  }
  return settings;
}

void writeSettings(graph::Model& model, const Settings& settings) {
  const image::Preprocess preprocess = settings.preprocess.value_or(image::Preprocess{});
  Json json = {{"version", kVersion},
               {"preprocess",
                {{"placement", placementName(preprocess.fit)},
                 {"channels", preprocess.bgr ? "bgr" : "rgb"},
                 {"pad", preprocess.pad},
                 {"mean", shortest(preprocess.mean)},
                 {"std", shortest(preprocess.deviation)}}}};
  if (preprocess.fit == Fit::kCrop) json["preprocess"]["crop"] = shortest(preprocess.crop);
  const HeadRequest& head = settings.head;
  if (head.imageSize) json["imgsz"] = {head.imageSize->height, head.imageSize->width};
  if (!head.kind.empty()) json["head"] = head.kind;
  if (!head.tensors.empty()) json["head_tensor"] = head.tensors;
  if (head.task) json["task"] = nameOf(*head.task);
  if (head.keypoints) json["keypoints"] = *head.keypoints;
  for (const float side : head.anchors) json["anchors"].push_back(shortest(side));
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
  model.setMetadata(kSettingsKey, json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace graft::detect
