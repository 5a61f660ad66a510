#include "eval/known_classes.h"

#include <algorithm>

#include "support/text.h"

namespace graft::eval {
namespace {

// By category id, which has gaps.
constexpr std::string_view kCocoById =
    ",person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,"
    "stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,"
    "backpack,umbrella,,,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,"
    "baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,cup,fork,"
    "knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,"
    "couch,potted plant,bed,,dining table,,,toilet,,tv,laptop,mouse,remote,keyboard,cell phone,"
    "microwave,oven,toaster,sink,refrigerator,,book,clock,vase,scissors,teddy bear,hair drier,"
    "toothbrush";

constexpr std::string_view kVoc =
    "aeroplane,bicycle,bird,boat,bottle,bus,car,cat,chair,cow,diningtable,dog,horse,motorbike,"
    "person,pottedplant,sheep,sofa,train,tvmonitor";

// NOLINTNEXTLINE(modernize-avoid-c-arrays): its size is that of the file
constexpr char kImageNetText[] = {
#include "imagenet_classes.inc"
};

detect::Names namesIn(std::string_view text, char separator) {
  const std::vector<std::string_view> parts = splitAt(trim(text), separator);
  return {parts.begin(), parts.end()};
}

detect::Names withBackground(detect::Names names) {
  names.insert(names.begin(), "");
  return names;
}

detect::Names withoutGaps(detect::Names names) {
  std::erase(names, "");
  return names;
}

}  // namespace

const detect::Names& cocoClassesById() {
  static const detect::Names kNames = namesIn(kCocoById, ',');
  return kNames;
}

const detect::Names& imageNetClasses() {
  static const detect::Names kNames = namesIn({kImageNetText, sizeof(kImageNetText)}, '\n');
  return kNames;
}

std::span<const KnownClasses> knownClasses() {
  static const std::vector<KnownClasses> kAll = {
      {"COCO's 80 classes", withoutGaps(cocoClassesById())},
      {"COCO's category ids", cocoClassesById()},
      {"VOC's 20 classes", namesIn(kVoc, ',')},
      {"VOC's classes after a background", withBackground(namesIn(kVoc, ','))},
      {"ImageNet's 1,000 classes", imageNetClasses()},
      {"ImageNet's classes after a background", withBackground(imageNetClasses())},
  };
  return kAll;
}

}  // namespace graft::eval
