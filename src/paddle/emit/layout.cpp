#include "paddle/emit/layout.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "support/error.h"

namespace graft::paddle {
namespace {

SymbolicValue withElements(const SymbolicValue& symbol, const SymbolicValues& elements) {
  if (symbol.constant() == nullptr && (elements.size() != 1 || elements[0] != symbol)) {
    symbol.info().items = elements;
  }
  return symbol;
}

SymbolicValue joinElements(Emitter& emitter, const SymbolicValues& elements) {
  if (elements.empty()) return emitter.ints({});
  if (elements.size() == 1) return elements[0];
  return withElements(emit("Concat", elements, {{"axis", 0}}), elements);
}

// The same numbers as these elements, with the type of `source`, and with or without an axis.
SymbolicValue rebuild(const SymbolicValue& source, const SymbolicValues& elements, bool scalar) {
  const SymbolicValue vector = joinElements(source.emitter(), elements);
  const SymbolicValue shaped =
      scalar ? withElements(emit("Squeeze", {vector, source.emitter().ints({0})}), elements)
             : vector;
  return withElements(cast(shaped, source.type()), elements);
}

// The elements of a value that is worth following.
std::optional<SymbolicValues> openElements(const SymbolicValue& symbol) {
  return symbol.constant() == nullptr ? symbol.elements() : std::nullopt;
}

SymbolicValue reshapeTo(const SymbolicValue& symbol, const SymbolicValue& shape, bool zeroCopies) {
  const Settings settings = zeroCopies ? Settings{} : Settings{{"allowzero", 1}};
  const std::optional<SymbolicValues> elements = shape.elements();
  if (!elements || !symbol.info().shape) return emit("Reshape", {symbol, shape}, settings);

  // A constant does where each open size is the value's own at that place, but for one at most.
  Ints target;
  Shape result;
  int64_t rests = 0;
  bool empty = false;
  for (const SymbolicValue& element : *elements) {
    const size_t axis = target.size();
    const int64_t own = std::ssize(target) < symbol.rank() ? symbol.shape()[axis] : kDynamic;
    const std::optional<int64_t> known = element.integer();
    const bool copies = known ? *known == 0 && zeroCopies : element.info().size == own;
    result.push_back(copies ? own : element.asSize());
    target.push_back(copies ? 0 : known.value_or(-1));
    rests += target.back() < 0 ? 1 : 0;
    empty |= known == 0 && !zeroCopies;
  }
  if (result == symbol.shape()) return symbol;
  // Beside a copied size of 0 there is no telling the rest.
  const bool ambiguous = !zeroCopies && rests > 0 && std::ranges::count(target, 0) > 0;
  Emitter& emitter = symbol.emitter();
  if (rests > 1 || empty || ambiguous) {
    return emitter.sized(emit("Reshape", {symbol, shape}, settings), result);
  }
  if (const auto own = openElements(symbol); own && own->size() == 1 && target.size() <= 1 &&
                                             (target.empty() || std::abs(target[0]) == 1)) {
    return rebuild(symbol, *own, target.empty());
  }
  return emitter.sized(emit("Reshape", {symbol, emitter.ints(target)}), result);
}

}  // namespace

SymbolicValue dims(const SymbolicValue& symbol, int64_t first, int64_t end) {
  SymbolicValues elements;
  for (int64_t axis = first; axis < end; ++axis) elements.push_back(dim(symbol, axis));
  return joinElements(symbol.emitter(), elements);
}

SymbolicValue shapeOf(const SymbolicValue& symbol) {
  if (!symbol.info().shape) return emit("Shape", {symbol});
  SymbolicValue joined = dims(symbol, 0, symbol.rank());
  if (joined.constant() != nullptr || symbol.rank() == 1) return joined;
  return withElements(emit("Shape", {symbol}), joined.info().items);
}

SymbolicValue product(const SymbolicValue& sizes) {
  SymbolicValue total = sizes.emitter().ints({1});
  const std::optional<SymbolicValues> elements = sizes.elements();
  if (!elements) return reduce("ReduceProd", concat({total, sizes}, 0), Ints{0}, /*keep=*/true);
  for (const SymbolicValue& element : *elements) total = total * element;
  return total;
}

SymbolicValue join(Emitter& emitter, const Sizes& sizes) {
  SymbolicValues parts;
  for (const Operand& size : sizes) parts.push_back(size.sizes(emitter));
  return parts.empty() ? emitter.ints({}) : concat(parts, 0);
}

int64_t lengthOf(const SymbolicValue& vector) {
  constexpr int64_t kLongest = 64;
  if (vector.size(0) < 0) throw badInput("a list of settings has no fixed length");
  if (vector.size(0) > kLongest) throw badInput("a list of settings has {} items", vector.size(0));
  return vector.size(0);
}

SymbolicValue asVector(const SymbolicValue& symbol) {
  if (symbol.info().shape && symbol.rank() <= 1) {
    return symbol.rank() == 1 ? symbol : unsqueeze(symbol, {0});
  }
  return reshape(symbol, symbol.emitter().ints({-1}));
}

SymbolicValue asScalar(const SymbolicValue& symbol) {
  return reshape(symbol, symbol.emitter().ints({}));
}

SymbolicValue reshape(const SymbolicValue& symbol, const SymbolicValue& shape) {
  return reshapeTo(symbol, shape, false);
}

SymbolicValue reshape(const SymbolicValue& symbol, const Sizes& sizes) {
  return reshape(symbol, join(symbol.emitter(), sizes));
}

SymbolicValue reshapeCopying(const SymbolicValue& symbol, const SymbolicValue& shape) {
  return reshapeTo(symbol, shape, true);
}

SymbolicValue alongAxis(const SymbolicValue& vector, int64_t axis, int64_t rank) {
  Ints shape(rank - wrapAxis(axis, rank), 1);
  shape[0] = -1;
  return reshape(vector, vector.emitter().ints(shape));
}

SymbolicValue unsqueeze(const SymbolicValue& symbol, const Ints& axes) {
  if (axes.empty()) return symbol;
  if (const auto own = openElements(symbol); own && symbol.rank() == 0 && axes.size() == 1) {
    return rebuild(symbol, *own, false);
  }
  return emit("Unsqueeze", {symbol, symbol.emitter().ints(axes)});
}

SymbolicValue squeeze(const SymbolicValue& symbol, const Ints& axes) {
  if (axes.empty()) return symbol;
  if (const auto own = openElements(symbol); own && symbol.shape() == Shape{1}) {
    return rebuild(symbol, *own, true);
  }
  return emit("Squeeze", {symbol, symbol.emitter().ints(axes)});
}

SymbolicValue transpose(const SymbolicValue& symbol, const Ints& order) {
  Ints axes;
  for (const int64_t axis : order) axes.push_back(symbol.axis(axis));
  if (std::ssize(std::set(axes.begin(), axes.end())) != symbol.rank() ||
      std::ssize(axes) != symbol.rank()) {
    throw badInput("[{}] is no order of {} axes", fmt::join(order, ","), symbol.rank());
  }
  return std::ranges::is_sorted(axes) ? symbol : emit("Transpose", {symbol}, {{"perm", axes}});
}

SymbolicValue moveAxis(const SymbolicValue& symbol, int64_t from, int64_t to) {
  Ints order(symbol.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + symbol.axis(from));
  order.insert(order.begin() + symbol.axis(to), symbol.axis(from));
  return transpose(symbol, order);
}

SymbolicValue expand(const SymbolicValue& symbol, const SymbolicValue& shape) {
  const SymbolicValue result = emit("Expand", {symbol, shape});
  return result.info().shape && result.info().shape == symbol.info().shape ? symbol : result;
}

SymbolicValue concat(const SymbolicValues& parts, int64_t axis) {
  if (parts.empty()) throw badInput("there is nothing to join");
  if (parts.size() == 1) return parts[0];
  SymbolicValue joined = emit("Concat", parts, {{"axis", axis}});
  if (joined.constant() != nullptr) return joined;
  SymbolicValues elements;
  for (const SymbolicValue& part : parts) {
    const std::optional<SymbolicValues> own = part.elements();
    if (!own) return joined;
    elements.insert(elements.end(), own->begin(), own->end());
  }
  return withElements(joined, elements);
}

SymbolicValue stack(const SymbolicValues& parts, int64_t axis) {
  SymbolicValues raised;
  for (const SymbolicValue& part : parts) {
    raised.push_back(unsqueeze(part, {wrapAxis(axis, part.rank() + 1)}));
  }
  return concat(raised, axis);
}

SymbolicValue slice(const SymbolicValue& symbol, const Ints& axes, const SymbolicValue& starts,
                    const SymbolicValue& ends, const SymbolicValue& steps) {
  if (axes.empty()) return symbol;
  Emitter& emitter = symbol.emitter();
  if (const auto own = openElements(symbol);
      own && symbol.rank() == 1 && !steps && starts.integer() && ends.integer()) {
    const SymbolicValue places = slice(iota(emitter.ints({std::ssize(*own)})), axes, starts, ends);
    return gather(symbol, places);
  }
  Shape shape = symbol.shape();
  for (const int64_t axis : axes) shape[symbol.axis(axis)] = kDynamic;
  return emitter.sized(emit("Slice", {symbol, starts, ends, emitter.ints(axes), steps}), shape);
}

SymbolicValue slice(const SymbolicValue& symbol, int64_t axis, const Operand& begin,
                    const Operand& end) {
  return slice(symbol, Ints{axis}, begin.sizes(symbol.emitter()), end.sizes(symbol.emitter()));
}

SymbolicValue gather(const SymbolicValue& symbol, const SymbolicValue& indices, int64_t axis) {
  const std::optional<SymbolicValues> own = openElements(symbol);
  const std::optional<Ints> places = own ? indices.ints() : std::nullopt;
  if (!own || !places || symbol.rank() != 1 || indices.rank() > 1) {
    return emit("Gather", {symbol, indices}, {{"axis", symbol.axis(axis)}});
  }
  SymbolicValues chosen;
  for (const int64_t place : *places) chosen.push_back((*own)[wrapAxis(place, std::ssize(*own))]);
  return rebuild(symbol, chosen, indices.rank() == 0);
}

SymbolicValue pick(const SymbolicValue& symbol, int64_t axis, int64_t index) {
  return gather(symbol, asScalar(symbol.emitter().ints({index})), axis);
}

SymbolicValue element(const SymbolicValue& vector, int64_t index) {
  if (vector.shape() == Shape{1} && index == 0) return vector;
  return gather(vector, vector.emitter().ints({index}));
}

SymbolicValue iota(const SymbolicValue& count) {
  const SymbolicValue end = asScalar(asInt64(count));
  return count.emitter().sized(emit("Range", {like(end, 0), end, like(end, 1)}), {count.asSize()});
}

SymbolicValue pad(const SymbolicValue& symbol, const SymbolicValue& pads,
                  const SymbolicValue& value) {
  if (const auto known = pads.ints(); known && std::ranges::count(*known, 0) == 2 * symbol.rank()) {
    return symbol;
  }
  const SymbolicValue padded = emit("Pad", {symbol, pads, asScalar(cast(value, symbol.type()))});
  return symbol.emitter().sized(padded, Shape(symbol.rank(), kDynamic));
}

bool isChannelsLast(const std::string& format) {
  return format.size() > 2 && format.ends_with('C');
}

SymbolicValue channelsFirst(const SymbolicValue& symbol, const std::string& format,
                            const std::function<SymbolicValue(const SymbolicValue&)>& compute) {
  if (!isChannelsLast(format)) return compute(symbol);
  return moveAxis(compute(moveAxis(symbol, -1, 1)), 1, -1);
}

AroundAxis::AroundAxis(const SymbolicValue& symbol, const SymbolicValue& axis)
    : axis_(modulo(asVector(asInt64(axis)), symbol.rank())),
      before_(slice(shapeOf(symbol), 0, 0, axis_)),
      after_(slice(shapeOf(symbol), 0, axis_ + 1, symbol.rank())) {}

SymbolicValue AroundAxis::flatten(const SymbolicValue& symbol) const {
  return reshape(symbol, {product(before_), gather(shapeOf(symbol), axis_), product(after_)});
}

SymbolicValue AroundAxis::restore(const SymbolicValue& flat, const SymbolicValue& middle) const {
  return reshape(flat, {before_, middle, after_});
}

}  // namespace graft::paddle
