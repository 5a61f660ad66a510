// Conditions on element-wise ops, reductions and products.
#include <cctype>
#include <limits>

#include "compile/tensorrt/conditions/common.h"
#include "support/text.h"

namespace graft::compiler::conditions {
namespace {

bool isLabel(char letter) { return std::isalpha(static_cast<unsigned char>(letter)) != 0; }

bool hasRepeatedLabel(std::string_view term) {
  return std::ranges::any_of(
      term, [&](char label) { return isLabel(label) && std::ranges::count(term, label) > 1; });
}

// Without "->", the result has the ellipsis and then the labels that stand once, in ASCII order.
std::string explicitEquation(const Node& node) {
  std::string equation = textOf(node, "equation");
  std::erase(equation, ' ');
  if (equation.find('-') != std::string::npos) return equation;
  std::string result;
  std::ranges::copy_if(equation, std::back_inserter(result), [&](char label) {
    return isLabel(label) && std::ranges::count(equation, label) == 1;
  });
  std::ranges::sort(result);
  return equation + (equation.find('.') == std::string::npos ? "->" : "->...") + result;
}

std::string unusedLabels(std::string_view equation) {
  std::string labels = "abcdefghijklmnopqrstuvwxyz";
  std::erase_if(labels, [&](char label) { return equation.find(label) != std::string::npos; });
  return labels;
}

bool lowerLabels(const Edit& edit) {
  std::string equation = explicitEquation(edit.node);
  for (char capital = 'A'; capital <= 'Z'; ++capital) {
    if (equation.find(capital) == std::string::npos) continue;
    const std::string unused = unusedLabels(equation);
    if (unused.empty()) return false;
    std::ranges::replace(equation, capital, unused[0]);
  }
  return edit.set(graph::stringAttribute("equation", equation));
}

// Labelled axes do not broadcast in TensorRT, so at most one operand may have the ellipsis, or all
// must have the same fixed sizes there.
bool nameEllipsis(const Edit& edit) {
  constexpr std::string_view kEllipsis = "...";
  std::string equation = explicitEquation(edit.node);
  const std::string operands = equation.substr(0, equation.find('-'));
  const std::vector<std::string_view> terms = splitAt(operands, ',');
  std::vector<Shape> covered;
  for (size_t i = 0; i < std::min(terms.size(), edit.node.inputs().size()); ++i) {
    const size_t first = terms[i].find(kEllipsis);
    if (first == std::string::npos) continue;
    const int64_t count = edit.rank(i) + std::ssize(kEllipsis) - std::ssize(terms[i]);
    if (edit.rank(i) < 0 || count < 0) return false;
    const Shape shape = edit.info.shape(*edit.input(i)).value_or(Shape(edit.rank(i), kDynamic));
    const auto begin = shape.begin() + static_cast<int64_t>(first);
    covered.emplace_back(begin, begin + count);
  }
  const std::string unused = unusedLabels(equation);
  if (covered.empty() || covered[0].size() > unused.size() ||
      std::ranges::count(covered, covered[0]) != std::ssize(covered) ||
      (covered.size() > 1 && !isStatic(covered[0]))) {
    return false;
  }
  for (size_t at = 0; (at = equation.find(kEllipsis)) != std::string::npos;) {
    equation.replace(at, kEllipsis.size(), unused, 0, covered[0].size());
  }
  return edit.set(graph::stringAttribute("equation", equation));
}

void addEinsum(Table& table) {
  table.push_back({"einsum-case",
                   {"Einsum"},
                   {},
                   {"TensorRT reads only lower-case labels", "rename them"},
                   [](const Node& node, const ValueInfo&) {
                     return std::ranges::any_of(textOf(node, "equation"), [](unsigned char c) {
                       return std::isupper(c) != 0;
                     });
                   },
                   {"They are renamed", lowerLabels}});
  table.push_back({"einsum-ellipsis",
                   {"Einsum"},
                   {8, 10},
                   {"TensorRT takes no ellipsis in an equation", "name every axis"},
                   [](const Node& node, const ValueInfo&) {
                     return textOf(node, "equation").find('.') != std::string::npos;
                   },
                   {"Its axes get labels, where none broadcasts", nameEllipsis}});
  table.push_back({"einsum-form",
                   {"Einsum"},
                   {8, 10},
                   {"TensorRT takes no diagonal, and at most two operands"},
                   [](const Node& node, const ValueInfo&) {
                     const std::string equation = textOf(node, "equation");
                     const std::string inputs = equation.substr(0, equation.find('-'));
                     return node.inputs().size() > 2 ||
                            std::ranges::any_of(splitAt(inputs, ','), hasRepeatedLabel);
                   }});
}

bool isScaledInHalf(const Node& node, const ValueInfo& info) {
  return hasType(kHalf)(node, info) &&
         (node.floatAttribute("alpha", 1) != 1 || node.floatAttribute("beta", 1) != 1);
}

// The product alone may leave float16's range where the scaled one does not.
bool scaleOperands(const Edit& edit) {
  for (const auto& [name, place] : {std::pair{"alpha", 1}, {"beta", 2}}) {
    const float factor = edit.node.floatAttribute(name, 1);
    if (factor != 1 && edit.node.optionalInput(place) != nullptr) {
      Value* wide = edit.build.cast(edit.input(place), kFloat);
      edit.setInput(place, edit.build.cast(edit.build.times(wide, factor), kHalf));
    }
    edit.remove(name);
  }
  return true;
}

void addProducts(Table& table) {
  addEinsum(table);
  table.push_back({"vector-product",
                   {"MatMul"},
                   {},
                   {"TensorRT drops the wrong axis after a vector times a batch of matrices"},
                   [](const Node& node, const ValueInfo& info) {
                     return info.rank(node.input(0)) == 1 && info.rank(node.input(1)) > 2;
                   },
                   {"The vector becomes a row",
                    [](const Edit& edit) {
                      Value* row = edit.build.unsqueeze(edit.input(), 0);
                      return edit.replaceWith({edit.build.squeeze(
                          edit.copy({row, edit.input(1)})[0], edit.rank(1) - 2)});
                    }},
                   kMisread});
  table.push_back({"gemm-factors",
                   {"Gemm"},
                   {10},
                   {"TensorRT has its alpha and beta only in float32"},
                   isScaledInHalf,
                   {"B and C are scaled first", scaleOperands}});
}

// exp(x) overflows long before the result does. An infinite maximum must not be subtracted.
bool shiftByMaximum(const Edit& edit) {
  graph::Builder& build = edit.build;
  const Node& node = edit.node;
  if (!isFloating(edit.type()) || edit.rank() <= 0) return false;
  Ints axes = node.ints("axes", 1).value_or(Ints{});
  if (axes.empty() && node.intAttribute("noop_with_empty_axes", 0) != 0) return false;
  for (int64_t axis = axes.empty() ? edit.rank() : 0; axis-- > 0;) axes.push_back(axis);
  const bool keep = node.intAttribute("keepdims", 1) != 0;
  Value* top = build.reduce("ReduceMax", edit.input(), axes, true);
  Value* infinity = edit.number(std::numeric_limits<float>::infinity());
  Value* shift = build.where(build.less(build.op("Abs", {top}), infinity), top, edit.number(0));
  Value* sum =
      build.reduce("ReduceSum", build.op("Exp", {build.sub(edit.input(), shift)}), axes, keep);
  return edit.replaceWith({build.add(
      build.op("Log", {sum}), keep ? shift : build.reduce("ReduceMax", shift, axes, false))});
}

bool isInteger(const Node& node, const ValueInfo& info) {
  return hasType(kInt32)(node, info) || hasType(kInt64)(node, info);
}

// float32 counts exactly up to 2^24, which is far above an axis that is short in the example.
bool countInFloat(const Edit& edit) {
  constexpr int64_t kShortAxis = 1 << 16;
  const Node* source = edit.input()->producer();
  while (source != nullptr && source->is("Cast") && edit.info.type(source->input(0)) != kBool &&
         isInteger(*source, edit.info)) {
    source = source->input(0).producer();
  }
  const Shape* shape = edit.info.example().find(*edit.input());
  if (source == nullptr || !source->is("Cast") || !hasType(kBool)(*source, edit.info) ||
      shape == nullptr || shape->empty() || std::ranges::max(*shape) > kShortAxis) {
    return false;
  }
  Value* sums = edit.copy({edit.build.cast(&source->input(0), kFloat), edit.input(1)})[0];
  return edit.replaceWith({edit.build.cast(sums, edit.type())});
}

Rewrite computedIn(ElementType from, ElementType to) {
  return {"It is computed in " + nameOf(to),
          [=](const Edit& edit) { return edit.computeIn(from, to); }};
}

void addTypes(Table& table) {
  table.push_back({"bool-operand",
                   {"Equal", "Pad", "ReduceMax", "ReduceMin", "ScatterElements", "ScatterND"},
                   {},
                   {"TensorRT lacks it for bool"},
                   hasType(kBool),
                   computedIn(kBool, kInt32)});
  table.push_back({"float32-constant",
                   {"Celu", "IsInf", "MeanVarianceNormalization"},
                   {10},
                   {"TensorRT mixes a float32 constant into it"},
                   hasType(kHalf),
                   computedIn(kHalf, kFloat)});
  table.push_back({"mean-type",
                   {"Mean"},
                   {},
                   {"TensorRT divides by a wrong count in float16"},
                   hasType(kHalf),
                   computedIn(kHalf, kFloat),
                   kMisread});
  table.push_back({"integer-sum",
                   {"CumSum"},
                   {8, 10},
                   {"TensorRT may lack it for integers", "cast it to float32"},
                   isInteger,
                   {"A count of flags is computed in float32", countInFloat}});
  table.push_back({"power-types",
                   {"Pow"},
                   {8, 10},
                   {"TensorRT needs both operands in one floating type", "cast them to float32"},
                   [](const Node& node, const ValueInfo& info) {
                     const ElementType exponent = info.type(node.input(1));
                     return isInteger(node, info) ||
                            (exponent != kUnknown && !hasType(exponent)(node, info) &&
                             !hasType(kUnknown)(node, info));
                   },
                   {"A floating power is computed in float32", [](const Edit& edit) {
                      if (edit.type() != kFloat && edit.type() != kHalf) return false;
                      if (edit.type() == kHalf) return edit.computeIn(kHalf, kFloat);
                      return edit.setInput(1, edit.build.cast(edit.input(1), kFloat));
                    }}});
}

}  // namespace

void addArithmetic(Table& table) {
  addProducts(table);
  addTypes(table);
  table.push_back({"log-sum-exp",
                   {"ReduceLogSumExp"},
                   {},
                   {"TensorRT's form of it overflows"},
                   [](const Node&, const ValueInfo&) { return true; },
                   {"The maximum is subtracted first", shiftByMaximum},
                   kMisread});
  table.push_back(
      {"random-seed",
       {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"},
       {},
       {"TensorRT ignores its seed", "export it without one"},
       [](const Node& node, const ValueInfo&) { return node.attribute("seed") != nullptr; }});
}

}  // namespace graft::compiler::conditions
