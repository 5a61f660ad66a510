// QuantizeLinear, DequantizeLinear and their dynamic form, where no layer has taken them in.
#include "engine/cpu/kernels/int8/bytes.h"
#include "engine/cpu/kernels/int8/convolution.h"
#include "engine/cpu/kernels/int8/range.h"
#include "engine/cpu/layers/method.h"
#include "engine/cpu/ops/fused.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

// Its innermost axis is dense.
View withDenseLines(Planner& p, const View& x) {
  return x.rank() == 0 || (x.isDenseAlong(x.order()[-1]) && x.unbroadcast().dims == x.dims)
             ? x
             : p.arranged(x, x.order());
}

// The output and the inputs, as requantiseTensor() takes them.
struct StageViews {
  View result;
  std::vector<View> views;
  int64_t axis = 0;
};

// `count` parameters go along the axis, unless that is 1.
StageViews viewsFor(Planner& p, std::vector<View> inputs, ElementType type, int64_t axis,
                    int64_t count) {
  const Dims dims = inputs[0].dims;
  if (count != 1 && dims[axis] != count) {
    fail("it has ", count, " scales for the axis ", axis, " of ", dims.shape());
  }
  const Dims order = inputs[0].order();
  StageViews all{p.fresh(dims, order, type), {}, count == 1 ? 0 : dims.place(axis)};
  all.views = {all.result};
  for (const View& input : inputs) {
    const bool dense = dims.rank() == 0 || input.isDenseAlong(order[-1]);
    all.views.push_back(dense ? input : p.arranged(input, order));
  }
  if (count != 1 && all.axis == order[-1]) {
    for (View& view : all.views) view = matrixOf(p, view, order);
    all.axis = 1;
  }
  return all;
}

const char* methodFor(ElementType from, ElementType to) {
  if (!isByte(to)) return "dequantise";
  return isByte(from) ? "requantise" : "quantise";
}

// With parameters that are tensors.
View converted(Planner& p, View x, View scale, std::optional<View> zero, ElementType type) {
  const int64_t count = scale.dims.count();
  if (scale.rank() > 1 || (zero && zero->dims.count() != count)) {
    fail("its scale has the shape ", scale.dims.shape(), ", or its zero point another");
  }
  const auto listOf = [&](const View& numbers) {
    return withDenseRows(p, p.reshaped(p.cast(numbers, kFloat32), {count}));
  };
  if (x.type == kInt32 && zero) {  // a bias, which is then scaled as a layer's sums are
    Dims dims = Dims::filled(x.rank(), 1);
    if (count != 1) dims[p.node().integer("axis", 1)] = count;
    x = generic(p, GenericOp::kSub, kInt32, {x, p.reshaped(std::exchange(zero, {}).value(), dims)});
  }
  auto [result, views, axis] =
      viewsFor(p, {withDenseLines(p, x)}, type, p.node().integer("axis", 1), count);
  views.push_back(listOf(scale));
  views.push_back(listOf(zero ? *zero : filled(p, {count}, 0)));
  p.add({.method = methodFor(x.type, type),
         .kernel =
             [axis = axis](std::span<const Tensor> t, const Threads& threads) {
               const auto size = static_cast<size_t>(t[2].dims[0]);
               const bool rounds = isByte(t[0].type);
               OutputStage stage;
               (rounds ? stage.result : stage.source) = Scaling{
                   {t[2].floats(), size}, {t[3].floats(), size}, t[rounds ? 0 : 1].type == kInt8};
               requantiseTensor(stage, axis, t.first(2), threads);
             },
         .takesAnyType = true,
         .divisible = false},
        std::move(views));
  return result;
}

void convertQuantiser(Planner& p) {
  const ElementType type = isReal(p.node().resultType) ? kFloat32 : p.node().resultType;
  p.give(0, converted(p, p.view(0), p.view(1), p.has(2) ? std::optional(p.view(2)) : std::nullopt,
                      type));
}

void convertDynamicQuantiser(Planner& p) {
  const View x = withDenseLines(p, p.view(0));
  if (x.type != kFloat32) fail("it has integers where float32 belongs");
  View scale = filled(p, {}, 1);
  View zero = filled(p, {}, 0, kUint8);
  if (x.dims.count() > 0) {
    const View both = p.fresh({2}, plainOrder(1));
    p.add({.method = "range",
           .kernel = [](std::span<const Tensor> t,
                        const Threads& threads) { findDynamicScale(t[1], t[0].floats(), threads); },
           .divisible = false},
          {both, x});
    scale = p.reshaped(both.sliced(0, 0, 1), {});
    zero = p.reshaped(both.sliced(0, 1, 1), {});
  }
  p.give(0, converted(p, x, scale, zero, kUint8));
  p.give(1, scale);
  p.give(2, p.cast(zero, kUint8));
}

