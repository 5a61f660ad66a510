#include "passes/substitute/lower.h"

namespace graft::passes {
namespace {

using graph::Builder;
using graph::Value;

// An inverted box gets no area, so that it overlaps nothing here either.
Values mmcvNms(Builder& build, const Site& site) {
  Value* low = build.slice(site.input(0), 1, 0, 2);
  Value* high = build.plus(build.slice(site.input(0), 1, 2, 4), site.real("offset", 0));
  Value* boxes = build.concat({low, build.op("Max", {low, high})}, 1);
  const float iou = std::min(site.real("iou_threshold", 0), 1.0F);
  Value* rows =
      build.op("NonMaxSuppression",
               {build.unsqueeze(boxes, 0), build.unsqueeze(build.unsqueeze(site.input(1), 0), 0),
                build.dim(boxes, 0), build.constant(Tensor::of<float>({1}, {iou}))});
  return {build.gather(rows, build.intScalar(2), 1)};
}

Values fusedNms(Builder& build, const Site& site) {
  return {build.op("NonMaxSuppression", {site.node.inputs().begin(), site.node.inputs().end()},
                   {graph::intAttribute("center_point_box", site.integer("center_point_box", 0))})};
}

}  // namespace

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
