#include "paddle/read/config_file.h"

#include <algorithm>

#include "paddle/read/preprocess_steps.h"

namespace graft::paddle {
namespace {

using yaml::at;
using yaml::itemsOf;
using YAML::Node;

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

void readTextBoxRules(const Node& after, Config& config) {
  if (at(after, {"name"}).as<std::string>("") != "DBPostProcess") return;
  passes::TextBoxRules& rules = config.textBoxes.emplace();
  for (const auto& [key, value] : {std::pair("thresh", &rules.threshold),
                                   {"box_thresh", &rules.boxThreshold},
                                   {"unclip_ratio", &rules.unclipRatio}}) {
    if (!at(after, {key}).IsNull()) *value = at(after, {key}).as<float>();
  }
  if (!rules.isValid()) throw YAML::Exception(after.Mark(), "a threshold is out of range");
}

void readRanges(const Node& root, passes::ShapeRanges& ranges) {
  const Node backends = at(root, {"Hpi", "backend_configs"});
  for (const Node& shapes : {at(backends, {"tensorrt", "dynamic_shapes"}),
                             at(backends, {"paddle_infer", "trt_dynamic_shapes"})}) {
    if (!shapes.IsMap() || shapes.size() > yaml::kMaxItems) continue;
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
    readPreprocess(root, file, config, warnings);
    readLabels(root, config);
    readTextBoxRules(at(root, {"PostProcess"}), config);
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
