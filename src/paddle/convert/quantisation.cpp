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
Term spreadScale(const Site& site) {
  const int64_t axis = site.op.integer("quant_axis", 0);
  if (axis < 0) return asScalar(element(asVector(site.tensor(1)), 0));
  return alongAxis(site.tensor(1), axis, site.tensor().rank());
}

// Whether ONNX's own op can take the scale, which TensorRT wants constant and above 0.
bool isPlain(const Term& scale) {
  return scale.constant() != nullptr && scale.type() == ElementType::kFloat &&
         std::ranges::all_of(realsOf(*scale.constant()),
                             [](double value) { return value > 1e-30; });
}

Term standard(const std::string& onnxOp, const Site& site, const Term& x) {
  const int64_t axis = site.op.integer("quant_axis", 0);
  const Term steps = (axis < 0 ? spreadScale(site) : asVector(site.tensor(1))) / topOf(site.op);
  const Term zeros = expand(site.emitter.scalar(ElementType::kInt8, 0), shapeOf(steps));
  return emit(onnxOp, {x, steps, zeros}, axis < 0 ? Settings{} : Settings{{"axis", axis}});
}

// Round type 0 takes ties to even, and goes one step further below zero than above. Type 1 takes
// them away from zero, and is symmetric.
Terms quantise(const Site& site) {
  const Term& x = site.tensor();
  if (site.op.flag("only_observer")) return {x};
  const int64_t top = topOf(site.op);
  const bool toEven = site.op.integer("round_type", 0) == 0;
  if (toEven && top == INT8_MAX && isPlain(site.tensor(1)) && x.constant() == nullptr) {
    return {cast(standard("QuantizeLinear", site, x), x.type())};
  }
  const Term scale = cast(spreadScale(site), x.type());
  const Term factor = top * (1 / where(less(1e-30, scale), scale, scale + 1e-6));
  if (toEven) return {most(least(emit("Round", {x * factor}), top), -top - 1)};
  const Term steps = most(least(x, scale), 0 - scale) * factor;
  return {emit("Sign", {steps}) * emit("Floor", {emit("Abs", {steps}) + 0.5})};
}

bool holdsInt8(const Term& x) {
  if (x.type() == ElementType::kInt8) return true;
  if (const auto& narrower = x.facts().narrower) return narrower->type == ElementType::kInt8;
  const auto fits = [](double value) {
    return value >= INT8_MIN && value <= INT8_MAX && value == std::trunc(value);
  };
  return x.constant() != nullptr && std::ranges::all_of(realsOf(*x.constant()), fits);
}

Terms dequantise(const Site& site) {
  const Term& x = site.tensor();
  if (site.op.flag("only_observer")) return {x};
  if (holdsInt8(x) && isPlain(site.tensor(1))) {
    return {standard("DequantizeLinear", site, cast(x, ElementType::kInt8))};
  }
  const Term scale = spreadScale(site);
  return {cast(x, scale.type()) * scale / topOf(site.op)};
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
