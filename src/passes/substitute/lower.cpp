#include "passes/substitute/lower.h"

namespace graft::passes {
namespace {

using graph::Builder;
using graph::Value;

// An inverted box gets no area, so that it overlaps nothing here either.
Values mmcvNms(Builder& build, const NodeContext& context) {
  Value* given = context.wide(build, 0);
  Value* low = build.slice(given, 1, 0, 2);
  Value* high = build.plus(build.slice(given, 1, 2, 4), context.real("offset", 0));
  Value* boxes = build.concat({low, build.op("Max", {low, high})}, 1);
  const float iou = std::min(context.real("iou_threshold", 0), 1.0F);
  Value* rows = build.op(
      "NonMaxSuppression",
      {build.unsqueeze(boxes, 0), build.unsqueeze(build.unsqueeze(context.wide(build, 1), 0), 0),
       build.dim(boxes, 0), build.constant(Tensor::of<float>({1}, {iou}))});
  return {build.gather(rows, build.intScalar(2), 1)};
}

Values fusedNms(Builder& build, const NodeContext& context) {
  Values inputs = {context.wide(build, 0), context.wide(build, 1)};
  for (size_t i = 2; i < context.node.inputs().size(); ++i) {
    inputs.push_back(context.node.inputs()[i]);
  }
  return {
      build.op("NonMaxSuppression", inputs,
               {graph::intAttribute("center_point_box", context.integer("center_point_box", 0))})};
}

}  // namespace

Value* orFarOff(Builder& build, Value* coordinates, float limit) {
  Value* far = build.floatScalar(limit);
  return build.where(build.less(build.op("Abs", {coordinates}), far), coordinates, far);
}

const Rules& loweringRules() {
  static const Rules rules = [] {
    Rules all = {{"NonMaxSuppression", {"mmcv"}, "`NonMaxSuppression`", always(11), mmcvNms},
                 {"NonMaxSuppression", {"ai.graft"}, "`NonMaxSuppression`", always(10), fusedNms}};
    addRoiLowerings(all);
    addDeformLowerings(all);
    addSamplingLowerings(all);
    addTensorLowerings(all);
    return all;
  }();
  return rules;
}

}  // namespace graft::passes
