// MatMul and Gemm. With a constant matrix on the right they are convolutions of 1x1.
#include "engine/cpu/layers/filter.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

std::shared_ptr<Filter> filterOfProduct(const Node& node, const Constants& constants) {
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

void applyFilter(Planner& p, View a) {
  const Filter& filter = *p.node().filter;
  Dims dims = a.dims;
  dims[-1] = filter.form().outputs();
  const int64_t count = a.rank() > 2 ? dims[0] : 1;
  const int64_t rows = dims.part(a.rank() > 2 ? 1 : 0, a.rank() - 1).count();
  const Dims images = {count, 1, rows, a.dims[-1]};
  if (!a.isDenseAlong(-1) || !a.reshaped(images)) a = p.arranged(a, plainOrder(a.rank()));
  const View x = p.reshaped(a, images).transposed({0, 3, 1, 2});
  p.give(0, filter.apply(p, x, {{.outputs = 1}, {.outputs = rows}}, dims, plainOrder(dims.rank())));
}

void convertGemm(Planner& p) {
  applyFilter(p,
              p.view(0).transposed(p.node().integer("transA", 0) != 0 ? Dims{1, 0} : Dims{0, 1}));
}

Dims followedBy(Dims dims, std::initializer_list<int64_t> more) {
  for (const int64_t size : more) dims.append(size);
  return dims;
}

void convertMatMul(Planner& p) {
  if (p.node().filter) return applyFilter(p, p.view(0));
  View a = p.view(0);
  View b = p.view(1);
  const auto [leftRank, rightRank] = std::pair(a.rank(), b.rank());
  if (leftRank == 1) a = p.reshaped(a, {1, a.dims[0]});
  if (rightRank == 1) b = p.reshaped(b, {b.dims[0], 1});
  const auto [rows, depth, columns] = std::array{a.dims[-2], a.dims[-1], b.dims[-1]};
  if (b.dims[-2] != depth) {
    fail("the shapes ", p.dims(0).shape(), " and ", p.dims(1).shape(), " do not multiply");
  }
  Dims dims = broadcastDims(a.dims.part(0, a.rank() - 2), b.dims.part(0, b.rank() - 2));
  if (!a.isDenseAlong(-1)) a = p.arranged(a, plainOrder(a.rank()));
  a = a.broadcast(followedBy(dims, {rows, depth}));
  b = b.broadcast(followedBy(dims, {depth, columns}));
  const Dims matrix = {followedBy(dims, {rows}).count(), columns};
  if (leftRank > 1) dims.append(rows);
  if (rightRank > 1) dims.append(columns);
  if (depth == 0) {
    return p.give(0, combined(p, Operation::kTake, {filled(p, dims, plainOrder(dims.rank()), 0)},
                              p.node().epilogue));
  }
  const View out = p.fresh(matrix, {0, 1});
  p.add({.method = "product",
         .flops = 2 * static_cast<double>(matrix.count()) * static_cast<double>(depth),
         .kernel =
             [epilogue = p.node().epilogue](std::span<const Tensor> t, const Threads& threads) {
               multiplyBatches(t[1], t[2], {Rows::of(t[0]), {}, epilogue}, threads);
             },
         .divisible = a.rank() > 2,
         .product = p.node().epilogue},
        {out, a, b});
  p.give(0, p.reshaped(out, dims));
}

}  // namespace

void addProducts(OpTable& table) {
  table["MatMul"] = {.convert = convertMatMul, .filter = filterOfProduct, .hasEpilogue = true};
  table["Gemm"] = {
      .convert = convertGemm,
      .conditions = {{"B or C is not a constant that the engine can hold",
                      [](const Site& site) { return !site.isConstant(1) || !site.isConstant(2); }},
                     {"C differs from row to row",
                      [](const Site& site) {
                        return site.rank(2) == 2 && site.inputs.at(2).dims.value()[0] != 1;
                      }}},
      .filter = filterOfProduct,
      .hasEpilogue = true};
}

}  // namespace graft::engine::cpu
