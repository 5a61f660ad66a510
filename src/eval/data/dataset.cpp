#include "eval/data/dataset.h"

#include <algorithm>

#include "support/text.h"

namespace graft::eval {

std::vector<int64_t> Dataset::labelCounts() const {
  std::vector<int64_t> counts(classes.size());
  for (const Picture& picture : pictures) {
    for (const Object& label : picture.labels) {
      counts[label.classIndex] += label.crowd || label.difficult ? 0 : 1;
    }
  }
  return counts;
}

Objects Dataset::labelsInPixels(const Picture& picture, int width, int height) const {
  Objects labels = picture.labels;
  if (!fractions) return labels;
  const auto scale = [&](std::span<double> numbers, size_t step) {
    for (size_t i = 0; i + 1 < numbers.size(); i += step) {
      numbers[i] *= width;
      numbers[i + 1] *= height;
    }
  };
  for (Object& label : labels) {
    scale(label.box, 2);
    if (label.outline == nullptr) continue;
    Outline outline = *label.outline;
    for (Polygon& polygon : outline.polygons) scale(polygon, 2);
    scale(outline.keypoints, 3);
    label.outline = std::make_shared<Outline>(std::move(outline));
  }
  return labels;
}

void Dataset::keepClasses(std::span<const std::string> names) {
  if (names.empty()) return;
  std::vector<bool> kept(classes.size());
  for (const std::string& name : names) {
    const auto found = std::ranges::find(classes, lowerCase(trim(name)),
                                         [](const DataClass& one) { return lowerCase(one.name); });
    if (found == classes.end()) {
      throw badInput("--classes has '{}', and the data has no such class", name);
    }
    kept[found - classes.begin()] = true;
  }
  for (Picture& picture : pictures) {
    std::erase_if(picture.labels, [&](const Object& label) { return !kept[label.classIndex]; });
  }
  if (classifies()) std::erase_if(pictures, [](const Picture& one) { return one.labels.empty(); });
}

}  // namespace graft::eval
