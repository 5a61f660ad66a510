#include "paddle/read/preprocess_steps.h"

#include <algorithm>
#include <cmath>

#include "image/presets.h"
#include "support/text.h"

namespace graft::paddle {
namespace {

using image::Fit;
using image::Interpolation;
using yaml::at;
using yaml::itemsOf;
using YAML::Node;

constexpr float kWhite = 255;

// One number stands for both sides.
std::optional<image::Size> sizeFrom(const Node& node, bool widthFirst = false) {
  const auto sides = itemsOf<int64_t>(node);
  if (sides.empty()) return std::nullopt;
  image::Size size{sides[sides.size() < 2 ? 0 : sides.size() - 2], sides.back()};
  if (widthFirst) std::swap(size.height, size.width);
  const bool valid = std::min(size.height, size.width) > 0 &&
                     std::max(size.height, size.width) <= image::kLargestSide;
  return valid ? std::optional(size) : std::nullopt;
}

image::PerChannel colourFrom(const Node& node, const image::PerChannel& otherwise, float unit = 1) {
  const auto values = itemsOf<float>(node);
  if (values.empty()) return otherwise;
  return {unit * values[0], unit * values[1 % values.size()], unit * values[2 % values.size()]};
}

// By its name, or by the number that it has in its library.
Interpolation interpolationFrom(const Node& node, bool pillow) {
  struct Known {
    std::string_view name, number;
    Interpolation interpolation;
  };
  static constexpr auto kOpenCv = std::to_array<Known>({
      {"nearest", "0", Interpolation::kOpenCvNearest},
      {"linear", "1", Interpolation::kOpenCvLinear},
      {"cubic", "2", Interpolation::kOpenCvCubic},
      {"area", "3", Interpolation::kOpenCvArea},
      {"lanczos", "4", Interpolation::kOpenCvLanczos},
  });
  static constexpr auto kPillow = std::to_array<Known>({
      {"nearest", "0", Interpolation::kPillowNearest},
      {"lanczos", "1", Interpolation::kPillowLanczos},
      {"linear", "2", Interpolation::kPillowBilinear},
      {"cubic", "3", Interpolation::kPillowBicubic},
      {"box", "4", Interpolation::kPillowBox},
      {"hamming", "5", Interpolation::kPillowHamming},
  });
  const std::string text = node.IsNull() ? "linear" : lowerCase(node.as<std::string>());
  for (const Known& known : pillow ? std::span<const Known>(kPillow) : kOpenCv) {
    if (text == known.number || text.find(known.name) != std::string::npos) {
      return known.interpolation;
    }
  }
  throw YAML::Exception(node.Mark(), fmt::format("the interpolation '{}' is not known", text));
}

class Steps {
 public:
  Steps(Config& config, const std::string& file, Warnings& warnings)
      : config_(config), size_(config.imageSize), file_(file), warnings_(warnings) {}

  // PaddleClas and PaddleOCR: a list of maps with one key.
  void addTransform(const std::string& name, const Node& step) {
    if (name == "DecodeImage") {
      result_.bgr = at(step, {"img_mode"}).as<std::string>("RGB") == "BGR" ||
                    !at(step, {"to_rgb"}).as<bool>(true);
    } else if (name == "NormalizeImage") {
      normalise(step, image::kImageNetMean, image::kImageNetDeviation);
    } else if (name == "ResizeImage") {
      resizeImage(step);
    } else if (name == "CropImage") {
      cropImage(step);
    } else if (!resizeText(name, step) && !name.ends_with("Encode") && name != "KeepKeys" &&
               name != "ToCHWImage" && name != "PaddingTableImage") {
      warnOf(name);
    }
    finish();
  }

  void addDetectionStep(const std::string& name, const Node& step) {
    if (name == "Resize") {
      resizeForDetection(step);
    } else if (name == "LetterBoxResize") {
      size_ = sizeFrom(at(step, {"target_size"}));
      result_.fit = Fit::kCentre;
      result_.interpolation = Interpolation::kOpenCvArea;
      pad_ = {128, 128, 128};
    } else if (name == "NormalizeImage") {
      normalise(step, {0, 0, 0}, {kWhite, kWhite, kWhite});
    } else if (name == "PadStride") {
      if (result_.multiple > 0) result_.multiple = std::max(at(step, {"stride"}).as<int>(1), 1);
    } else if (name == "Pad") {
      padTo(sizeFrom(at(step, {"size"})), colourFrom(at(step, {"fill_value"}), {114, 114, 114}));
    } else if (name != "Permute") {
      warnOf(name);
    }
    finish();
  }

  void addSegmentationStep(const std::string& name, const Node& step) {
    if (name == "Resize" && !at(step, {"keep_ratio"}).as<bool>(false)) {
      size_ = sizeFrom(at(step, {"target_size"}), /*widthFirst=*/true);
      result_.interpolation = interpolationFrom(at(step, {"interp"}), /*pillow=*/false);
    } else if (name == "Normalize") {
      normalise(step, image::kMidGrey, image::kMidGrey);
    } else {
      warnOf(name);
    }
    finish();
  }

 private:
  void warnOf(const std::string& name) {
    warnings_.push_back(
        fmt::format("{} has the pre-processing step {}, which Graft does not do", file_, name));
  }

