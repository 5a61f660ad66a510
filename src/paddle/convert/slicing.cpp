// Reading and writing ranges of a tensor.
#include <algorithm>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

// The ranges that an op's operands give, from operand `first` on.
class Ranges {
 public:
  Ranges(const NodeContext& context, size_t first, bool stepped)
      : starts_(context.vector(first)),
        ends_(context.vector(first + 1)),
        steps_(stepped ? context.vector(first + 2) : SymbolicValue()) {
    for (const int64_t axis : context.op.ints("axes")) axes.push_back(context.tensor().axis(axis));
    if (std::set(axes.begin(), axes.end()).size() != axes.size()) {
      throw badInput("it names an axis twice");
    }
  }

  SymbolicValue start(int64_t index) const { return element(starts_, index); }

  /// Range number `index` of `symbol`, along its `axis`.
  SymbolicValue take(const SymbolicValue& symbol, int64_t axis, int64_t index) const {
    const SymbolicValue step = steps_ ? element(steps_, index) : SymbolicValue();
    SymbolicValue end = element(ends_, index);
    if (!step || step.integer() == 1) {
      const bool whole = start(index).integer() == 0 && end.integer() >= INT32_MAX;
      return whole ? symbol : slice(symbol, axis, start(index), end);
    }
    // Backwards, ONNX Runtime reads the largest int32 or int64 as "to the beginning".
    if (!(step.integer() > 0) && end.integer().value_or(INT32_MAX) >= INT32_MAX) {
      end = minimum(end, dim(symbol, axis));
    }
    // Backwards from before the first element there is nothing; ONNX would start at that element.
    if (!(step.integer() > 0) && !(start(index).integer() >= -1)) {
      end = where(both(less(step, 0), less(start(index) + dim(symbol, axis), 0)), 0, end);
    }
    return slice(symbol, Ints{axis}, start(index), end, step);
  }

  Ints axes;

 private:
  SymbolicValue starts_;
  SymbolicValue ends_;
  SymbolicValue steps_;
};

bool isAmong(const SymbolicValue& x, int64_t axis, const Ints& axes) {
  return std::ranges::any_of(axes, [&](int64_t other) { return x.axis(other) == axis; });
}

// An axis that is dropped is indexed by its start alone: for -1, Paddle gives the end as 0.
SymbolicValues sliced(const NodeContext& context, bool stepped) {
  const Ranges ranges(context, 1, stepped);
  SymbolicValue x = context.tensor();
  std::map<int64_t, SymbolicValue, std::greater<>> dropped;
  for (int64_t i = 0; i < std::ssize(ranges.axes); ++i) {
    const int64_t axis = ranges.axes[i];
    if (isAmong(x, axis, context.op.ints("decrease_axis"))) {
      dropped[axis] = asScalar(ranges.start(i));
    } else {
      x = ranges.take(x, axis, i);
    }
  }
  for (const auto& [axis, index] : dropped) x = gather(x, index, axis);
  return {x};
}

// The value broadcasts against the ranges without the dropped axes, and with the added ones.
SymbolicValue fitted(const NodeContext& context, SymbolicValue value, const Sizes& region) {
  Sizes seen;
  const Ints added = context.op.ints("none_axes");
  const auto addOnes = [&](int64_t axis) {
    seen.insert(seen.end(), std::ranges::count(added, axis), 1);
  };
  for (int64_t axis = 0; axis < std::ssize(region); ++axis) {
    addOnes(axis);
    if (!isAmong(context.tensor(), axis, context.op.ints("decrease_axes"))) {
      seen.push_back(region[axis]);
    }
  }
  addOnes(std::ssize(region));
  value = expand(value, join(context.emitter, seen));
  return reshape(value, region);
}

SymbolicValue written(const NodeContext& context, size_t first, const SymbolicValue& value) {
  const SymbolicValue& x = context.tensor();
  const Ranges ranges(context, first, /*stepped=*/true);
  if (ranges.axes.empty()) return reshape(expand(value, shapeOf(x)), shapeOf(x));
  SymbolicValues lines;  // the places along each axis, up to the last one that has a range
  for (int64_t axis = 0; axis <= std::ranges::max(ranges.axes); ++axis) {
    const int64_t index = std::ranges::find(ranges.axes, axis) - ranges.axes.begin();
    if (index == std::ssize(ranges.axes)) {
      lines.push_back(iota(dim(x, axis)));
    } else if (isAmong(x, axis, context.op.ints("decrease_axes"))) {
      lines.push_back(ranges.start(index));
    } else {
      lines.push_back(ranges.take(iota(dim(x, axis)), 0, index));
    }
  }
  Sizes region;
  for (const SymbolicValue& line : lines) region.emplace_back(dim(line, 0));
  SymbolicValues places;
  for (const SymbolicValue& line : lines) {
    Sizes sizes(lines.size(), 1);
    sizes[places.size()] = dim(line, 0);
    places.push_back(expand(reshape(line, sizes), join(context.emitter, region)));
  }
  for (auto axis = std::ssize(lines); axis < x.rank(); ++axis) region.emplace_back(dim(x, axis));
  return emit("ScatterND", {x, stack(places, -1), fitted(context, value, region)});
}

