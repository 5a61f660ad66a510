// Quantisation. In Paddle a scale is the largest value, not the step, and quantised values may stay
// floats. Its kernels do not read the zero point, nor `qmin`.
#include <algorithm>
#include <cmath>

#include "paddle/convert/converter.h"
#include "paddle/emit/evaluate.h"

namespace graft::paddle {
namespace {

int64_t topOf(const Op& op) {
  const int64_t bits = std::clamp<int64_t>(op.integer("bit_length", 8), 2, 32);
  return op.integer("qmax", (int64_t{1} << (bits - 1)) - 1);
}

// The scale, ready to broadcast.
SymbolicValue spreadScale(const NodeContext& context) {
  const int64_t axis = context.op.integer("quant_axis", 0);
  if (axis < 0) return asScalar(element(asVector(context.tensor(1)), 0));
  return alongAxis(context.tensor(1), axis, context.tensor().rank());
}

// Whether ONNX's own op can take the scale, which TensorRT wants constant and above 0.
bool isPlain(const SymbolicValue& scale) {
  return scale.constant() != nullptr && scale.type() == ElementType::kFloat &&
         std::ranges::all_of(realsOf(*scale.constant()),
                             [](double value) { return value > 1e-30; });
}

SymbolicValue standard(const std::string& onnxOp, const NodeContext& context,
                       const SymbolicValue& x) {
  const int64_t axis = context.op.integer("quant_axis", 0);
  const SymbolicValue steps =
      (axis < 0 ? spreadScale(context) : asVector(context.tensor(1))) / topOf(context.op);
  const SymbolicValue zeros = expand(context.emitter.scalar(ElementType::kInt8, 0), shapeOf(steps));
  return emit(onnxOp, {x, steps, zeros}, axis < 0 ? Settings{} : Settings{{"axis", axis}});
}

// Round type 0 takes ties to even, and goes one step further below zero than above. Type 1 takes
// them away from zero, and is symmetric.
SymbolicValues quantise(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  if (context.op.flag("only_observer")) return {x};
  const int64_t top = topOf(context.op);
  const bool toEven = context.op.integer("round_type", 0) == 0;
  if (toEven && top == INT8_MAX && isPlain(context.tensor(1)) && x.constant() == nullptr) {
    return {cast(standard("QuantizeLinear", context, x), x.type())};
  }
  const SymbolicValue scale = cast(spreadScale(context), x.type());
  const SymbolicValue factor = top * (1 / where(less(1e-30, scale), scale, scale + 1e-6));
  if (toEven) return {maximum(minimum(emit("Round", {x * factor}), top), -top - 1)};
  const SymbolicValue steps = maximum(minimum(x, scale), 0 - scale) * factor;
  return {emit("Sign", {steps}) * emit("Floor", {emit("Abs", {steps}) + 0.5})};
}

bool holdsInt8(const SymbolicValue& x) {
  if (x.type() == ElementType::kInt8) return true;
  if (const auto& narrower = x.info().narrower) return narrower->type == ElementType::kInt8;
  const auto fits = [](double value) {
    return value >= INT8_MIN && value <= INT8_MAX && value == std::trunc(value);
  };
  return x.constant() != nullptr && std::ranges::all_of(realsOf(*x.constant()), fits);
}

SymbolicValues dequantise(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  if (context.op.flag("only_observer")) return {x};
  if (holdsInt8(x) && isPlain(context.tensor(1))) {
    return {standard("DequantizeLinear", context, cast(x, ElementType::kInt8))};
  }
  const SymbolicValue scale = spreadScale(context);
  return {cast(x, scale.type()) * scale / topOf(context.op)};
}

Refusal checkTop(const Op& op) {
  return topOf(op) > 0 && topOf(op) <= INT32_MAX ? "" : "its 'qmax' is not a positive int32";
}

Refusal checkQuantise(const Op& op) {
  constexpr int64_t kTopE4M3 = 448;
  constexpr int64_t kTopE5M2 = 57344;
  if (op.flag("only_observer")) return {};
  if (!op.flag("is_test", true)) {
    return "it learns its scale, as in training; convert the model for inference first";
  }
  if (topOf(op) == kTopE4M3 || topOf(op) == kTopE5M2) return "it rounds to float8";
  return checkTop(op);
}

}  // namespace

void addQuantisation(Converters& table) {
  table.beginFamily("Quantisation");
  // The in-place forms write only their statistics, and only in training.
  for (const std::string suffix : {"", "_"}) {
    table.add("quantize_linear" + suffix, {"QuantizeLinear; for other than 8 bits Round", quantise,
                                           checkQuantise, "Training mode; float8"});
    table.add("dequantize_linear" + suffix,
              {"DequantizeLinear; for other than 8 bits Mul", dequantise, checkTop});
  }
}

}  // namespace graft::paddle
