#include "eval/contender.h"

#include <algorithm>

namespace graft::eval {
namespace {

Object objectOf(Detection found, const Runnable& model) {
  const std::vector<int32_t>& classes = model.pairing.dataClasses;
  if (found.classId < 0 || found.classId >= std::ssize(classes)) {
    throw badInput(
        "the model gave the class {}, and only its classes 0 to {} are paired with the data's",
        found.classId, classes.size() - 1)
        .hint("give the names of all its classes with --names");
  }
  const int32_t paired = classes[found.classId];
  const auto [left, top, right, bottom] = found.box;
  Object object{
      .classIndex = paired == kUnpaired ? -1 - found.classId : paired,
      .score = found.score,
      .box = {left, top, static_cast<double>(right) - left, static_cast<double>(bottom) - top}};
  Outline outline{.mask = std::move(found.mask), .rotated = found.rotated};
  for (const auto& [x, y, score] : found.keypoints) {
    outline.keypoints.insert(outline.keypoints.end(), {x, y, score});
  }
  if (outline.mask || outline.rotated || !outline.keypoints.empty()) {
    object.outline = std::make_shared<Outline>(std::move(outline));
  }
  return object;
}

// What the labels have beyond their boxes.
struct LabelParts {
  explicit LabelParts(const Dataset& dataset) {
    for (const Picture& picture : dataset.pictures) {
      for (const Object& label : picture.labels) {
        const Outline* outline = label.outline.get();
        if (outline != nullptr && outline->hasPixels()) {
          ++outlined;
        } else if (!label.crowd && firstPlain.empty()) {
          firstPlain = picture.file;
        }
        if (outline != nullptr && !outline->keypoints.empty()) {
          keypoints.insert(std::ssize(outline->keypoints) / 3);
        }
      }
    }
  }

  size_t outlined = 0;
  /// A picture with a label that has no outline.
  std::string firstPlain;
  std::set<int64_t> keypoints;
};

void addMeasures(Contender& contender, bool boxes, int64_t keypoints, const Dataset& dataset,
                 Warnings& warnings) {
  const auto add = [&](Measure measure) {
    contender.tallies.emplace_back(measure, dataset.classes.size());
  };
  const Task task = contender.task;
  if (dataset.classifies() != (task == Task::kClassify)) {
    throw badInput("it is a {}, and the data is labelled for a {}",
                   dataset.classifies() ? "detector" : "classifier",
                   dataset.classifies() ? "classifier: a folder for each class" : "detector");
  }
  if (task == Task::kClassify) return add(Measure::kClass);
  const LabelParts parts(dataset);
  if (task == Task::kOriented) {
    if (parts.outlined > 0) return add(Measure::kOriented);
    throw badInput("it finds oriented boxes, and the labels have only upright ones")
        .expected("four corners for each object");
  }
  if (boxes) add(Measure::kBox);
  if (task == Task::kSegment && parts.firstPlain.empty()) {
    add(Measure::kMask);
  } else if (task == Task::kSegment) {
    warnings.push_back(fmt::format("its masks are not scored, since a label of {} has no outline",
                                   parts.firstPlain));
  }
  if (keypoints > 0 && parts.keypoints.empty()) {
    warnings.emplace_back("its keypoints are not scored, since the labels have none");
  } else if (keypoints > 0) {
    if (parts.keypoints != std::set{keypoints} ||
        (!dataset.sigmas.empty() && std::ssize(dataset.sigmas) != keypoints)) {
      throw badInput(
          "it has {} keypoints, and the labels have {}{}", keypoints,
          fmt::join(parts.keypoints, " or "),
          dataset.sigmas.empty() ? "" : fmt::format(", with {} sigmas", dataset.sigmas.size()));
    }
    add(Measure::kKeypoints);
  }
  if (contender.tallies.empty()) throw badInput("it has no boxes, and the labels lack what it has");
}

}  // namespace

std::vector<Objects> Runnable::predict(std::span<const predict::Prepared> pictures,
                                       std::vector<double>* seconds) const {
  std::vector<std::vector<Detection>> results(pictures.size());
  try {
    results = predictor->infer(predict::Cores::kOne, pictures, seconds);
  } catch (const predict::ImpossibleResults&) {
    if (!toleratesNonsense) throw;
  }
  std::vector<Objects> all;
  for (std::vector<Detection>& detections : results) {
    Objects& objects = all.emplace_back();
    for (Detection& found : detections) objects.push_back(objectOf(std::move(found), *this));
  }
  return all;
}

int64_t keypointCount(const detect::Head& head) {
  return head.extras.perKeypoint > 0 ? head.extras.count / head.extras.perKeypoint : 0;
}

Contender contenderFor(std::string title, Runnable model, const Dataset& dataset,
                       Warnings& warnings) {
  const detect::Head& head = model.predictor->head;
  Contender contender{std::move(title), head.extras.task, std::move(model)};
  addMeasures(contender, true, keypointCount(head), dataset, warnings);
  return contender;
}

Contender contenderFor(std::string title, StoredResults results, const Dataset& dataset,
                       Warnings& warnings) {
  Contender contender{std::move(title), results.keypoints > 0 ? Task::kPose : Task::kDetect};
  if (results.masks) contender.task = Task::kSegment;
  addMeasures(contender, results.boxes, results.keypoints, dataset, warnings);
  contender.results = std::make_shared<StoredResults>(std::move(results));
  return contender;
}

}  // namespace graft::eval
