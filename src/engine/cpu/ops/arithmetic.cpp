// Element-wise ops of several tensors that broadcast.
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

// Integers wrap, as they do in ORT.
template <Operation kOperation, class T>
T calculate(T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto x = static_cast<Wrapping>(a);
  const auto y = static_cast<Wrapping>(b);
  switch (kOperation) {
    case Operation::kAdd:
      return static_cast<T>(x + y);
    case Operation::kSub:
      return static_cast<T>(x - y);
    case Operation::kMul:
      return static_cast<T>(x * y);
    case Operation::kMin:
      return std::isnan(b) ? b : std::min(a, b);
    case Operation::kMax:
      return std::isnan(b) ? b : std::max(a, b);
    default:
      if (std::is_integral_v<T> && b == 0) fail("it divides an integer by 0");
      return b == -1 ? static_cast<T>(-x) : a / b;
  }
}

template <Operation kOperation>
void evaluate(Planner& p) {
  Constant result = p.known(0);
  for (size_t input = 1; input < p.node().inputs.size(); ++input) {
    const Dims dims = broadcastDims(result.dims, p.dims(input));
    const Constant a = gathered(result, View::plain(result.dims).broadcast(dims));
    const Constant b = spread(p, input, dims);
    const auto of = [&](const auto& x, const auto& y) {
      return computed(a.type, dims, [&](int64_t i) { return calculate<kOperation>(x[i], y[i]); });
    };
    result = a.isFloat() ? of(a.floats(), b.floats()) : of(a.ints(), b.ints());
  }
  p.give(0, result);
}

template <Operation kOperation>
void convertArithmetic(Planner& p) {
  if (p.node().evaluated) return evaluate<kOperation>(p);
  View result = p.view(0);
  const size_t count = p.node().inputs.size();
  if (const int residual = p.node().residual; residual != kAbsent) {
    if (count != 2) fail("it has ", count, " inputs");
    return p.give(0, combined(p, Operation::kMulAdd, {result, p.view(1), p.viewOf(residual)},
                              p.node().epilogue.withoutResidual()));
  }
  if (count == 1) result = combined(p, Operation::kTake, {result}, p.node().epilogue);
  for (size_t input = 1; input < count; ++input) {
    result = combined(p, kOperation, {result, p.view(input)},
                      input + 1 == count ? p.node().epilogue : Epilogue());
  }
  p.give(0, result);
}

// With a single finite number as one operand, the four basic ops are lines.
template <Operation kOperation>
std::optional<Activation> asLine(const Node& node, const Constants& constants) {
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

template <Operation kOperation>
Op basic() {
  return {.convert = convertArithmetic<kOperation>,
          .means = Means::kBoth,
          .activation = asLine<kOperation>,
          .hasEpilogue = true,
          .takesResidual = kOperation == Operation::kMul};
}

template <Operation kOperation>
Op variadic(Means means = Means::kBoth) {
  return {.convert = convertArithmetic<kOperation>, .means = means, .hasEpilogue = true};
}

}  // namespace

void addArithmetic(OpTable& table) {
  table["Add"] = basic<Operation::kAdd>();
  table["Sub"] = basic<Operation::kSub>();
  table["Mul"] = basic<Operation::kMul>();
  table["Div"] = basic<Operation::kDiv>();
  table["Sum"] = variadic<Operation::kAdd>();
  table["Min"] = variadic<Operation::kMin>();
  table["Max"] = variadic<Operation::kMax>();
  table["PRelu"] = variadic<Operation::kPRelu>(Means::kKernel);
}

}  // namespace graft::engine::cpu
