#include "detect/anchors.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <filesystem>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::detect {
namespace {

constexpr uint64_t kMaxAnchorFileBytes = uint64_t{1} << 20;

std::string numbersOf(const std::string& fileOrList) {
  if (fileOrList == "yolov5" || fileOrList == "yolov7-tiny") {
    return "10,13 16,30 33,23  30,61 62,45 59,119  116,90 156,198 373,326";
  }
  if (fileOrList == "yolov7") {
    return "12,16 19,36 40,28  36,75 76,55 72,146  142,110 192,243 459,401";
  }
  if (fileOrList.find_first_not_of("0123456789.,;x[]() \t") == std::string::npos) return fileOrList;
  std::string text = textOf(readFile(fileOrList, kMaxAnchorFileBytes));
  if (text.find("anchors") == std::string::npos) return text;
  try {
    const YAML::Node root = YAML::Load(text);
    if (!root.IsMap() || !root["anchors"]) throw badInput("{} has no `anchors`", fileOrList);
    YAML::Emitter flow;
    flow << YAML::Flow << root["anchors"].as<std::vector<std::vector<float>>>();
    return flow.c_str();
  } catch (const YAML::Exception& error) {
    throw badInput("the anchors in {} are not a list for each level: line {}: {}", fileOrList,
                   error.mark.line + 1, error.msg);
  }
}

}  // namespace

std::vector<float> readAnchors(const std::string& fileOrList) {
  const std::vector<double> numbers = numbersIn(numbersOf(fileOrList));
  if (numbers.empty() || numbers.size() % 2 != 0 ||
      !std::ranges::all_of(numbers, [](double side) { return side > 0 && side < 1e6; })) {
    throw badInput("--anchors is '{}', which gives {} numbers", fileOrList, numbers.size())
        .expected("pairs of a width and a height above 0");
  }
  return {numbers.begin(), numbers.end()};
}

}  // namespace graft::detect
