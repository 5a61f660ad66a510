#include "paddle/emit/symbolic_value.h"

#include "paddle/emit/emitter.h"
#include "paddle/emit/evaluate.h"
#include "support/error.h"

namespace graft::paddle {

SymbolicValue::Info& SymbolicValue::info() const {
  if (!info_) throw badInput("an operand is missing");
  return *info_;
}

const Shape& SymbolicValue::shape() const {
  const std::optional<Shape>& shape = info().shape;
  if (!shape) throw badInput("the rank of an operand is not known");
  return *shape;
}

int64_t SymbolicValue::axis(int64_t axis) const { return wrapAxis(axis, rank()); }

std::optional<Ints> SymbolicValue::ints() const {
  if (constant() == nullptr) return std::nullopt;
  return integersOf(*constant());
}

std::optional<int64_t> SymbolicValue::integer() const {
  if (constant() == nullptr || constant()->size() != 1) return std::nullopt;
  return integersOf(*constant())[0];
}

std::optional<double> SymbolicValue::number() const {
  if (constant() == nullptr || constant()->size() != 1) return std::nullopt;
  return realsOf(*constant())[0];
}

int64_t SymbolicValue::asSize() const {
  const std::optional<int64_t> known = integer();
  return known ? std::max(*known, kDynamic) : std::min(info().size, kDynamic);
}

std::optional<SymbolicValues> SymbolicValue::elements() const {
  constexpr int64_t kLongest = 64;
  const Info& known = info();
  if ((type() != ElementType::kInt32 && type() != ElementType::kInt64) || !known.shape ||
      rank() > 1) {
    return std::nullopt;
  }
  if (known.constant && known.constant->size() <= kLongest) {
    SymbolicValues all;
    for (const int64_t value : integersOf(*known.constant)) all.push_back(emitter().ints({value}));
    return all;
  }
  if (!known.items.empty()) return known.items;
  if (type() == ElementType::kInt64 && shape() == Shape{1}) return SymbolicValues{*this};
  return std::nullopt;
}

int64_t wrapAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) throw badInput("there is no axis {} among {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace graft::paddle
