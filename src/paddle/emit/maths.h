// Arithmetic on values. A number takes the type of the value beside it.
#pragma once

#include <string>

#include "paddle/emit/emitter.h"

namespace graft::paddle {

/// Adds a node with one output, or folds it.
SymbolicValue emit(const std::string& op, SymbolicValues inputs, const Settings& settings = {});

/// A scalar of the same type.
SymbolicValue like(const SymbolicValue& symbol, double value);
/// The type that holds both.
ElementType commonType(ElementType a, ElementType b);
SymbolicValue cast(const SymbolicValue& symbol, ElementType type);
inline SymbolicValue asInt64(const SymbolicValue& symbol) {
  return cast(symbol, ElementType::kInt64);
}
inline SymbolicValue asFloat(const SymbolicValue& symbol) {
  return cast(symbol, ElementType::kFloat);
}
inline SymbolicValue asBool(const SymbolicValue& symbol) {
  return cast(symbol, ElementType::kBool);
}

/// A value, or a number.
class Operand {
 public:
  Operand(SymbolicValue symbol) : term_(std::move(symbol)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(static_cast<double>(number)) {}

  const SymbolicValue& symbol() const { return term_; }
  SymbolicValue beside(const SymbolicValue& other) const {
    return term_ ? term_ : like(other, number_);
  }
  /// As a vector of int64.
  SymbolicValue sizes(Emitter& emitter) const;

 private:
  SymbolicValue term_;
  double number_ = 0;
};

/// One of the two is a value.
SymbolicValue binary(const std::string& op, const Operand& a, const Operand& b);

/// These four add no node for a term of 0 or a factor of 1.
SymbolicValue operator+(const Operand& a, const Operand& b);
SymbolicValue operator-(const Operand& a, const Operand& b);
SymbolicValue operator*(const Operand& a, const Operand& b);
SymbolicValue operator/(const Operand& a, const Operand& b);

inline SymbolicValue less(const Operand& a, const Operand& b) { return binary("Less", a, b); }
inline SymbolicValue equal(const Operand& a, const Operand& b) { return binary("Equal", a, b); }
inline SymbolicValue minimum(const Operand& a, const Operand& b) { return binary("Min", a, b); }
inline SymbolicValue maximum(const Operand& a, const Operand& b) { return binary("Max", a, b); }
/// For integers, with the sign of the divisor.
inline SymbolicValue modulo(const Operand& a, const Operand& b) { return binary("Mod", a, b); }
inline SymbolicValue both(const SymbolicValue& a, const SymbolicValue& b) {
  return emit("And", {a, b});
}
inline SymbolicValue either(const SymbolicValue& a, const SymbolicValue& b) {
  return emit("Or", {a, b});
}
inline SymbolicValue negation(const SymbolicValue& symbol) { return emit("Not", {symbol}); }
inline SymbolicValue sigmoid(const SymbolicValue& symbol) { return emit("Sigmoid", {symbol}); }
SymbolicValue where(const SymbolicValue& condition, const Operand& a, const Operand& b);

/// `op` is one of the Reduce ops. No axes are all axes. Those of a run-time vector need opset 18.
SymbolicValue reduce(const std::string& op, const SymbolicValue& symbol, const SymbolicValue& axes,
                     bool keep);
SymbolicValue reduce(const std::string& op, const SymbolicValue& symbol, const Ints& axes,
                     bool keep = false);
SymbolicValue anyOf(const SymbolicValue& flags, const SymbolicValue& axes, bool keep);

struct Top {
  SymbolicValue values;
  SymbolicValue indices;
};
/// In order. Of equal values, the earlier comes first.
Top topK(const SymbolicValue& symbol, const SymbolicValue& count, int64_t axis,
         bool largest = true);

}  // namespace graft::paddle
