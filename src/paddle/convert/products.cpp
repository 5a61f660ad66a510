// Matrix products.
#include <algorithm>
#include <cctype>

#include "paddle/convert/converter.h"
#include "support/text.h"

namespace graft::paddle {
namespace {

Term turned(const Site& site, size_t index, std::string_view key) {
  const Term& x = site.tensor(index);
  return site.op.flag(key) && x.rank() > 1 ? moveAxis(x, -1, -2) : x;
}

Terms matmul(const Site& site) {
  return {emit("MatMul", {turned(site, 0, "transpose_x"), turned(site, 1, "transpose_y")})};
}

Terms linear(const Site& site) {
  const Term y = emit("MatMul", {site.tensor(), turned(site, 1, "transpose_weight")});
  return {site.has(2) ? y + site.tensor(2) : y};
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

Terms einsum(const Site& site) {
  return {emit("Einsum", site.list(), {{"equation", inLowerCase(site.op.text("equation"))}})};
}

Refusal checkEquation(const Op& op) {
  const std::string equation = inLowerCase(op.text("equation"));
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos) return "its equation has no '->'";
  const std::string_view left = std::string_view(equation).substr(0, arrow);
  const std::vector<Type>& types = op.operandType(0).items;
  std::vector<std::string_view> terms = splitAt(left, ',');
  if (terms.size() != types.size()) return "its equation has not one term for each operand";
  terms.push_back(std::string_view(equation).substr(arrow + 2));
  for (size_t i = 0; i < terms.size(); ++i) {
    const std::string_view term = terms[i];
    const int64_t labels = std::ranges::count_if(term, isLabel);
    const bool open = term.find("...") != std::string_view::npos;
    const bool fits = i < types.size()
                          ? (open ? labels <= types[i].rank() : labels == types[i].rank())
                          : term.find_first_not_of(left) == std::string_view::npos;
    if (!fits || labels + (open ? 3 : 0) != std::ssize(term)) {
      return fmt::format("the term '{}' of its equation does not fit", term);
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
  table.add("einsum", {"Einsum", einsum, checkEquation});
}

}  // namespace graft::paddle
