// Reductions and softmax, and what else works along some axes of a tensor.
#include "engine/cpu/kernels/reduce.h"
#include "engine/cpu/kernels/scan.h"
#include "engine/cpu/ops/fused.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

// For each axis, 1 if the op works along it.
using Chosen = Dims;
using Kind = Activation::Kind;

// `order`, with the chosen axes moved to its end.
Dims chosenLast(const Dims& order, const Chosen& chosen) {
  Dims moved;
  for (const int64_t wanted : {0, 1}) {
    for (const int64_t axis : order) {
      if (chosen[axis] == wanted) moved.append(axis);
    }
  }
  return moved;
}

// With the chosen axes as one last axis.
std::optional<View> asLines(const View& x, const Dims& order, const Chosen& chosen) {
  const View moved = x.transposed(chosenLast(order, chosen));
  const int64_t kept = std::ranges::count(chosen, 0);
  Dims dims = moved.dims.part(0, kept);
  dims.append(moved.dims.part(kept, x.rank()).count());
  return moved.reshaped(dims);
}

KernelCall::OnScores onScores(Reduction operation) {
  using OnScores = KernelCall::OnScores;
  if (operation == Reduction::kSoftmax) return OnScores::kSoftmax;
  if (operation == Reduction::kSoftmaxOrZero) return OnScores::kSoftmaxOrZero;
  return operation > Reduction::kSoftmax ? OnScores::kRowWise : OnScores::kNo;
}

void addLines(Planner& p, Reduction operation, float epsilon, const View& out, const View& x) {
  const bool isSoftmax = operation >= Reduction::kSoftmax && operation <= Reduction::kLogSoftmax;
  p.add({.method = isSoftmax ? "softmax" : "reduce",
         .kernel =
             [operation, epsilon](std::span<const Tensor> t, const Threads& threads) {
               reduceLastAxis(operation, epsilon, t[0], t[1], threads);
             },
         .onScores = onScores(operation)},
        {out, x});
}

// For the mean of each channel of a map, [N,C,pixels]: those of equal runs of pixels. So a thread
// reads the pixels that it has written, where it would read some channels of all threads' pixels.
View meansOfRuns(Planner& p, const View& x) {
  constexpr int64_t kMinFloats = 1 << 14;
  if (x.rank() != 3 || x.strides[1] != 1 || x.dims[1] * x.dims[2] < kMinFloats) return x;
  int64_t runs = std::min<int64_t>(x.dims[2] / 4 + 1, 16);
  while (x.dims[2] % runs != 0) --runs;
  if (runs == 1) return x;
  const View means = p.fresh({x.dims[0], x.dims[1], runs, 1}, channelsLastOrder());
  addLines(p, Reduction::kMean, 0, means,
           p.reshaped(x, {x.dims[0], x.dims[1], runs, x.dims[2] / runs}));
  return p.reshaped(means, means.dims.part(0, 3));
}

View along(Planner& p, Reduction operation, View x, const Chosen& chosen, float epsilon = 0) {
  Dims dims = x.dims;
  for (int64_t axis = 0; axis < x.rank() && operation < Reduction::kSoftmax; ++axis) {
    if (chosen[axis] != 0) dims[axis] = 1;
  }
  Dims order = x.order();
  if (x.dims.count() == 0) {
    if (operation == Reduction::kMin) return filled(p, dims, INFINITY);
    return filled(p, dims, operation == Reduction::kMax ? -INFINITY : 0);
  }
  bool fits = x.rank() == 0 || x.isDenseAlong(order[-1]);
  for (int64_t axis = 0; axis < x.rank(); ++axis) fits &= x.dims[axis] == 1 || x.strides[axis] > 0;
  if (!fits || !asLines(x, order, chosen)) x = p.arranged(x, order = chosenLast(order, chosen));
  const View out = p.fresh(dims, order);
  const View lines = asLines(x, order, chosen).value();
  addLines(p, operation, epsilon, asLines(out, order, chosen).value(),
           operation == Reduction::kMean ? meansOfRuns(p, lines) : lines);
  return out;
}

View activated(Planner& p, const View& x, Kind kind) {
  return elementWise(p, Operation::kIdentity, {x}, {{kind}});
}

