// What the converters of several families use.
#pragma once

#include "engine/cpu/kernels/elementwise.h"
#include "engine/cpu/ops/op.h"
#include "engine/cpu/plan/planner.h"

namespace graft::engine::cpu {

/// Adds an element-wise step on inputs that broadcast, and returns its output.
View combined(Planner& p, Operation operation, std::vector<View> inputs,
              const Epilogue& epilogue = {});

/// With mean 0 and variance 1 over the axes from `first` on.
View standardised(Planner& p, const View& x, int64_t first, float epsilon);

/// A new tensor that holds one number everywhere.
View filled(Planner& p, const Dims& dims, const Dims& order, float number);

/// What a Reshape makes of a shape, if the two have as many elements.
Dims reshapedDims(const Dims& given, const Constant& target, bool allowsZero);

/// From the attributes of a convolution or a pooling. `taps` has one or two sizes.
Window windowOf(const Node& node, const Dims& taps, const Dims& images);
/// Only its taps, strides and dilations, which no input's size changes.
Window stepsOf(const Node& node, const Dims& taps);

/// A window's attribute, with `count` entries for each of its `axes`, as if it had two axes.
Dims perAxis(const Node& node, std::string_view key, int64_t axes, int64_t least,
             int64_t count = 1);

/// Gives [N,C,H,W] as output 0, without the height if input 0 has none.
void giveImages(Planner& p, const View& images);

inline constexpr Condition kOneOrTwoAxes = {
    "it has more than two spatial axes",
    [](const Site& site) { return std::max(site.rank(0), site.rank(1)) > 4; }};

/// ORT's pooling does not pad for the dilation, and its convolution refuses.
inline constexpr Condition kPlainAutoPad = {
    "it has both `auto_pad` and a dilation", [](const Site& site) {
      return site.node.text("auto_pad", "").starts_with("SAME") && !site.node.isAll("dilations", 1);
    }};

/// A constant of `type` whose element i is at(i), as a float or an integer.
template <class At>
Constant computed(ElementType type, const Dims& dims, const At& at) {
  std::vector<std::invoke_result_t<At, int64_t>> numbers(computedCount(dims));
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = at(static_cast<int64_t>(i));
  if constexpr (std::is_same_v<decltype(at(0)), float>) {
    return {dims, numbers};
  } else {
    return {type, dims, std::move(numbers)};
  }
}

/// A known input, broadcast.
inline Constant spread(const Planner& p, size_t input, const Dims& dims) {
  return gathered(p.known(input), p.shapeOf(input).broadcast(dims));
}

}  // namespace graft::engine::cpu
