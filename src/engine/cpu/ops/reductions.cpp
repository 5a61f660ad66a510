// Reductions and softmax, and what else works along some axes of a tensor.
#include "engine/cpu/kernels/lines.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

// For each axis, 1 if the op works along it.
using Chosen = Dims;

Chosen axesFrom(const Dims& dims, int64_t first) {
  Chosen chosen = Dims::filled(dims.rank(), 0);
  std::fill(chosen.begin() + std::min(first, dims.rank()), chosen.end(), 1);
  return chosen;
}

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

void addLines(Planner& p, LineOperation operation, float epsilon, const View& out, const View& x) {
  p.add({.method = "lines",
         .kernel =
             [operation, epsilon](std::span<const Tensor> t, const Threads& threads) {
               alongLines(operation, epsilon, t[0], t[1], threads);
             },
         .byRows = operation >= LineOperation::kSoftmax},
        {out, x});
}

// For the mean of each channel of a map, [N,C,pixels]: those of equal runs of pixels. So a thread
// reads the pixels that it has written, where it would read some channels of all threads' pixels.
View meansOfRuns(Planner& p, const View& x) {
  constexpr int64_t kFewestFloats = 1 << 14;
  if (x.rank() != 3 || x.strides[1] != 1 || x.dims[1] * x.dims[2] < kFewestFloats) return x;
  int64_t runs = std::min<int64_t>(x.dims[2] / 4 + 1, 16);
  while (x.dims[2] % runs != 0) --runs;
  if (runs == 1) return x;
  const View means = p.fresh({x.dims[0], x.dims[1], runs, 1}, channelsLastOrder());
  addLines(p, LineOperation::kMean, 0, means,
           p.reshaped(x, {x.dims[0], x.dims[1], runs, x.dims[2] / runs}));
  return p.reshaped(means, means.dims.part(0, 3));
}

View along(Planner& p, LineOperation operation, View x, const Chosen& chosen, float epsilon = 0) {
  Dims dims = x.dims;
  for (int64_t axis = 0; axis < x.rank() && operation < LineOperation::kSoftmax; ++axis) {
    if (chosen[axis] != 0) dims[axis] = 1;
  }
  Dims order = x.order();
  if (x.dims.count() == 0) {
    return filled(p, dims, order, operation == LineOperation::kMax ? -INFINITY : 0);
  }
  bool fits = x.rank() == 0 || x.isDenseAlong(order[-1]);
  for (int64_t axis = 0; axis < x.rank(); ++axis) fits &= x.dims[axis] == 1 || x.strides[axis] > 0;
  if (!fits || !asLines(x, order, chosen)) x = p.arranged(x, order = chosenLast(order, chosen));
  const View out = p.fresh(dims, order);
  const View lines = asLines(x, order, chosen).value();
  addLines(p, operation, epsilon, asLines(out, order, chosen).value(),
           operation == LineOperation::kMean ? meansOfRuns(p, lines) : lines);
  return out;
}

View activated(Planner& p, const View& x, Activation::Kind kind) {
  return combined(p, Operation::kTake, {x}, {{kind}});
}

View reduced(Planner& p, LineOperation operation, const View& x) {
  const std::span<const int64_t> axes = p.integers("axes", 1);
  if (axes.empty() && p.node().integer("noop_with_empty_axes", 0) != 0) return x;
  Chosen chosen = Dims::filled(x.rank(), axes.empty() ? 1 : 0);
  for (const int64_t axis : axes) chosen[axis] = 1;
  const View out = along(p, operation, x, chosen);
  Dims dims;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (chosen[axis] == 0 || p.node().integer("keepdims", 1) != 0) dims.append(out.dims[axis]);
  }
  return p.reshaped(out, dims);
}

template <LineOperation kOperation>
void convertReduction(Planner& p) {
  p.give(0, reduced(p, kOperation, p.view(0)));
}

void convertLength(Planner& p) {
  const View squares = activated(p, p.view(0), Activation::Kind::kSquare);
  p.give(0, activated(p, reduced(p, LineOperation::kSum, squares), Activation::Kind::kSqrt));
}

template <LineOperation kOperation>
void convertGlobalPool(Planner& p) {
  p.give(0, along(p, kOperation, p.view(0), axesFrom(p.dims(0), 2)));
}

// Before opset 13 it works along all axes from the given one on.
void convertSoftmax(Planner& p) {
  const Dims dims = p.dims(0);
  const bool single = p.node().opset >= 13;
  const int64_t axis = dims.place(p.node().integer("axis", single ? -1 : 1));
  Chosen chosen = axesFrom(dims, single ? dims.rank() : axis);
  chosen[axis] = 1;
  p.give(0, along(p, LineOperation::kSoftmax, p.view(0), chosen));
}

}  // namespace

View standardised(Planner& p, const View& x, int64_t first, float epsilon) {
  return along(p, LineOperation::kStandardise, x, axesFrom(x.dims, first), epsilon);
}

void addReductions(OpTable& table) {
  table["ReduceSum"] = {.convert = convertReduction<LineOperation::kSum>, .firstSetting = 1};
  table["ReduceMean"] = {.convert = convertReduction<LineOperation::kMean>, .firstSetting = 1};
  table["ReduceMax"] = {.convert = convertReduction<LineOperation::kMax>, .firstSetting = 1};
  table["ReduceL2"] = {
      .convert = convertLength,
      .conditions = {{"it has `noop_with_empty_axes`, which ORT's versions treat differently",
                      [](const Site& site) {
                        return site.node.integer("noop_with_empty_axes", 0) != 0;
                      }}},
      .firstSetting = 1};
  table["GlobalAveragePool"] = {convertGlobalPool<LineOperation::kMean>};
  table["GlobalMaxPool"] = {convertGlobalPool<LineOperation::kMax>};
  table["Softmax"] = {convertSoftmax};
}

}  // namespace graft::engine::cpu
