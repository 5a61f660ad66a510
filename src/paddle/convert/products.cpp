// Matrix products.
#include <algorithm>
#include <cctype>

#include "paddle/convert/converter.h"
#include "support/text.h"

namespace graft::paddle {
namespace {

SymbolicValue turned(const NodeContext& context, size_t index, std::string_view key) {
  const SymbolicValue& x = context.tensor(index);
  return context.op.flag(key) && x.rank() > 1 ? moveAxis(x, -1, -2) : x;
}

SymbolicValues matmul(const NodeContext& context) {
  return {emit("MatMul", {turned(context, 0, "transpose_x"), turned(context, 1, "transpose_y")})};
}

SymbolicValues linear(const NodeContext& context) {
  const SymbolicValue y =
      emit("MatMul", {context.tensor(), turned(context, 1, "transpose_weight")});
  return {context.has(2) ? y + context.tensor(2) : y};
}

SymbolicValues addProduct(const NodeContext& context) {
  return {emit("MatMul", {context.tensor(1), context.tensor(2)}) * context.op.real("alpha", 1) +
          context.tensor(0) * context.op.real("beta", 1)};
}

SymbolicValues dot(const NodeContext& context) {
  return {reduce("ReduceSum", context.tensor(0) * context.tensor(1), Ints{-1})};
}

bool isLabel(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }

// TensorRT reads only lower-case labels.
std::string inLowerCase(std::string equation) {
  std::erase(equation, ' ');
  for (char upper = 'A'; upper <= 'Z'; ++upper) {
    char spare = 'a';
    while (spare <= 'z' && equation.find(spare) != std::string::npos) ++spare;
    if (spare <= 'z') std::ranges::replace(equation, upper, spare);
  }
  return equation;
}

SymbolicValues einsum(const NodeContext& context) {
  return {emit("Einsum", context.list(), {{"equation", inLowerCase(context.op.text("equation"))}})};
}

Refusal checkEquation(const Op& op) {
  const std::string equation = inLowerCase(op.text("equation"));
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos) return "its equation has no '->'";
  const std::string_view left = std::string_view(equation).substr(0, arrow);
  const std::vector<Type>& types = op.operandType(0).items;
  std::vector<std::string_view> symbols = splitAt(left, ',');
  if (symbols.size() != types.size()) return "its equation has not one term for each operand";
  symbols.push_back(std::string_view(equation).substr(arrow + 2));
  for (size_t i = 0; i < symbols.size(); ++i) {
    const std::string_view symbol = symbols[i];
    const int64_t labels = std::ranges::count_if(symbol, isLabel);
    const bool open = symbol.find("...") != std::string_view::npos;
    const bool fits = i < types.size()
                          ? (open ? labels <= types[i].rank() : labels == types[i].rank())
                          : symbol.find_first_not_of(left) == std::string_view::npos;
    if (!fits || labels + (open ? 3 : 0) != std::ssize(symbol)) {
      return fmt::format("the term '{}' of its equation does not fit", symbol);
    }
  }
  return {};
}

}  // namespace

void addProducts(Converters& table) {
  table.beginFamily("Matrix products");
  table.add("matmul", {"MatMul", matmul});
  table.add("bmm", {"MatMul", matmul});
  table.add("linear_v2", {"MatMul, Add", linear});
  table.add("addmm", {"MatMul, Mul, Add", addProduct});
  table.add("dot", {"Mul, ReduceSum", dot});
  table.add("einsum", {"Einsum", einsum, checkEquation});
}

}  // namespace graft::paddle