void convertRequantise(Planner& p) {
  const Node& node = p.node();
  View x = p.view(0);
  if (node.integer(kFeedsConvolution, 0) != 0 && x.rank() == 4 && x.dims[1] > kMaxPlanes) {
    x = p.images(0);
  }
  const std::optional<View> residual =
      node.residual == kAbsent ? std::nullopt : std::optional(p.viewOf(node.residual));
  p.give(0, requantised(p, x, residual, node.ends, node.epilogue,
                        isReal(node.resultType) ? kFloat32 : node.resultType));
}

ElementType typeOfQuantised(const NodeContext& context, size_t /*output*/) {
  if (context.inputs.contains(2)) return context.type(2);
  const int64_t named = context.node.integer("output_dtype", 0);
  return named == 0 ? kUint8 : static_cast<ElementType>(named);
}

ElementType typeOfDequantised(const NodeContext& context, size_t /*output*/) {
  return context.type(1);
}

}  // namespace

View requantised(Planner& p, View x, std::optional<View> residual, QuantisedEnds ends,
                 Epilogue epilogue, ElementType type) {
  if (!ends.input && !ends.output && !ends.table.empty()) {
    const View out = p.fresh(x.dims, x.order(), type);
    p.add({.method = "table",
           .kernel = [table = ends.table](std::span<const Tensor> t,
                                          const Threads& threads) { copyBytes(table, t, threads); },
           .takesAnyType = true,
           .inPlace = true},
          {out, x});
    return out;
  }
  const auto alone = [&](const View& bytes, std::optional<Quantiser>& quantiser) {
    if (!quantiser) return bytes;
    return requantised(p, bytes, {}, {.input = std::exchange(quantiser, {})}, {}, kFloat32);
  };
  if (residual && residual->dims != x.dims) {
    const Dims dims = broadcastDims(x.dims, residual->dims);
    x = alone(x, ends.input).broadcast(dims);
    residual = alone(*residual, ends.residual).broadcast(dims);
  }
  // The parameters of one step go along one axis.
  const Quantiser* along = nullptr;
  const auto joins = [&](const std::optional<Quantiser>& q) {
    if (!q || q->isPerTensor()) return true;
    if (along == nullptr) along = &*q;
    return x.dims.place(q->axis) == x.dims.place(along->axis) &&
           q->scale.size() == along->scale.size();
  };
  joins(ends.output);
  if (!joins(ends.input)) x = alone(x, ends.input);
  if (!joins(ends.residual)) residual = alone(residual.value(), ends.residual);
  std::vector<View> inputs = {withDenseLines(p, x)};
  if (residual) inputs.push_back(*residual);
  auto [result, views, axis] = viewsFor(p, std::move(inputs), type, along ? along->axis : 0,
                                        along ? std::ssize(along->scale) : 1);
  const bool divisible = along == nullptr || axis > 0;
  p.add({.method = methodFor(x.type, type),
         .kernel =
             [ends = std::move(ends), epilogue, axis = axis](std::span<const Tensor> t,
                                                             const Threads& threads) {
               requantiseTensor(ends.stageWith(epilogue), axis, t, threads);
             },
         .takesAnyType = true,
         .divisible = divisible},
        std::move(views));
  return result;
}

const Op& requantiseOp() {
  static const Op kOp = {.convert = convertRequantise, .takesIntegers = true};
  return kOp;
}

void addQuantisers(OpTable& table) {
  const Condition blocks = {"it quantises by blocks", [](const NodeContext& context) {
                              return context.node.integer("block_size", 0) != 0;
                            }};
  table["QuantizeLinear"] = {.convert = convertQuantiser,
                             .conditions = {blocks,
                                            {"it does not make 8-bit integers of floats",
                                             [](const NodeContext& context) {
                                               return !isByte(typeOfQuantised(context, 0)) ||
                                                      !isReal(context.type(1)) ||
                                                      context.node.integer("precision", 1) > 1;
                                             }}},
                             .firstIndex = 1,
                             .resultType = typeOfQuantised};
  table["DequantizeLinear"] = {
      .convert = convertQuantiser,
      .takesIntegers = true,
      .conditions = {blocks,
                     {"it does not make floats of 8-bit integers or int32",
                      [](const NodeContext& context) {
                        return !(isByte(context.type(0)) || context.type(0) == kInt32) ||
                               !isReal(context.type(1)) ||
                               context.node.integer("output_dtype", 0) != 0;
                      }}},
      .resultType = typeOfDequantised};
  table["DynamicQuantizeLinear"] = {
      .convert = convertDynamicQuantiser,
      .resultType = [](const NodeContext&,
                       size_t output) { return output == 1 ? kFloat32 : kUint8; },
      .severalOutputs = true};
}

}  // namespace graft::engine::cpu
