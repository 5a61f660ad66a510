#include "engine/cpu/kernels/generic_ops.h"

#include "engine/cpu/kernels/map.h"

namespace graft::engine::cpu {
namespace {

using enum GenericOp;

struct Call {
  GenericOp op;
  std::span<const Tensor> tensors;
  const Threads& threads;

  template <class T, class Function>
  void map(const Function& function) const {
    constexpr size_t kInputs = std::is_invocable_v<Function, T> ? 1 : 2;
    mapElements<T, kInputs>(tensors, threads, function);
  }
};

int64_t negated(int64_t x) { return static_cast<int64_t>(0 - static_cast<uint64_t>(x)); }

int64_t quotient(int64_t a, int64_t b) {
  if (b == 0) fail("it divides an integer by 0");
  return b == -1 ? negated(a) : a / b;
}

int64_t remainderOf(int64_t a, int64_t b) { return b == -1 ? 0 : a - quotient(a, b) * b; }

// ONNX Runtime computes it in float64.
int64_t integerPower(int64_t base, int64_t exponent) {
  const double power = std::pow(static_cast<double>(base), static_cast<double>(exponent));
  return std::abs(power) < 0x1p63 ? static_cast<int64_t>(power) : INT64_MIN;
}

void applyToIntegers(const Call& call) {
  using T = int64_t;
  switch (call.op) {
    case kAbs:
      return call.map<T>([](T x) { return x < 0 ? negated(x) : x; });
    case kNeg:
      return call.map<T>([](T x) { return negated(x); });
    case kNot:
      return call.map<T>([](T x) { return x == 0; });
    case kAdd:
      return call.map<T>([](uint64_t a, uint64_t b) { return static_cast<T>(a + b); });
    case kSub:
      return call.map<T>([](uint64_t a, uint64_t b) { return static_cast<T>(a - b); });
    case kMul:
      return call.map<T>([](uint64_t a, uint64_t b) { return static_cast<T>(a * b); });
    case kDiv:
      return call.map<T>([](T a, T b) { return quotient(a, b); });
    case kMin:
      return call.map<T>([](T a, T b) { return std::min(a, b); });
    case kMax:
      return call.map<T>([](T a, T b) { return std::max(a, b); });
    case kMod:
      return call.map<T>([](T a, T b) {
        const T rest = remainderOf(a, b);
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
      });
    case kFmod:
      return call.map<T>([](T a, T b) { return remainderOf(a, b); });
    case kPow:
      return call.map<T>([](T a, T b) { return integerPower(a, b); });
    case kAnd:
      return call.map<T>([](T a, T b) { return a & b; });
    case kOr:
      return call.map<T>([](T a, T b) { return a | b; });
    case kXor:
      return call.map<T>([](T a, T b) { return a ^ b; });
    default:
      fail("it has integers where float32 belongs");
  }
}

void applyToFloats(const Call& call) {
  using T = float;
  switch (call.op) {
    case kFloor:
      return call.map<T>([](T x) { return std::floor(x); });
    case kCeil:
      return call.map<T>([](T x) { return std::ceil(x); });
    case kRound:
      return call.map<T>([](T x) { return std::rint(x); });
    case kIsNaN:
      return call.map<T>([](T x) { return std::isnan(x); });
    case kIsInf:
      return call.map<T>([](T x) { return std::abs(x) == INFINITY; });
    case kFmod:
      return call.map<T>([](T a, T b) { return std::fmod(a, b); });
    case kPow:
      return call.map<T>([](T a, T b) { return std::pow(a, b); });
    default:
      fail("it has float32 where integers belong");
  }
}

template <class T>
void applyTo(const Call& call) {
  switch (call.op) {
    case kSign:  // NaN stays
      return call.map<T>([](T x) { return x > 0 ? T{1} : (x < 0 ? T{-1} : x); });
    case kEqual:
      return call.map<T>([](T a, T b) { return a == b; });
    case kLess:
      return call.map<T>([](T a, T b) { return a < b; });
    case kLessOrEqual:
      return call.map<T>([](T a, T b) { return a <= b; });
    case kWhere:
      return mapElements<T, 3>(call.tensors, call.threads,
                               [](T condition, T a, T b) { return condition != 0 ? a : b; });
    default:
      std::is_integral_v<T> ? applyToIntegers(call) : applyToFloats(call);
  }
}

}  // namespace

void applyGeneric(GenericOp op, std::span<const Tensor> tensors, const Threads& threads) {
  const bool real = std::ranges::any_of(tensors.subspan(1), isReal, &Tensor::type);
  (real ? applyTo<float> : applyTo<int64_t>)({op, tensors, threads});
}

}  // namespace graft::engine::cpu
