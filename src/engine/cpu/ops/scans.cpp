// Ops that walk along one axis: CumSum, TopK, ArgMax and ArgMin.
#include "engine/cpu/kernels/scan.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

View withAxisLast(const View& view, int64_t axis) {
  Dims axes = plainOrder(view.rank());
  std::rotate(axes.begin() + axis, axes.begin() + axis + 1, axes.end());
  return view.transposed(axes);
}

View reversed(const View& view) {
  return view.sliced(-1, std::max<int64_t>(view.dims[-1] - 1, 0), view.dims[-1], -1);
}

void convertCumSum(Planner& p) {
  const View x = p.view(0);
  const int64_t axis = x.dims.place(p.integer(1));
  const View out = p.fresh(x.dims, x.order(), x.type);
  const auto lines = [&](const View& view) {
    const View moved = withAxisLast(view, axis);
    return p.node().integer("reverse", 0) == 0 ? moved : reversed(moved);
  };
  p.add({.method = "cumulative sum",
         .kernel = [exclusive = p.node().integer("exclusive", 0) != 0](
                       std::span<const Tensor> t,
                       const Threads& threads) { cumulativeSum(exclusive, t[0], t[1], threads); },
         .takesAnyType = true},
        {lines(out), lines(x)});
  p.give(0, out);
}

void convertTopK(Planner& p) {
  const View x = p.view(0);
  const int64_t axis = x.dims.place(p.node().integer("axis", -1));
  Dims dims = x.dims;
  dims[axis] = p.has(1) ? p.integer(1) : p.node().integer("k", -1);
  if (dims[axis] < 0 || dims[axis] > x.dims[axis]) {
    fail("it asks for ", dims[axis], " elements of an axis of the size ", x.dims[axis]);
  }
  const View values = p.fresh(dims, plainOrder(dims.rank()), x.type);
  const View indices = p.fresh(dims, plainOrder(dims.rank()), kInt64);
  p.add({.method = "top K",
         .kernel = [largest = p.node().integer("largest", 1) != 0](
                       std::span<const Tensor> t,
                       const Threads& threads) { topK(largest, t[0], t[2], t[1], threads); },
         .takesAnyType = true},
        {withAxisLast(indices, axis), withAxisLast(x, axis), withAxisLast(values, axis)});
  p.give(0, values);
  p.give(1, indices);
}

void convertArgExtreme(Planner& p) {
  const View x = p.view(0);
  const int64_t axis = x.dims.place(p.node().integer("axis", 0));
  Dims dims = x.dims;
  dims[axis] = 1;
  const View indices = p.fresh(dims, plainOrder(dims.rank()), kInt64);
  p.add({.method = "arg max",
         .kernel = [largest = p.node().type == "ArgMax"](
                       std::span<const Tensor> t,
                       const Threads& threads) { argExtreme(largest, t[0], t[1], threads); },
         .takesAnyType = true},
        {withAxisLast(indices, axis), withAxisLast(x, axis)});
  const Dims others = withAxisLast(indices, axis).dims.part(0, dims.rank() - 1);
  p.give(0, p.reshaped(indices, p.node().integer("keepdims", 1) == 0 ? others : dims));
}

}  // namespace

void addScans(OpTable& table) {
  table["CumSum"] = {.convert = convertCumSum, .takesIntegers = true, .firstSetting = 1};
  table["TopK"] = {
      .convert = convertTopK,
      .takesIntegers = true,
      .conditions = {{"it is not `sorted`, so the order is ONNX Runtime's own",
                      [](const NodeContext& context) {
                        return context.node.integer("sorted", 1) == 0;
                      }}},
      .firstSetting = 1,
      .resultType = [](const NodeContext& context,
                       size_t output) { return output == 0 ? context.type(0) : kInt64; },
      .severalOutputs = true};
  table["ArgMax"] =
      table["ArgMin"] = {.convert = convertArgExtreme,
                         .takesIntegers = true,
                         .conditions = {{"it has `select_last_index`",
                                         [](const NodeContext& context) {
                                           return context.node.integer("select_last_index", 0) != 0;
                                         }}},
                         .resultType = always<kInt64>};
}

}  // namespace graft::engine::cpu
