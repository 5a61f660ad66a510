// Comparisons, logic, selection and rounding.
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

template <GenericOp kOp, size_t... kInputs>
void convertTest(Planner& p) {
  p.give(0, generic(p, kOp, kBool, {p.view(kInputs)...}));
}

template <GenericOp kOp>
void convertRounding(Planner& p) {
  p.give(0, generic(p, kOp, p.view(0).type, {p.view(0)}));
}

void convertWhere(Planner& p) {
  p.give(0, generic(p, GenericOp::kWhere, p.view(1).type, {p.view(0), p.view(1), p.view(2)}));
}

void convertTrilu(Planner& p) {
  const View x = p.view(0);
  const int64_t rows = x.dims[-2];
  const int64_t columns = x.dims[-1];
  const int64_t diagonal = p.has(1) ? std::clamp(p.integer(1), -rows, columns) : 0;
  const View row = counting(p, {rows, 1}, diagonal);
  const View column = counting(p, {columns}, 0);
  const bool upper = p.node().integer("upper", 1) != 0;
  const View kept =
      generic(p, GenericOp::kLessOrEqual, kBool, {upper ? row : column, upper ? column : row});
  p.give(0, generic(p, GenericOp::kWhere, x.type, {kept, x, filled(p, {}, 0, x.type)}));
}

}  // namespace

void addLogic(OpTable& table) {
  using enum GenericOp;
  const auto addTest = [&](const char* type, void (*convert)(Planner&)) -> Op& {
    return table[type] = {.convert = convert, .takesIntegers = true, .resultType = always<kBool>};
  };
  addTest("Equal", convertTest<kEqual, 0, 1>);
  addTest("Less", convertTest<kLess, 0, 1>);
  addTest("LessOrEqual", convertTest<kLessOrEqual, 0, 1>);
  addTest("Greater", convertTest<kLess, 1, 0>);
  addTest("GreaterOrEqual", convertTest<kLessOrEqual, 1, 0>);
  addTest("And", convertTest<kAnd, 0, 1>);
  addTest("Or", convertTest<kOr, 0, 1>);
  addTest("Xor", convertTest<kXor, 0, 1>);
  addTest("Not", convertTest<kNot, 0>);
  addTest("IsNaN", convertTest<kIsNaN, 0>).takesIntegers = false;
  table["IsInf"] = {.convert = convertTest<kIsInf, 0>,
                    .conditions = {{"it detects only one sign",
                                    [](const NodeContext& context) {
                                      return context.node.integer("detect_negative", 1) == 0 ||
                                             context.node.integer("detect_positive", 1) == 0;
                                    }}},
                    .resultType = always<kBool>};
  table["Where"] = {
      .convert = convertWhere,
      .takesIntegers = true,
      .resultType = [](const NodeContext& context, size_t) { return context.type(1); }};
  table["Trilu"] = {.convert = convertTrilu, .takesIntegers = true, .firstSetting = 1};
  table["Floor"] = {convertRounding<kFloor>};
  table["Ceil"] = {convertRounding<kCeil>};
  table["Round"] = {convertRounding<kRound>};
  table["Sign"] = {.convert = convertRounding<kSign>, .takesIntegers = true};
}

}  // namespace graft::engine::cpu
