// What TensorRT's parser asks of a node, beyond its op and types.
#include <algorithm>
#include <cctype>

#include "compile/tensorrt/support.h"
#include "support/text.h"

namespace graft::compiler {
namespace {

using graph::Node;
using graph::Value;
using Ints = std::vector<int64_t>;
using Table = std::vector<Condition>;
using Test = std::function<bool(const Node&, const Facts&)>;

constexpr const char* kMakeConstant = "export it as a constant";

std::string textOf(const Node& node, const char* key, const char* fallback = "") {
  const onnx::AttributeProto* found = node.attribute(key);
  return found == nullptr ? fallback : std::string(found->s());
}

Ints intsOf(const Node& node, const char* key) {
  const onnx::AttributeProto* found = node.attribute(key);
  return found == nullptr ? Ints{} : Ints(found->ints().begin(), found->ints().end());
}

bool isNoneOf(const std::string& text, std::initializer_list<std::string_view> choices) {
  return std::ranges::count(choices, text) == 0;
}

Test differs(const char* key, int64_t usual) {
  return [=](const Node& node, const Facts&) { return node.intAttribute(key, usual) != usual; };
}

// An unknown rank passes: it is that of a value inside a nested graph.
Test rankOutside(int64_t least, int64_t most, size_t input = 0) {
  return [=](const Node& node, const Facts& facts) {
    const int64_t rank = node.optionalInput(input) == nullptr ? -1 : facts.rank(node.input(input));
    return rank >= 0 && (rank < least || rank > most);
  };
}

Test notStored(size_t input) {
  return [=](const Node& node, const Facts&) {
    return node.optionalInput(input) != nullptr && !node.input(input).isConstant();
  };
}

Test notFolded(size_t input) {
  return [=](const Node& node, const Facts& facts) {
    return node.optionalInput(input) != nullptr && !facts.isConstant(node.input(input));
  };
}

Test hasInput(size_t input) {
  return [=](const Node& node, const Facts&) { return node.optionalInput(input) != nullptr; };
}

bool hasMoreOutputs(const Node& node, const Facts&) {
  return std::ranges::any_of(node.outputs().subspan(1),
                             [](const Value* value) { return value != nullptr; });
}

bool isNonZero(const Value* value) {
  const std::optional<Tensor> tensor = value == nullptr ? std::nullopt : value->view();
  return value != nullptr && (!tensor || std::ranges::any_of(tensor->bytes(), [](std::byte b) {
           return b != std::byte{0};
         }));
}

void addWindows(Table& table) {
  const std::vector<std::string_view> pools = {"AveragePool", "LpPool", "MaxPool"};
  table.push_back({"pool-rank",
                   {"AveragePool", "MaxPool"},
                   {},
                   {"TensorRT pools over 2 or 3 axes", "add an axis of size 1"},
                   rankOutside(4, 5)});
  table.push_back({"pool-dilation",
                   pools,
                   {},
                   {"TensorRT has no dilated pooling"},
                   [](const Node& node, const Facts&) {
                     return std::ranges::any_of(intsOf(node, "dilations"),
                                                [](int64_t step) { return step != 1; });
                   }});
  table.push_back({"pool-indices",
                   {"MaxPool"},
                   {},
                   {"TensorRT's pooling gives no indices", "export it without them"},
                   hasMoreOutputs});
  table.push_back({"norm-order",
                   {"LpNormalization", "LpPool"},
                   {},
                   {"TensorRT has only the norms of order 1 and 2"},
                   [](const Node& node, const Facts&) {
                     return node.intAttribute("p", 2) != 1 && node.intAttribute("p", 2) != 2;
                   }});
  table.push_back({"transposed-rank",
                   {"ConvTranspose"},
                   {},
                   {"TensorRT convolves over 1 to 3 axes"},
                   rankOutside(3, 5)});
  table.push_back({"deform-rank",
                   {"DeformConv"},
                   {},
                   {"TensorRT deforms over 1 or 2 axes"},
                   rankOutside(3, 4)});
  table.push_back(
      {"deform-pads",
       {"DeformConv"},
       {},
       {"TensorRT's deformable convolution pads both ends alike", "pad the input first"},
       [](const Node& node, const Facts&) {
         const Ints pads = intsOf(node, "pads");
         return !std::equal(pads.begin(), pads.begin() + std::ssize(pads) / 2,
                            pads.begin() + std::ssize(pads) / 2);
       }});
  table.push_back({"four-axes",
                   {"DepthToSpace", "GridSample", "SpaceToDepth"},
                   {},
                   {"TensorRT has it only for tensors of 4 axes"},
                   rankOutside(4, 4)});
  table.push_back(
      {"roi-samples",
       {"RoiAlign"},
       {},
       {"its sampling_ratio is negative", "make it 0"},
       [](const Node& node, const Facts&) { return node.intAttribute("sampling_ratio", 0) < 0; }});
}

// Whether it changes an axis before the last `count`. Sizes that are computed are taken from the
// example.
bool resizesEarlyAxes(const Node& node, const Facts& facts, size_t count) {
  const Shape* before = facts.example().find(node.input(0));
  const Shape* after = facts.example().find(node.output());
  return before != nullptr && after != nullptr && before->size() > count &&
         before->size() == after->size() &&
         !std::equal(before->begin(), before->end() - static_cast<int64_t>(count), after->begin());
}

void addResizing(Table& table) {
  table.push_back({"resize-axes",
                   {"Resize"},
                   {},
                   {"TensorRT resizes the last 3 axes linearly, and the last 2 cubically",
                    "transpose them there"},
                   [](const Node& node, const Facts& facts) {
                     const std::string mode = textOf(node, "mode", "nearest");
                     return mode != "nearest" &&
                            resizesEarlyAxes(node, facts, mode == "cubic" ? 2 : 3);
                   }});
  table.push_back(
      {"resize-coordinates",
       {"Resize"},
       {},
       {"TensorRT lacks its coordinate_transformation_mode"},
       [](const Node& node, const Facts&) {
         const std::string mode = textOf(node, "coordinate_transformation_mode", "half_pixel");
         if (mode == "tf_half_pixel_for_nn") {
           return textOf(node, "nearest_mode", "round_prefer_floor") != "round_prefer_floor";
         }
         return isNoneOf(mode, {"align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel"});
       }});
  table.push_back({"resize-antialias",
                   {"Resize"},
                   {},
                   {"TensorRT resizes without antialiasing", "export it with antialias=False"},
                   differs("antialias", 0)});
  table.push_back({"resize-aspect",
                   {"Resize"},
                   {},
                   {"TensorRT does not keep the aspect ratio itself", "compute the sizes"},
                   [](const Node& node, const Facts&) {
                     return textOf(node, "keep_aspect_ratio_policy", "stretch") != "stretch";
                   }});
  table.push_back({"resize-scales",
                   {"Resize"},
                   {},
                   {"TensorRT needs run-time scales for all axes", "leave out 'axes'"},
                   [](const Node& node, const Facts& facts) {
                     return node.attribute("axes") != nullptr && notStored(2)(node, facts);
                   }});
}

void addOperands(Table& table) {
  const std::vector<std::string_view> reductions = {
      "ReduceL1",   "ReduceL2",  "ReduceLogSum", "ReduceLogSumExp", "ReduceMax",
      "ReduceMean", "ReduceMin", "ReduceProd",   "ReduceSum",       "ReduceSumSquare"};
  const Refusal stored{"TensorRT needs its axes stored in the model", kMakeConstant};
  const Refusal folded{"TensorRT needs its axes at build time", kMakeConstant};
  table.push_back({"reduce-axes", reductions, {}, stored, notStored(1)});
  table.push_back(
      {"axes-stored", {"CumSum", "Squeeze", "Unsqueeze"}, {8, 10}, stored, notStored(1)});
  table.push_back({"axes-folded", {"CumSum", "Squeeze", "Unsqueeze"}, {11}, folded, notFolded(1)});
  table.push_back({"range-axes", {"Pad", "Slice"}, {8, 10}, stored, notStored(3)});
  table.push_back({"one-hot-depth",
                   {"OneHot"},
                   {},
                   {"TensorRT needs its depth at build time", kMakeConstant},
                   notFolded(1)});
  table.push_back({"top-k-sorted",
                   {"TopK"},
                   {},
                   {"TensorRT's TopK always sorts", "set sorted=1"},
                   differs("sorted", 1)});
  table.push_back(
      {"top-k-limit",
       {"TopK"},
       {},
       {"TensorRT's TopK takes fewer than 3840", "lower K, as with --top-k or --max-det"},
       [](const Node& node, const Facts& facts) {
         constexpr int64_t kLimit = 3840;
         const Shape* shape = facts.example().find(node.output());
         const int64_t axis = node.intAttribute("axis", -1);
         const auto place =
             static_cast<size_t>(axis < 0 && shape != nullptr ? axis + std::ssize(*shape) : axis);
         const Ints count = node.ints("", 1).value_or(
             shape != nullptr && place < shape->size() ? Ints{(*shape)[place]} : Ints{});
         return !count.empty() && count[0] >= kLimit;
       }});
  table.push_back(
      {"dropout-training",
       {"Dropout"},
       {},
       {"it may be in training mode", "export the model in eval mode"},
       [](const Node& node, const Facts&) { return isNonZero(node.optionalInput(2)); }});
  table.push_back(
      {"zero-point",
       {"DequantizeLinear", "QuantizeLinear"},
       {},
       {"TensorRT quantises to int8, with a zero point of 0", "quantise symmetrically, to int8"},
       [](const Node& node, const Facts& facts) {
         return isNonZero(node.optionalInput(2)) ||
                (node.is("QuantizeLinear") && facts.type(node.output()) != ElementType::kInt8);
       }});
}

void addSizes(Table& table) {
  table.push_back({"fixed-shape",
                   {"EyeLike"},
                   {},
                   {"TensorRT needs its shape at build time", "fix the input's shape"},
                   [](const Node& node, const Facts& facts) {
                     return !isStatic(facts.shape(node.input(0)).value_or(Shape{kDynamic}));
                   }});
  table.push_back({"hardmax-axis",
                   {"Hardmax"},
                   {},
                   {"TensorRT needs the length of its axis at build time"},
                   [](const Node& node, const Facts& facts) {
                     const Shape shape = facts.shape(node.input(0)).value_or(Shape{kDynamic});
                     const auto place =
                         static_cast<size_t>((node.intAttribute("axis", -1) + std::ssize(shape)) %
                                             std::max<int64_t>(std::ssize(shape), 1));
                     return place >= shape.size() || shape[place] < 0;
                   }});
  table.push_back({"stft-operands",
                   {"STFT"},
                   {},
                   {"TensorRT needs its step and window stored in the model", kMakeConstant},
                   [](const Node& node, const Facts& facts) {
                     return notStored(1)(node, facts) || notStored(2)(node, facts);
                   }});
}

// Its length is the rank of the result.
bool hasShapeOfOpenLength(const Node& node, const Facts& facts) {
  const Value* shape = node.optionalInput(node.is("ConstantOfShape") ? 0 : 1);
  const Node* source = shape == nullptr ? nullptr : shape->producer();
  if (source == nullptr || isStatic(facts.shape(*shape).value_or(Shape{kDynamic}))) return false;
  const auto cutByContents = [&](const Value* part) {
    const Node* cut = part->producer();
    if (cut == nullptr || !cut->is("Slice")) return false;
    return std::ranges::any_of(cut->inputs().subspan(1), [&](const Value* v) {
      return v != nullptr && !facts.isFromShapes(*v);
    });
  };
  return source->is("Concat") ? std::ranges::any_of(source->inputs(), cutByContents)
                              : cutByContents(shape);
}

// TensorRT-RTX showed these; the documentation has neither.
void addRanks(Table& table) {
  table.push_back(
      {"shape-length",
       {"ConstantOfShape", "Expand", "Reshape"},
       {},
       {"TensorRT needs the rank of its result at build time", "make the axis a constant"},
       hasShapeOfOpenLength});
  table.push_back({"two-axes",
                   {"ArgMax", "ArgMin", "LogSoftmax", "Softmax"},
                   {},
                   {"TensorRT needs 2 axes or more for it", "add an axis of size 1"},
                   rankOutside(2, 8)});
}

bool hasRepeatedLabel(std::string_view term) {
  return std::ranges::any_of(term, [&](char label) {
    return std::isalpha(static_cast<unsigned char>(label)) != 0 &&
           std::ranges::count(term, label) > 1;
  });
}

void addArithmetic(Table& table) {
  table.push_back({"integer-power",
                   {"Pow"},
                   {8, 10},
                   {"TensorRT has powers of floats only", "cast its operands to float32"},
                   [](const Node& node, const Facts& facts) {
                     return std::ranges::any_of(node.inputs(), [&](const Value* v) {
                       return facts.type(*v) == ElementType::kInt32 ||
                              facts.type(*v) == ElementType::kInt64;
                     });
                   }});
  table.push_back(
      {"scatter-reduction",
       {"ScatterND"},
       {},
       {"TensorRT's ScatterND only overwrites", "use ScatterElements"},
       [](const Node& node, const Facts&) { return textOf(node, "reduction", "none") != "none"; }});
  table.push_back(
      {"scatter-plugin",
       {"ScatterElements"},
       {8, 8},
       {"TensorRT 8.6 scatters without a reduction"},
       [](const Node& node, const Facts&) { return textOf(node, "reduction", "none") != "none"; }});
  table.push_back({"einsum-case",
                   {"Einsum"},
                   {},
                   {"TensorRT reads only lower-case labels", "rename them"},
                   [](const Node& node, const Facts&) {
                     return std::ranges::any_of(textOf(node, "equation"), [](unsigned char c) {
                       return std::isupper(c) != 0;
                     });
                   }});
  table.push_back({"einsum-form",
                   {"Einsum"},
                   {8, 10},
                   {"TensorRT takes no ellipsis and no diagonal in an equation", "name every axis"},
                   [](const Node& node, const Facts&) {
                     const std::string equation = textOf(node, "equation");
                     const std::string inputs = equation.substr(0, equation.find('-'));
                     return equation.find('.') != std::string::npos ||
                            std::ranges::any_of(splitAt(inputs, ','), hasRepeatedLabel);
                   }});
}

void addLayers(Table& table) {
  table.push_back({"batch-norm-training",
                   {"BatchNormalization"},
                   {},
                   {"it is in training mode", "export the model in eval mode"},
                   differs("training_mode", 0)});
  table.push_back({"layer-norm-outputs",
                   {"LayerNormalization"},
                   {},
                   {"TensorRT does not give its statistics", "export it without them"},
                   hasMoreOutputs});
  table.push_back({"newer-meaning",
                   {"GroupNormalization"},
                   {8, 10},
                   {"it has the scales of opset 21, which TensorRT reads from 10.9 on",
                    "use InstanceNormalization"},
                   [](const Node&, const Facts& facts) { return facts.model().opset() >= 21; }});
  table.push_back({"newer-modes",
                   {"GridSample"},
                   {8, 8},
                   {"it has the mode names of opset 20", "`graft convert --opset 17`"},
                   [](const Node&, const Facts& facts) { return facts.model().opset() >= 20; }});
  table.push_back({"reverse-rank",
                   {"ReverseSequence"},
                   {},
                   {"TensorRT has it for 2 axes or more"},
                   rankOutside(2, 8)});
  table.push_back({"attention-rank",
                   {"Attention"},
                   {},
                   {"TensorRT's attention takes tensors of 4 axes", "split the heads first"},
                   rankOutside(4, 4)});
  table.push_back({"attention-extras",
                   {"Attention"},
                   {},
                   {"TensorRT's attention has no past, present, lengths or softcap"},
                   [](const Node& node, const Facts& facts) {
                     return hasInput(4)(node, facts) || hasInput(6)(node, facts) ||
                            hasMoreOutputs(node, facts) || node.floatAttribute("softcap", 0) != 0;
                   }});
  table.push_back({"cache-axis",
                   {"TensorScatter"},
                   {},
                   {"TensorRT updates a cache of 4 axes, along the third"},
                   [](const Node& node, const Facts& facts) {
                     return rankOutside(4, 4)(node, facts) ||
                            (node.intAttribute("axis", -2) + 4) % 4 != 2;
                   }});
}

bool directionsDiffer(const Node& node, const Facts&) {
  const onnx::AttributeProto* names = node.attribute("activations");
  if (names == nullptr || textOf(node, "direction") != "bidirectional") return false;
  const auto middle = names->strings().begin() + names->strings_size() / 2;
  return !std::equal(names->strings().begin(), middle, middle);
}

bool branchesDiffer(const Node& node, const Facts& facts, bool inSize) {
  if (node.nested().size() != 2) return true;
  return !std::ranges::equal(node.nested()[0].graph->outputs(), node.nested()[1].graph->outputs(),
                             [&](const auto& a, const auto& b) {
                               const auto first = facts.shape(*a.value);
                               const auto second = facts.shape(*b.value);
                               const auto fits = [&](int64_t x, int64_t y) {
                                 return !inSize || x == y || std::min(x, y) <= 1;
                               };
                               return !first || !second ||
                                      std::ranges::equal(*first, *second, fits);
                             });
}

// The example shows it for one set of input shapes. With others, a fixed first size may not be that
// of the later passes.
bool changesCarriedShape(const Node& node, const Facts& facts) {
  const bool open = std::ranges::any_of(facts.model().graph().feeds(), [](const auto* feed) {
    return !isStatic(feed->shape().value_or(Shape{kDynamic}));
  });
  const auto arguments = node.nested().empty() ? std::span<const graph::Declaration>()
                                               : node.nested()[0].graph->inputs();
  if (arguments.size() != node.inputs().size() || node.outputs().size() + 2 < arguments.size()) {
    return true;
  }
  for (size_t i = 2; i < arguments.size(); ++i) {
    const Value* result = node.outputs()[i - 2];
    const Shape* first = facts.example().find(node.input(i));
    const Shape* last = result == nullptr ? nullptr : facts.example().find(*result);
    if (first == nullptr || last == nullptr || *first != *last) return true;
    const bool fixed = isStatic(facts.shape(node.input(i)).value_or(Shape{kDynamic}));
    if (open && fixed && arguments[i].shape() != *first) return true;
  }
  return false;
}

bool scansOpenly(const Node& node, const Facts& facts) {
  const bool scans = node.outputs().size() + 2 > node.inputs().size();
  return scans && (node.optionalInput(0) == nullptr || notFolded(0)(node, facts) ||
                   notFolded(1)(node, facts));
}

void addLoops(Table& table) {
  table.push_back({"directions",
                   {"GRU", "LSTM", "RNN"},
                   {},
                   {"TensorRT needs the same activations in both directions"},
                   directionsDiffer});
  table.push_back({"lstm-coupling",
                   {"LSTM"},
                   {},
                   {"TensorRT does not couple the input and forget gates"},
                   differs("input_forget", 0)});
  table.push_back({"batch-first",
                   {"GRU", "LSTM", "RNN"},
                   {},
                   {"TensorRT needs the time as the first axis", "transpose, and set layout=0"},
                   differs("layout", 0)});
  table.push_back(
      {"branch-ranks",
       {"If"},
       {},
       {"TensorRT needs the results of both branches to agree in rank"},
       [](const Node& node, const Facts& facts) { return branchesDiffer(node, facts, false); }});
  table.push_back(
      {"branch-shapes",
       {"If"},
       {8, 8},
       {"TensorRT 8.6 needs the results of both branches to broadcast"},
       [](const Node& node, const Facts& facts) { return branchesDiffer(node, facts, true); }});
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
                    "give it a constant count"},
                   scansOpenly});
}

}  // namespace

const Table& tensorRtConditions() {
  static const Table kAll = [] {
    Table table;
    for (const auto add : {addWindows, addResizing, addOperands, addSizes, addRanks, addArithmetic,
                           addLayers, addLoops}) {
      add(table);
    }
    return table;
  }();
  return kAll;
}

}  // namespace graft::compiler
