// Functions of one tensor, element by element.
#include <cmath>
#include <numbers>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

// Integers come as the type of the result.
template <class Compute>
Converter each(std::string form, const Compute& compute) {
  return {std::move(form), [compute](const NodeContext& context) {
            return SymbolicValues{compute(cast(context.tensor(), context.resultType()), context)};
          }};
}

Converter rounding(const std::string& onnxOp) {
  return each(onnxOp, [=](const SymbolicValue& x, const NodeContext&) {
    return x.isFloating() ? emit(onnxOp, {x}) : x;
  });
}

Converter test(const char* form, SymbolicValue (*holds)(const SymbolicValue&)) {
  return {form, [holds](const NodeContext& context) {
            const SymbolicValue& x = context.tensor();
            return SymbolicValues{holds(x.type() == ElementType::kDouble ? x : asFloat(x))};
          }};
}

// For integers, Paddle declares a result of their type, and computes float32.
Converter ofFloats(Converter converter) {
  converter.check = [](const Op& op) {
    return isFloating(op.resultType().element) ? "" : "its input is no float; cast it first";
  };
  converter.refuses = "Integers";
  return converter;
}

SymbolicValue tanh(const SymbolicValue& x) { return emit("Tanh", {x}); }

// Above the threshold it is x itself. From 17 on, float32 cannot tell the difference, nor float64
// from 37 on.
SymbolicValue softplus(const SymbolicValue& x, double beta, double threshold) {
  const double indistinct = x.type() == ElementType::kDouble ? 37 : 17;
  const SymbolicValue scaled = x * beta;
  const SymbolicValue smooth = emit("Softplus", {scaled}) / beta;
  return threshold >= indistinct ? smooth : where(less(threshold, scaled), x, smooth);
}

// ONNX Runtime 1.17 fuses Sigmoid and Mul into an op that it lacks for float64.
SymbolicValue silu(const SymbolicValue& x, const NodeContext& /*context*/) {
  return x.type() == ElementType::kDouble ? x / (emit("Exp", {emit("Neg", {x})}) + 1)
                                          : x * sigmoid(x);
}

// In the order that ONNX Runtime and TensorRT fuse.
SymbolicValue gelu(const SymbolicValue& x, const NodeContext& context) {
  if (!context.op.flag("approximate")) {
    return x * (emit("Erf", {x / std::numbers::sqrt2}) + 1) * 0.5;
  }
  const SymbolicValue inner =
      (x + emit("Pow", {x, like(x, 3)}) * 0.044715) * std::sqrt(2 / std::numbers::pi);
  return x * 0.5 * (tanh(inner) + 1);
}

SymbolicValue rounded(const SymbolicValue& x, const NodeContext& context) {
  if (!x.isFloating()) return x;
  const double decimals = context.op.real("decimals", 0);
  const double factor = std::pow(10.0, std::abs(decimals));
  return decimals < 0 ? emit("Round", {x / factor}) * factor : emit("Round", {x * factor}) / factor;
}

// ONNX's attribute has too few digits for float64.
SymbolicValue leaky(const SymbolicValue& x, double slope) {
  if (x.type() == ElementType::kDouble) return where(less(x, 0), x * slope, x);
  return emit("LeakyRelu", {x}, {{"alpha", static_cast<float>(slope)}});
}

SymbolicValue prelu(const SymbolicValue& x, const NodeContext& context) {
  const SymbolicValue& slope = context.tensor(1);
  const std::string mode = context.op.text("mode", "all");
  if (mode == "element") return emit("PRelu", {x, reshape(slope, dims(x, 1, x.rank()))});
  if (mode == "channel") {
    const int64_t axis = isChannelsLast(context.op.text("data_format")) ? -1 : 1;
    return emit("PRelu", {x, alongAxis(slope, axis, x.rank())});
  }
  const std::optional<double> fixed = slope.number();
  if (fixed) return leaky(x, *fixed);
  return emit("PRelu", {x, asScalar(slope)});
}

