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

Term binaryUnless(const std::string& op, const Operand& a, const Operand& b, double neutral) {
  Term left = a.beside(b.term());
  Term right = b.beside(left);
  const auto changesNothing = [&](const Term& number, const Term& other) {
    return number.number() == neutral && number.type() == other.type() && other.facts().shape &&
           number.rank() <= other.rank();
  };
  if (changesNothing(right, left)) return left;
  if ((op == "Add" || op == "Mul") && changesNothing(left, right)) return right;
  return emit(op, {left, right});
}

}  // namespace

Term emit(const std::string& op, Terms inputs, const Settings& settings) {
  Emitter& emitter = inputs.at(0).emitter();
  return emitter.node(op, std::move(inputs), settings, 1)[0];
}

Term like(const Term& term, double value) { return term.emitter().scalar(term.type(), value); }

ElementType commonType(ElementType a, ElementType b) {
  if (a == b || b == kBool) return a;
  if (isFloating(a) != isFloating(b)) return isFloating(a) ? a : b;
  if (a != kBool && sizeOf(a) == sizeOf(b)) return kInt16;
  return sizeOf(a) > sizeOf(b) ? a : b;
}

Term cast(const Term& term, ElementType type) {
  if (term.type() == type) return term;
  if (const auto& narrower = term.facts().narrower) return cast(Term(narrower), type);
  const Term result = emit("Cast", {term}, {{"to", static_cast<int64_t>(type)}});
  if (result.constant() != nullptr) return result;
  if (isLossless(term.type(), type)) result.facts().narrower = term.shared();
  // A size fits an int32; another element might not.
  const auto fits = [](const Term& element) {
    const auto value = element.integer();
    return element.facts().size < 0 || (value && *value == static_cast<int32_t>(*value));
  };
  if (const auto elements = term.elements();
      elements && (type == kInt64 || (type == kInt32 && std::ranges::all_of(*elements, fits)))) {
    result.facts().items = *elements;
  }
  return result;
}

Term Operand::sizes(Emitter& emitter) const {
  return term_ ? asVector(asInt64(term_)) : emitter.ints({static_cast<int64_t>(number_)});
}

Term binary(const std::string& op, const Operand& a, const Operand& b) {
  const Term left = a.beside(b.term());
  return emit(op, {left, b.beside(left)});
}

Term operator+(const Operand& a, const Operand& b) { return binaryUnless("Add", a, b, 0); }
Term operator-(const Operand& a, const Operand& b) { return binaryUnless("Sub", a, b, 0); }
Term operator*(const Operand& a, const Operand& b) { return binaryUnless("Mul", a, b, 1); }
Term operator/(const Operand& a, const Operand& b) { return binaryUnless("Div", a, b, 1); }

Term where(const Term& condition, const Operand& a, const Operand& b) {
  const Term first = a.beside(b.term());
  return emit("Where", {condition, first, b.beside(first)});
}

Term reduce(const std::string& op, const Term& term, const Term& axes, bool keep) {
  Emitter& emitter = term.emitter();
  Settings settings = {{"keepdims", int64_t{keep}}};
  if (term.rank() == 0) return reshape(reduce(op, asVector(term), Ints{0}), emitter.ints({}));
  std::optional<Ints> known = axes.ints();
  if (known && known->empty()) return emit(op, {term}, settings);
  if (op == "ReduceSum" || !known || emitter.opset() >= 18) {
    emitter.require(op == "ReduceSum" ? kUsualOpset : 18);
    return emit(op, {term, axes}, settings);
  }
  settings.push_back({"axes", std::move(*known)});
  return emit(op, {term}, settings);
}

Term reduce(const std::string& op, const Term& term, const Ints& axes, bool keep) {
  return reduce(op, term, term.emitter().ints(axes), keep);
}

// A sum is right for no elements too, where a maximum is not.
Term anyOf(const Term& flags, const Term& axes, bool keep) {
  return less(0, reduce("ReduceSum", asFloat(asBool(flags)), axes, keep));
}

Top topK(const Term& term, const Term& count, int64_t axis, bool largest) {
  Emitter& emitter = term.emitter();
  const Terms both = emitter.node("TopK", {term, asVector(asInt64(count))},
                                  {{"axis", term.axis(axis)}, {"largest", int64_t{largest}}}, 2);
  Shape shape = term.shape();
  shape[term.axis(axis)] = count.asSize();
  return {emitter.sized(both[0], shape), emitter.sized(both[1], shape)};
}

}  // namespace graft::paddle
