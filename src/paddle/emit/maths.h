// Arithmetic on terms. A number takes the type of the term beside it.
#pragma once

#include <string>

#include "paddle/emit/emitter.h"

namespace graft::paddle {

/// Adds a node with one output, or folds it.
Term emit(const std::string& op, Terms inputs, const Settings& settings = {});

/// A scalar of the same type.
Term like(const Term& term, double value);
/// The type that holds both.
ElementType commonType(ElementType a, ElementType b);
Term cast(const Term& term, ElementType type);
inline Term asInt64(const Term& term) { return cast(term, ElementType::kInt64); }
inline Term asFloat(const Term& term) { return cast(term, ElementType::kFloat); }
inline Term asBool(const Term& term) { return cast(term, ElementType::kBool); }

/// A term, or a number.
class Operand {
 public:
  Operand(Term term) : term_(std::move(term)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(static_cast<double>(number)) {}

  const Term& term() const { return term_; }
  Term beside(const Term& other) const { return term_ ? term_ : like(other, number_); }
  /// As a vector of int64.
  Term sizes(Emitter& emitter) const;

 private:
  Term term_;
  double number_ = 0;
};

/// One of the two is a term.
Term binary(const std::string& op, const Operand& a, const Operand& b);

/// These four add no node for a term of 0 or a factor of 1.
Term operator+(const Operand& a, const Operand& b);
Term operator-(const Operand& a, const Operand& b);
Term operator*(const Operand& a, const Operand& b);
Term operator/(const Operand& a, const Operand& b);

inline Term less(const Operand& a, const Operand& b) { return binary("Less", a, b); }
inline Term equal(const Operand& a, const Operand& b) { return binary("Equal", a, b); }
inline Term least(const Operand& a, const Operand& b) { return binary("Min", a, b); }
inline Term most(const Operand& a, const Operand& b) { return binary("Max", a, b); }
/// For integers, with the sign of the divisor.
inline Term modulo(const Operand& a, const Operand& b) { return binary("Mod", a, b); }
inline Term both(const Term& a, const Term& b) { return emit("And", {a, b}); }
inline Term either(const Term& a, const Term& b) { return emit("Or", {a, b}); }
inline Term negation(const Term& term) { return emit("Not", {term}); }
inline Term sigmoid(const Term& term) { return emit("Sigmoid", {term}); }
Term where(const Term& condition, const Operand& a, const Operand& b);

/// `op` is one of the Reduce ops. No axes are all axes. Those of a run-time vector need opset 18.
Term reduce(const std::string& op, const Term& term, const Term& axes, bool keep);
Term reduce(const std::string& op, const Term& term, const Ints& axes, bool keep = false);
Term anyOf(const Term& flags, const Term& axes, bool keep);

struct Top {
  Term values;
  Term indices;
};
/// In order. Of equal values, the earlier comes first.
Top topK(const Term& term, const Term& count, int64_t axis, bool largest = true);

}  // namespace graft::paddle
