// What the converters of several families use.
#pragma once

#include "engine/cpu/kernels/elementwise.h"
#include "engine/cpu/kernels/generic_ops.h"
#include "engine/cpu/ops/op.h"
#include "engine/cpu/plan/planner.h"

namespace graft::engine::cpu {

/// These two add an element-wise step on inputs that broadcast, and return its output. Along an
/// axis on which all inputs repeat, so does the output, which takes no memory there.
View generic(Planner& p, GenericOp op, ElementType result, std::vector<View> inputs);
View elementWise(Planner& p, Operation operation, std::vector<View> inputs,
                 const Epilogue& epilogue = {});

/// Adds the output stage of an int8 layer as a step of its own. The residual broadcasts with `x`.
View requantised(Planner& p, View x, std::optional<View> residual, QuantisedEnds ends,
                 Epilogue epilogue, ElementType type);

/// With mean 0 and variance 1, or with a mean square of 1, over the axes that have a 1 in `chosen`.
View normalised(Planner& p, const View& x, const Dims& chosen, float epsilon,
                bool subtractsMean = true);
/// A 1 for each axis from `first` on, and a 0 for the others.
Dims axesFrom(const Dims& dims, int64_t first);

/// One number everywhere.
View filled(Planner& p, const Dims& dims, float number, ElementType type = kFloat32);
/// Consecutive int64 numbers.
View counting(Planner& p, const Dims& dims, int64_t first);
/// Gather along the first axis.
View gatheredRows(Planner& p, const View& table, const View& indices);
/// With a dense last axis, for which it may be copied.
View withDenseRows(Planner& p, const View& x);

template <ElementType kType>
ElementType always(const NodeContext& /*context*/, size_t /*output*/) {
  return kType;
}

inline bool alwaysSelects(const Node& /*node*/) { return true; }

/// What a Reshape makes of a shape, if the two have as many elements.
Dims reshapedDims(const Dims& given, const Constant& target, bool allowsZero);

/// From the attributes of a convolution or a pooling. `taps` has one or two sizes.
Window windowOf(const Node& node, const Dims& taps, const Dims& images);
/// Only its taps, strides and dilations, which no input's size changes.
Window stepsOf(const Node& node, const Dims& taps);

/// A window's attribute, with `count` entries for each of its `axes`, as if it had two axes.
Dims perAxis(const Node& node, std::string_view key, int64_t axes, int64_t minimum,
             int64_t count = 1);

/// Gives [N,C,H,W] as output 0, without the height if input 0 has none.
void giveImages(Planner& p, const View& images);

inline constexpr Condition kOneOrTwoAxes = {
    "it has more than two spatial axes",
    [](const NodeContext& context) { return std::max(context.rank(0), context.rank(1)) > 4; }};

inline constexpr Condition kFloatsOrBytes = {
    "it works on integers of more than 8 bits", [](const NodeContext& context) {
      return !isReal(context.type(0)) && !isByte(context.type(0));
    }};

/// ORT's pooling does not pad for the dilation, and its convolution refuses.
inline constexpr Condition kPlainAutoPad = {
    "it has both `auto_pad` and a dilation", [](const NodeContext& context) {
      return context.node.text("auto_pad", "").starts_with("SAME") &&
             !context.node.isAll("dilations", 1);
    }};

}  // namespace graft::engine::cpu
