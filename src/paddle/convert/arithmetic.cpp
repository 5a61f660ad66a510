// Arithmetic, comparisons and logic, with broadcasting.
#include <numbers>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

using Compute = SymbolicValue (*)(const SymbolicValue&, const SymbolicValue&);

Converter inResultType(const char* form, Compute compute) {
  return {form, [compute](const NodeContext& context) {
            const ElementType type = context.resultType();
            return SymbolicValues{
                compute(cast(context.tensor(0), type), cast(context.tensor(1), type))};
          }};
}

template <class Compare>
Converter comparison(std::string form, const Compare& compare) {
  return {std::move(form), [compare](const NodeContext& context) {
            const ElementType type = commonType(context.tensor(0).type(), context.tensor(1).type());
            return SymbolicValues{
                compare(cast(context.tensor(0), type), cast(context.tensor(1), type))};
          }};
}

Converter ordering(const std::string& onnxOp) {
  return comparison(
      onnxOp, [=](const SymbolicValue& a, const SymbolicValue& b) { return binary(onnxOp, a, b); });
}

Converter logical(const std::string& onnxOp) {
  return {
      onnxOp, [=](const NodeContext& context) {
        return SymbolicValues{binary(onnxOp, asBool(context.tensor(0)), asBool(context.tensor(1)))};
      }};
}

Converter bitwise(const std::string& onnxOp) {
  return {fmt::format("{0}; for integers Bitwise{0} (opset 18)", onnxOp),
          [=](const NodeContext& context) {
            const bool flags = context.tensor().type() == ElementType::kBool;
            if (!flags) context.emitter.require(18);
            return SymbolicValues{
                binary(flags ? onnxOp : "Bitwise" + onnxOp, context.tensor(0), context.tensor(1))};
          }};
}

// Paddle takes floats that are this near for equal.
SymbolicValue nearlyEqual(const SymbolicValue& a, const SymbolicValue& b) {
  constexpr double kNear = 1e-15;
  if (a.type() == ElementType::kBool) return negation(binary("Xor", a, b));
  if (!a.isFloating() || a.type() == ElementType::kHalf) return equal(a, b);
  return either(equal(a, b), less(emit("Abs", {a - b}), kNear));
}

// With the sign of the divisor, as in Python.
SymbolicValue remainder(const SymbolicValue& a, const SymbolicValue& b) {
  if (!a.isFloating()) return modulo(a, b);
  const SymbolicValue rest = emit("Mod", {a, b}, {{"fmod", 1}});
  return where(less(rest * emit("Sign", {b}), 0), rest + b, rest);
}

// The quotient towards zero, less 1 where that rounded up. No step leaves the type's range.
SymbolicValue floorDivide(const SymbolicValue& a, const SymbolicValue& b) {
  if (!a.isFloating()) {
    const SymbolicValue truncated = a / b;
    return truncated - (modulo(a, b) - (a - truncated * b)) / b;
  }
  const SymbolicValue rest = emit("Mod", {a, b}, {{"fmod", 1}});
  const SymbolicValue floored =
      emit("Round", {(a - rest) / b}) - cast(less(rest * emit("Sign", {b}), 0), a.type());
  return b.number().value_or(0) != 0 ? floored : where(equal(b, 0), a / b, floored);
}

SymbolicValue angleOf(const SymbolicValue& y, const SymbolicValue& x) {
  const SymbolicValue isOrigin = both(equal(x, 0), equal(y, 0));
  const SymbolicValue angle = emit("Atan", {where(isOrigin, 0, y / x)});
  const auto isNegative = [](const SymbolicValue& value) { return less(1 / value, 0); };  // -0 too
  const SymbolicValue turn = where(isNegative(y), like(y, -std::numbers::pi), std::numbers::pi);
  return where(isNegative(x), angle + turn, angle);
}

SymbolicValues interpolate(const NodeContext& context) {
  return {context.tensor(0) + context.tensor(2) * (context.tensor(1) - context.tensor(0))};
}

