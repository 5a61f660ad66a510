// New tensors, and copies.
#include <algorithm>

#include "paddle/convert/converter.h"
#include "paddle/emit/evaluate.h"

namespace graft::paddle {
namespace {

SymbolicValue filled(const NodeContext& context, const SymbolicValue& value,
                     const SymbolicValue& shape) {
  return expand(asScalar(cast(value, context.resultType())), shape);
}

SymbolicValue valueOf(const NodeContext& context) {
  return listed(context, "value", {}, context.resultType());
}

// For a variable that only a later block sets, Paddle writes a 0-D filler, and declares it with the
// variable's type.
SymbolicValues full(const NodeContext& context) {
  Ints shape = context.op.ints("shape");
  if (shape.empty()) {
    shape = context.op.resultType().shape;
    std::ranges::replace(shape, kDynamic, 1);
  }
  return {filled(context, valueOf(context), context.emitter.ints(shape))};
}

SymbolicValues fullLikeBatch(const NodeContext& context) {
  const Ints given = context.op.ints("shape");
  Sizes sizes(given.begin(), given.end());
  sizes[wrapAxis(context.op.integer("output_dim_idx", 0), std::ssize(sizes))] =
      dim(context.tensor(), context.op.integer("input_dim_idx", 0));
  return {filled(context, valueOf(context), join(context.emitter, sizes))};
}

SymbolicValues integerList(const NodeContext& context) {
  return {cast(context.emitter.ints(context.op.ints("value")), context.resultType())};
}

SymbolicValues assignValue(const NodeContext& context) {
  return {listed(context, "values", context.op.ints("shape"), context.resultType())};
}

// Paddle casts the bounds to the result's type first, and counts the steps in it.
SymbolicValues range(const NodeContext& context) {
  const ElementType result = context.resultType();
  const bool exact =
      !isFloating(result) || !std::ranges::any_of(context.operands, &SymbolicValue::isFloating);
  const ElementType type = exact ? ElementType::kInt64 : commonType(result, ElementType::kFloat);
  const auto bound = [&](size_t index) { return asScalar(cast(context.tensor(index), type)); };
  const SymbolicValue start = bound(0);
  const SymbolicValue end = bound(1);
  const SymbolicValue step = bound(2);
  if (exact && start.integer() == 0 && step.integer() == 1) return {iota(asVector(end))};
  SymbolicValue all = emit("Range", {start, end, step});
  if (type != ElementType::kFloat || step.number() == 1) return {all};
  // Range counts in float64, which may give one more.
  const SymbolicValue count = 0 - asInt64(emit("Floor", {(start - end) / step}));
  return {count.integer() == all.size(0) ? all : slice(all, 0, 0, count)};
}

// The second half counts back from the end, which decides what an integer is cut down to.
SymbolicValues linspace(const NodeContext& context) {
  const ElementType type =
      context.resultType() == ElementType::kFloat ? ElementType::kFloat : ElementType::kDouble;
  const auto wide = [&](const SymbolicValue& symbol) { return cast(symbol, type); };
  const auto bound = [&](size_t i) {
    return wide(asScalar(cast(context.tensor(i), context.resultType())));
  };
  const SymbolicValue steps = maximum(wide(asScalar(context.tensor(2))) - 1, 1);
  const SymbolicValue step = (bound(1) - bound(0)) / steps;
  const SymbolicValue places = wide(iota(context.tensor(2)));
  return {
      where(less(places * 2, steps), bound(0) + places * step, bound(1) - (steps - places) * step)};
}

SymbolicValues identity(const NodeContext& context) {
  const SymbolicValue rows = context.vector(0);
  const SymbolicValue columns = where(less(context.vector(1), 0), rows, context.vector(1));
  return {equal(unsqueeze(iota(rows), {1}), iota(columns))};
}

SymbolicValues same(const NodeContext& context) { return {context.tensor()}; }

}  // namespace

SymbolicValue listed(const NodeContext& context, std::string_view key, const Shape& shape,
                     ElementType type) {
  const std::vector<double> reals = context.op.reals(key);
  if (std::ssize(reals) != elementCount(shape)) {
    throw badInput("its '{}' has {} numbers for the shape {}", key, reals.size(), describe(shape));
  }
  return context.emitter.constant(type == ElementType::kInt64
                                      ? tensorOf(type, shape, context.op.ints(key))
                                      : tensorOf(type, shape, reals));
}

void addCreation(Converters& table) {
  table.beginFamily("Constants and copies");
  table.add("full", {"A constant", full});
  table.add("full_int_array", {"A constant", integerList});
  table.addWithInPlace("assign_value", {"A constant", assignValue});
  table.add("full_batch_size_like", {"Expand", fullLikeBatch});
  table.add("full_like",
            {"Expand", [](const NodeContext& context) {
               return SymbolicValues{filled(context, context.tensor(1), shapeOf(context.tensor()))};
             }});
  table.add("full_with_tensor",
            {"Expand", [](const NodeContext& context) {
               return SymbolicValues{filled(context, context.tensor(), context.vector(1))};
             }});
  table.add("empty",
            {"Expand", [](const NodeContext& context) {
               return SymbolicValues{filled(context, context.emitter.ints({0}), context.vector(0))};
             }});
  table.add("eye", {"Range, Equal, Cast", identity});
  table.add("arange", {"Range", range});
  table.add("linspace", {"Range, Mul, Add", linspace});
  table.addWithInPlace("cast",
                       {"Cast", [](const NodeContext& context) {
                          return SymbolicValues{cast(context.tensor(), context.resultType())};
                        }});
  table.add("assign", {"No node", same});
  table.add("assign_out_", {.form = "No node", .convert = same, .shares = 1, .writes = true});
  table.add("share_data", {.form = "No node", .convert = same, .shares = 0});
  table.add("share_data_", {.form = "No node", .convert = same, .shares = 0});
}

}  // namespace graft::paddle
