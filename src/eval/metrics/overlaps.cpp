#include "eval/metrics/overlaps.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "detect/rows.h"
#include "eval/metrics/polygons.h"
#include "eval/metrics/rle.h"

namespace graft::eval {
namespace {

// How far COCO's annotators differ on each of a person's keypoints.
constexpr std::array kPersonSigmas = {0.026, 0.025, 0.025, 0.035, 0.035, 0.079, 0.079, 0.072, 0.072,
                                      0.062, 0.062, 0.107, 0.107, 0.087, 0.087, 0.089, 0.089};
// The part of its box that a body covers, as Ultralytics takes it for labels without an area.
constexpr double kBodyShare = 0.53;

double areaOf(const Box& box) { return box[2] * box[3]; }

// A crowd holds many objects, so there the prediction need only lie inside.
double shareOfUnion(double shared, double prediction, double label, bool crowd) {
  return shared > 0 ? shared / (crowd ? prediction : prediction + label - shared) : 0;
}

double boxOverlap(const Box& prediction, const Object& label) {
  const auto along = [&](size_t axis) {
    return std::max(0.0, std::min(prediction[axis] + prediction[axis + 2],
                                  label.box[axis] + label.box[axis + 2]) -
                             std::max(prediction[axis], label.box[axis]));
  };
  return shareOfUnion(along(0) * along(1), areaOf(prediction), areaOf(label.box), label.crowd);
}

std::span<const double> keypointsOf(const Object& object) {
  return object.outline == nullptr ? std::span<const double>() : object.outline->keypoints;
}

bool showsKeypoints(const Object& label) {
  const std::span<const double> points = keypointsOf(label);
  for (size_t i = 2; i < points.size(); i += 3) {
    if (points[i] > 0) return true;
  }
  return false;
}

// An upright box among turned ones is a rectangle like any other.
detect::Row orientedRow(const Object& object) {
  const auto [left, top, width, height] = object.box;
  const Outline plain{
      .polygons = {{left, top, left + width, top, left + width, top + height, left, top + height}}};
  const Outline* outline = object.outline.get();
  if (outline == nullptr || (!outline->rotated && outline->polygons.empty())) outline = &plain;
  const RotatedBox box =
      outline->rotated ? *outline->rotated : smallestRectangle(outline->polygons);
  return {.box = {box.x, box.y, box.width, box.height}, .extras = {box.angle}};
}

}  // namespace

bool isIgnored(Measure measure, const Object& label) {
  return label.crowd || label.difficult ||
         (measure == Measure::kKeypoints && !showsKeypoints(label));
}

Overlaps::Overlaps(Measure measure, const Scene& scene, std::span<const Object* const> labels,
                   std::span<const Object* const> predictions)
    : measure_(measure),
      labels_(labels),
      predictions_(predictions),
      values_(labels.size() * predictions.size()) {
  if (measure == Measure::kMask) {
    compareMasks(scene);
  } else if (measure == Measure::kOriented) {
    compareOriented();
  } else if (measure == Measure::kKeypoints) {
    fill([&](size_t row, size_t label) {
      return keypointSimilarity(*predictions[row], label, scene.sigmas);
    });
  } else {
    fill([&](size_t row, size_t label) {
      return boxOverlap(predictions[row]->box, *labels[label]);
    });
  }
}

double Overlaps::labelArea(size_t index) const {
  const Object& label = *labels_[index];
  if (label.area) return *label.area;
  if (!areas_.empty()) return areas_[index];
  return areaOf(label.box) * (measure_ == Measure::kKeypoints ? kBodyShare : 1);
}

double Overlaps::predictionArea(size_t index) const {
  if (!areas_.empty()) return areas_[labels_.size() + index];
  const Object& prediction = *predictions_[index];
  return areaOf(measure_ == Measure::kKeypoints ? boundsOf(keypointsOf(prediction), 3)
                                                : prediction.box);
}

void Overlaps::compareMasks(const Scene& scene) {
  const Outline none;
  std::vector<Region> regions;
  for (const auto& list : {labels_, predictions_}) {
    for (const Object* object : list) {
      const Outline& outline = object->outline == nullptr ? none : *object->outline;
      areas_.push_back(regions.emplace_back(outline, scene.width, scene.height).area());
    }
  }
  fill([&](size_t row, size_t label) {
    const Region& found = regions[labels_.size() + row];
    return shareOfUnion(found.sharedWith(regions[label]), found.area(), regions[label].area(),
                        labels_[label]->crowd);
  });
}

void Overlaps::compareOriented() {
  std::vector<detect::Row> rows;
  for (const auto& list : {labels_, predictions_}) {
    for (const Object* object : list) {
      const detect::Row& row = rows.emplace_back(orientedRow(*object));
      areas_.push_back(static_cast<double>(row.box[2]) * row.box[3]);
    }
  }
  fill([&](size_t row, size_t label) {
    const double overlap =
        detect::overlapOf(rows[label], rows[labels_.size() + row], /*rotated=*/true);
    return overlap > 0 ? overlap : 0;  // not NaN
  });
}

// For a label without keypoints, the distances are those to a box three times the size of its own.
double Overlaps::keypointSimilarity(const Object& prediction, size_t label,
                                    std::span<const double> sigmas) const {
  const std::span<const double> found = keypointsOf(prediction);
  const std::span<const double> truth = keypointsOf(*labels_[label]);
  const Box& box = labels_[label]->box;
  const bool shown = showsKeypoints(*labels_[label]);
  const size_t count = found.size() / 3;
  if (sigmas.empty() && count == kPersonSigmas.size()) sigmas = kPersonSigmas;
  double sum = 0;
  int compared = 0;
  for (size_t i = 0; i < count; ++i) {
    if (shown && !(truth[3 * i + 2] > 0)) continue;
    const auto distance = [&](size_t axis) {
      const double at = found[3 * i + axis];
      if (shown) return at - truth[3 * i + axis];
      return std::max({0.0, box[axis] - box[axis + 2] - at, at - box[axis] - 2 * box[axis + 2]});
    };
    const double sigma = sigmas.empty() ? 1 / static_cast<double>(count) : sigmas[i];
    sum += std::exp(-(distance(0) * distance(0) + distance(1) * distance(1)) /
                    (8 * sigma * sigma * (labelArea(label) + DBL_EPSILON)));
    ++compared;
  }
  return sum / compared;
}

}  // namespace graft::eval
