#include "image/presets.h"

#include <algorithm>
#include <vector>

#include "support/error.h"

namespace graft::image {
namespace {

constexpr PerChannel kZero = {0, 0, 0};
constexpr PerChannel kOne = {1, 1, 1};
constexpr PerChannel kWhite = {255, 255, 255};
constexpr Size kClassifierSize = {224, 224};

constexpr PerChannel reversed(const PerChannel& colour) {
  return {colour[2], colour[1], colour[0]};
}

// torchvision's Resize and CenterCrop.
Preprocess centreCrop(float crop, const PerChannel& mean, const PerChannel& deviation,
                      Interpolation interpolation = Interpolation::kPillowBilinear) {
  return {.fit = Fit::kShortestEdge,
          .interpolation = interpolation,
          .crop = crop,
          .sizeRounding = Rounding::kDown,
          .cropRounding = Rounding::kNearest,
          .mean = mean,
          .deviation = deviation};
}

Preprocess stretched(const PerChannel& mean, const PerChannel& deviation,
                     Interpolation interpolation = Interpolation::kOpenCvLinear) {
  return {
      .fit = Fit::kStretch, .interpolation = interpolation, .mean = mean, .deviation = deviation};
}

Preprocess topLeft(const PerChannel& mean, const PerChannel& deviation) {
  return {
      .fit = Fit::kTopLeft, .sizeRounding = Rounding::kDown, .mean = mean, .deviation = deviation};
}

Preprocess onBlack(Preprocess preprocess) {
  preprocess.pad = kZero;
  return preprocess;
}

Preprocess inBgr(Preprocess preprocess) {
  preprocess.bgr = true;
  return preprocess;
}

}  // namespace

std::span<const Preset> presets() {
  constexpr float kUsualCrop = 0.875F;
  constexpr Interpolation kBicubic = Interpolation::kPillowBicubic;
  static const std::vector<Preset> kAll = {
      {"letterbox", "Ultralytics", {}},
      {"letterbox-rect", "Ultralytics with `rect=True`", {.multiple = 32}},
      {"yolox", "YOLOX", inBgr(topLeft(kZero, kOne))},
      {"yolox-legacy", "YOLOX 0.1.0", topLeft(kImageNetMean, kImageNetDeviation)},
      {"stretch", "RT-DETR, PP-YOLOE+, YOLOv4", stretched(kZero, kWhite)},
      {"stretch-bgr", "FastestDet", inBgr(stretched(kZero, kWhite))},
      {"imagenet", "PicoDet, PP-YOLOE", stretched(kImageNetMean, kImageNetDeviation)},
      {"nanodet", "NanoDet",
       inBgr(stretched(reversed(kImageNetMean), reversed(kImageNetDeviation)))},
      {"ssd", "UltraFace", stretched({127, 127, 127}, {128, 128, 128})},
      {"signed", "MediaPipe", stretched(kMidGrey, kMidGrey)},
      {"palm", "MediaPipe's palm detector at 192 pixels", onBlack({})},
      {"palm-signed", "The same at 128 and 256",
       onBlack({.mean = kMidGrey, .deviation = kMidGrey})},
      {"scrfd", "SCRFD", onBlack(topLeft(kMidGrey, {128, 128, 128}))},
      {"yunet", "YuNet", inBgr(onBlack(topLeft(kZero, kOne)))},
      {"retinaface", "RetinaFace", inBgr(onBlack(topLeft({104, 117, 123}, kOne)))},
      {"detr",
       "DETR",
       {.fit = Fit::kTopLeft,
        .interpolation = Interpolation::kPillowBilinear,
        .sizeRounding = Rounding::kDown,
        .multiple = 1,
        .shortestEdge = 800,
        .longestEdge = 1333,
        .pad = kImageNetMean,
        .mean = kImageNetMean,
        .deviation = kImageNetDeviation}},
      {"rf-detr", "RF-DETR, SegFormer",
       stretched(kImageNetMean, kImageNetDeviation, Interpolation::kPillowBilinear)},
      {"crop", "Ultralytics' classifiers", centreCrop(1, kZero, kWhite), kClassifierSize},
      {"imagenet-crop", "torchvision, the ONNX Model Zoo",
       centreCrop(kUsualCrop, kImageNetMean, kImageNetDeviation), kClassifierSize},
      {"imagenet-bicubic", "timm's default",
       centreCrop(kUsualCrop, kImageNetMean, kImageNetDeviation, kBicubic), kClassifierSize},
      {"inception", "Inception, TensorFlow's MobileNets",
       centreCrop(kUsualCrop, kMidGrey, kMidGrey), kClassifierSize},
      {"vit", "Google's ViT", stretched(kMidGrey, kMidGrey, Interpolation::kPillowBilinear),
       kClassifierSize},
      {"clip", "CLIP", centreCrop(1, kClipMean, kClipDeviation, kBicubic), kClassifierSize},
      {"caffe", "Caffe, Keras' ResNet and VGG",
       inBgr(centreCrop(kUsualCrop, {103.939F, 116.779F, 123.68F}, kOne)), kClassifierSize},
      {"pixels", "Models that normalise inside, like Keras' EfficientNet",
       centreCrop(kUsualCrop, kZero, kOne), kClassifierSize},
  };
  return kAll;
}

std::string presetNames() {
  std::vector<std::string_view> names;
  std::ranges::transform(presets(), std::back_inserter(names), &Preset::name);
  return fmt::format("{}", fmt::join(names, ", "));
}

const Preset& presetNamed(std::string_view name) {
  const auto found = std::ranges::find(presets(), name, &Preset::name);
  if (found != presets().end()) return *found;
  throw badInput("there is no pre-processing named '{}'", name)
      .expected(presetNames() + "; or a file");
}

}  // namespace graft::image
