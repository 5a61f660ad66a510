// Grid sampling and deformable attention as the standard GridSample.
#include <array>

#include "passes/substitute/lower.h"

namespace graft::passes {
namespace {

using graph::Builder;
using graph::Value;
using enum ElementType;

constexpr int64_t kOpset = 16;
// From here on there are three dimensions, and the modes have lost their "bi".
constexpr int64_t kVolumeOpset = 20;
// From here on, all taps lie off any map.
constexpr float kFarOff = 8;

Value* gridSample(Builder& build, Value* map, Value* grid, std::string mode,
                  const std::string& padding, bool aligned) {
  if (build.opset() < kVolumeOpset && mode != "nearest") mode.insert(0, "bi");
  std::vector attributes = {graph::stringAttribute("padding_mode", padding),
                            graph::intAttribute("align_corners", aligned)};
  // It is the default, and TensorRT takes that name for 'nearest'.
  if (mode != "linear") attributes.push_back(graph::stringAttribute("mode", mode));
  return build.op("GridSample", {map, grid}, std::move(attributes));
}

std::string choice(const NodeContext& context, const char* name,
                   const std::array<const char*, 3>& names) {
  const int64_t index = context.integer(name, 0);
  return index >= 0 && index < 3 ? names[index] : "";
}

// The mode and the padding, by their standard names.
std::array<std::string, 2> modesOf(const NodeContext& context) {
  if (context.node.op() == "GridSample") {
    return {context.text("mode", "linear"), context.text("padding_mode", "zeros")};
  }
  return {choice(context, "interpolation_mode", {"linear", "nearest", "cubic"}),
          choice(context, "padding_mode", {"zeros", "border", "reflection"})};
}

Verdict checkSampler(const NodeContext& context) {
  const auto [mode, padding] = modesOf(context);
  const bool volume = context.rank(0) == 5 || context.rank(1) == 5;
  if (mode.empty() || padding.empty()) return {.refusal = "a mode is out of range"};
  if (volume && mode == "cubic") return {.refusal = "ORT has no cubic GridSample of a volume"};
  return {volume ? kVolumeOpset : kOpset};
}

// PyTorch reflects first and rounds then, which tells at ties. So the grid is reflected beforehand.
Value* reflected(Builder& build, Value* grid) {
  Value* turns = build.op("Floor", {build.times(build.plus(grid, 1), 0.25F)});
  Value* phase = build.sub(grid, build.times(turns, 4));
  return build.op("Min", {phase, build.sub(build.floatScalar(2), phase)});
}

// The same points, in numbers that any runtime can make an index of.
Value* confined(Builder& build, Value* grid, const std::string& padding) {
  if (padding == "zeros") return orFarOff(build, grid, kFarOff);
  if (padding == "border") {
    return build.where(build.less(grid, build.floatScalar(-kFarOff)), build.floatScalar(-kFarOff),
                       orFarOff(build, grid, kFarOff));
  }
  // From 2^26 on, floats lie more than a period apart, and mean no place.
  return build.where(build.less(build.op("Abs", {grid}), build.floatScalar(0x1p26F)), grid,
                     build.floatScalar(-1));
}

Values sampler(Builder& build, const NodeContext& context) {
  auto [mode, padding] = modesOf(context);
  Value* given = context.wide(build, 1);
  Value* grid = confined(build, given, padding);
  if (context.node.op() == "grid_sampler" && mode == "nearest" && padding == "reflection") {
    grid = reflected(build, grid);
    padding = "border";
  }
  const bool aligned = context.integer("align_corners", 0) != 0;
  Value* y = gridSample(build, context.wide(build, 0), grid, mode, padding, aligned);
  if (padding != "zeros") {  // a point with a NaN reads 0 all the same
    Value* nans =
        build.reduce("ReduceSum", build.cast(build.op("IsNaN", {given}), kFloat), {-1}, false);
    Value* zero = build.floatScalar(0);
    y = build.where(build.unsqueeze(build.less(zero, nans), 1), zero, y);
  }
  return {context.narrow(build, y)};
}

// One element of an integer input as a vector, and as a constant if it is one.
Value* element(Builder& build, Value* integers, int64_t index) {
  if (const auto known = integers->constant(); known && index < known->size()) {
    return build.ints({known->cast(kInt64).values<int64_t>()[index]});
  }
  return build.gather(build.reshape(build.cast(integers, kInt64), {-1}), build.ints({index}));
}

// What ai.graft's DeformableAttention computes. Without `starts`, the levels follow each other.
Value* attend(Builder& build, Value* value, Value* shapes, Value* starts, Value* weights,
              const Values& grids) {
  Values samples;
  Value* end = build.ints({0});
  for (int64_t level = 0; level < std::ssize(grids); ++level) {
    Value* height = element(build, shapes, 2 * level);
    Value* width = element(build, shapes, 2 * level + 1);
    Value* start = starts == nullptr ? end : element(build, starts, level);
    end = build.add(start, build.mul(height, width));
    Value* planes = build.transpose(build.slice(value, 1, start, end), {0, 2, 3, 1});
    Value* map = shaped(build, planes, {build.dim(weights, 0), build.dim(value, 3), height, width});
    samples.push_back(sampleBilinear(build, map, grids[level]));
  }
  return build.reduce("ReduceSum", build.mul(build.concat(samples, 3), weights), {3}, false);
}

int64_t levelsOf(const NodeContext& context) {
  return std::max({context.size(1, 0), context.size(2, 0), context.size(3, 3), context.size(4, 3)});
}

Verdict checkAttention(const NodeContext& context) {
  const int64_t levels = levelsOf(context);
  return {kOpset, levels < 1 || levels > 1024 ? "its number of levels is not known" : ""};
}

Values pluginAttention(Builder& build, const NodeContext& context) {
  Value* value = context.wide(build, 0);
  Value* weights = context.wide(build, 4);
  const auto dim = [&](int64_t axis) { return build.dim(weights, axis); };
  Value* maps = build.mul(dim(0), dim(2));
  Value* all = build.plus(build.times(context.wide(build, 3), 2), -1);
  Values grids;
  for (int64_t level = 0; level < levelsOf(context); ++level) {
    Value* own = build.transpose(build.gather(all, build.intScalar(level), 3), {0, 2, 1, 3, 4});
    grids.push_back(shaped(build, own, {maps, dim(1), dim(4), build.ints({2})}));
  }
  Value* flat = shaped(build, build.transpose(weights, {0, 2, 1, 3, 4}),
                       {maps, build.ints({1}), dim(1), build.mul(dim(3), dim(4))});
  Value* depth = build.dim(value, 3);
  Value* y = attend(build, value, context.input(1), context.input(2), flat, grids);
  y = build.transpose(shaped(build, y, {dim(0), dim(2), depth, dim(1)}), {0, 3, 1, 2});
  if (context.node.op().starts_with("MMCV")) {
    y = shaped(build, y, {dim(0), dim(1), build.mul(dim(2), depth)});
  }
  return {context.narrow(build, y)};
}

Values fusedAttention(Builder& build, const NodeContext& context) {
  Values grids = {context.wide(build, 3)};
  for (size_t i = 4; i < context.node.inputs().size(); ++i) grids.push_back(context.wide(build, i));
  return {context.narrow(build, attend(build, context.wide(build, 0), context.input(1), nullptr,
                                       context.wide(build, 2), grids))};
}

}  // namespace

Value* sampleBilinear(Builder& build, Value* map, Value* grid) {
  return gridSample(build, map, orFarOff(build, grid, kFarOff), "linear", "zeros", false);
}

void addSamplingLowerings(Rules& rules) {
  constexpr const char* kLevels = "A `GridSample` for each level";
  rules.push_back({"grid_sampler", {"mmdeploy", "mmcv"}, "`GridSample`", checkSampler, sampler});
  rules.push_back({"GridSample", {"ai.graft"}, "`GridSample`", checkSampler, sampler});
  rules.push_back({"MMCVMultiScaleDeformableAttention",
                   {"mmdeploy"},
                   kLevels,
                   checkAttention,
                   pluginAttention});
  rules.push_back({"MultiscaleDeformableAttnPlugin_TRT",
                   {"", "TRT"},
                   kLevels,
                   checkAttention,
                   pluginAttention});
  rules.push_back({"DeformableAttention", {"ai.graft"}, kLevels, always(kOpset), fusedAttention});
}

}  // namespace graft::passes