SymbolicValues scale(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const SymbolicValue factor = asScalar(cast(context.tensor(1), x.type()));
  const double bias = context.op.real("bias", 0);
  return {context.op.flag("bias_after_scale", true) ? x * factor + bias : (x + bias) * factor};
}

SymbolicValues power(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const double exponent = context.op.real("y", 1);
  return {exponent == 2 ? x * x : binary("Pow", x, exponent)};
}

SymbolicValues clip(const NodeContext& context) {
  const SymbolicValue x = cast(context.tensor(), context.resultType());
  const auto bound = [&](size_t index) { return asScalar(cast(context.tensor(index), x.type())); };
  if (!x.isFloating()) return {minimum(maximum(x, bound(1)), bound(2))};  // as TensorRT has it
  return {emit("Clip", {x, bound(1), bound(2)})};
}

SymbolicValues sumOfList(const NodeContext& context) {
  SymbolicValue total;
  for (const SymbolicValue& symbol : context.list()) total = total ? total + symbol : symbol;
  return {total};
}

SymbolicValues complement(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  if (x.type() == ElementType::kBool) return {negation(x)};
  return {(x.type() == ElementType::kUint8 ? UINT8_MAX : -1) - x};
}

void addComparisons(Converters& table) {
  table.addWithInPlace("equal", comparison("Equal", nearlyEqual));
  table.addWithInPlace("not_equal",
                       comparison("Equal, Not", [](const SymbolicValue& a, const SymbolicValue& b) {
                         return negation(nearlyEqual(a, b));
                       }));
  table.addWithInPlace("greater_equal", ordering("GreaterOrEqual"));
  table.addWithInPlace("less_equal", ordering("LessOrEqual"));
  table.add("greater_than", ordering("Greater"));
  table.add("less_than", ordering("Less"));
  table.add("logical_and", logical("And"));
  table.addWithInPlace("logical_or", logical("Or"));
  table.add("logical_xor", logical("Xor"));
  table.addWithInPlace("logical_not", {"Not", [](const NodeContext& context) {
                                         return SymbolicValues{negation(asBool(context.tensor()))};
                                       }});
  table.add("bitwise_and", bitwise("And"));
  table.add("bitwise_or", bitwise("Or"));
  table.add("bitwise_xor", bitwise("Xor"));
  table.add("bitwise_not", {"Not; for integers Sub", complement});
  table.add("where", {"Where", [](const NodeContext& context) {
                        return SymbolicValues{
                            where(asBool(context.tensor(0)), context.tensor(1), context.tensor(2))};
                      }});
}

}  // namespace

void addArithmetic(Converters& table) {
  table.beginFamily("Arithmetic, comparisons and logic");
  table.addWithInPlace("add", direct("Add"));
  table.addWithInPlace("subtract", direct("Sub"));
  table.addWithInPlace("multiply", direct("Mul"));
  table.addWithInPlace("divide", direct("Div"));
  table.add("maximum", direct("Max"));
  table.add("minimum", direct("Min"));
  table.add("elementwise_pow", direct("Pow"));
  table.addWithInPlace("remainder", inResultType("Mod", remainder));
  table.add("floor_divide", inResultType("Mod, Sub, Div", floorDivide));
  table.add("pow", {"Pow", power});
  table.add("atan2", inResultType("Atan, Where", angleOf));
  table.add("lerp", {"Sub, Mul, Add", interpolate});
  table.addWithInPlace("scale", {"Mul, Add", scale});
  table.addWithInPlace("clip", {"Clip", clip});
  table.add("add_n", {"Add", sumOfList});
  table.addWithInPlace("increment",
                       {"Add", [](const NodeContext& context) {
                          return SymbolicValues{context.tensor() + context.op.real("value", 1)};
                        }});
  addComparisons(table);
}

}  // namespace graft::paddle
