#include "eval/results/coco_results.h"

#include <nlohmann/json.hpp>

#include "eval/known_classes.h"
#include "eval/metrics/rle.h"
#include "support/text.h"

namespace graft::eval {

// Other spellings of COCO's names are in use, so most of them will do.
CocoResultsFile::CocoResultsFile(const std::filesystem::path& file, int64_t classes,
                                 const detect::Names& names)
    : file_(file) {
  const detect::Names& byId = cocoClassesById();
  if (!names.empty()) classes = std::ssize(names);
  const bool hasGaps = classes == std::ssize(byId);
  int64_t known = 0;
  for (int64_t id = 0; id < std::ssize(byId); ++id) {
    if (byId[id].empty() && !hasGaps) continue;
    const size_t place = categories_.size();
    known += names.empty() || (place < names.size() && lowerCase(names[place]) == byId[id]) ? 1 : 0;
    categories_.push_back(id);
  }
  if (classes != std::ssize(categories_) || 2 * known < classes) categories_.clear();
  file_.write("[");
}

int64_t CocoResultsFile::categoryOf(int classId) const {
  return classId >= 0 && classId < std::ssize(categories_) ? categories_[classId] : classId + 1;
}

void CocoResultsFile::add(const std::string& stem, std::span<const Detection> detections) {
  using Json = nlohmann::ordered_json;
  const auto rounded = [](double value) { return std::round(value * 1000) / 1000; };
  int64_t number = 0;
  const Json id = parseInteger(stem, number) ? Json(number) : Json(stem);
  for (const Detection& one : detections) {
    const auto& [left, top, right, bottom] = one.box;
    Json entry = {
        {"image_id", id},
        {"category_id", categoryOf(one.classId)},
        {"bbox", {rounded(left), rounded(top), rounded(right - left), rounded(bottom - top)}},
        {"score", std::round(one.score * 1e6) / 1e6}};
    if (const auto& mask = one.mask) {
      entry["segmentation"] = {{"size", {mask->height, mask->width}},
                               {"counts", compressRuns(mask->runs)}};
    }
    for (const auto& [x, y, score] : one.keypoints) {
      for (const float value : {x, y, score}) entry["keypoints"].push_back(rounded(value));
    }
    if (const auto& box = one.rotated) {
      entry["rbox"] = {rounded(box->x), rounded(box->y), rounded(box->width), rounded(box->height),
                       box->angle};
    }
    file_.write(std::exchange(isEmpty_, false) ? "\n" : ",\n");
    file_.write(entry.dump(-1, ' ', true, Json::error_handler_t::replace));
  }
}

void CocoResultsFile::finish() {
  file_.write("\n]\n");
  file_.commit();
}

}  // namespace graft::eval
