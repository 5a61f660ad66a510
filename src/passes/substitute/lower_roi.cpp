// The upright RoIAlign ops as the standard RoiAlign.
#include <cmath>

#include "passes/substitute/lower.h"

namespace graft::passes {
namespace {

using graph::Builder;
using graph::intAttribute;
using graph::Value;
using enum ElementType;

constexpr int64_t kRoiOpset = 16;

struct Pooling {
  int64_t height, width, ratio;
  bool aligned;
  bool largest;

  static Pooling of(const NodeContext& context, int64_t size, int64_t ratio, bool aligned,
                    bool largest) {
    return {context.integer("output_height", size), context.integer("output_width", size),
            std::max<int64_t>(context.integer("sampling_ratio", ratio), 0), aligned, largest};
  }

  Value* standard(Builder& build, Value* map, Value* corners, Value* images, float scale) const {
    // A box that is not finite, or too large for its samples to be told apart, reads 0.
    Value* size = build.reduce("ReduceSum", build.op("Abs", {corners}), {1}, true);
    Value* nowhere = build.floatScalar(scale == 0 ? 0 : -8 / scale);
    corners =
        build.where(build.less(build.times(size, std::abs(scale)), build.floatScalar(0x1p26F)),
                    corners, nowhere);
    // So does an inverted one that has a negative number of samples, on which ORT fails.
    if (aligned && ratio == 0) {
      Value* sides = build.sub(build.slice(corners, 1, 2, 4), build.slice(corners, 1, 0, 2));
      Value* shortest = build.reduce("ReduceMin", build.times(sides, scale), {1}, true);
      corners = build.where(build.less(shortest, build.floatScalar(0)), nowhere, corners);
    }
    return build.op(
        "RoiAlign", {map, corners, images},
        {intAttribute("output_height", height), intAttribute("output_width", width),
         intAttribute("sampling_ratio", ratio), graph::floatAttribute("spatial_scale", scale),
         graph::stringAttribute("mode", largest ? "max" : "avg"),
         graph::stringAttribute("coordinate_transformation_mode",
                                aligned ? "half_pixel" : "output_half_pixel")});
  }

  // MMCV takes the largest whole sample, which the standard op does not. So each gets a bin.
  Value* mmcv(Builder& build, Value* map, Value* corners, Value* images, float scale) const {
    if (!largest) return standard(build, map, corners, images, scale);
    const Pooling fine{height * ratio, width * ratio, 1, aligned, false};
    return build.op("MaxPool", {fine.standard(build, map, corners, images, scale)},
                    {graph::intsAttribute("kernel_shape", {ratio, ratio}),
                     graph::intsAttribute("strides", {ratio, ratio})});
  }

