#include "graph/cost.h"

#include <algorithm>

#include "graph/tensor_proto.h"
#include "support/error.h"

namespace graft::graph {
namespace {

// The integers of a short vector that the graph takes from constants and shapes, as it does a trip
// count.
std::optional<Shape> integersOf(const Value* value, const ShapeTable& shapes) {
  constexpr int64_t kMaxEntries = 64;
  if (value == nullptr) return std::nullopt;
  if (const std::optional<Tensor> stored = value->view()) {
    if (stored->size() > kMaxEntries) return std::nullopt;
    const Tensor wide = stored->cast(ElementType::kInt64);
    return Shape(wide.values<int64_t>().begin(), wide.values<int64_t>().end());
  }
  const Node* node = value->producer();
  if (node == nullptr || node->optionalInput(0) == nullptr) return std::nullopt;
  if (node->has(Trait::kView) || node->is("Cast")) {
    return integersOf(&node->input(0), shapes);
  }
  const auto part = [](const Shape& all, int64_t begin, int64_t end) {
    const auto place = [&](int64_t at) {
      return std::clamp<int64_t>(at < 0 ? at + std::ssize(all) : at, 0, std::ssize(all));
    };
    return Shape(all.begin() + place(begin), all.begin() + std::max(place(begin), place(end)));
  };
  if (const Shape* shape = shapes.find(node->input(0)); shape != nullptr && node->is("Shape")) {
    return part(*shape, node->intAttribute("start", 0), node->intAttribute("end", INT64_MAX));
  }
  if (!node->isAnyOf({"Gather", "Slice"}) || node->optionalInput(4) != nullptr) return std::nullopt;
  const std::optional<Shape> all = integersOf(&node->input(0), shapes);
  const std::optional<Shape> first = node->ints("starts", 1);
  if (!all || !first || first->size() != 1) return std::nullopt;
  if (node->is("Gather")) return part(part(*all, (*first)[0], INT64_MAX), 0, 1);
  const std::optional<Shape> last = node->ints("ends", 2);
  if (!last || last->size() != 1) return std::nullopt;
  return part(*all, (*first)[0], (*last)[0]);
}

std::optional<int64_t> integerOf(const Value* value, const ShapeTable& shapes) {
  const std::optional<Shape> all = integersOf(value, shapes);
  return all && all->size() == 1 ? std::optional((*all)[0]) : std::nullopt;
}

// The axis that a Scan walks along in this input; nothing for a state.
std::optional<size_t> scanAxisOf(const Node& scan, size_t input, size_t rank) {
  const int64_t place = static_cast<int64_t>(input) - std::ssize(scan.inputs()) +
                        scan.intAttribute("num_scan_inputs", 0);
  if (!scan.is("Scan") || place < 0) return std::nullopt;
  const Shape axes = scan.ints("scan_input_axes", SIZE_MAX).value_or(Shape{});
  const int64_t axis = place < std::ssize(axes) ? axes[place] : 0;
  const auto index = static_cast<size_t>(axis < 0 ? axis + static_cast<int64_t>(rank) : axis);
  return index < rank ? std::optional(index) : std::nullopt;
}

std::optional<int64_t> tripsOf(const Node& node, const Graph& body, const ShapeTable& shapes) {
  if (node.is("Scan") && node.optionalInput(0) != nullptr) {
    const size_t last = node.inputs().size() - 1;
    const Shape* shape = shapes.find(node.input(last));
    const auto axis = shape == nullptr ? std::nullopt : scanAxisOf(node, last, shape->size());
    return axis ? std::optional((*shape)[*axis]) : std::nullopt;
  }
  if (!node.is("Loop") || body.inputs().size() < 2 || body.outputs().empty()) return std::nullopt;
  const Value* again = body.outputs()[0].value;
  while (again->producer() != nullptr && again->producer()->isAnyOf({"Cast", "Identity"})) {
    again = &again->producer()->input(0);
  }
  const bool starts = node.optionalInput(1) == nullptr || integerOf(&node.input(1), shapes) == 1;
  const bool goesOn = again == body.inputs()[1].value || integerOf(again, shapes) == 1;
  return starts && goesOn ? integerOf(node.optionalInput(0), shapes) : std::nullopt;
}

// ONNX's inference of the whole model knows nothing of measured shapes, and forgets those of what
// a loop carries. So the nested graph is inferred alone, with what it takes from outside as inputs.
ShapeTable shapesInside(const Graph& inner, const Model& model, const ShapeTable& outer) {
  constexpr int64_t kMaxEntries = 64;
  const Node& node = *inner.owner();
  onnx::ModelProto proto;
  proto.set_ir_version(std::max<int64_t>(model.irVersion(), 4));
  *proto.mutable_opset_import() = model.header().opset_import();
  onnx::GraphProto& graph = *proto.mutable_graph() = inner.toProto(Graph::Weights::kSmallOnly);
  for (int i = 0; i < graph.input_size(); ++i) {
    const Value* given = node.is("Loop") && i < 2 ? nullptr : node.optionalInput(i);
    const Shape* whole = given == nullptr ? nullptr : outer.find(*given);
    if (whole == nullptr) continue;
    Shape shape = *whole;
    if (const auto axis = scanAxisOf(node, i, shape.size())) shape.erase(shape.begin() + *axis);
    *graph.mutable_input(i)->mutable_type() = tensorType(outer.at(*given).type, shape);
  }
  std::vector<Value*> captured = node.dependencies();
  std::ranges::sort(captured, {}, &Value::name);
  captured.erase(std::ranges::unique(captured).begin(), captured.end());
  for (const Value* value : captured) {
    if (inner.find(value->name()) != value) continue;  // the graph has a value of that name itself
    const ShapeTable::Entry& known = outer.at(*value);
    std::optional<Tensor> stored = value->view();
    if (const auto sizes = integersOf(value, outer);
        !stored && sizes && known.shape && known.type == ElementType::kInt64 &&
        isStatic(*known.shape) && elementCount(*known.shape) == std::ssize(*sizes)) {
      stored = Tensor::of<int64_t>(*known.shape, *sizes);
    }
    if (stored && stored->size() <= kMaxEntries) {
      (*graph.add_initializer() = protoFrom(*stored)).set_name(value->name());
      continue;
    }
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(value->name());
    if (known.shape) *input.mutable_type() = tensorType(known.type, *known.shape);
  }
  return inferShapes(Model(std::move(proto)));
}

}  // namespace

std::optional<double> flopsOf(const Node& node, const ShapeTable& shapes) {
  try {
    const std::optional<Cost> cost = opCostOf(node, shapes);
    return cost ? std::optional(2 * cost->products) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

Cost CostCounter::count(const Node& node, const ShapeTable& shapes) {
  const auto isSettled = [&](const Value* input) {
    return input->isConstant() || settled_.contains(input);
  };
  const bool settled = node.is("Shape") || std::ranges::all_of(node.dependencies(), isSettled);
  if (settled) settled_.insert(node.outputs().begin(), node.outputs().end());
  try {
    std::optional<Cost> cost = opCostOf(node, shapes);
    if (cost && settled) cost->other = 0;
    if (cost) return *cost += countNested(node, shapes);
    ++gaps_[Gap::kOp][node.op()];
  } catch (const std::exception&) {
    ++gaps_[Gap::kShapes][node.op()];
  }
  return {};
}

Cost CostCounter::countNested(const Node& node, const ShapeTable& shapes) {
  const auto condition = node.is("If") ? integerOf(node.optionalInput(0), shapes) : std::nullopt;
  Cost costliest;
  for (const Node::Nested& inner : node.nested()) {
    if (condition && (inner.attribute == "then_branch") != (*condition != 0)) continue;
    const ShapeTable inside = shapesInside(*inner.graph, model_, shapes);
    Cost cost;
    for (const Node* one : inner.graph->nodes()) cost += count(*one, inside);
    const auto trips = node.is("If") ? 1 : tripsOf(node, *inner.graph, shapes);
    if (!trips) ++gaps_[Gap::kTrips][node.op()];
    const auto times = static_cast<double>(std::max<int64_t>(trips.value_or(1), 0));
    if (times * cost.flops() > costliest.flops()) {
      costliest = {times * cost.products, times * cost.other};
    }
  }
  return costliest;
}

std::vector<std::string> CostCounter::uncounted() const {
  std::vector<std::string> phrases;
  for (const auto& [gap, ops] : gaps_) {
    std::vector<std::string> counts;
    int64_t total = 0;
    for (const auto& [op, nodes] : ops) {
      counts.push_back(fmt::format("{} {}", nodes, op));
      total += nodes;
    }
    const std::string nodes =
        fmt::format("{} node{}", fmt::join(counts, ", "), total == 1 ? "" : "s");
    phrases.push_back(gap == Gap::kOp ? nodes + ", whose cost is not known"
                      : gap == Gap::kShapes
                          ? nodes + ", whose shapes are not known"
                          : "all trips but one of " + nodes + ", whose trip count is not known");
  }
  return phrases;
}

}  // namespace graft::graph
