// Ops that work along axes: reductions, running sums, sorting and softmax.
#include <cmath>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

Converter reduction(const std::string& onnxOp) {
  return {onnxOp + (onnxOp == "ReduceSum" ? "" : " (opset 18 for run-time axes)"),
          [onnxOp](const NodeContext& context) {
            const SymbolicValue axes =
                context.op.flag("reduce_all") ? context.emitter.ints({}) : context.vector(1);
            const SymbolicValue x = cast(context.tensor(), context.resultType());
            return SymbolicValues{reduce(onnxOp, x, axes, context.op.flag("keepdim"))};
          }};
}

// For the ops whose axes are an attribute.
Converter fixedReduction(const std::string& onnxOp) {
  return {
      onnxOp, [onnxOp](const NodeContext& context) {
        const Ints axes = context.op.flag("reduce_all") ? Ints{} : context.op.ints("axis");
        return SymbolicValues{reduce(onnxOp, context.tensor(), axes, context.op.flag("keepdim"))};
      }};
}

SymbolicValues logOfSumOfPowers(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const Ints axes = context.op.flag("reduce_all") ? Ints{} : context.op.ints("axis");
  const bool keep = context.op.flag("keepdim");
  const SymbolicValue powers = emit("Exp", {x - reduce("ReduceMax", x, axes, true)});
  return {emit("Log", {reduce("ReduceSum", powers, axes, keep)}) +
          reduce("ReduceMax", x, axes, keep)};
}

SymbolicValues normalise(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const SymbolicValue squares =
      reduce("ReduceSum", x * x, Ints{context.op.integer("axis", 1)}, true);
  const SymbolicValue lengths = emit("Sqrt", {squares + context.op.real("epsilon", 1e-10)});
  return {x / lengths, lengths};
}

SymbolicValue any(const NodeContext& context, const SymbolicValue& flags) {
  return anyOf(flags, context.emitter.ints(context.op.ints("axis")), context.op.flag("keepdim"));
}

// Paddle declares these two with the operand's type, and computes bool.
SymbolicValues anySet(const NodeContext& context) { return {any(context, context.tensor())}; }
SymbolicValues allSet(const NodeContext& context) {
  return {negation(any(context, negation(asBool(context.tensor()))))};
}

SymbolicValue ones(const SymbolicValue& x) { return x.emitter().ints(Ints(x.rank(), 1)); }

Converter extreme(const std::string& onnxOp) {
  return {onnxOp, [onnxOp](const NodeContext& context) -> SymbolicValues {
            const SymbolicValue& x = context.tensor();
            const bool keep = context.op.flag("keepdims");
            const auto find = [&](const SymbolicValue& symbol, int64_t axis, bool kept) {
              return emit(onnxOp, {symbol},
                          {{"axis", symbol.axis(axis)}, {"keepdims", int64_t{kept}}});
            };
            if (context.op.flag("flatten") || x.rank() == 0) {
              const SymbolicValue place =
                  asScalar(find(unsqueeze(asVector(x), {0}), 1, false));  // TensorRT wants 2 axes
              return {keep ? reshape(place, ones(x)) : place};
            }
            if (const auto known = context.vector(1).integer()) return {find(x, *known, keep)};
            const AroundAxis around(x, context.vector(1));
            const SymbolicValue middle = context.emitter.ints(Ints(keep ? 1 : 0, 1));
            return {context.emitter.sized(around.restore(find(around.flatten(x), 1, true), middle),
                                          Shape(x.rank() - (keep ? 0 : 1), kDynamic))};
          }};
}

SymbolicValues runningSum(const NodeContext& context) {
  const SymbolicValue x = cast(context.tensor(), context.resultType());
  const bool flatten = context.op.flag("flatten");
  const bool line = flatten || x.rank() == 0;
  const SymbolicValue sums =
      emit("CumSum",
           {line ? asVector(x) : x, asScalar(line ? context.emitter.ints({0}) : context.vector(1))},
           {{"exclusive", int64_t{context.op.flag("exclusive")}},
            {"reverse", int64_t{context.op.flag("reverse")}}});
  return {line && !flatten ? asScalar(sums) : sums};
}

SymbolicValues norm(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const double order = context.op.real("porder", 2);
  const Ints axes = context.op.flag("asvector") ? Ints{} : Ints{context.op.integer("axis", -1)};
  const auto over = [&](const char* onnxOp, const SymbolicValue& symbol) {
    return reduce(onnxOp, symbol, axes, context.op.flag("keepdim"));
  };
  if (order == 0) return {over("ReduceSum", cast(asBool(x), x.type()))};
  if (order == 2) return {emit("Sqrt", {over("ReduceSum", x * x)})};
  const SymbolicValue sizes = emit("Abs", {x});
  if (std::isinf(order)) return {over(order > 0 ? "ReduceMax" : "ReduceMin", sizes)};
  if (order == 1) return {over("ReduceSum", sizes)};
  return {binary("Pow", over("ReduceSum", binary("Pow", sizes, order)), 1 / order)};
}

// `count` is omitted for all of them.
SymbolicValues best(const NodeContext& context, const SymbolicValue& count, bool largest) {
  const SymbolicValue& x = context.tensor();
  if (x.rank() == 0) return {x, context.emitter.scalar(ElementType::kInt64, 0)};
  const int64_t axis = context.op.integer("axis", -1);
  const Top top = topK(x, count ? count : dim(x, axis), axis, largest);
  return {top.values, top.indices};
}

Converter softmax(const std::string& onnxOp) {
  return {onnxOp, [onnxOp](const NodeContext& context) {
            const SymbolicValue& x = context.tensor();
            const int64_t axis = context.op.integer("axis", -1);
            if (!x.info().shape) return SymbolicValues{emit(onnxOp, {x}, {{"axis", axis}})};
            if (x.rank() == 0) return SymbolicValues{asScalar(emit(onnxOp, {asVector(x)}))};
            return SymbolicValues{emit(onnxOp, {x}, {{"axis", x.axis(axis)}})};
          }};
}

}  // namespace

void addReductions(Converters& table) {
  table.beginFamily("Reductions, sorting and softmax");
  table.add("sum", reduction("ReduceSum"));
  table.add("mean", reduction("ReduceMean"));
  table.add("max", reduction("ReduceMax"));
  table.add("min", reduction("ReduceMin"));
  table.add("prod", reduction("ReduceProd"));
  table.add("amax", fixedReduction("ReduceMax"));
  table.add("amin", fixedReduction("ReduceMin"));
  table.add("logsumexp", {"ReduceMax, Exp, ReduceSum, Log", logOfSumOfPowers});
  table.add("norm", {"ReduceSum, Sqrt, Div", normalise});
  table.add("any", {.form = "ReduceSum, Less", .convert = anySet, .ownType = true});
  table.add("all", {.form = "ReduceSum, Less, Not", .convert = allSet, .ownType = true});
  table.add("argmax", extreme("ArgMax"));
  table.add("argmin", extreme("ArgMin"));
  table.addWithInPlace("cumsum", {"CumSum", runningSum});
  table.add("p_norm", {"ReduceSum, Pow", norm});
  table.add("topk", {"TopK", [](const NodeContext& context) {
                       return best(context, context.vector(1), context.op.flag("largest", true));
                     }});
  table.add("argsort", {"TopK", [](const NodeContext& context) {
                          return best(context, {}, context.op.flag("descending"));
                        }});
  table.addWithInPlace("softmax", softmax("Softmax"));
  table.add("log_softmax", softmax("LogSoftmax"));
}

}  // namespace graft::paddle