  // Unless a step gives a colour, Paddle pads the normalised picture with zeros.
  void finish() {
    result_.pad = pad_.value_or(result_.mean);
    config_.preprocess = result_;
  }

  // The scale is a number, or a text such as "1./255.".
  static float divisorOf(const Node& step) {
    if (!at(step, {"is_scale"}).as<bool>(true)) return 1;
    const Node scale = at(step, {"scale"});
    const std::vector<double> numbers =
        scale.IsScalar() ? numbersIn(scale.Scalar()) : std::vector<double>();
    if (numbers.empty()) return kWhite;
    return static_cast<float>((numbers.size() > 1 ? numbers[1] : 1) / numbers[0]);
  }

  // The defaults are in pixel values, for a scale of 1/255.
  void normalise(const Node& step, image::PerChannel mean, image::PerChannel deviation) {
    const float divisor = divisorOf(step);
    for (size_t c = 0; c < 3; ++c) {
      mean[c] *= divisor / kWhite;
      deviation[c] *= divisor / kWhite;
    }
    const bool listed = at(step, {"norm_type"}).as<std::string>("") != "none";
    result_.mean = colourFrom(listed ? at(step, {"mean"}) : Node(), mean, divisor);
    result_.deviation = colourFrom(listed ? at(step, {"std"}) : Node(), deviation, divisor);
  }

  void resizeImage(const Node& step) {
    const auto shorter = sizeFrom(at(step, {"resize_short"}));
    size_ = shorter ? shorter : sizeFrom(at(step, {"size"}), /*widthFirst=*/true);
    if (shorter) result_.fit = Fit::kShortestEdge;
    const bool pillow = lowerCase(at(step, {"backend"}).as<std::string>("cv2")) == "pil";
    result_.interpolation = interpolationFrom(at(step, {"interpolation"}), pillow);
  }

  void cropImage(const Node& step) {
    const auto before = std::exchange(size_, sizeFrom(at(step, {"size"}), /*widthFirst=*/true));
    if (!before || !size_) return warnOf("CropImage without a resize");
    result_.crop =
        std::min(1.0F, static_cast<float>(size_->height) / static_cast<float>(before->height));
  }

  void resizeForDetection(const Node& step) {
    size_ = sizeFrom(at(step, {"target_size"}));
    result_.interpolation = interpolationFrom(at(step, {"interp"}), /*pillow=*/false);
    if (!size_ || !at(step, {"keep_ratio"}).as<bool>(false)) return;
    result_.fit = Fit::kTopLeft;
    result_.sizeRounding = image::Rounding::kKeepFactor;
    result_.multiple = 1;
    std::tie(result_.shortestEdge, result_.longestEdge) = std::minmax(size_->height, size_->width);
  }

  // The colour is in the units that the picture has at this step.
  void padTo(std::optional<image::Size> size, image::PerChannel colour) {
    for (size_t c = 0; c < 3; ++c) colour[c] = result_.mean[c] + colour[c] * result_.deviation[c];
    pad_ = colour;
    if (size != size_) return warnOf("Pad to another size than that of Resize");
    result_.multiple = result_.shortestEdge = result_.longestEdge = 0;
  }

  bool resizeText(const std::string& name, const Node& step) {
    if (name == "DetResizeForTest") {
      const auto longer = sizeFrom(at(step, {"resize_long"}));
      size_ = longer ? longer : sizeFrom(at(step, {"image_shape"}));
      if (!longer && size_) return true;
    } else if (name == "ResizeTableImage") {
      size_ = sizeFrom(at(step, {"max_len"}));
    } else if (name == "RecResizeImg") {  // it normalises too
      size_ = sizeFrom(at(step, {"image_shape"}));
      result_.mean = result_.deviation = image::kMidGrey;
    } else {
      return false;
    }
    result_.fit = Fit::kTopLeft;
    result_.sizeRounding = image::Rounding::kDown;
    return true;
  }

  Config& config_;
  std::optional<image::Size>& size_;
  const std::string& file_;
  Warnings& warnings_;
  image::Preprocess result_{.fit = Fit::kStretch, .deviation = {1, 1, 1}};
  std::optional<image::PerChannel> pad_;
};

}  // namespace

void readPreprocess(const Node& root, const std::string& file, Config& config, Warnings& warnings) {
  Steps steps(config, file, warnings);
  for (const Node& step : itemsOf<Node>(at(root, {"PreProcess", "transform_ops"}))) {
    if (step.IsMap() && step.size() == 1) {
      steps.addTransform(step.begin()->first.as<std::string>(), step.begin()->second);
    }
  }
  for (const Node& step : itemsOf<Node>(at(root, {"Preprocess"}))) {
    steps.addDetectionStep(at(step, {"type"}).as<std::string>(), step);
  }
  for (const Node& step : itemsOf<Node>(at(root, {"Deploy", "transforms"}))) {
    steps.addSegmentationStep(at(step, {"type"}).as<std::string>(), step);
  }
  try {
    if (config.preprocess) image::requireValid(*config.preprocess);
  } catch (const Error& error) {
    throw YAML::Exception(YAML::Mark::null_mark(), error.message());
  }
}

}  // namespace graft::paddle
