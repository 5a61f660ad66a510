#include "paddle/emit/maths.h"

#include <algorithm>

#include "paddle/emit/layout.h"

namespace graft::paddle {
namespace {

using enum ElementType;

bool isLossless(ElementType from, ElementType to) {
  if (isFloating(from)) return isFloating(to) && sizeOf(to) > sizeOf(from);
  return from == kBool || sizeOf(to) > sizeOf(from);
}

SymbolicValue binaryUnless(const std::string& op, const Operand& a, const Operand& b,
                           double neutral) {
  SymbolicValue left = a.beside(b.symbol());
  SymbolicValue right = b.beside(left);
  const auto changesNothing = [&](const SymbolicValue& number, const SymbolicValue& other) {
    return number.number() == neutral && number.type() == other.type() && other.info().shape &&
           number.rank() <= other.rank();
  };
  if (changesNothing(right, left)) return left;
  if ((op == "Add" || op == "Mul") && changesNothing(left, right)) return right;
  return emit(op, {left, right});
}

}  // namespace

SymbolicValue emit(const std::string& op, SymbolicValues inputs, const Settings& settings) {
  Emitter& emitter = inputs.at(0).emitter();
  return emitter.node(op, std::move(inputs), settings, 1)[0];
}

SymbolicValue like(const SymbolicValue& symbol, double value) {
  return symbol.emitter().scalar(symbol.type(), value);
}

ElementType commonType(ElementType a, ElementType b) {
  if (a == b || b == kBool) return a;
  if (isFloating(a) != isFloating(b)) return isFloating(a) ? a : b;
  if (a != kBool && sizeOf(a) == sizeOf(b)) return kInt16;
  return sizeOf(a) > sizeOf(b) ? a : b;
}

SymbolicValue cast(const SymbolicValue& symbol, ElementType type) {
  if (symbol.type() == type) return symbol;
  if (const auto& narrower = symbol.info().narrower) return cast(SymbolicValue(narrower), type);
  const SymbolicValue result = emit("Cast", {symbol}, {{"to", static_cast<int64_t>(type)}});
  if (result.constant() != nullptr) return result;
  if (isLossless(symbol.type(), type)) result.info().narrower = symbol.shared();
  // A size fits an int32; another element might not.
  const auto fits = [](const SymbolicValue& element) {
    const auto value = element.integer();
    return element.info().size < 0 || (value && *value == static_cast<int32_t>(*value));
  };
  if (const auto elements = symbol.elements();
      elements && (type == kInt64 || (type == kInt32 && std::ranges::all_of(*elements, fits)))) {
    result.info().items = *elements;
  }
  return result;
}

SymbolicValue Operand::sizes(Emitter& emitter) const {
  return term_ ? asVector(asInt64(term_)) : emitter.ints({static_cast<int64_t>(number_)});
}

SymbolicValue binary(const std::string& op, const Operand& a, const Operand& b) {
  const SymbolicValue left = a.beside(b.symbol());
  return emit(op, {left, b.beside(left)});
}

SymbolicValue operator+(const Operand& a, const Operand& b) { return binaryUnless("Add", a, b, 0); }
SymbolicValue operator-(const Operand& a, const Operand& b) { return binaryUnless("Sub", a, b, 0); }
SymbolicValue operator*(const Operand& a, const Operand& b) { return binaryUnless("Mul", a, b, 1); }
SymbolicValue operator/(const Operand& a, const Operand& b) { return binaryUnless("Div", a, b, 1); }

SymbolicValue where(const SymbolicValue& condition, const Operand& a, const Operand& b) {
  const SymbolicValue first = a.beside(b.symbol());
  return emit("Where", {condition, first, b.beside(first)});
}

SymbolicValue reduce(const std::string& op, const SymbolicValue& symbol, const SymbolicValue& axes,
                     bool keep) {
  Emitter& emitter = symbol.emitter();
  Settings settings = {{"keepdims", int64_t{keep}}};
  if (symbol.rank() == 0) return reshape(reduce(op, asVector(symbol), Ints{0}), emitter.ints({}));
  std::optional<Ints> known = axes.ints();
  if (known && known->empty()) return emit(op, {symbol}, settings);
  if (op == "ReduceSum" || !known || emitter.opset() >= 18) {
    emitter.require(op == "ReduceSum" ? kUsualOpset : 18);
    return emit(op, {symbol, axes}, settings);
  }
  settings.push_back({"axes", std::move(*known)});
  return emit(op, {symbol}, settings);
}

SymbolicValue reduce(const std::string& op, const SymbolicValue& symbol, const Ints& axes,
                     bool keep) {
  return reduce(op, symbol, symbol.emitter().ints(axes), keep);
}

// A sum is right for no elements too, where a maximum is not.
SymbolicValue anyOf(const SymbolicValue& flags, const SymbolicValue& axes, bool keep) {
  return less(0, reduce("ReduceSum", asFloat(asBool(flags)), axes, keep));
}

Top topK(const SymbolicValue& symbol, const SymbolicValue& count, int64_t axis, bool largest) {
  Emitter& emitter = symbol.emitter();
  const SymbolicValues both =
      emitter.node("TopK", {symbol, asVector(asInt64(count))},
                   {{"axis", symbol.axis(axis)}, {"largest", int64_t{largest}}}, 2);
  Shape shape = symbol.shape();
  shape[symbol.axis(axis)] = count.asSize();
  return {emitter.sized(both[0], shape), emitter.sized(both[1], shape)};
}

}  // namespace graft::paddle
