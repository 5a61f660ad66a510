#include "paddle/read/config_file.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>

#include "support/text.h"

namespace graft::paddle {
namespace {

using image::Fit;
using YAML::Node;

constexpr size_t kMaxItems = 256;  // aliases can make a small file very long
constexpr int64_t kLargestSide = 1 << 15;
constexpr float kWhite = 255;

// A null node where a key is missing.
Node at(const Node& node, std::initializer_list<const char*> keys) {
  Node found = node;
  for (const char* key : keys) {
    if (!found.IsMap() || !std::as_const(found)[key]) return {};
    found.reset(std::as_const(found)[key]);
  }
  return found;
}

template <class T>
std::vector<T> itemsOf(const Node& node) {
  if (node.IsNull()) return {};
  if (!node.IsSequence()) return {node.as<T>()};
  if (node.size() > kMaxItems) throw YAML::Exception(node.Mark(), "the list is too long");
  return node.as<std::vector<T>>();
}

// One number stands for both sides.
std::optional<passes::ImageSize> sizeFrom(const Node& node, bool widthFirst = false) {
  const auto sides = itemsOf<int64_t>(node);
  if (sides.empty()) return std::nullopt;
  passes::ImageSize size{sides[sides.size() < 2 ? 0 : sides.size() - 2], sides.back()};
  if (widthFirst) std::swap(size.height, size.width);
  const bool valid =
      std::min(size.height, size.width) > 0 && std::max(size.height, size.width) <= kLargestSide;
  return valid ? std::optional(size) : std::nullopt;
}

class Steps {
 public:
  Steps(Config& config, const std::string& file, Warnings& warnings)
      : config_(config), file_(file), warnings_(warnings) {}

  void add(const std::string& name, const Node& step) {
    image::Preprocess& preprocess =
        config_.preprocess ? *config_.preprocess : config_.preprocess.emplace(kPlain);
    if (name == "DecodeImage") {
      preprocess.bgr = at(step, {"img_mode"}).as<std::string>("RGB") == "BGR";
    } else if (name == "NormalizeImage") {
      normalise(preprocess, step);
    } else if (!resize(preprocess, name, step) && !changesNothing(name)) {
      warnings_.push_back(
          fmt::format("{} has the pre-processing step {}, which Graft does not do", file_, name));
    }
  }

 private:
  static constexpr image::Preprocess kPlain{.fit = Fit::kStretch, .pad = 0, .deviation = {1, 1, 1}};

