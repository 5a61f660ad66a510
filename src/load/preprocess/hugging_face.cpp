// A processor's file leaves out whatever is the default of its class, and some classes resize in
// their own way. So the class is looked up first.
#include <algorithm>

#include "load/preprocess/readers.h"
#include "support/text.h"

namespace graft::load {
namespace {

using nlohmann::json;

// How a processor's defaults differ from those of ViT, with two keys of our own: `square` says that
// one number as the size is both sides, not the shorter one; `statistics` names the mean and std.
struct Family {
  std::vector<std::string_view> names;
  std::string_view defaults;
};

const std::vector<Family>& families() {
  static const std::vector<Family> kAll = {
      {{"vit", "swin", "swinv2", "vitmae", "vitmsn"}, "{}"},
      {{"deit"}, R"({"resample": 3, "size": 256, "do_center_crop": true})"},
      {{"beit", "siglip", "data2vecvision"}, R"({"resample": 3})"},
      {{"clip", "bit", "dinov2"},
       R"({"resample": 3, "square": false, "do_center_crop": true, "statistics": "clip"})"},
      {{"blip"}, R"({"resample": 3, "size": 384, "statistics": "clip"})"},
      {{"convnext", "convnextv2", "resnet", "regnet", "cvt"},
       R"({"resample": 3, "square": false, "size": 384, "crop_pct": 0.875})"},
      {{"poolformer"},
       R"({"resample": 3, "square": false, "crop_pct": 0.9, "do_center_crop": true,
           "statistics": "imagenet"})"},
      {{"levit"},
       R"({"resample": 3, "square": false, "do_center_crop": true, "statistics": "imagenet"})"},
      {{"mobilenetv1", "mobilenetv2"}, R"({"square": false, "size": 256, "do_center_crop": true})"},
      {{"mobilevit"},
       R"({"resample": 3, "square": false, "do_center_crop": true, "crop_size": 256,
           "do_flip_channel_order": true})"},
      {{"efficientnet"}, R"({"resample": 3, "size": 346, "crop_size": 289, "include_top": true})"},
      {{"pvt"}, R"({"resample": 3, "statistics": "imagenet"})"},
      {{"dinov3vit"}, R"({"statistics": "imagenet"})"},
      {{"segformer"}, R"({"size": 512, "statistics": "imagenet"})"},
      {{"detr", "conditionaldetr", "deformabledetr", "rfdetr", "tabletransformer"},
       R"({"square": false, "size": 800, "max_size": 1333, "statistics": "imagenet"})"},
      {{"rtdetr"}, R"({"size": 640, "do_normalize": false, "statistics": "imagenet"})"},
  };
  return kAll;
}

// Like "vit" for ViTImageProcessorFast. Old files do not name their class.
std::string familyName(const json& processor, const json& model) {
  std::string name = lowerCase(processor.value(
      "image_processor_type",
      processor.value("feature_extractor_type", model.value("model_type", std::string()))));
  name.resize(std::min({name.size(), name.find("imageprocessor"), name.find("featureextractor")}));
  std::erase_if(name, [](char c) { return c == '_' || c == '-'; });
  return name;
}

// Of a class that is not in the table, only a file that says everything can be trusted.
void requireExplicit(const json& processor, const std::string& name) {
  constexpr std::array kOwnResize = {"yolos", "perceiver", "textnet", "donut", "dpt", "glpn"};
  constexpr std::array kSteps = {"do_resize",    "do_center_crop", "do_rescale",
                                 "do_normalize", "do_convert_rgb", "do_reduce_labels"};
  if (std::ranges::count(kOwnResize, name) > 0) {
    throw badInput("Graft does not know how the {} processor resizes", name);
  }
  for (const auto& [key, value] : processor.items()) {
    if (key.starts_with("do_") && value == true && std::ranges::count(kSteps, key) == 0) {
      throw badInput("Graft does not do its step '{}'", key);
    }
  }
  if (name.empty() && !processor.contains("crop_size")) return;  // the first files were ViT's
  for (const char* key : {"size", "resample", "image_mean", "image_std"}) {
    if (!processor.contains(key) || (key == std::string("size") && processor[key].is_number())) {
      throw badInput("its '{}' depends on the processor's class, which Graft does not know", key);
    }
  }
}

json withDefaults(const json& processor, std::string& name) {
  json all = json::parse(R"({"resample": 2, "size": 224, "crop_size": 224, "square": true,
      "do_resize": true, "do_center_crop": false, "do_rescale": true, "do_normalize": true,
      "image_mean": 0.5, "image_std": 0.5})");
  const auto family = std::ranges::find_if(
      families(), [&](const Family& one) { return std::ranges::count(one.names, name) > 0; });
  if (family == families().end()) {
    requireExplicit(processor, name);
  } else {
    all.update(json::parse(family->defaults));
    name = family->names[0];
  }
  if (all.value("statistics", "") == "imagenet") {
    all.update({{"image_mean", {0.485, 0.456, 0.406}}, {"image_std", {0.229, 0.224, 0.225}}});
  } else if (all.contains("statistics")) {
    all.update({{"image_mean", {0.48145466, 0.4578275, 0.40821073}},
                {"image_std", {0.26862954, 0.26130258, 0.27577711}}});
  }
  for (const auto& [key, value] : processor.items()) {
    if (!value.is_null()) all[key] = value;
  }
  return all;
}

// A size in any of its spellings, as an object without nulls.
json sizeObject(const json& size, bool square) {
  if (size.is_array()) return {{"height", size.at(0)}, {"width", size.at(1)}};
  if (!size.is_object()) {
    return square ? json{{"height", size}, {"width", size}} : json{{"shortest_edge", size}};
  }
  json given = json::object();
  for (const auto& [key, value] : size.items()) {
    if (!value.is_null()) given[key] = value;
  }
  return given;
}

