// Deformable convolution as the standard DeformConv, or as GridSample and MatMul.
#include "passes/substitute/deform_node.h"
#include "passes/substitute/lower.h"

namespace graft::passes {
namespace {

using graph::Builder;
using graph::Value;

constexpr int64_t kWithDeformConv = 19;
constexpr int64_t kWithGridSample = 16;

// One coordinate of the grid, as [B·D,kh,kw,h,w,1]. `moves` is [B·D,kh,kw,2,h,w].
Value* coordinate(Builder& build, const DeformNode& conv, Value* x, Value* moves, int64_t axis) {
  const auto along = [&](int64_t source, int64_t step, size_t rank) {
    Shape shape(rank, 1);
    shape[0] = -1;
    return build.reshape(ramp(build, build.dim(moves, source), static_cast<float>(step)), shape);
  };
  Value* still = build.add(along(1 + axis, conv.dilations[axis], 4 - axis),
                           along(4 + axis, conv.strides[axis], 2 - axis));
  Value* centre = build.add(build.gather(moves, build.intScalar(axis), 3),
                            build.plus(still, 0.5F - static_cast<float>(conv.pads[axis])));
  Value* half = build.times(build.cast(build.dim(x, 2 + axis), ElementType::kFloat), 0.5F);
  return build.unsqueeze(build.plus(build.div(centre, half), -1), 5);
}

Values expand(Builder& build, const NodeContext& context) {
  const DeformNode conv(context);
  Values in = conv.inputs(build, context);
  in.resize(5);
  const auto [x, w, offsets, bias, mask] = std::tie(in[0], in[1], in[2], in[3], in[4]);
  const auto dim = [&](Value* value, int64_t axis) { return build.dim(value, axis); };
  Value* groups = build.ints({conv.groups});
  Value* maps = build.mul(dim(x, 0), build.ints({conv.offsetGroups}));
  Value* taps = build.mul(dim(w, 2), dim(w, 3));
  Value* points = build.mul(dim(offsets, 2), dim(offsets, 3));
  Value* two = build.ints({2});

  Value* moves =
      shaped(build, offsets, {maps, dim(w, 2), dim(w, 3), two, dim(offsets, 2), dim(offsets, 3)});
  Value* grid =
      build.concat({coordinate(build, conv, x, moves, 1), coordinate(build, conv, x, moves, 0)}, 5);
  Value* channels = build.div(dim(x, 1), build.ints({conv.offsetGroups}));
  Value* samples = sampleBilinear(build, shaped(build, x, {maps, channels, dim(x, 2), dim(x, 3)}),
                                  shaped(build, grid, {maps, taps, points, two}));
  if (mask != nullptr) {
    samples = build.mul(samples, shaped(build, mask, {maps, build.ints({1}), taps, points}));
  }
  Value* depth = build.mul(dim(w, 1), taps);
  Value* y = build.op("MatMul", {shaped(build, w, {groups, build.div(dim(w, 0), groups), depth}),
                                 shaped(build, samples, {dim(x, 0), groups, depth, points})});
  y = shaped(build, y, {dim(x, 0), dim(w, 0), dim(offsets, 2), dim(offsets, 3)});
  if (bias != nullptr) y = build.add(y, build.reshape(bias, {-1, 1, 1}));
  return {context.narrow(build, y)};
}

Verdict check(const NodeContext& context) {
  const bool older = context.info.askedOpset > 0 && context.info.askedOpset < kWithDeformConv;
  return {older ? kWithGridSample : kWithDeformConv, DeformNode(context).fault()};
}

Values writeDeformConv(Builder& build, const NodeContext& context) {
  if (build.opset() < kWithDeformConv) return expand(build, context);
  const DeformNode conv(context);
  Values inputs = conv.inputs(build, context);
  inputs[2] = orFarOff(build, inputs[2], 0x1p25F);  // no side of a map is as long
  return {context.narrow(build, build.op("DeformConv", inputs, conv.attributes()))};
}

}  // namespace

const Rules& deformConvExpansion() {
  static const Rules rules = {{"DeformConv", {""}, "", check, expand}};
  return rules;
}

void addDeformLowerings(Rules& rules) {
  constexpr const char* kForm = "`DeformConv`; with `--opset` 16 to 18, `GridSample` and `MatMul`";
  rules.push_back({"MMCVDeformConv2d", {"mmdeploy", "mmcv"}, kForm, check, writeDeformConv});
  rules.push_back(
      {"MMCVModulatedDeformConv2d", {"mmdeploy", "mmcv"}, kForm, check, writeDeformConv});
  rules.push_back({"ModulatedDeformConv2d", {"", "TRT"}, kForm, check, writeDeformConv});
  rules.push_back({"DeformConv", {"ai.graft"}, kForm, check, writeDeformConv});
}

}  // namespace graft::passes
