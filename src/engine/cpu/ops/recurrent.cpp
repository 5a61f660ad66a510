// LSTM and GRU.
#include "engine/cpu/kernels/recurrent.h"

#include "engine/cpu/layers/filter.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

using Cell = Recurrence::Cell;

enum RecurrentInput : uint8_t {
  kW = 1,
  kR,
  kB,
  kLengths,
  kInitialHidden,
  kInitialCell,
  kPeepholes
};

struct RecurrentLayer {
  /// W of all directions and gates, with every bias that may be added first.
  Filter projection;
  Recurrence recurrence;
};

Cell cellOf(const Node& node) {
  if (node.type == "LSTM") return Cell::kLstm;
  return node.integer("linear_before_reset", 0) == 0 ? Cell::kGru : Cell::kGruLinearBeforeReset;
}

// The gates from `first` up to `last`, of R [directions, gates * size, size].
PackedWeights packGates(const Constant& r, int64_t first, int64_t last) {
  const int64_t size = r.dims[2];
  PackedWeights packed(gemmConfig(), r.dims[0], size, (last - first) * size);
  for (int64_t direction = 0; direction < r.dims[0]; ++direction) {
    const float* from = r.floats().data() + (direction * r.dims[1] + first * size) * size;
    packed[direction].pack(ops::Operand::of(from, 1, size), size);
  }
  return packed;
}

void packRecurrent(Node& node, const Constants& constants, const KernelOptions& options) {
  const Constant* w = constantOf(node, kW, constants);
  const Constant* r = constantOf(node, kR, constants);
  const Constant* b = constantOf(node, kB, constants);
  const Cell cell = cellOf(node);
  const std::string_view way = node.text("direction", "forward");
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const int64_t size = r == nullptr ? 0 : r->dims[2];
  const int64_t width = (cell == Cell::kLstm ? 4 : 3) * size;
  if (size == 0 || w == nullptr || r->dims != Dims{directions, width, size} ||
      w->dims != Dims{directions, width, w->dims[-1]} ||
      (b != nullptr && b->dims != Dims{directions, 2 * width})) {
    fail("the shapes of its weights do not fit each other");
  }
  const View columns = View::plain({1, directions * width, 1, 1, w->dims[2]});
  auto layer = std::make_shared<RecurrentLayer>(Filter(Weights(*w, {columns, 1, -1})),
                                                Recurrence{cell, way == "reverse"});
  Recurrence& recurrence = layer->recurrence;
  recurrence.gates = packGates(*r, 0, cell == Cell::kLstm ? 4 : 2);
  if (cell != Cell::kLstm) recurrence.hidden = packGates(*r, 2, 3);
  const int64_t padded = roundUp(size, vectorFloats());
  recurrence.hiddenBias = Floats(directions * padded);
  std::vector<float> bias(directions * width);
  for (int64_t i = 0; i < std::ssize(bias) && b != nullptr; ++i) {
    const float* own = b->floats().data() + i / width * 2 * width + i % width;
    const bool apart = cell != Cell::kLstm && i % width >= 2 * size;
    bias[i] = own[0] + (apart ? 0 : own[width]);
    if (apart) recurrence.hiddenBias.data()[i / width * padded + i % size] = own[width];
  }
  layer->projection.fold(std::array{1.0F}, bias);
  layer->projection.pack(node, options);
  node.packed = std::move(layer);
  std::fill(node.inputs.begin() + kW, node.inputs.begin() + (b == nullptr ? kB : kLengths),
            kAbsent);
}

void convertRecurrent(Planner& p) {
  const auto& layer = *static_cast<const RecurrentLayer*>(p.node().packed.get());
  const Recurrence& recurrence = layer.recurrence;
  if (p.dims(0).rank() != 3) fail("its input has the shape ", p.dims(0).shape());
  const auto [steps, batch] = std::array{p.dims(0)[0], p.dims(0)[1]};
  const auto [directions, size] = std::array{recurrence.gates.count, recurrence.gates.shape.k};
  const int64_t states = recurrence.cell == Cell::kLstm ? 2 : 1;
  const Dims stateDims = {directions, batch, size};
  const View initial = p.fresh({states, directions, batch, size}, plainOrder(4));
  const View final = p.fresh(initial.dims, plainOrder(4));
  for (int64_t state = 0; state < states; ++state) {
    const size_t input = kInitialHidden + state;
    p.copy(initial.sliced(0, state, 1), p.has(input) ? p.view(input) : filled(p, {}, 0));
    p.give(1 + state, p.reshaped(final.sliced(0, state, 1), stateDims));
  }
  const View outputs = p.fresh({steps, batch, directions, size}, plainOrder(4));
  p.give(0, outputs.transposed({0, 2, 1, 3}));
  if (steps == 0) return p.copy(final, filled(p, {}, 0));
  const int64_t width = layer.projection.shape().outputs() / directions;
  const View projected =
      p.reshaped(layer.projection.applyToRows(p, p.view(0)), {steps, batch, directions, width});
  const View lengths =
      p.has(kLengths) ? p.cast(p.view(kLengths), kInt64) : p.viewOf(Constant::ofInts({}, {steps}));
  p.add({.method = p.node().type,
         .flops = 2 * static_cast<double>(projected.dims.count()) * static_cast<double>(size),
         .kernel =
             [&recurrence](std::span<const Tensor> t, const Threads& threads) {
               recur(recurrence, {t[0], t[2], t[1], t[3], t[4]}, threads);
             },
         .takesAnyType = true,
         .divisible = false},
        {outputs, projected, final, initial, lengths.broadcast({batch})});
}

bool hasOtherActivations(const NodeContext& context) {
  const std::string usual = context.node.type == "LSTM" ? "Sigmoid Tanh Tanh " : "Sigmoid Tanh ";
  const std::string_view given = context.node.text("activations", usual);
  return given != usual && given != usual + usual;
}

}  // namespace

void addRecurrent(OpTable& table) {
  table["LSTM"] = table["GRU"] = {
      .convert = convertRecurrent,
      .conditions = {{"its weights or its bias are not constants that the engine can hold",
                      [](const NodeContext& context) {
                        return !context.isConstant(kW) || !context.isConstant(kR) ||
                               !context.isConstant(kB);
                      }},
                     {"it has other activations than sigmoid and tanh", hasOtherActivations},
                     {"it has `clip`, `input_forget`, `layout` or peepholes",
                      [](const NodeContext& context) {
                        const Node& node = context.node;
                        return node.find("clip") != nullptr ||
                               node.integer("input_forget", 0) != 0 ||
                               node.integer("layout", 0) != 0 || node.input(kPeepholes) != kAbsent;
                      }}},
      .firstIndex = kLengths,
      .severalOutputs = true,
      .pack = packRecurrent};
}

}  // namespace graft::engine::cpu
