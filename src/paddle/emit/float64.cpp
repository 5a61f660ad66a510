#include "paddle/emit/float64.h"

#include <algorithm>
#include <numeric>

#include "paddle/emit/maths.h"
#include "support/error.h"

namespace graft::paddle {
namespace {

// Not sin(x + pi / 2), whose error would grow with x.
SymbolicValue cosine(const SymbolicValue& x) {
  const SymbolicValue half = emit("Sin", {x * 0.5});
  return 1 - half * half * 2;
}

SymbolicValue hyperbolicCosine(const SymbolicValue& x) {
  return (emit("Exp", {x}) + emit("Exp", {emit("Neg", {x})})) * 0.5;
}

SymbolicValue withinUnit(const SymbolicValue& x) {
  return emit("Clip", {x, like(x, 0), like(x, 1)});
}

SymbolicValue overPixels(const char* reduction, const SymbolicValue& x) {
  Ints axes(x.rank() - 2);
  std::iota(axes.begin(), axes.end(), 2);
  return reduce(reduction, x, axes, /*keep=*/true);
}

}  // namespace

SymbolicValue inFloat64(const std::string& op, const SymbolicValues& inputs,
                        const Settings& settings) {
  const SymbolicValue& x = inputs[0];
  const auto real = [&](std::string_view name, float fallback) {
    const auto found = std::ranges::find(settings, name, &Setting::name);
    return found == settings.end() ? fallback : std::get<float>(found->value);
  };
  if (op == "Cos") return cosine(x);
  if (op == "Tan") return emit("Sin", {x}) / cosine(x);
  if (op == "Cosh") return hyperbolicCosine(x);
  if (op == "Sinh") return emit("Tanh", {x}) * hyperbolicCosine(x);
  if (op == "PRelu") return where(less(x, 0), x * inputs.at(1), x);
  if (op == "ThresholdedRelu") return where(less(real("alpha", 1), x), x, 0);
  if (op == "Elu" || op == "Selu") {
    return where(less(x, 0), (emit("Exp", {x}) - 1) * real("alpha", 1), x) * real("gamma", 1);
  }
  if (op == "HardSigmoid") return withinUnit(x * real("alpha", 0.2F) + real("beta", 0.5F));
  if (op == "HardSwish") return x * withinUnit(x / 6 + 0.5);
  if (op == "Softsign") return x / (emit("Abs", {x}) + 1);
  if (op == "Softplus") {
    return maximum(x, 0) + emit("Log", {emit("Exp", {emit("Neg", {emit("Abs", {x})})}) + 1});
  }
  if (op == "GlobalAveragePool") return overPixels("ReduceMean", x);
  if (op == "GlobalMaxPool") return overPixels("ReduceMax", x);
  throw badInput(
      "it computes in float64, for which ONNX Runtime has no {}; cast its input to float32 before "
      "the export",
      op);
}

}  // namespace graft::paddle