SymbolicValue thresholded(const SymbolicValue& x, const NodeContext& context) {
  const float threshold = context.real("threshold", 1);
  const double value = context.op.real("value", 0);
  if (value == 0) return emit("ThresholdedRelu", {x}, {{"alpha", threshold}});
  return where(less(threshold, x), x, value);
}

SymbolicValue clipped(const SymbolicValue& x, double low, double high) {
  return emit("Clip", {x, like(x, low), like(x, high)});
}

// The rounding of 1 + x cancels in the quotient.
SymbolicValue logOfOnePlus(const SymbolicValue& x, const NodeContext& /*context*/) {
  const SymbolicValue sum = x + 1;
  const SymbolicValue log = emit("Log", {sum});
  return where(equal(sum, 1), x, where(equal(sum - 1, x), log, log * x / (sum - 1)));
}

SymbolicValue expLessOne(const SymbolicValue& x, const NodeContext& /*context*/) {
  const SymbolicValue power = emit("Exp", {x});
  return where(less(emit("Abs", {x}), 1), tanh(x * 0.5) * (power + 1), power - 1);
}

SymbolicValue truncated(const SymbolicValue& x, const NodeContext& /*context*/) {
  return x.isFloating() ? where(less(x, 0), emit("Ceil", {x}), emit("Floor", {x})) : x;
}

Converter shrinking(bool soft) {
  return each("Abs, Where", [soft](const SymbolicValue& x, const NodeContext& context) {
    const double threshold = context.real("threshold", 0.5);
    return where(less(emit("Abs", {x}), threshold), 0,
                 soft ? x - emit("Sign", {x}) * threshold : x);
  });
}

void addElementary(Converters& table) {
  for (const auto& [name, onnxOp] : {std::pair{"acos", "Acos"},
                                     {"acosh", "Acosh"},
                                     {"asin", "Asin"},
                                     {"asinh", "Asinh"},
                                     {"atan", "Atan"},
                                     {"atanh", "Atanh"},
                                     {"cos", "Cos"},
                                     {"cosh", "Cosh"},
                                     {"erf", "Erf"},
                                     {"reciprocal", "Reciprocal"},
                                     {"sign", "Sign"},
                                     {"sin", "Sin"},
                                     {"sinh", "Sinh"},
                                     {"tan", "Tan"}}) {
    table.add(name, direct(onnxOp));
  }
  table.addWithInPlace("abs", direct("Abs"));
  table.addWithInPlace("exp", ofFloats(direct("Exp")));
  table.add("log", ofFloats(direct("Log")));
  table.add("log1p", ofFloats(each("Log, Where", logOfOnePlus)));
  table.add("expm1", ofFloats(each("Exp, Tanh, Where", expLessOne)));
  table.add("trunc", each("Floor, Ceil, Where", truncated));
  table.addWithInPlace("sqrt", direct("Sqrt"));
  table.add("ceil", rounding("Ceil"));
  table.add("floor", rounding("Floor"));
  table.add("round", each("Round", rounded));
  table.add("rsqrt", each("Sqrt, Reciprocal", [](const SymbolicValue& x, const NodeContext&) {
              return emit("Reciprocal", {emit("Sqrt", {x})});
            }));
  table.add("square",
            each("Mul", [](const SymbolicValue& x, const NodeContext&) { return x * x; }));
  table.add("log2", ofFloats(each("Log, Div", [](const SymbolicValue& x, const NodeContext&) {
              return emit("Log", {x}) / std::numbers::ln2;
            })));
  table.add("log10", ofFloats(each("Log, Div", [](const SymbolicValue& x, const NodeContext&) {
              return emit("Log", {x}) / std::numbers::ln10;
            })));
  table.add("isnan", test("IsNaN", [](const SymbolicValue& x) { return emit("IsNaN", {x}); }));
  table.add("isinf", test("IsInf", [](const SymbolicValue& x) { return emit("IsInf", {x}); }));
  table.add("isfinite", test("Abs, Less", [](const SymbolicValue& x) {
              return less(emit("Abs", {x}), INFINITY);
            }));
}