SymbolicValues setValue(const NodeContext& context) {
  const Shape shape = context.op.reals("values").size() == 1 ? Shape{} : context.op.ints("shape");
  return {written(context, 1, listed(context, "values", shape, context.tensor().type()))};
}

SymbolicValues setTensor(const NodeContext& context) {
  return {written(context, 2, cast(context.tensor(1), context.tensor().type()))};
}

// `sizesFor` takes the length of the axis.
SymbolicValues split(const NodeContext& context, const SymbolicValue& axis,
                     const std::function<SymbolicValue(const SymbolicValue&)>& sizesFor) {
  const SymbolicValue& x = context.tensor();
  const auto cut = [&](const SymbolicValue& whole, int64_t along) {
    const SymbolicValue sizes = sizesFor(dim(whole, along));
    if (sizes.size(0) != std::ssize(context.op.resultType().items) || sizes.size(0) == 0) {
      throw badInput("its sections do not match its {} results",
                     context.op.resultType().items.size());
    }
    SymbolicValues parts;
    if (whole.constant() != nullptr || whole.elements()) {
      SymbolicValue begin = context.emitter.ints({0});
      for (int64_t i = 0; i < sizes.size(0); ++i) {
        const SymbolicValue end = begin + element(sizes, i);
        parts.push_back(slice(whole, along, std::exchange(begin, end), end));
      }
      return parts;
    }
    Shape shape = whole.shape();
    shape[along] = kDynamic;
    parts = context.emitter.node("Split", {whole, sizes}, {{"axis", along}}, sizes.size(0));
    for (SymbolicValue& part : parts) part = context.emitter.sized(part, shape);
    return parts;
  };
  if (const auto known = axis.integer()) return {context.emitter.list(cut(x, x.axis(*known)))};
  const AroundAxis around(x, axis);
  SymbolicValues parts = cut(around.flatten(x), 1);
  for (SymbolicValue& part : parts) {
    part = context.emitter.sized(around.restore(part, dim(part, 1)), Shape(x.rank(), kDynamic));
  }
  return {context.emitter.list(parts)};
}

// One section may be -1, for the rest.
SymbolicValues splitSections(const NodeContext& context) {
  return split(context, context.vector(2), [&](const SymbolicValue& length) {
    SymbolicValue sections = context.vector(1);
    const std::optional<Ints> known = sections.ints();
    if (known && std::ranges::count(*known, -1) == 0) return sections;
    SymbolicValue rest = length - 1;
    for (int64_t i = 0; i < sections.size(0); ++i) rest = rest - element(sections, i);
    return where(less(sections, 0), rest, sections);
  });
}

SymbolicValues splitEvenly(const NodeContext& context) {
  const int64_t count = context.count("num", 1);
  return split(context, context.vector(1), [&](const SymbolicValue& length) {
    return expand(length / count, context.emitter.ints({count}));
  });
}

SymbolicValues unbind(const NodeContext& context) {
  SymbolicValues parts;
  while (parts.size() < context.op.resultType().items.size()) {
    parts.push_back(pick(context.tensor(), context.op.integer("axis", 0), std::ssize(parts)));
  }
  return {context.emitter.list(parts)};
}

SymbolicValues flip(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const Ints axes = x.rank() == 0 ? Ints{} : context.op.ints("axis");
  const auto each = [&](int64_t value) { return context.emitter.ints(Ints(axes.size(), value)); };
  return {context.emitter.sized(slice(x, axes, each(-1), each(-INT64_MAX), each(-1)), x.shape())};
}

// Without axes, the tensor rolls as one line.
SymbolicValues roll(const NodeContext& context) {
  const Ints given = context.op.ints("axis");
  const Ints axes = given.empty() ? Ints{0} : given;
  SymbolicValue x = given.empty() ? asVector(context.tensor()) : context.tensor();
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const SymbolicValue length = dim(x, axes[i]);
    const SymbolicValue cut = modulo(0 - element(context.vector(1), i), maximum(length, 1));
    const SymbolicValue rolled =
        concat({slice(x, axes[i], cut, length), slice(x, axes[i], 0, cut)}, axes[i]);
    x = context.emitter.sized(rolled, x.shape());
  }
  return {reshape(x, shapeOf(context.tensor()))};
}

}  // namespace

void addSlicing(Converters& table) {
  table.beginFamily("Slicing");
  table.add("slice", {"Slice, or Gather",
                      [](const NodeContext& context) { return sliced(context, false); }});
  table.add("strided_slice",
            {"Slice", [](const NodeContext& context) { return sliced(context, true); }});
  table.addWithInPlace("set_value", {"ScatterND", setValue});
  table.addWithInPlace("set_value_with_tensor", {"ScatterND", setTensor});
  table.add("split", {"Split", splitSections});
  table.add("split_with_num", {"Split", splitEvenly});
  table.add("unbind", {"Gather", unbind});
  table.add("unstack", {"Gather", unbind});
  table.add("flip", {"Slice", flip});
  table.add("roll", {"Slice, Concat", roll});
}

}  // namespace graft::paddle
