#include "graft/detector.h"

#include "c_api/images.h"
#include "c_api/status.h"
#include "c_api/values.h"

namespace graft::c_api {
namespace {

constexpr graft_detector_options kDetectorDefaults = {.confidence = -1};

DetectorOptions detectorOptions(const graft_detector_options* options) {
  const auto given = readOptions(options, kDetectorDefaults, "graft_detector_options");
  DetectorOptions result{.batch = given.batch,
                         .threads = given.threads,
                         .ort = optionalPath(given.ort),
                         .provider = providerOf(given.provider),
                         .preprocess = given.preprocess == nullptr ? "" : given.preprocess,
                         .tile = given.tile};
  if (given.confidence != kDetectorDefaults.confidence) result.confidence = given.confidence;
  return result;
}

graft_task taskOf(Task task) {
  switch (task) {
    case Task::kDetect:
      return GRAFT_TASK_DETECT;
    case Task::kSegment:
      return GRAFT_TASK_SEGMENT;
    case Task::kPose:
      return GRAFT_TASK_POSE;
    case Task::kOriented:
      return GRAFT_TASK_OBB;
    case Task::kClassify:
      return GRAFT_TASK_CLASSIFY;
    case Task::kSemantic:
      return GRAFT_TASK_SEMANTIC;
    case Task::kText:
    case Task::kRaw:
      break;
  }
  throw badInput("the model's task is '{}', which gives no detections", nameOf(task));
}

}  // namespace

// Its view points into the other members, so it is never copied or moved.
class StoredDetection {
 public:
  StoredDetection() = default;
  StoredDetection(const StoredDetection&) = delete;
  StoredDetection& operator=(const StoredDetection&) = delete;

  const graft_detection* view() const { return &view_; }

  void set(Detection detection) {
    found_ = std::move(detection);
    found_.name = validUtf8(found_.name);
    view_ = {.score = found_.score, .class_id = found_.classId, .name = found_.name.c_str()};
    std::ranges::copy(found_.box, view_.box);
    if (const auto& box = found_.rotated) {
      rotated_ = {box->x, box->y, box->width, box->height, box->angle};
      view_.rotated_box = &rotated_;
    }
    if (const auto& mask = found_.mask) {
      mask_ = {mask->runs.data(), static_cast<int32_t>(mask->runs.size()), mask->width,
               mask->height};
      view_.mask = &mask_;
    }
    if (!found_.alpha.empty()) view_.alpha = found_.alpha.data();
    for (const auto& [x, y, score] : found_.keypoints) keypoints_.push_back({x, y, score});
    if (!keypoints_.empty()) view_.keypoints = keypoints_.data();
    view_.keypoint_count = static_cast<int32_t>(keypoints_.size());
  }

 private:
  Detection found_{};
  graft_rotated_box rotated_{};
  graft_mask mask_{};
  std::vector<graft_keypoint> keypoints_;
  graft_detection view_{};
};

}  // namespace graft::c_api

using namespace graft::c_api;

struct graft_detector {
  graft::Detector detector;
  graft_task task = taskOf(detector.task());
  std::string preprocessing = validUtf8(detector.preprocessing());
  std::vector<std::string> warnings = validUtf8(detector.warnings());
};

struct graft_detections {
  explicit graft_detections(std::vector<graft::Detection> found) : items(found.size()) {
    for (size_t i = 0; i < found.size(); ++i) items[i].set(std::move(found[i]));
  }

  std::vector<StoredDetection> items;
};

void graft_detector_options_init(graft_detector_options* options, uint32_t size) {
  initOptions(options, size, kDetectorDefaults);
}

graft_status graft_detector_open(const char* model, const graft_detector_options* options,
                                 graft_detector** detector, graft_error** error) {
  return guarded(error, [&] {
    graft_detector*& result = cleared(detector, "detector");
    const std::filesystem::path file = requiredPath(model, "model");
    result = new graft_detector{graft::Detector(file, detectorOptions(options))};
  });
}

void graft_detector_free(graft_detector* detector) { delete detector; }

graft_task graft_detector_task(const graft_detector* detector) {
  return detector == nullptr ? 0 : detector->task;
}

const char* graft_detector_preprocessing(const graft_detector* detector) {
  return detector == nullptr ? nullptr : detector->preprocessing.c_str();
}

const char* graft_detector_warning(const graft_detector* detector, int32_t index) {
  return detector == nullptr ? nullptr : textAt(detector->warnings, index);
}

graft_status graft_detector_run(const graft_detector* detector, const graft_image* images,
                                int32_t count, graft_detections** results, graft_error** error) {
  return guarded(error, [&] {
    const ResultArray array(results, count);
    const graft::Detector& opened = required(detector, "detector").detector;
    const std::span<const graft_image> given = checkedImages(images, count);
    std::vector<graft::image::Image> copies(given.size());
    std::vector<graft::ImageView> views(given.size());
    std::ranges::transform(given, copies, views.begin(), asRgb);
    array.store(opened.detect(views));
  });
}

int32_t graft_detections_count(const graft_detections* detections) {
  return detections == nullptr ? 0 : static_cast<int32_t>(detections->items.size());
}

const graft_detection* graft_detections_get(const graft_detections* detections, int32_t index) {
  const auto* stored = detections == nullptr ? nullptr : elementAt(detections->items, index);
  return stored == nullptr ? nullptr : stored->view();
}

void graft_detections_free(graft_detections* detections) { delete detections; }
