// The table of head kinds. Families are tried in its order.
#include <algorithm>

#include "detect/heads/families.h"

namespace graft {
namespace {

constexpr auto kTaskNames = std::to_array<std::string_view>(
    {"detect", "segment", "pose", "obb", "classify", "text", "semantic", "raw"});

}  // namespace

std::string_view nameOf(Task task) { return kTaskNames.at(static_cast<size_t>(task)); }

namespace detect {
namespace {

constexpr std::string_view kCentre = "centre and size";
constexpr std::string_view kCorners = "corners";
constexpr std::string_view kFractions = "corners, 0 to 1";
constexpr std::string_view kClass = "class";
constexpr std::string_view kProduct = "objectness x class";
constexpr std::string_view kFinal = "final";

std::vector<HeadKind> yoloKinds() {
  return {
      {.name = "yolov5",
       .aliases = {"yolov7"},
       .outputs = "[B,A,5+C]",
       .box = kCentre,
       .score = kProduct,
       .read = readSingle,
       .objectness = true},
      {.name = "yolov5-seg",
       .outputs = "[B,A,5+C+M], [B,M,h,w]",
       .box = kCentre,
       .score = kProduct,
       .read = readSingle,
       .task = Task::kSegment,
       .objectness = true},
      {.name = "yolov6",
       .outputs = "[B,A,5+C]",
       .box = kCentre,
       .score = kProduct,
       .read = readSingle,
       .objectness = true},
      {.name = "yolov8",
       .aliases = {"yolo11", "yolo12", "yolov11", "yolov12"},
       .outputs = "[B,4+C,A]",
       .box = kCentre,
       .score = kClass,
       .read = readSingle,
       .channelsFirst = true},
      {.name = "yolov8-seg",
       .aliases = {"yolo11-seg", "segment"},
       .outputs = "[B,4+C+M,A], [B,M,h,w]",
       .box = kCentre,
       .score = kClass,
       .read = readSingle,
       .task = Task::kSegment,
       .channelsFirst = true},
      {.name = "yolov8-pose",
       .aliases = {"yolo11-pose", "pose"},
       .outputs = "[B,4+C+P,A]",
       .box = kCentre,
       .score = kClass,
       .read = readSingle,
       .task = Task::kPose,
       .channelsFirst = true},
      {.name = "yolov8-obb",
       .aliases = {"yolo11-obb", "obb"},
       .outputs = "[B,4+C+1,A]",
       .box = "centre and size; angle last",
       .score = kClass,
       .read = readSingle,
       .task = Task::kOriented,
       .channelsFirst = true},
  };
}

std::vector<HeadKind> otherSingleKinds() {
  return {
      {.name = "yolox",
       .aliases = {"yolox-raw"},
       .outputs = "[B,A,5+C]",
       .box = "cell offset and log size",
       .score = kProduct,
       .preprocess = "yolox",
       .read = readSingle,
       .objectness = true,
       .gridCoded = true},
      {.name = "yolox-decoded",
       .outputs = "[B,A,5+C]",
       .box = kCentre,
       .score = kProduct,
       .preprocess = "yolox",
       .read = readSingle,
       .objectness = true},
      {.name = "centres",
       .outputs = "[B,A,4+C]",
       .box = kCentre,
       .score = kClass,
       .read = readSingle},
      {.name = "corners",
       .outputs = "[B,A,4+C]",
       .box = kCorners,
       .score = kClass,
       .read = readCorners,
       .decode = decodeQueries},
      {.name = "yolov8-corners",
       .outputs = "[B,4+C,A]",
       .box = kCorners,
       .score = kClass,
       .read = readCorners,
       .decode = decodeQueries,
       .channelsFirst = true},
      {.name = "rtdetr",
       .outputs = "[B,A,4+C]",
       .box = "centre and size, 0 to 1",
       .score = "class; no NMS needed",
       .preprocess = "stretch",
       .read = readQueries,
       .decode = decodeQueries,
       .normalised = true,
       .needsNoNms = true},
  };
}

std::vector<HeadKind> pairKinds() {
  constexpr std::string_view kBackground = "class; 0 is the background";
  return {
      {.name = "yolo-nas",
       .outputs = "[B,A,4], [B,A,C]",
       .box = kCorners,
       .score = kClass,
       .read = readPair,
       .decode = decodePair},
      {.name = "ppyoloe",
       .outputs = "[B,A,4], [B,C,A]",
       .box = kCorners,
       .score = kClass,
       .preprocess = "stretch",
       .read = readPair,
       .decode = decodePair,
       .channelsFirst = true},
      {.name = "yolov4",
       .outputs = "[B,A,1,4], [B,A,C]",
       .box = kFractions,
       .score = kClass,
       .preprocess = "stretch",
       .read = readPair,
       .decode = decodePair,
       .normalised = true},
      {.name = "ssd",
       .outputs = "[B,A,1+C], [B,A,4]",
       .box = kFractions,
       .score = kBackground,
       .preprocess = "ssd",
       .read = readPair,
       .decode = decodePair,
       .normalised = true,
       .background = true},
      {.name = "ssd-pixels",
       .outputs = "[B,A,1+C], [B,A,4]",
       .box = kCorners,
       .score = kBackground,
       .preprocess = "ssd",
       .read = readPair,
       .decode = decodePair,
       .background = true},
  };
}

std::vector<HeadKind> rawKinds() {
  constexpr std::string_view kBins = "distance bins";
  constexpr std::string_view kSplit = "per stride [B,hw,C], [B,hw,32]";
  return {
      {.name = "yolov5-raw",
       .aliases = {"yolov7-raw"},
       .outputs = "per stride [B,3,h,w,5+C] or [B,3x(5+C),h,w]",
       .box = "from `--anchors`",
       .score = kProduct,
       .read = readAnchorLevels,
       .decode = decodeAnchorLevels,
       .objectness = true},
      {.name = "yolov8-raw",
       .aliases = {"yolo11-raw"},
       .outputs = "per stride [B,64+C+extras,h,w]",
       .box = kBins,
       .score = kClass,
       .read = readBinLevels,
       .decode = decodeBinLevels,
       .channelsFirst = true},
      {.name = "nanodet",
       .outputs = kSplit,
       .box = kBins,
       .score = kClass,
       .preprocess = "nanodet",
       .read = readNanoDet,
       .decode = decodeNanoDet},
      {.name = "picodet",
       .outputs = kSplit,
       .box = kBins,
       .score = kClass,
       .preprocess = "imagenet",
       .read = readNanoDet,
       .decode = decodeNanoDet},
      {.name = "nanodet-plus",
       .outputs = "[B,A,C+32]",
       .box = kBins,
       .score = kClass,
       .preprocess = "nanodet",
       .read = readNanoDetPlus,
       .decode = decodeNanoDet},
      {.name = "fastestdet",
       .outputs = "[B,5+C,h,w]",
       .box = "cell offset and size",
       .score = "objectness^0.6 x class^0.4",
       .preprocess = "stretch-bgr",
       .read = readFastestDet,
       .decode = decodeFastestDet,
       .channelsFirst = true},
  };
}

std::vector<HeadKind> faceKinds() {
  constexpr std::string_view kOffset = "anchor offset and size";
  return {
      {.name = "blazeface",
       .outputs = "[B,896,1], [B,896,16], or each in two",
       .box = kOffset,
       .score = kClass,
       .preprocess = "signed",
       .read = readBlaze,
       .decode = decodeBlaze,
       .task = Task::kPose},
      {.name = "blazepalm",
       .outputs = "[B,A,1], [B,A,18]",
       .box = kOffset,
       .score = kClass,
       .preprocess = "palm",
       .read = readBlaze,
       .decode = decodeBlaze,
       .task = Task::kPose},
      {.name = "scrfd",
       .outputs = "per stride [B,2hw,1], [B,2hw,4], perhaps [B,2hw,10]",
       .box = "distances",
       .score = kClass,
       .preprocess = "scrfd",
       .read = readScrfd,
       .decode = decodeScrfd},
      {.name = "yunet",
       .outputs = "per stride twice [B,hw,1], [B,hw,4], [B,hw,10]",
       .box = "cell offset and log size",
       .score = "root of objectness x class",
       .preprocess = "yunet",
       .read = readYuNet,
       .decode = decodeYuNet},
      {.name = "retinaface",
       .outputs = "[B,A,4], [B,A,2], [B,A,10]; or [B,A,16]",
       .box = "anchor offset and log size",
       .score = "the second of two",
       .preprocess = "retinaface",
       .read = readRetinaFace,
       .decode = decodeRetinaFace,
       .task = Task::kPose},
  };
}

std::vector<HeadKind> queryKinds() {
  constexpr std::string_view kRelative = "centre and size, 0 to 1";
  constexpr std::string_view kSigmoid = "sigmoid of logits; no NMS needed";
  return {
      {.name = "detr",
       .outputs = "[B,A,C+1], [B,A,4]",
       .box = kRelative,
       .score = "softmax of logits; no NMS needed",
       .preprocess = "detr",
       .read = readDetr,
       .decode = decodeDetr,
       .normalised = true,
       .needsNoNms = true,
       .classesCompete = true},
      {.name = "detr-sigmoid",
       .aliases = {"conditional-detr", "deformable-detr", "d-fine"},
       .outputs = "[B,A,C], [B,A,4]",
       .box = kRelative,
       .score = kSigmoid,
       .preprocess = "",
       .read = readDetr,
       .decode = decodeDetr,
       .normalised = true,
       .needsNoNms = true},
      {.name = "rf-detr",
       .outputs = "[B,A,4], [B,A,C]",
       .box = kRelative,
       .score = kSigmoid,
       .preprocess = "rf-detr",
       .read = readDetr,
       .decode = decodeDetr,
       .normalised = true,
       .needsNoNms = true},
  };
}

std::vector<HeadKind> finalKinds() {
  return {
      {.name = "plugin",
       .outputs = "count, boxes, scores, classes",
       .box = kCorners,
       .score = kFinal,
       .read = readPluginRows,
       .rows = RowFormat::kPlugin},
      {.name = "rows",
       .aliases = {"yolov10", "yolo26", "end2end"},
       .outputs = "[B,K,6+extras]: box, score, class",
       .box = kCorners,
       .score = kFinal,
       .read = readPaddedRows,
       .rows = RowFormat::kPadded},
      {.name = "paddle",
       .outputs = "[rows,6]: class, score, box; count",
       .box = kCorners,
       .score = kFinal,
       .preprocess = "imagenet",
       .read = readRowList,
       .rows = RowFormat::kPaddle},
      {.name = "indexed",
       .outputs = "[rows,7]: image, box, class and score",
       .box = kCorners,
       .score = kFinal,
       .read = readRowList,
       .rows = RowFormat::kIndexed},
      {.name = "detr",
       .aliases = {"rtdetr-original", "mmdeploy"},
       .outputs = "`labels`, `boxes`, `scores`; or `dets`, `labels`",
       .box = kCorners,
       .score = kFinal,
       .preprocess = "stretch",
       .read = readApart,
       .rows = RowFormat::kApart},
      {.name = "classifier",
       .aliases = {"classify"},
       .outputs = "[B,C]",
       .box = "none",
       .score = "probabilities or logits",
       .preprocess = "",
       .read = readClassifier,
       .task = Task::kClassify,
       .rows = RowFormat::kClasses},
      {.name = "semantic",
       .aliases = {"matting"},
       .outputs = "[B,C,h,w] or [B,h,w,C]; or [B,h,w] of classes",
       .box = "none",
       .score = "probabilities or logits",
       .preprocess = "",
       .read = readSemantic,
       .task = Task::kSemantic,
       .rows = RowFormat::kMap},
  };
}

}  // namespace

std::span<const HeadKind> headKinds() {
  static const std::vector<HeadKind> kKinds = [] {
    std::vector<HeadKind> kinds;
    for (const auto& family : {yoloKinds(), otherSingleKinds(), queryKinds(), pairKinds(),
                               rawKinds(), faceKinds(), finalKinds()}) {
      kinds.insert(kinds.end(), family.begin(), family.end());
    }
    return kinds;
  }();
  return kKinds;
}

const HeadKind& headKindNamed(std::string_view name) {
  std::vector<std::string_view> choices;
  for (const HeadKind& kind : headKinds()) {
    if (kind.name == name || std::ranges::count(kind.aliases, name) > 0) return kind;
    choices.push_back(kind.name);
  }
  throw badInput("there is no head named '{}'", name)
      .expected(fmt::format("{}", fmt::join(choices, ", ")));
}

std::optional<Task> taskNamed(std::string_view name) {
  const auto* found = std::ranges::find(kTaskNames, name);
  // The later ones follow from a head's kind alone.
  if (found > &kTaskNames[static_cast<size_t>(Task::kClassify)]) return std::nullopt;
  return static_cast<Task>(found - kTaskNames.begin());
}

}  // namespace detect
}  // namespace graft