void addRectifiers(Converters& table) {
  table.addWithInPlace("relu", direct("Relu"));
  table.addWithInPlace("elu", each("Elu", [](const SymbolicValue& x, const NodeContext& context) {
                         return emit("Elu", {x}, {{"alpha", context.real("alpha", 1)}});
                       }));
  table.addWithInPlace("leaky_relu",
                       each("LeakyRelu", [](const SymbolicValue& x, const NodeContext& context) {
                         return leaky(x, context.op.real("negative_slope", 0.02));
                       }));
  table.add("celu", each("Elu, Mul", [](const SymbolicValue& x, const NodeContext& context) {
              const double alpha = context.op.real("alpha", 1);
              if (alpha > 0) return emit("Elu", {x / alpha}) * alpha;
              return where(less(x, 0), (emit("Exp", {x / alpha}) - 1) * alpha, x);
            }));
  table.add("selu", each("Selu", [](const SymbolicValue& x, const NodeContext& context) {
              return emit("Selu", {x},
                          {{"alpha", context.real("alpha", 1.6732632423543772)},
                           {"gamma", context.real("scale", 1.0507009873554805)}});
            }));
  table.add("relu6", each("Clip", [](const SymbolicValue& x, const NodeContext&) {
              return clipped(x, 0, 6);
            }));
  table.add("hardtanh", each("Clip", [](const SymbolicValue& x, const NodeContext& context) {
              return clipped(x, context.op.real("t_min", 0), context.op.real("t_max", 24));
            }));
  table.add("hardshrink", shrinking(false));
  table.add("softshrink", shrinking(true));
  table.add("thresholded_relu", each("ThresholdedRelu, or Where", thresholded));
  table.add("prelu", each("PRelu, or LeakyRelu", prelu)).check = [](const Op& op) {
    return unlessOneOf(op, "mode", {"all", "channel", "element"});
  };
}

void addSmooth(Converters& table) {
  table.addWithInPlace("sigmoid", direct("Sigmoid"));
  table.addWithInPlace("tanh", direct("Tanh"));
  table.add("softsign", direct("Softsign"));
  table.add("hardswish", each("HardSwish", [](const SymbolicValue& x, const NodeContext&) {
              return emit("HardSwish", {x});
            }));
  table.add(
      "hardsigmoid", each("HardSigmoid", [](const SymbolicValue& x, const NodeContext& context) {
        return emit("HardSigmoid", {x},
                    {{"alpha", context.real("slope", 0.2)}, {"beta", context.real("offset", 0.5)}});
      }));
  for (const char* name : {"silu", "swish"}) {
    table.add(name, each("Sigmoid, Mul", silu));
  }
  table.add("gelu", each("Erf, or Tanh", gelu));
  table.add("softplus", each("Softplus", [](const SymbolicValue& x, const NodeContext& context) {
              return softplus(x, context.op.real("beta", 1), context.op.real("threshold", 20));
            }));
  table.add("mish",
            each("Softplus, Tanh, Mul", [](const SymbolicValue& x, const NodeContext& context) {
              return x * tanh(softplus(x, 1, context.op.real("lambda", 20)));
            }));
  table.add("logsigmoid", each("Softplus, Neg", [](const SymbolicValue& x, const NodeContext&) {
              return emit("Neg", {emit("Softplus", {emit("Neg", {x})})});
            }));
  table.add("stanh", each("Tanh, Mul", [](const SymbolicValue& x, const NodeContext& context) {
              return tanh(x * context.op.real("scale_a", 0.67)) *
                     context.op.real("scale_b", 1.7159);
            }));
  table.add("tanh_shrink", each("Tanh, Sub", [](const SymbolicValue& x, const NodeContext&) {
              return x - tanh(x);
            }));
}

}  // namespace

void addActivations(Converters& table) {
  table.beginFamily("Activations and elementary functions");
  addElementary(table);
  addRectifiers(table);
  addSmooth(table);
}

}  // namespace graft::paddle
