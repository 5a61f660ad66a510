// Conditions on recurrent layers and control flow.
#include "compile/tensorrt/conditions/common.h"

namespace graft::compiler::conditions {
namespace {

bool directionsDiffer(const Node& node, const ValueInfo&) {
  if (textOf(node, "direction") != "bidirectional") return false;
  const auto halvesDiffer = [](const auto& list) {
    const auto middle = list.begin() + list.size() / 2;
    return !std::equal(list.begin(), middle, middle, list.end());
  };
  return std::ranges::any_of(node.attributes(), [&](const graph::Attribute& one) {
    return one.name().starts_with("activation") &&
           (halvesDiffer(one.strings()) || halvesDiffer(one.floats()));
  });
}

bool skipsAnOutput(const Node& node, const ValueInfo&) {
  return !std::ranges::is_partitioned(node.outputs(), [](const Value* v) { return v != nullptr; });
}

bool addZeroState(const Edit& edit) {
  graph::Builder& build = edit.build;
  Value* shape = build.concat(
      {build.dim(edit.input(2), 0), build.dim(edit.input(0), 1), build.dim(edit.input(2), 2)}, 0);
  return edit.setInput(5, build.op("ConstantOfShape", {shape},
                                   {graph::tensorAttribute("value", Tensor(kHalf, {1}))}));
}

void addRecurrent(Table& table) {
  const std::vector<std::string_view> layers = {"GRU", "LSTM", "RNN"};
  table.push_back({"directions",
                   layers,
                   {},
                   {"TensorRT needs the same activations in both directions"},
                   directionsDiffer});
  table.push_back({"lstm-coupling",
                   {"LSTM"},
                   {},
                   {"TensorRT does not couple the input and forget gates"},
                   differs("input_forget", 0)});
  table.push_back(
      {"lstm-clip",
       {"LSTM"},
       {},
       {"TensorRT clips the cell state too, and ONNX Runtime only the gates"},
       [](const Node& node, const ValueInfo&) { return node.attribute("clip") != nullptr; },
       {},
       kMisread});
  table.push_back({"batch-first",
                   layers,
                   {},
                   {"TensorRT needs the time as the first axis", "transpose, and set layout=0"},
                   differs("layout", 0),
                   {},
                   kMisread});
  table.push_back({"skipped-output",
                   layers,
                   {10},
                   {"TensorRT miscounts its outputs after one that is omitted"},
                   skipsAnOutput,
                   {"That output gets a name",
                    [](const Edit& edit) { return edit.replaceWith(edit.copy(edit.inputs())); }}});
  table.push_back({"first-state",
                   {"GRU", "RNN"},
                   {10},
                   {"TensorRT starts it from a state in float32"},
                   [](const Node& node, const ValueInfo& info) {
                     return node.optionalInput(5) == nullptr && hasType(kHalf)(node, info);
                   },
                   {"It gets a state of zeros in float16", addZeroState}});
}

bool branchesDiffer(const Node& node, const ValueInfo& info, bool inSize) {
  if (node.nested().size() != 2) return true;
  return !std::ranges::equal(node.nested()[0].graph->outputs(), node.nested()[1].graph->outputs(),
                             [&](const auto& a, const auto& b) {
                               const auto first = info.shape(*a.value);
                               const auto second = info.shape(*b.value);
                               const auto fits = [&](int64_t x, int64_t y) {
                                 return !inSize || x == y || std::min(x, y) <= 1;
                               };
                               return !first || !second ||
                                      std::ranges::equal(*first, *second, fits);
                             });
}

// The example shows it for one set of input shapes. With others, a fixed first size may not be that
// of the later passes.
bool changesCarriedShape(const Node& node, const ValueInfo& info) {
  const bool open = std::ranges::any_of(info.model().graph().feeds(), [](const auto* feed) {
    return !isStatic(feed->shape().value_or(Shape{kDynamic}));
  });
  const auto arguments = node.nested().empty() ? std::span<const graph::Declaration>()
                                               : node.nested()[0].graph->inputs();
  if (arguments.size() != node.inputs().size() || node.outputs().size() + 2 < arguments.size()) {
    return true;
  }
  for (size_t i = 2; i < arguments.size(); ++i) {
    const Value* result = node.outputs()[i - 2];
    const Shape* first = info.example().find(node.input(i));
    const Shape* last = result == nullptr ? nullptr : info.example().find(*result);
    if (first == nullptr || last == nullptr || *first != *last) return true;
    const bool fixed = isStatic(info.shape(node.input(i)).value_or(Shape{kDynamic}));
    if (open && fixed && arguments[i].shape() != *first) return true;
  }
  return false;
}

// The stacked results have the length of the count, even if the condition ends the loop earlier.
bool scansOpenly(const Node& node, const ValueInfo& info) {
  if (node.outputs().size() + 2 <= node.inputs().size()) return false;
  if (node.optionalInput(0) == nullptr || notFolded(0)(node, info) || node.nested().empty()) {
    return true;
  }
  const graph::Graph& body = *node.nested()[0].graph;
  if (body.outputs().empty() || body.inputs().size() < 2) return true;
  const Value* goesOn = body.outputs()[0].value;
  while (goesOn->producer() != nullptr && goesOn->producer()->is("Identity")) {
    goesOn = &goesOn->producer()->input(0);
  }
  const auto isTrue = [](const Value* value) { return value->isConstant() && isNonZero(value); };
  return (node.optionalInput(1) != nullptr && !isTrue(&node.input(1))) ||
         (goesOn != body.inputs()[1].value && !isTrue(goesOn));
}

// The parser makes a counter only beside a count, and takes a huge count for none.
bool countsWithoutLimit(const Node& node, const ValueInfo&) {
  const Ints count = node.ints("", 0).value_or(Ints{});
  const bool limited = node.optionalInput(0) != nullptr && (count.empty() || count[0] < INT32_MAX);
  return !limited && !node.nested().empty() && !node.nested()[0].graph->inputs().empty() &&
         !node.nested()[0].graph->inputs()[0].value->uses().empty();
}

bool isOddScan(const Node& node, const ValueInfo&) {
  const auto fromBehind = [&](const char* key) {
    return std::ranges::any_of(intsOf(node, key), [](int64_t axis) { return axis < 0; });
  };
  return node.intAttribute("num_scan_inputs", 0) == std::ssize(node.inputs()) ||
         fromBehind("scan_input_axes") || fromBehind("scan_output_axes");
}

}  // namespace

void addLoops(Table& table) {
  addRecurrent(table);
  table.push_back(
      {"branch-ranks",
       {"If"},
       {},
       {"TensorRT needs the results of both branches to agree in rank"},
       [](const Node& node, const ValueInfo& info) { return branchesDiffer(node, info, false); }});
  table.push_back(
      {"branch-shapes",
       {"If"},
       {8, 8},
       {"TensorRT 8.6 needs the results of both branches to broadcast"},
       [](const Node& node, const ValueInfo& info) { return branchesDiffer(node, info, true); }});
  table.push_back({"carried-shape",
                   {"Loop"},
                   {},
                   {"TensorRT needs each carried value to keep its shape",
                    "start with a tensor of the final shape"},
                   changesCarriedShape});
  table.push_back({"scan-length",
                   {"Loop"},
                   {},
                   {"TensorRT needs the length of a loop's stacked results at build time",
                    "give it a constant count, and no condition"},
                   scansOpenly});
  table.push_back({"loop-counter",
                   {"Loop"},
                   {},
                   {"TensorRT counts a loop's trips only if it has a limit", "give it one"},
                   countsWithoutLimit,
                   {"Its limit is the largest that TensorRT has", [](const Edit& edit) {
                      return edit.setInput(0, edit.build.intScalar(INT32_MAX - 1));
                    }}});
  table.push_back({"scan-form",
                   {"Scan"},
                   {},
                   {"TensorRT needs a state in it, and its axes counted from the front"},
                   isOddScan});
}

}  // namespace graft::compiler::conditions
