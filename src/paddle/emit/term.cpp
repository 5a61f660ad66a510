#include "paddle/emit/term.h"

#include "paddle/emit/emitter.h"
#include "paddle/emit/evaluate.h"
#include "support/error.h"

namespace graft::paddle {

Term::Facts& Term::facts() const {
  if (!facts_) throw badInput("an operand is missing");
  return *facts_;
}

const Shape& Term::shape() const {
  const std::optional<Shape>& shape = facts().shape;
  if (!shape) throw badInput("the rank of an operand is not known");
  return *shape;
}

int64_t Term::axis(int64_t axis) const { return wrapAxis(axis, rank()); }

std::optional<Ints> Term::ints() const {
  if (constant() == nullptr) return std::nullopt;
  return integersOf(*constant());
}

std::optional<int64_t> Term::integer() const {
  if (constant() == nullptr || constant()->size() != 1) return std::nullopt;
  return integersOf(*constant())[0];
}

std::optional<double> Term::number() const {
  if (constant() == nullptr || constant()->size() != 1) return std::nullopt;
  return realsOf(*constant())[0];
}

int64_t Term::asSize() const {
  const std::optional<int64_t> known = integer();
  return known ? std::max(*known, kDynamic) : std::min(facts().size, kDynamic);
}

std::optional<Terms> Term::elements() const {
  constexpr int64_t kLongest = 64;
  const Facts& known = facts();
  if ((type() != ElementType::kInt32 && type() != ElementType::kInt64) || !known.shape ||
      rank() > 1) {
    return std::nullopt;
  }
  if (known.constant && known.constant->size() <= kLongest) {
    Terms all;
    for (const int64_t value : integersOf(*known.constant)) all.push_back(emitter().ints({value}));
    return all;
  }
  if (!known.items.empty()) return known.items;
  if (type() == ElementType::kInt64 && shape() == Shape{1}) return Terms{*this};
  return std::nullopt;
}

int64_t wrapAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) throw badInput("there is no axis {} among {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace graft::paddle
