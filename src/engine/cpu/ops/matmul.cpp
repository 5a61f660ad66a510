// MatMul and Gemm. With a constant matrix as B they are 1x1 convolutions.
#include "engine/cpu/layers/filter.h"
#include "engine/cpu/ops/fused.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

std::shared_ptr<Filter> filterOfMatMul(const Node& node, const Constants& constants) {
  const Constant* weights = constantOf(node, 1, constants);
  const bool gemm = node.type == "Gemm";
  if (weights == nullptr || weights->dims.rank() != 2 || (!gemm && weights->count() == 0)) {
    if (gemm) fail("it has no matrix of weights");
    return nullptr;
  }
  const Dims& d = weights->dims;
  const View stored = View::plain({1, d[0], 1, 1, d[1]});
  const View view =
      gemm && node.integer("transB", 0) != 0 ? stored : stored.transposed({0, 4, 2, 3, 1});
  auto filter = std::make_shared<Filter>(Weights(*weights, {view, gemm ? 2 : 1, -1}));
  if (!gemm) return filter;
  const Constant* bias = constantOf(node, 2, constants);
  std::vector<float> shift = {0};
  if (bias != nullptr) shift.assign(bias->floats().begin(), bias->floats().end());
  for (float& term : shift) term *= node.real("beta", 1);
  filter->fold(std::array{node.real("alpha", 1)}, shift);
  return filter;
}

void convertGemm(Planner& p) {
  const Dims axes = p.node().integer("transA", 0) != 0 ? Dims{1, 0} : Dims{0, 1};
  p.give(0, p.node().filter->applyToRows(p, p.view(0).transposed(axes)));
}

Dims followedBy(Dims dims, std::initializer_list<int64_t> more) {
  for (const int64_t size : more) dims.append(size);
  return dims;
}

// A factor that turns out to be one known number goes into `scale`.
View scaledOperand(Planner& p, size_t side, float& scale) {
  const View x = p.view(side);
  const size_t input = kScaleOfA + side;
  if (!p.has(input)) return x;
  if (!p.isKnown(input) || p.dims(input).count() != 1 ||
      !isModerateScale(p.known(input).scalar())) {
    return elementWise(p, Operation::kMul, {x, p.view(input)});
  }
  scale *= p.known(input).scalar();
  return x.broadcast(broadcastDims(x.dims, p.dims(input)));
}

// That of B, if its rows are dense. So attention writes its heads side by side, as V has them.
Dims orderOfProduct(const View& b) {
  const Dims order = b.order();
  return order[-1] == b.rank() - 1 ? order : plainOrder(b.rank());
}

void convertMatMul(Planner& p) {
  if (p.node().filter) return p.give(0, p.node().filter->applyToRows(p, p.view(0)));
  MatMul matMul{p.node().gemm, p.node().real("alpha", 1), p.node().epilogue};
  View a = scaledOperand(p, 0, matMul.scale);
  View b = scaledOperand(p, 1, matMul.scale);
  const auto [rankOfA, rankOfB] = std::pair(a.rank(), b.rank());
  if (rankOfA == 1) a = p.reshaped(a, {1, a.dims[0]});
  if (rankOfB == 1) b = p.reshaped(b, {b.dims[0], 1});
  const auto [m, k, n] = std::array{a.dims[-2], a.dims[-1], b.dims[-1]};
  if (b.dims[-2] != k) {
    fail("the shapes ", p.dims(0).shape(), " and ", p.dims(1).shape(), " do not multiply");
  }
  Dims dims = broadcastDims(a.dims.part(0, a.rank() - 2), b.dims.part(0, b.rank() - 2));
  a = withDenseRows(p, a).broadcast(followedBy(dims, {m, k}));
  b = b.broadcast(followedBy(dims, {k, n}));
  View out;
  if (k == 0) {
    out = elementWise(p, Operation::kIdentity, {filled(p, followedBy(dims, {m, n}), 0)},
                      matMul.epilogue);
  } else {
    out = p.fresh(followedBy(dims, {m, n}), orderOfProduct(b));
    const bool bf16 = matMul.config->a == kBf16;
    p.add({.method = bf16 ? "MatMul, bfloat16" : "MatMul",
           .flops = 2 * static_cast<double>(out.dims.count()) * static_cast<double>(k),
           .kernel =
               [matMul](std::span<const Tensor> t, const Threads& threads) {
                 batchedMatMul(matMul, t[0], t[1], t[2], threads);
               },
           .divisible = a.rank() > 2,
           .bf16Tensors = static_cast<uint8_t>(bf16 ? 0b111 : 0b001),
           .matMul = matMul},
          {out, a, b});
  }
  if (rankOfA > 1) dims.append(m);
  if (rankOfB > 1) dims.append(n);
  out = p.reshaped(out, dims);
  p.give(0, p.has(kResultScale) ? out.broadcast(broadcastDims(dims, p.dims(kResultScale))) : out);
}

}  // namespace

void addMatMuls(OpTable& table) {
  table["MatMul"] = {.convert = convertMatMul, .filter = filterOfMatMul, .hasEpilogue = true};
  table["Gemm"] = {.convert = convertGemm,
                   .conditions = {{"B or C is not a constant that the engine can hold",
                                   [](const NodeContext& context) {
                                     return !context.isConstant(1) || !context.isConstant(2);
                                   }},
                                  {"C differs from row to row",
                                   [](const NodeContext& context) {
                                     return context.rank(2) == 2 &&
                                            context.inputs.at(2).dims.value()[0] != 1;
                                   }}},
                   .filter = filterOfMatMul,
                   .hasEpilogue = true};
}

}  // namespace graft::engine::cpu
