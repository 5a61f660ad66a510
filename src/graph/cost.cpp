#include "graph/cost.h"

#include <algorithm>

namespace graft::graph {
namespace {

// The multiply-adds of an Einsum are the product of all its distinct axes.
double einsumProducts(const Node& node, const ShapeTable& shapes) {
  const auto* attribute = node.attribute("equation");
  const std::string equation = attribute == nullptr ? "" : std::string(attribute->s());
  std::map<char, int64_t> sizes;
  size_t operand = 0;
  size_t axis = 0;
  for (const char letter : equation.substr(0, equation.find_first_of("-."))) {
    if (letter == ',') std::tie(operand, axis) = std::pair(operand + 1, 0);
    if (letter != ',' && letter != ' ') sizes[letter] = shapes.of(node.input(operand)).at(axis++);
  }
  double products = 1;
  for (const auto& [letter, size] : sizes) products *= static_cast<double>(size);
  return products;
}

}  // namespace

double productsOf(const Node& node, const ShapeTable& shapes) {
  const auto count = [&](const Value& value) {
    return static_cast<double>(elementCount(shapes.of(value)));
  };
  const auto perFirstAxis = [&](const Value& value) {
    return count(value) / static_cast<double>(std::max<int64_t>(shapes.of(value).at(0), 1));
  };
  if (node.isAnyOf({"Conv", "ConvInteger", "DeformConv", "FusedConv", "QLinearConv"})) {
    return count(node.output()) * perFirstAxis(node.input(node.op() == "QLinearConv" ? 3 : 1));
  }
  if (node.is("ConvTranspose")) return count(node.input(0)) * perFirstAxis(node.input(1));
  if (node.isAnyOf({"Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"})) {
    const Shape& left = shapes.of(node.input(0));
    return count(node.output()) *
           static_cast<double>(left.at(node.intAttribute("transA", 0) != 0 ? 0 : left.size() - 1));
  }
  if (node.isAnyOf({"GRU", "LSTM", "RNN"})) {
    const double steps = count(node.input(0)) /
                         static_cast<double>(std::max<int64_t>(shapes.of(node.input(0)).at(2), 1));
    return steps * (count(node.input(1)) + count(node.input(2)));
  }
  return node.is("Einsum") ? einsumProducts(node, shapes) : 0;
}

std::optional<double> flopsOf(const Node& node, const ShapeTable& shapes) {
  try {
    double products = productsOf(node, shapes);
    for (const Node::Nested& inner : node.nested()) {
      inner.graph->forEachNode([&](const Node& one) { products += productsOf(one, shapes); });
    }
    return 2 * products;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace graft::graph