  Verdict mmcvVerdict() const {
    if (!largest || ratio > 0) return {kRoiOpset};
    return {.refusal = "no standard op takes the largest of a varying number of samples"};
  }
};

Pooling singleLevel(const NodeContext& context) {
  return Pooling::of(context, 7, 0, context.integer("aligned", 1) != 0,
                     context.text("mode", "") == "max");
}

Pooling multiLevel(const NodeContext& context) {
  return Pooling::of(context, 7, 2, context.integer("aligned", 0) != 0,
                     context.integer("pool_mode", 1) == 0);
}

Value* imagesOf(Builder& build, Value* rois) {
  return build.cast(build.gather(rois, build.intScalar(0), 1), kInt64);
}

// An inverted side becomes 0.
Value* cornersOf(Builder& build, Value* low, Value* high) {
  return build.concat({low, build.op("Max", {low, high})}, 1);
}

Values mmcvRoiAlign(Builder& build, const NodeContext& context) {
  Value* rois = context.wide(build, 1);
  Value* corners = cornersOf(build, build.slice(rois, 1, 1, 3), build.slice(rois, 1, 3, 5));
  return {context.narrow(
      build, singleLevel(context).mmcv(build, context.wide(build, 0), corners,
                                       imagesOf(build, rois), context.real("spatial_scale", 1)))};
}

Value* levelsOfBoxes(Builder& build, const NodeContext& context, Value* sides, int64_t count) {
  Value* area = build.reduce("ReduceProd", sides, {1}, true);
  Value* size = build.plus(
      build.div(build.op("Sqrt", {area}), build.floatScalar(context.real("finest_scale", 56))),
      1e-6F);
  std::vector<float> bounds(static_cast<size_t>(count), NAN);  // nothing passes the last
  for (int level = 1; level < count; ++level) bounds[level - 1] = std::ldexp(1.0F, level);
  Value* passed =
      build.op("GreaterOrEqual", {size, build.constant(Tensor::of<float>({count}, bounds))});
  return build.reduce("ReduceSum", build.cast(passed, kInt64), {1}, false);
}

Values multiLevelRoiAlign(Builder& build, const NodeContext& context) {
  Value* rois = context.wide(build, 0);
  Value* low = build.slice(rois, 1, 1, 3);
  Value* high = build.slice(rois, 1, 3, 5);
  Value* sides = build.sub(high, low);
  const int64_t count = std::ssize(context.node.inputs()) - 1;
  Value* levels = levelsOfBoxes(build, context, sides, count);
  if (const float factor = context.real("roi_scale_factor", -1); factor > 0) {
    Value* centre = build.times(build.add(low, high), 0.5F);
    Value* half = build.times(build.plus(sides, 1), factor / 2);
    low = build.plus(build.sub(centre, half), 0.5F);
    high = build.plus(build.add(centre, half), -0.5F);
  }
  Value* corners = cornersOf(build, low, high);
  Value* images = imagesOf(build, rois);
  const std::vector<double> strides = context.numbers("featmap_strides");
  Values places;
  Values pooled;
  for (int64_t level = 0; level < count; ++level) {
    Value* own = build.op("NonZero", {build.op("Equal", {levels, build.intScalar(level)})});
    Value* place = places.emplace_back(build.squeeze(own, 0));
    pooled.push_back(multiLevel(context).mmcv(
        build, context.wide(build, 1 + level), build.gather(corners, place),
        build.gather(images, place), 1 / static_cast<float>(strides[level])));
  }
  Value* order = build.concat(places, 0);
  Value* back = build.op("ScatterElements", {order, order, build.iota(build.dim(order, 0))});
  return {context.narrow(build, build.gather(build.concat(pooled, 0), back))};
}

Verdict checkMultiLevel(const NodeContext& context) {
  const size_t inputs = context.node.inputs().size();
  if (inputs < 2 || context.numbers("featmap_strides").size() + 1 < inputs) {
    return {.refusal = "it lacks maps, or strides for them"};
  }
  return multiLevel(context).mmcvVerdict();
}

Values asStandard(Builder& build, const NodeContext& context, bool aligned, bool largest) {
  return {context.narrow(build, Pooling::of(context, 1, 0, aligned, largest)
                                    .standard(build, context.wide(build, 0), context.wide(build, 1),
                                              build.cast(context.input(2), kInt64),
                                              context.real("spatial_scale", 1)))};
}

}  // namespace

void addRoiLowerings(Rules& rules) {
  constexpr const char* kShift = "coordinate_transformation_mode";
  constexpr const char* kForm = "`RoiAlign`; for max, with `MaxPool` and a fixed `sampling_ratio`";
  rules.push_back({"MMCVRoiAlign",
                   {"mmdeploy", "mmcv"},
                   kForm,
                   [](const NodeContext& context) { return singleLevel(context).mmcvVerdict(); },
                   mmcvRoiAlign});
  rules.push_back(
      {"MMCVMultiLevelRoiAlign", {"mmdeploy"}, kForm, checkMultiLevel, multiLevelRoiAlign});
  rules.push_back({"ROIAlign_TRT",
                   {"", "TRT"},
                   "`RoiAlign`",
                   always(kRoiOpset),
                   [](Builder& build, const NodeContext& at) {
                     return asStandard(build, at, at.integer(kShift, 1) == 1,
                                       at.integer("mode", 1) == 0);
                   }});
  rules.push_back({"RoiAlign",
                   {"ai.graft"},
                   "`RoiAlign`",
                   always(kRoiOpset),
                   [](Builder& build, const NodeContext& at) {
                     return asStandard(build, at, at.text(kShift, "half_pixel") == "half_pixel",
                                       at.text("mode", "avg") == "max");
                   }});
}

}  // namespace graft::passes