// In scalar code, for any type. The chosen axes get the size 1.
View folded(Planner& p, Fold fold, View x, const Chosen& chosen) {
  Dims dims = x.dims;
  for (int64_t axis = 0; axis < x.rank(); ++axis) dims[axis] = chosen[axis] == 0 ? dims[axis] : 1;
  if (x.dims.count() == 0) {
    if (fold == Fold::kSum || fold == Fold::kProduct) {
      return filled(p, dims, fold == Fold::kSum ? 0 : 1, x.type);
    }
    const int64_t bits = x.type == kBool ? 1 : 8 * bytesOf(x.type);
    const bool isSigned = x.type != kBool && x.type != kUint8;
    const int64_t max = INT64_MAX >> (64 - bits - (isSigned ? 0 : 1));
    const int64_t min = isSigned ? -max - 1 : 0;
    return p.viewOf(Constant::ofInts({}, {fold == Fold::kMin ? max : min}).cast(x.type))
        .broadcast(dims);
  }
  Dims order = x.order();
  if (!asLines(x, order, chosen)) x = p.arranged(x, order = chosenLast(order, chosen));
  const View out = p.fresh(dims, order, x.type);
  p.add({.method = "reduce, any type",
         .kernel = [fold](std::span<const Tensor> t,
                          const Threads& threads) { foldLines(fold, t[0], t[1], threads); },
         .takesAnyType = true},
        {asLines(out, order, chosen).value(), asLines(x, order, chosen).value()});
  return out;
}

View reducedAlong(Planner& p, const View& x, const Chosen& chosen) {
  const std::string& type = p.node().type;
  const bool real = x.type == kFloat32;
  if (type == "ReduceMean") return along(p, Reduction::kMean, x, chosen);
  if (type == "ReduceProd") return folded(p, Fold::kProduct, x, chosen);
  if (type == "ReduceL2") {
    return activated(p, along(p, Reduction::kSum, activated(p, x, Kind::kSquare), chosen),
                     Kind::kSqrt);
  }
  if (type == "ReduceMin") {
    return real ? along(p, Reduction::kMin, x, chosen) : folded(p, Fold::kMin, x, chosen);
  }
  const bool sums = type == "ReduceSum";
  return real ? along(p, sums ? Reduction::kSum : Reduction::kMax, x, chosen)
              : folded(p, sums ? Fold::kSum : Fold::kMax, x, chosen);
}

void convertReduction(Planner& p) {
  const View x = p.view(0);
  const std::span<const int64_t> axes = p.integers("axes", 1);
  if (axes.empty() && p.node().integer("noop_with_empty_axes", 0) != 0) return p.give(0, x);
  Chosen chosen = Dims::filled(x.rank(), axes.empty() ? 1 : 0);
  for (const int64_t axis : axes) chosen[axis] = 1;
  const View out = reducedAlong(p, x, chosen);
  Dims dims;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (chosen[axis] == 0 || p.node().integer("keepdims", 1) != 0) dims.append(out.dims[axis]);
  }
  p.give(0, p.reshaped(out, dims));
}

template <Reduction kOperation>
void convertGlobalPool(Planner& p) {
  p.give(0, along(p, kOperation, p.view(0), axesFrom(p.dims(0), 2)));
}

// Before opset 13 it works along all axes from the given one on.
template <Reduction kOperation>
void convertSoftmax(Planner& p) {
  const Dims dims = p.dims(0);
  const bool single = p.node().opset >= 13;
  const int64_t axis = dims.place(p.node().integer("axis", single ? -1 : 1));
  Chosen chosen = axesFrom(dims, single ? dims.rank() : axis);
  chosen[axis] = 1;
  p.give(0, along(p, kOperation, p.view(0), chosen));
}

}  // namespace

Dims axesFrom(const Dims& dims, int64_t first) {
  Chosen chosen = Dims::filled(dims.rank(), 0);
  std::fill(chosen.begin() + std::min(first, dims.rank()), chosen.end(), 1);
  return chosen;
}

View normalised(Planner& p, const View& x, const Dims& chosen, float epsilon, bool subtractsMean) {
  if (subtractsMean) return along(p, Reduction::kNormalise, x, chosen, epsilon);
  const View mean = along(p, Reduction::kMean, activated(p, x, Kind::kSquare), chosen);
  const View root =
      elementWise(p, Operation::kAdd, {mean, filled(p, {}, epsilon)}, {{Kind::kSqrt}});
  return elementWise(p, Operation::kDiv, {x, root});
}

const Op& softmaxOrZeroOp() {
  static const Op kOp = {convertSoftmax<Reduction::kSoftmaxOrZero>};
  return kOp;
}

void addReductions(OpTable& table) {
  for (const char* type : {"ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax"}) {
    table[type] = {.convert = convertReduction, .takesIntegers = true, .firstSetting = 1};
  }
  table["ReduceMean"] = {.convert = convertReduction, .firstSetting = 1};
  table["ReduceL2"] = {
      .convert = convertReduction,
      .conditions = {{"it has `noop_with_empty_axes`, which ORT's versions treat differently",
                      [](const NodeContext& context) {
                        return context.node.integer("noop_with_empty_axes", 0) != 0;
                      }}},
      .firstSetting = 1};
  table["GlobalAveragePool"] = {convertGlobalPool<Reduction::kMean>};
  table["GlobalMaxPool"] = {convertGlobalPool<Reduction::kMax>};
  table["Softmax"] = {convertSoftmax<Reduction::kSoftmax>};
  table["LogSoftmax"] = {convertSoftmax<Reduction::kLogSoftmax>};
}

}  // namespace graft::engine::cpu
