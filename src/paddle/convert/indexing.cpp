// Reading and writing at places that a tensor gives.
#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

Terms gatherAlong(const Site& site) {
  const Term& x = site.tensor();
  const Term indices = site.tensor(1).rank() == 2 ? squeeze(site.tensor(1), {1}) : site.tensor(1);
  const Term axis = site.vector(2);
  if (const auto known = axis.integer()) return {gather(x, indices, *known)};
  const AroundAxis around(x, axis);
  const Term chosen = gather(around.flatten(x), asVector(indices), 1);
  return {site.emitter.sized(around.restore(chosen, shapeOf(indices)),
                             Shape(x.rank() - 1 + indices.rank(), kDynamic))};
}

Terms select(const Site& site) {
  return {gather(site.tensor(), asVector(site.tensor(1)), site.op.integer("axis", 0))};
}

Term elementsAt(const Site& site, int64_t axis) {
  return emit("GatherElements", {site.tensor(), site.tensor(1)},
              {{"axis", site.tensor().axis(axis)}});
}

Terms embedding(const Site& site) {
  const Term ids = asInt64(site.tensor());
  const Term rows = gather(site.tensor(1), ids);
  const int64_t padding = site.op.integer("padding_idx", -1);
  if (padding == -1) return {rows};
  return {where(unsqueeze(equal(ids, padding), {-1}), 0, rows)};
}

Terms oneHot(const Site& site) {
  return {asFloat(equal(unsqueeze(asInt64(site.tensor()), {-1}), iota(site.tensor(1))))};
}

// A row for each axis, and a column for each element that is set.
Term placesOf(const Term& flags) {
  return flags.emitter().sized(emit("NonZero", {asBool(flags)}), {flags.rank(), kDynamic});
}

Terms nonzero(const Site& site) { return {transpose(placesOf(site.tensor()), {1, 0})}; }

// A mask stands for one index on each axis that it covers.
Terms indicesOf(const Site& site) {
  Terms indices;
  for (const Term& index : site.list(1)) {
    if (index.type() != ElementType::kBool) {
      indices.push_back(asInt64(index));
      continue;
    }
    const Term places = placesOf(index);
    for (int64_t axis = 0; axis < index.rank(); ++axis) indices.push_back(pick(places, 0, axis));
  }
  return indices;
}

// Not ScatterND: in ONNX Runtime its threads race where an index repeats.
Terms put(const Site& site) {
  const Term& x = site.tensor();
  const Term value = cast(site.tensor(2), x.type());
  const bool accumulate = site.op.flag("accumulate");
  if (const Term& mask = site.list(1)[0]; site.list(1).size() == 1 &&
                                          mask.type() == ElementType::kBool &&
                                          (value.rank() == 0 || value.shape() == Shape{1})) {
    Sizes sizes = {shapeOf(mask)};
    for (int64_t axis = mask.rank(); axis < x.rank(); ++axis) sizes.emplace_back(1);
    return {where(reshape(mask, sizes), accumulate ? x + asScalar(value) : asScalar(value), x)};
  }
  const Terms indices = indicesOf(site);
  const int64_t covered = std::ssize(indices);
  Term rows = site.emitter.scalar(ElementType::kInt64, 0);
  for (int64_t axis = 0; axis < covered; ++axis) {
    const Term size = asScalar(dim(x, axis));
    rows = rows * size + where(less(indices[axis], 0), indices[axis] + size, indices[axis]);
  }
  const Term rest = dims(x, covered, x.rank());
  const Term count = product(shapeOf(rows));
  const Term table = join(site.emitter, {count, product(rest)});
  const Term updates = reshape(expand(value, join(site.emitter, {shapeOf(rows), rest})), table);
  const Term flat = reshape(x, {product(dims(x, 0, covered)), product(rest)});
  const Term result =
      emit("ScatterElements", {flat, expand(reshape(rows, {count, 1}), table), updates},
           {{"reduction", accumulate ? "add" : "none"}});
  return {reshape(result, shapeOf(x))};
}

Converter triangle(bool upper) {
  return {"Trilu", [upper](const Site& site) {
            const Term diagonal = asScalar(site.emitter.ints({site.op.integer("diagonal", 0)}));
            return Terms{emit("Trilu", {site.tensor(), diagonal}, {{"upper", int64_t{upper}}})};
          }};
}

}  // namespace

void addIndexing(Converters& table) {
  table.beginFamily("Indexing");
  table.add("gather", {"Gather", gatherAlong});
  table.add("index_select", {"Gather", select});
  table.add("gather_nd",
            {"GatherND", [](const Site& site) {
               return Terms{emit("GatherND", {site.tensor(), asInt64(site.tensor(1))})};
             }});
  table.add("take_along_axis", {"GatherElements", [](const Site& site) {
                                  return Terms{elementsAt(site, site.op.integer("axis", 0))};
                                }});
  table.add("index_sample",
            {"GatherElements", [](const Site& site) { return Terms{elementsAt(site, 1)}; }});
  table.add("embedding", {"Gather", embedding});
  table.add("one_hot", {"Range, Equal, Cast", oneHot});
  table.add("nonzero", {"NonZero", nonzero});
  table.add("masked_select", {"NonZero, Gather", [](const Site& site) {
                                const Term& mask = site.tensor(1);
                                const Term x = expand(site.tensor(), shapeOf(mask));
                                const Term places = placesOf(asVector(expand(mask, shapeOf(x))));
                                return Terms{gather(asVector(x), pick(places, 0, 0))};
                              }});
  table.addWithInPlace("index_put", {"ScatterElements; for a mask and one value Where", put});
  table.add("tril", triangle(false));
  table.add("triu", triangle(true));
}

}  // namespace graft::paddle
