#include "eval/data/coco_results.h"

#include <algorithm>
#include <fstream>

#include "eval/data/coco_json.h"
#include "support/files.h"

namespace graft::eval {

bool isResultsFile(const std::filesystem::path& file) {
  std::error_code ignored;
  if (extensionOf(file) != ".json" || !std::filesystem::is_regular_file(file, ignored)) {
    return false;
  }
  std::string start(256, '\0');
  std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
  const size_t first = start.find_first_of("[{");
  return first != std::string::npos && start[first] == '[';
}

StoredResults readResults(const std::filesystem::path& file, const Dataset& dataset) {
  if (dataset.format != "coco") {
    throw badInput("{} holds COCO results, whose ids mean something only with COCO annotations",
                   file.string())
        .hint("give the annotations' .json file to --data");
  }
  StoredResults results{std::vector<Objects>(dataset.pictures.size())};
  std::optional<int64_t> keypoints;
  auto picture = dataset.pictures.begin();
  const auto add = [&](simdjson::ondemand::object fields) {
    CocoEntry entry = readCocoEntry(fields);
    const CocoId& image = entry.image.value();
    const int64_t category = entry.category.value();
    if (!entry.hasScore) throw badInput("'score' is missing");
    if (picture->id != image) {
      picture = std::ranges::lower_bound(dataset.pictures, image, {}, &Picture::id);
    }
    if (picture == dataset.pictures.end() || picture->id != image) {
      throw badInput("the annotations have no image with the id {}", describe(image));
    }
    const auto found = std::ranges::lower_bound(dataset.classes, category, {}, &DataClass::id);
    if (found == dataset.classes.end() || found->id != category) {
      throw badInput("the category {} is out of range: the annotations have no such id", category);
    }
    const Outline* outline = entry.object.outline.get();
    const int64_t points = outline == nullptr ? 0 : std::ssize(outline->keypoints) / 3;
    const bool masked = outline != nullptr && outline->hasPixels();
    if (keypoints &&
        (points != *keypoints || masked != results.masks || entry.hasBox != results.boxes)) {
      throw badInput("it differs from the first result in having a box, a mask or keypoints");
    }
    keypoints = points;
    results.masks = masked;
    results.boxes = entry.hasBox;
    entry.object.classIndex = static_cast<int32_t>(found - dataset.classes.begin());
    results.objects[picture - dataset.pictures.begin()].push_back(std::move(entry.object));
  };
  CocoFile json(file);
  json.reading([&] { json.forEach(json.document().get_array(), "result", add); });
  results.keypoints = keypoints.value_or(0);
  results.masks = results.masks && keypoints;
  return results;
}

}  // namespace graft::eval
