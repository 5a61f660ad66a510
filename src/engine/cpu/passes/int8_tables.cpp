// A function of one 8-bit tensor has 256 results. However many nodes and quantisers spell it, it
// becomes one table.
#include <numeric>
#include <unordered_map>

#include "engine/cpu/ops/fused.h"
#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

constexpr int64_t kEntries = 256;

// A real tensor, for each byte of the tensor `root`.
struct Function {
  int root;
  ElementType rootType;
  std::array<float, kEntries> values;
};

std::vector<uint8_t> allBytes() {
  std::vector<uint8_t> bytes(kEntries);
  std::iota(bytes.begin(), bytes.end(), 0);
  return bytes;
}

class Tabulator {
 public:
  explicit Tabulator(Rewriter& graph) : graph_(graph) {}

  void visit(const Node& node) {
    if (isTable(&node)) return joinTables(node);
    if (isQuantiser(&node)) return tabulate(node);
    if (!node.isFusable()) return;
    if (const std::optional<Function> function = functionOf(node)) {
      functions_.emplace(node.outputs[0], *function);
    }
  }

 private:
  std::optional<Function> find(int value) const {
    const auto found = functions_.find(value);
    return found == functions_.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<Function> functionOf(const Node& node) const {
    if (isDequantiser(&node) && node.ends.input.value().isPerTensor()) {
      Function f{node.inputs[0], node.ends.input.value().type};
      requantise(node.ends.stageWith({}), {allBytes().data(), 0, f.rootType}, {{f.values.data()}},
                 1, 0, kEntries);
      return f;
    }
    if (const std::optional<Unary> unary = asUnary(node, graph_.constants())) {
      std::optional<Function> f = unary->rank == 0 ? find(unary->input) : std::nullopt;
      const Rows row{f ? f->values.data() : nullptr};
      if (f) applyEpilogue({unary->activation, node.epilogue.scale}, row, {}, row, 1, kEntries);
      return f;
    }
    const bool adds = node.type == "Add";
    if ((!adds && node.type != "Mul") || node.inputs.size() != 2) return std::nullopt;
    std::optional<Function> a = find(node.inputs[0]);
    std::optional<Function> b = find(node.inputs[1]);
    if (!a || !b || !(lift(*a, *b) || lift(*b, *a))) return std::nullopt;
    std::ranges::transform(a->values, b->values, a->values.begin(),
                           [&](float x, float y) { return adds ? x + y : x * y; });
    return a;
  }

  // Makes `f` a function of the other's root, if its own is a table of that.
  bool lift(Function& f, const Function& other) const {
    if (f.root == other.root) return true;
    const Node* table = graph_.producer(f.root);
    if (!isTable(table) || table->inputs[0] != other.root) return false;
    Function lifted = other;
    std::ranges::transform(table->ends.table, lifted.values.begin(),
                           [&](uint8_t x) { return f.values[x]; });
    f = lifted;
    return true;
  }

  void tabulate(const Node& q) {
    std::optional<Function> f = find(q.inputs[0]);
    if (!f || !q.ends.output.value().isPerTensor()) return;
    Node table = q;
    table.inputs = {f->root};
    table.inputType = f->rootType;
    table.ends = {.table = std::vector<uint8_t>(kEntries)};
    requantise(q.ends.stageWith({}), {f->values.data()},
               {{table.ends.table.data(), 0, q.resultType}}, 1, 0, kEntries);
    joinTables(graph_.replace(q, std::move(table)));
  }

  void joinTables(const Node& node) {
    if (node.inputType == node.resultType && node.ends.table == allBytes()) {
      return graph_.bypass(node, node.inputs[0]);
    }
    const Node* first = graph_.producer(node.inputs[0]);
    if (!isTable(first) || !graph_.hasOneUse(node.inputs[0])) return;
    Node both = node;
    both.inputs = first->inputs;
    both.inputType = first->inputType;
    std::ranges::transform(first->ends.table, both.ends.table.begin(),
                           [&](uint8_t x) { return node.ends.table[x]; });
    graph_.replace(node, std::move(both));
  }

  Rewriter& graph_;
  std::unordered_map<int, Function> functions_;
};

}  // namespace

void tabulateFunctions(Rewriter& graph) {
  Tabulator tabulator(graph);
  graph.forEachNode([&](const Node& node) { tabulator.visit(node); });
}

}  // namespace graft::engine::cpu