  // Steps for training, for the layout, and padding, which the placement does.
  static bool changesNothing(const std::string& name) {
    return name.ends_with("Encode") || name == "KeepKeys" || name == "ToCHWImage" ||
           name == "Permute" || name.starts_with("Pad");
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

  static void normalise(image::Preprocess& preprocess, const Node& step) {
    const bool listed = at(step, {"norm_type"}).as<std::string>("") != "none";
    const auto mean = itemsOf<float>(listed ? at(step, {"mean"}) : Node());
    const auto deviation = itemsOf<float>(listed ? at(step, {"std"}) : Node());
    for (size_t c = 0; c < 3; ++c) {
      preprocess.mean[c] = divisorOf(step) * (mean.empty() ? 0 : mean[c % mean.size()]);
      preprocess.deviation[c] =
          divisorOf(step) * (deviation.empty() ? 1 : deviation[c % deviation.size()]);
      if (!std::isfinite(preprocess.mean[c]) || !std::isnormal(preprocess.deviation[c])) {
        throw YAML::Exception(step.Mark(), "the mean or the deviation cannot be used");
      }
    }
    // Paddle pads after this step, with zeros.
    const float grey = (preprocess.mean[0] + preprocess.mean[1] + preprocess.mean[2]) / 3;
    preprocess.pad = static_cast<uint8_t>(std::lround(std::clamp(grey, 0.0F, kWhite)));
  }

  bool resize(image::Preprocess& preprocess, const std::string& name, const Node& step) {
    std::optional<passes::ImageSize>& size = config_.imageSize;
    if (name == "ResizeImage") {
      const auto shorter = sizeFrom(at(step, {"resize_short"}));
      size = shorter ? shorter : sizeFrom(at(step, {"size"}), /*widthFirst=*/true);
      if (shorter) preprocess.fit = Fit::kCrop;
    } else if (name == "CropImage") {
      const auto before = std::exchange(size, sizeFrom(at(step, {"size"}), /*widthFirst=*/true));
      preprocess.fit = Fit::kCrop;
      if (before && size) {
        preprocess.crop =
            std::min(1.0F, static_cast<float>(std::min(size->height, size->width)) /
                               static_cast<float>(std::min(before->height, before->width)));
      }
    } else if (name == "Resize") {
      size = sizeFrom(at(step, {"target_size"}));
      if (at(step, {"keep_ratio"}).as<bool>(false)) preprocess.fit = Fit::kTopLeft;
    } else if (name == "DetResizeForTest") {
      const auto longer = sizeFrom(at(step, {"resize_long"}));
      size = longer ? longer : sizeFrom(at(step, {"image_shape"}));
      if (longer || !size) preprocess.fit = Fit::kTopLeft;
    } else if (name == "ResizeTableImage") {
      size = sizeFrom(at(step, {"max_len"}));
      preprocess.fit = Fit::kTopLeft;
    } else if (name == "RecResizeImg") {  // it normalises too
      size = sizeFrom(at(step, {"image_shape"}));
      preprocess.fit = Fit::kTopLeft;
      preprocess.mean.fill(kWhite / 2);
      preprocess.deviation.fill(kWhite / 2);
      preprocess.pad = 128;
    } else {
      return false;
    }
    return true;
  }

  Config& config_;
  const std::string& file_;
  Warnings& warnings_;
};

void readSteps(const Node& root, Steps steps) {
  for (const Node& step : itemsOf<Node>(at(root, {"PreProcess", "transform_ops"}))) {
    if (step.IsMap() && step.size() == 1) {
      steps.add(step.begin()->first.as<std::string>(), step.begin()->second);
    }
  }
  for (const Node& step : itemsOf<Node>(at(root, {"Preprocess"}))) {
    steps.add(at(step, {"type"}).as<std::string>(), step);
  }
}

void readLabels(const Node& root, Config& config) {
  constexpr size_t kMaxBytes = 1 << 24;
  const Node after = at(root, {"PostProcess"});
  std::vector<std::string>& labels = config.labels;
  size_t bytes = 0;
  for (const Node& list : {at(root, {"label_list"}), at(after, {"Topk", "label_list"}),
                           at(after, {"character_dict"})}) {
    if (!list.IsSequence() || !labels.empty()) continue;
    for (const Node& label : list) {
      bytes += labels.emplace_back(label.as<std::string>()).size();
      if (bytes > kMaxBytes) throw YAML::Exception(list.Mark(), "the labels are too long");
    }
  }
  const auto decoder = at(after, {"name"}).as<std::string>("");
  config.scoredLabels = !labels.empty() && !at(root, {"label_list"}).IsSequence();
  if (config.scoredLabels && decoder == "CTCLabelDecode") {
    labels.insert(labels.begin(), "blank");
    labels.emplace_back(" ");
  } else if (config.scoredLabels && decoder == "TableLabelDecode") {
    if (at(after, {"merge_no_span_structure"}).as<bool>(false)) {
      if (std::ranges::count(labels, "<td></td>") == 0) labels.emplace_back("<td></td>");
      std::erase(labels, "<td>");
    }
    labels.insert(labels.begin(), "sos");
    labels.emplace_back("eos");
  }
}

void readRanges(const Node& root, passes::ShapeRanges& ranges) {
  const Node backends = at(root, {"Hpi", "backend_configs"});
  for (const Node& shapes : {at(backends, {"tensorrt", "dynamic_shapes"}),
                             at(backends, {"paddle_infer", "trt_dynamic_shapes"})}) {
    if (!shapes.IsMap() || shapes.size() > kMaxItems) continue;
    for (const auto& entry : shapes) {
      const auto name = entry.first.as<std::string>();
      const auto three = itemsOf<Node>(entry.second);
      const auto contents = itemsOf<Node>(
          at(backends, {"paddle_infer", "trt_dynamic_shape_input_data", name.c_str()}));
      if (three.size() != 3) throw YAML::Exception(entry.second.Mark(), "a range is not 3 shapes");
      for (size_t i = 0; i < 3; ++i) {
        ranges[name].shapes[i] = itemsOf<int64_t>(three[i]);
        if (contents.size() == 3) ranges[name].values[i] = itemsOf<double>(contents[i]);
      }
    }
  }
}

}  // namespace

Config parseConfig(const std::string& text, const std::string& file, Warnings& warnings) {
  Config config;
  try {
    const Node root = YAML::Load(text);
    readSteps(root, Steps(config, file, warnings));
    readLabels(root, config);
    readRanges(root, config.ranges);
  } catch (const YAML::Exception& error) {
    throw badInput("{} is damaged{}: {}", file,
                   error.mark.is_null() ? "" : fmt::format(" at line {}", error.mark.line + 1),
                   error.msg)
        .hint("mend it, or move it away: the model converts without it");
  }
  return config;
}

}  // namespace graft::paddle
