// Quantisation: the two ops that Paddle 3 has too, and the `fake_` ops of older PaddleSlim models.
#include "paddle/legacy/rule.h"
#include "support/error.h"

namespace graft::paddle::legacy {
namespace {

enum class Range : uint8_t { kStored, kOfTensor, kOfChannels };

Slot largestOf(Rewrite& r, const Slot& x, int64_t axis) {
  Ints others;
  for (int64_t other = 0; axis >= 0 && other < x.type->rank(); ++other) {
    if (other != axis) others.push_back(other);
  }
  Slot sizes = r.step("abs", {x});
  if (axis >= 0 && others.empty()) return sizes;
  return r.step("max", {sizes, r.scope.ints(others)}, {}, (axis < 0 ? 0 : 1) - x.type->rank());
}

Rule fake(Range range, bool scalesBack) {
  return {scalesBack ? "quantize_linear, dequantize_linear" : "quantize_linear", [=](Rewrite& r) {
            const Slot x = r.input("X");
            const int64_t axis = range == Range::kOfChannels ? r.op.integer("quant_axis", 0) : -1;
            const Slot scale = range == Range::kStored ? r.input("InScale") : largestOf(r, x, axis);
            const Attributes settings = {{"quant_axis", numbers({axis})},
                                         {"bit_length", numbers({r.op.integer("bit_length", 8)})},
                                         {"round_type", numbers({r.op.integer("round_type", 1)})}};
            const Slot levels = r.step("quantize_linear", {x, scale}, settings);
            r.give("Out",
                   scalesBack ? r.step("dequantize_linear", {levels, scale}, settings) : levels);
            r.give("OutScale", scale);
          }};
}

void scaleBack(Rewrite& r) {
  const Slot product = r.step("multiply", {r.input("X"), r.input("Scale")});
  r.write("scale", {product, r.real(1 / r.op.real("max_range", 1))}, "Out");
}

// With two scales, it follows a layer: they are those of its weights and of its input.
void scaleChannelsBack(Rewrite& r) {
  const std::vector<Slot> scales = r.inputs("Scales");
  const Ints bits = r.op.ints("quant_bits", {8});
  if (scales.empty() || scales.size() > std::min<size_t>(bits.size(), 2)) {
    throw badInput("its scales do not match its 'quant_bits'");
  }
  const int64_t first =
      scales.size() == 1 ? r.op.integer("quant_axis", 0) : r.op.integer("x_num_col_dims", 1);
  Slot x = r.input("X");
  for (size_t i = 0; i < scales.size(); ++i) {
    x = r.step(
        "dequantize_linear", {x, scales[i]},
        {{"quant_axis", numbers({i == 0 ? first : -1})}, {"bit_length", numbers({bits[i]})}});
  }
  r.give("Out", x);
}

}  // namespace

void addQuantisationRules(Rules& table) {
  table.add("quantize_linear", "", "X Scale", "Y");
  table.add("dequantize_linear", "", "X Scale", "Y:1");
  table.add("fake_quantize_abs_max", fake(Range::kOfTensor, false));
  table.add("fake_quantize_dequantize_abs_max", fake(Range::kOfTensor, true));
  table.add("fake_channel_wise_quantize_abs_max", fake(Range::kOfChannels, false));
  table.add("fake_channel_wise_quantize_dequantize_abs_max", fake(Range::kOfChannels, true));
  table.add("fake_quantize_moving_average_abs_max fake_quantize_range_abs_max",
            fake(Range::kStored, false));
  table.add("fake_quantize_dequantize_moving_average_abs_max", fake(Range::kStored, true));
  table.add("fake_dequantize_max_abs", {"multiply, scale", scaleBack});
  table.add("fake_channel_wise_dequantize_max_abs", {"dequantize_linear", scaleChannelsBack});
  table.add("moving_average_abs_max_scale", "assign", "X");
}

}  // namespace graft::paddle::legacy