image::Size heightAndWidth(const json& size) {
  return {sideOf(size.at("height")), sideOf(size.at("width"))};
}

// ConvNeXt, PoolFormer and LeViT resize to more than their size, and crop.
void enlargeForCrop(json& all, const std::string& family) {
  json& size = all["size"];
  if (!size.contains("shortest_edge") && (family != "poolformer" || !size.contains("height"))) {
    return;
  }
  const int64_t side = sideOf(size.contains("height") ? size["height"] : size["shortest_edge"]);
  const auto length = static_cast<double>(side);
  if (family == "convnext" && side >= 384) {
    size = sizeObject(side, true);
  } else if (family == "convnext" || family == "poolformer") {
    const double fraction = std::max(all.at("crop_pct").get<double>(), 1e-3);
    size = sizeObject(static_cast<int64_t>(length / fraction), false);
    if (family == "convnext") all.update({{"do_center_crop", true}, {"crop_size", side}});
  } else if (family == "levit") {
    size = sizeObject(static_cast<int64_t>(256.0 / 224 * length), false);
  }
}

void readGeometry(const json& all, PictureConfig& config) {
  using image::Fit;
  image::Preprocess& preprocess = config.preprocess;
  const json& size = all["size"];
  if (all["do_resize"] != true) throw badInput("it does not resize, so it fixes no input size");
  image::Size box;
  if (size.contains("shortest_edge")) {
    box.height = box.width = sideOf(size["shortest_edge"]);
    preprocess.fit = Fit::kShortestEdge;
  } else if (size.contains("max_height")) {
    box = {sideOf(size["max_height"]), sideOf(size.at("max_width"))};
    preprocess.fit = Fit::kTopLeft;
    preprocess.multiple = 1;
  } else {
    box = heightAndWidth(size);
    preprocess.fit = Fit::kStretch;
  }
  config.size = box;

  if (all["do_center_crop"] == true) {
    const image::Size cut = heightAndWidth(sizeObject(all["crop_size"], true));
    if (preprocess.fit == Fit::kTopLeft || cut.height > box.height ||
        cut.height * box.width != cut.width * box.height) {
      throw badInput(
          "it crops {}x{} out of {}x{}; Graft crops only to a smaller size of the same shape",
          cut.height, cut.width, box.height, box.width);
    }
    preprocess.crop = static_cast<float>(cut.height) / static_cast<float>(box.height);
    config.size = cut;
  } else if (preprocess.fit == Fit::kShortestEdge) {
    preprocess.fit = Fit::kTopLeft;
    preprocess.multiple = 1;
    preprocess.shortestEdge = box.height;
    if (size.contains("longest_edge")) preprocess.longestEdge = sideOf(size["longest_edge"]);
  }
  if (preprocess.multiple > 0 && all.contains("pad_size") && all.value("do_pad", true)) {
    config.size = heightAndWidth(all["pad_size"]);
    preprocess.multiple = preprocess.shortestEdge = preprocess.longestEdge = 0;
  }
}

void readValues(const json& all, const std::string& family, image::Preprocess& preprocess) {
  const bool rescales = all["do_rescale"] == true;
  const double unit = rescales ? 1 / all.value("rescale_factor", 1.0 / 255) : 1;
  const bool normalises = all["do_normalize"] == true && family != "mobilevit";
  preprocess.mean = colourOf(normalises ? all["image_mean"] : json(0), unit);
  preprocess.deviation = colourOf(normalises ? all["image_std"] : json(1), unit);
  for (size_t c = 0; c < 3 && family == "efficientnet"; ++c) {
    if (rescales && all.value("rescale_offset", false)) {
      preprocess.mean[c] += static_cast<float>(unit);
    }
    if (all["include_top"] == true) preprocess.deviation[c] *= colourOf(all["image_std"], 1)[c];
  }
  preprocess.bgr = all.value("do_flip_channel_order", false);
  preprocess.pad = preprocess.mean;  // zeros, after the normalisation
}

image::Interpolation pillowInterpolation(const json& number) {
  using enum image::Interpolation;
  constexpr std::array kByNumber = {kPillowNearest, kPillowLanczos, kPillowBilinear,
                                    kPillowBicubic, kPillowBox,     kPillowHamming};
  if (!number.is_number_unsigned() || number >= kByNumber.size()) {
    throw badInput("'resample' is {}", number.dump());
  }
  return kByNumber.at(number.get<size_t>());
}

}  // namespace

std::optional<PictureConfig> readHuggingFace(const json& processor, const json& model) {
  if (processor.contains("image_processor") && processor["image_processor"].is_object()) {
    return readHuggingFace(processor["image_processor"], model);
  }
  constexpr std::array kSigns = {"image_processor_type", "image_mean", "do_resize"};
  if (std::ranges::none_of(kSigns, [&](const char* key) { return processor.contains(key); })) {
    return std::nullopt;
  }
  std::string family = familyName(processor, model);
  json all = withDefaults(processor, family);
  const bool plain = all["size"].is_number();
  all["size"] = sizeObject(all["size"], all["square"] == true);
  if (plain && all.contains("max_size")) all["size"]["longest_edge"] = all["max_size"];
  enlargeForCrop(all, family);

  PictureConfig config{.preprocess = {.interpolation = pillowInterpolation(all["resample"]),
                                      .sizeRounding = image::Rounding::kDown},
                       .names = namesOf(model.value("id2label", json()))};
  readGeometry(all, config);
  readValues(all, family, config.preprocess);
  return config;
}

}  // namespace graft::load
