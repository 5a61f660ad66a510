// Conditions on resizing, and on sampling a map at coordinates.
#include <cmath>
#include <numeric>

#include "compile/tensorrt/conditions/common.h"

namespace graft::compiler::conditions {
namespace {

std::string coordinatesOf(const Node& node) {
  return textOf(node, "coordinate_transformation_mode", "half_pixel");
}

// Whether it interpolates along an axis before those that TensorRT can. Sizes that are computed
// are taken from the example.
bool resizesEarlyAxes(const Node& node, const ValueInfo& info) {
  const std::string mode = textOf(node, "mode", "nearest");
  const int64_t last = mode == "cubic" ? 2 : 3;
  const Shape* before = info.example().find(node.input(0));
  const Shape* after = info.example().find(node.output());
  return mode != "nearest" && before != nullptr && after != nullptr && std::ssize(*before) > last &&
         before->size() == after->size() &&
         !std::equal(before->begin(), before->end() - last, after->begin());
}

bool lacksCoordinates(const Node& node, const ValueInfo&) {
  const std::string mode = coordinatesOf(node);
  return mode == "half_pixel_symmetric" || mode == "tf_crop_and_resize";
}

// The parser takes that mode for half_pixel rounded up, which it is only for the nearest pixel.
bool misreadsOldCoordinates(const Node& node, const ValueInfo& info) {
  return coordinatesOf(node) == "tf_half_pixel_for_nn" &&
         (textDiffers("mode", "nearest")(node, info) || node.optionalInput(3) != nullptr ||
          textDiffers("nearest_mode", "round_prefer_floor")(node, info));
}

// Rounding (x + 0.5) / scale down is rounding half_pixel's coordinate to the nearest, ties up.
bool asHalfPixel(const Edit& edit) {
  const std::string rounding = textOf(edit.node, "nearest_mode", "round_prefer_floor");
  if (textDiffers("mode", "nearest")(edit.node, edit.info) ||
      (rounding != "floor" && rounding != "round_prefer_floor")) {
    return false;
  }
  edit.remove("coordinate_transformation_mode");
  return edit.set(
      graph::stringAttribute("nearest_mode", rounding == "floor" ? "round_prefer_ceil" : "ceil"));
}

// ONNX divides a coordinate by the scale, and TensorRT can take the ratio of the lengths for it.
bool roundsALength(const Node& node, const ValueInfo& info) {
  const auto scales = floatsOf(node, node.is("Resize") && info.model().opset() >= 11 ? 2 : 1);
  const Shape* shape = info.example().find(node.input(0));
  if (!scales || shape == nullptr || scales->size() != shape->size() ||
      coordinatesOf(node) == "align_corners") {
    return false;
  }
  return !std::ranges::equal(*shape, *scales, [](int64_t size, float scale) {
    const float length = static_cast<float>(size) * scale;
    return length == std::floor(length);
  });
}

bool resizeAllAxes(const Edit& edit) {
  graph::Builder& build = edit.build;
  const int64_t rank = edit.rank();
  if (rank < 0 || textDiffers("keep_aspect_ratio_policy", "stretch")(edit.node, edit.info) ||
      lacksCoordinates(edit.node, edit.info)) {
    return false;
  }
  const Ints axes = intsOf(edit.node, "axes");
  Ints places(rank);
  std::iota(places.begin(), places.end(), 0);
  for (int64_t i = 0; i < std::ssize(axes); ++i) places.at(axisOf(axes[i], rank)) = rank + i;
  const size_t given = edit.node.optionalInput(3) != nullptr ? 3 : 2;
  if (const auto scales = given == 2 ? floatsOf(edit.node, 2) : std::nullopt) {
    std::vector<float> all;
    for (const int64_t place : places) all.push_back(place < rank ? 1 : scales->at(place - rank));
    edit.setInput(2, build.constant(Tensor::of<float>({rank}, all)));
  } else {
    Value* same = given == 3 ? build.op("Shape", {edit.input()})
                             : build.constant(Tensor::of<float>({rank}, std::vector(rank, 1.0F)));
    edit.setInput(given,
                  build.gather(build.concat({same, edit.input(given)}, 0), build.ints(places)));
  }
  return edit.remove("axes");
}

void addResizing(Table& table) {
  table.push_back({"resize-axes",
                   {"Resize", "Upsample"},
                   {},
                   {"TensorRT resizes the last 3 axes linearly, and the last 2 cubically",
                    "transpose them there"},
                   resizesEarlyAxes});
  table.push_back({"resize-coordinates",
                   {"Resize"},
                   {},
                   {"TensorRT lacks its coordinate_transformation_mode"},
                   lacksCoordinates});
  table.push_back({"resize-old-coordinates",
                   {"Resize"},
                   {},
                   {"TensorRT has tf_half_pixel_for_nn only for the nearest pixel, by scales"},
                   misreadsOldCoordinates,
                   {"half_pixel, where another rounding finds the same pixel", asHalfPixel},
                   kMisread});
  table.push_back({"resize-antialias",
                   {"Resize"},
                   {},
                   {"TensorRT resizes without antialiasing", "export it with antialias=False"},
                   differs("antialias", 0)});
  table.push_back({"resize-aspect",
                   {"Resize"},
                   {},
                   {"TensorRT does not keep the aspect ratio itself", "compute the sizes"},
                   textDiffers("keep_aspect_ratio_policy", "stretch")});
  table.push_back(
      {"resize-some-axes",
       {"Resize"},
       {},
       {"TensorRT needs scales or sizes for all axes", "leave out 'axes'"},
       [](const Node& node, const ValueInfo&) { return node.attribute("axes") != nullptr; },
       {"The other axes are filled in", resizeAllAxes}});
  table.push_back({"resize-fraction",
                   {"Resize", "Upsample"},
                   {},
                   {"a scale gives no integer length, and TensorRT may then sample elsewhere",
                    "export it with a size, or with recompute_scale_factor=True"},
                   roundsALength});
  table.push_back({"upsample-scales",
                   {"Upsample"},
                   {10},
                   {"TensorRT needs its scales stored in the model", "`graft convert --opset 13`"},
                   notStored(1)});
}

}  // namespace

void addSampling(Table& table) {
  addResizing(table);
  table.push_back({"four-axes",
                   {"DepthToSpace", "GridSample", "SpaceToDepth"},
                   {},
                   {"TensorRT has it only for tensors of 4 axes"},
                   rankOutside(4, 4)});
  table.push_back(
      {"grid-linear",
       {"GridSample"},
       {},
       {"TensorRT takes opset 20's mode 'linear' for 'nearest'"},
       [](const Node& node, const ValueInfo&) { return textOf(node, "mode") == "linear"; },
       {"The mode is left out, which means linear to both",
        [](const Edit& edit) { return edit.remove("mode"); }},
       kMisread});
  table.push_back(
      {"grid-cubic",
       {"GridSample"},
       {},
       {"TensorRT takes opset 20's mode 'cubic' for 'nearest'",
        "export the model with opset 19 or lower"},
       [](const Node& node, const ValueInfo&) { return textOf(node, "mode") == "cubic"; },
       {"The model goes to an opset that calls it 'bicubic'"},
       kMisread});
  table.push_back({"roi-samples",
                   {"RoiAlign"},
                   {},
                   {"its sampling_ratio is negative", "make it 0"},
                   [](const Node& node, const ValueInfo&) {
                     return node.intAttribute("sampling_ratio", 0) < 0;
                   }});
}

}  // namespace graft::compiler::conditions
