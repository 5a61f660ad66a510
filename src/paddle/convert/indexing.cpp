// Reading and writing at places that a tensor gives.
#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

SymbolicValues gatherAlong(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const SymbolicValue indices =
      context.tensor(1).rank() == 2 ? squeeze(context.tensor(1), {1}) : context.tensor(1);
  const SymbolicValue axis = context.vector(2);
  if (const auto known = axis.integer()) return {gather(x, indices, *known)};
  const AroundAxis around(x, axis);
  const SymbolicValue chosen = gather(around.flatten(x), asVector(indices), 1);
  return {context.emitter.sized(around.restore(chosen, shapeOf(indices)),
                                Shape(x.rank() - 1 + indices.rank(), kDynamic))};
}

SymbolicValues select(const NodeContext& context) {
  return {gather(context.tensor(), asVector(context.tensor(1)), context.op.integer("axis", 0))};
}

SymbolicValue elementsAt(const NodeContext& context, int64_t axis) {
  return emit("GatherElements", {context.tensor(), context.tensor(1)},
              {{"axis", context.tensor().axis(axis)}});
}

SymbolicValues embedding(const NodeContext& context) {
  const SymbolicValue ids = asInt64(context.tensor());
  const SymbolicValue rows = gather(context.tensor(1), ids);
  const int64_t padding = context.op.integer("padding_idx", -1);
  if (padding == -1) return {rows};
  return {where(unsqueeze(equal(ids, padding), {-1}), 0, rows)};
}

SymbolicValues oneHot(const NodeContext& context) {
  return {asFloat(equal(unsqueeze(asInt64(context.tensor()), {-1}), iota(context.tensor(1))))};
}

// A row for each axis, and a column for each element that is set.
SymbolicValue placesOf(const SymbolicValue& flags) {
  return flags.emitter().sized(emit("NonZero", {asBool(flags)}), {flags.rank(), kDynamic});
}

SymbolicValues nonzero(const NodeContext& context) {
  return {transpose(placesOf(context.tensor()), {1, 0})};
}

// A mask stands for one index on each axis that it covers.
SymbolicValues indicesOf(const NodeContext& context) {
  SymbolicValues indices;
  for (const SymbolicValue& index : context.list(1)) {
    if (index.type() != ElementType::kBool) {
      indices.push_back(asInt64(index));
      continue;
    }
    const SymbolicValue places = placesOf(index);
    for (int64_t axis = 0; axis < index.rank(); ++axis) indices.push_back(pick(places, 0, axis));
  }
  return indices;
}

// There is an index for each of the first axes. Not ScatterND: in ONNX Runtime its threads race
// where an index repeats.
SymbolicValue scattered(const SymbolicValue& x, const SymbolicValues& indices,
                        const SymbolicValue& value, bool accumulate) {
  Emitter& emitter = x.emitter();
  const int64_t covered = std::ssize(indices);
  SymbolicValue rows = emitter.scalar(ElementType::kInt64, 0);
  for (int64_t axis = 0; axis < covered; ++axis) {
    const SymbolicValue size = asScalar(dim(x, axis));
    rows = rows * size + where(less(indices[axis], 0), indices[axis] + size, indices[axis]);
  }
  const SymbolicValue rest = dims(x, covered, x.rank());
  const SymbolicValue count = product(shapeOf(rows));
  const SymbolicValue table = join(emitter, {count, product(rest)});
  const SymbolicValue updates = reshape(expand(value, join(emitter, {shapeOf(rows), rest})), table);
  const SymbolicValue flat = reshape(x, {product(dims(x, 0, covered)), product(rest)});
  const SymbolicValue result =
      emit("ScatterElements", {flat, expand(reshape(rows, {count, 1}), table), updates},
           {{"reduction", accumulate ? "add" : "none"}});
  return reshape(result, shapeOf(x));
}

SymbolicValues put(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const SymbolicValue value = cast(context.tensor(2), x.type());
  const bool accumulate = context.op.flag("accumulate");
  if (const SymbolicValue& mask = context.list(1)[0];
      context.list(1).size() == 1 && mask.type() == ElementType::kBool &&
      (value.rank() == 0 || value.shape() == Shape{1})) {
    Sizes sizes = {shapeOf(mask)};
    for (int64_t axis = mask.rank(); axis < x.rank(); ++axis) sizes.emplace_back(1);
    return {where(reshape(mask, sizes), accumulate ? x + asScalar(value) : asScalar(value), x)};
  }
  return {scattered(x, indicesOf(context), value, accumulate)};
}

