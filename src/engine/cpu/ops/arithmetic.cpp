// Element-wise ops of several tensors that broadcast.
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

template <GenericOp kOp>
void convertIntegers(Planner& p) {
  View result = p.view(0);
  for (size_t input = 1; input < p.node().inputs.size(); ++input) {
    result = generic(p, kOp, result.type, {result, p.view(input)});
  }
  p.give(0, result);
}

void convertMod(Planner& p) {
  const GenericOp op = p.node().integer("fmod", 0) == 0 ? GenericOp::kMod : GenericOp::kFmod;
  p.give(0, generic(p, op, p.view(0).type, {p.view(0), p.view(1)}));
}

template <Operation kOperation>
void convertArithmetic(Planner& p) {
  View result = p.view(0);
  const size_t count = p.node().inputs.size();
  if (const int residual = p.node().residual; residual != kAbsent) {
    if (count != 2) fail("it has ", count, " inputs");
    return p.give(0, elementWise(p, Operation::kMulAdd, {result, p.view(1), p.viewOf(residual)},
                                 p.node().epilogue.withoutResidual()));
  }
  if (count == 1) result = elementWise(p, Operation::kIdentity, {result}, p.node().epilogue);
  for (size_t input = 1; input < count; ++input) {
    result = elementWise(p, kOperation, {result, p.view(input)},
                         input + 1 == count ? p.node().epilogue : Epilogue());
  }
  p.give(0, result);
}

// With a single finite number as one operand, the four basic ops are linear functions.
template <Operation kOperation>
std::optional<Activation> asLinear(const Node& node, const Constants& constants) {
  const bool first = constantOf(node, 0, constants) != nullptr;
  const Constant* other = constantOf(node, first ? 0 : 1, constants);
  if (node.inputs.size() != 2 || other == nullptr || other->count() != 1 ||
      !std::isfinite(other->scalar())) {
    return std::nullopt;
  }
  const float number = other->scalar();
  if (kOperation == Operation::kAdd) return Activation{.beta = number};
  if (kOperation == Operation::kMul) return Activation{.alpha = number};
  if (kOperation == Operation::kSub) {
    return first ? Activation{.alpha = -1, .beta = number} : Activation{.beta = -number};
  }
  if (first || !std::isnormal(1 / number)) return std::nullopt;
  return Activation{.alpha = 1 / number};
}

template <Operation kOperation, GenericOp kOnIntegers>
Op variadic() {
  return {.convert =
              [](Planner& p) {
                p.view(0).type == kFloat32 ? convertArithmetic<kOperation>(p)
                                           : convertIntegers<kOnIntegers>(p);
              },
          .takesIntegers = true,
          .hasEpilogue = true};
}

template <Operation kOperation, GenericOp kOnIntegers>
Op basic() {
  Op op = variadic<kOperation, kOnIntegers>();
  op.activation = asLinear<kOperation>;
  op.takesResidual = kOperation == Operation::kMul;
  return op;
}

}  // namespace

void addArithmetic(OpTable& table) {
  table["Add"] = basic<Operation::kAdd, GenericOp::kAdd>();
  table["Sub"] = basic<Operation::kSub, GenericOp::kSub>();
  table["Mul"] = basic<Operation::kMul, GenericOp::kMul>();
  table["Div"] = basic<Operation::kDiv, GenericOp::kDiv>();
  table["Min"] = variadic<Operation::kMin, GenericOp::kMin>();
  table["Max"] = variadic<Operation::kMax, GenericOp::kMax>();
  table["Sum"] = {.convert = convertArithmetic<Operation::kAdd>, .hasEpilogue = true};
  table["PRelu"] = {.convert = convertArithmetic<Operation::kPRelu>, .hasEpilogue = true};
  table["Mod"] = {.convert = convertMod, .takesIntegers = true};
}

}  // namespace graft::engine::cpu
