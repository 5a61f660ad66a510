// PaddleOCR's label files: on each line a picture, a tab, and its boxes as JSON or its one text.
#include <nlohmann/json.hpp>

#include "eval/data/readers.h"
#include "eval/text/labels.h"
#include "image/folders.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::eval {
namespace {

std::vector<TextLabel> boxesFromJson(std::string_view text, const std::string& place) try {
  const auto limitDepth = [&](int depth, auto&&...) {
    if (depth > 8) throw badInput("{}: the JSON nests too deeply", place);
    return true;
  };
  std::vector<TextLabel> labels;
  for (const nlohmann::json& box : nlohmann::json::parse(text, limitDepth)) {
    TextLabel& label = labels.emplace_back(box.at("points").get<std::vector<image::Corner>>(),
                                           box.at("transcription").get<std::string>());
    label.ignored = label.text == "###" || box.value("difficult", false);
    label.place = place;
    if (label.polygon.size() < 3) {
      throw badInput("{}: a box has {} points", place, label.polygon.size()).expected("3 or more");
    }
  }
  return labels;
} catch (const nlohmann::json::exception& error) {
  throw badInput("{}: {}", place, error.what())
      .expected(R"([{"transcription": TEXT, "points": [[X, Y], ...]}, ...])");
}

// PPOCRLabel starts each path with the name of the folder that the file is in.
std::filesystem::path listedPicture(const std::filesystem::path& name,
                                    const std::filesystem::path& folder, const std::string& place) {
  for (const auto& file : {folder / name, parentOf(folder) / name, folder / name.filename()}) {
    if (std::error_code ignored; std::filesystem::is_regular_file(file, ignored)) return file;
  }
  throw badInput("{}: there is no picture {}", place, (folder / name).string())
      .hint("--images gives the folder that the paths start from");
}

}  // namespace

TextDataset readPaddleOcrLabels(const std::filesystem::path& file,
                                const std::filesystem::path& images) {
  TextDataset dataset{.format = "paddleocr"};
  const std::string text = readText(file, kLargestLabelFile);
  const std::filesystem::path folder = images.empty() ? parentOf(file) : images;
  bool mayBeTitle = true;
  for (size_t line = 0; const std::string_view row : linesOf(text)) {
    const std::string place = fmt::format("{}, line {}", file.string(), ++line);
    if (row.empty()) continue;
    const size_t tab = std::min(row.find('\t'), row.size());
    const std::filesystem::path name = portablePath(std::string(trim(row.substr(0, tab))));
    if (std::exchange(mayBeTitle, false) && !image::isPictureName(name)) continue;
    if (!image::isPictureName(name)) {
      throw badInput("{}: the row does not start with a picture and a tab", place)
          .hint("for ICDAR's labels, give --data their folder");
    }
    const std::string_view rest = trim(row.substr(tab));
    const bool hasBoxes = rest.starts_with('[') &&
                          (trim(rest.substr(1)).starts_with('{') || trim(rest.substr(1)) == "]");
    if (dataset.pictures.empty()) dataset.isCropped = !hasBoxes;
    dataset.pictures.push_back(
        {listedPicture(name, folder, place),
         dataset.isCropped ? std::vector<TextLabel>{{.text = std::string(rest), .place = place}}
                           : boxesFromJson(rest, place)});
  }
  return dataset;
}

}  // namespace graft::eval