// Without `overwrite`, the rows that it names become the sums of their updates.
SymbolicValues scatterRows(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const SymbolicValues rows = {asInt64(asVector(context.tensor(1)))};
  if (context.op.flag("overwrite", true)) return {scattered(x, rows, context.tensor(2), false)};
  return {scattered(scattered(x, rows, like(x, 0), false), rows, context.tensor(2), true)};
}

SymbolicValues addAtPlaces(const NodeContext& context) {
  const SymbolicValue places = asInt64(context.tensor(1));
  SymbolicValues indices;
  if (places.size(-1) < 1 || places.size(-1) > context.tensor().rank()) {
    throw badInput("the last axis of its indices is open, or does not fit its input");
  }
  for (int64_t axis = 0; axis < places.size(-1); ++axis) indices.push_back(pick(places, -1, axis));
  return {scattered(context.tensor(), indices, context.tensor(2), true)};
}

SymbolicValues putAlong(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const SymbolicValue& places = context.tensor(1);
  const std::string how = context.op.text("reduce", "assign");
  const auto write = [&](const SymbolicValue& into, const SymbolicValue& values, const char* way) {
    return emit("ScatterElements", {into, places, expand(values, shapeOf(places))},
                {{"axis", x.axis(context.op.integer("axis", 0))}, {"reduction", way}});
  };
  if (how == "assign") return {write(x, context.tensor(2), "none")};
  const bool adds = how == "add";
  const SymbolicValue start =
      context.op.flag("include_self", true) ? x : write(x, like(x, adds ? 0 : 1), "none");
  return {write(start, context.tensor(2), adds ? "add" : "mul")};
}

Converter triangle(bool upper) {
  return {"Trilu", [upper](const NodeContext& context) {
            const SymbolicValue diagonal =
                asScalar(context.emitter.ints({context.op.integer("diagonal", 0)}));
            return SymbolicValues{
                emit("Trilu", {context.tensor(), diagonal}, {{"upper", int64_t{upper}}})};
          }};
}

}  // namespace

void addIndexing(Converters& table) {
  table.beginFamily("Indexing");
  table.add("gather", {"Gather", gatherAlong});
  table.add("index_select", {"Gather", select});
  table.add("gather_nd", {"GatherND", [](const NodeContext& context) {
                            return SymbolicValues{
                                emit("GatherND", {context.tensor(), asInt64(context.tensor(1))})};
                          }});
  table.add("take_along_axis",
            {"GatherElements", [](const NodeContext& context) {
               return SymbolicValues{elementsAt(context, context.op.integer("axis", 0))};
             }});
  table.add("index_sample", {"GatherElements", [](const NodeContext& context) {
                               return SymbolicValues{elementsAt(context, 1)};
                             }});
  table.add("embedding", {"Gather", embedding});
  table.add("one_hot", {"Range, Equal, Cast", oneHot});
  table.add("nonzero", {"NonZero", nonzero});
  table.add("masked_select", {"NonZero, Gather", [](const NodeContext& context) {
                                const SymbolicValue& mask = context.tensor(1);
                                const SymbolicValue x = expand(context.tensor(), shapeOf(mask));
                                const SymbolicValue places =
                                    placesOf(asVector(expand(mask, shapeOf(x))));
                                return SymbolicValues{gather(asVector(x), pick(places, 0, 0))};
                              }});
  table.addWithInPlace("index_put", {"ScatterElements; for a mask and one value Where", put});
  table.add("scatter", {"ScatterElements", scatterRows});
  table.add("scatter_nd_add", {"ScatterElements", addAtPlaces});
  table.add(
      "put_along_axis",
      {"ScatterElements", putAlong,
       [](const Op& op) { return unlessOneOf(op, "reduce", {"assign", "add", "mul", "multiply"}); },
       "Means, maxima and minima"});
  table.add("tril", triangle(false));
  table.add("triu", triangle(true));
}

}  // namespace graft::paddle
