#include "paddle/emit/evaluate.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "support/error.h"
#include "support/portable.h"

namespace graft::paddle {
namespace {

using Reals = std::vector<double>;

struct Call {
  std::span<const Tensor* const> inputs;
  const Settings& settings;
  ElementType type;
  const Shape& shape;

  const Tensor& input(size_t index) const { return *inputs[index]; }
  Ints ints(size_t index) const {
    return index < inputs.size() && inputs[index] != nullptr ? integersOf(input(index)) : Ints{};
  }
  template <class T>
  T setting(std::string_view name, const T& fallback) const {
    const auto found = std::ranges::find(settings, name, &Setting::name);
    return found == settings.end() ? fallback : std::get<T>(found->value);
  }
  int64_t axis() const { return wrapAxis(setting<int64_t>("axis", 0), input(0).shape().size()); }
};

using Result = std::optional<Tensor>;

// For each index along each axis of a result, how far into the source it leads.
using Offsets = std::vector<Ints>;

Ints stridesOf(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (size_t i = shape.size(); i-- > 1;) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

Ints steps(int64_t count, int64_t first, int64_t step) {
  Ints values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = first + i * step;
  return values;
}

Offsets plainOffsets(const Shape& shape) {
  const Ints strides = stridesOf(shape);
  Offsets offsets;
  for (size_t i = 0; i < shape.size(); ++i) offsets.push_back(steps(shape[i], 0, strides[i]));
  return offsets;
}

void copyAlong(std::span<const Ints> offsets, size_t size, const std::byte* from, std::byte*& to) {
  if (offsets.empty()) {
    to = std::copy_n(from, size, to);
    return;
  }
  for (const int64_t offset : offsets[0]) {
    copyAlong(offsets.subspan(1), size, from + offset * size, to);
  }
}

Tensor rearranged(const Tensor& source, const Offsets& offsets, const Shape& shape) {
  const Tensor result(source.type(), shape);
  std::byte* to = result.bytes().data();
  copyAlong(offsets, sizeOf(source.type()), source.bytes().data(), to);
  return result;
}

// Broadcasting is tiling an axis of one.
Tensor tiled(const Tensor& source, const Shape& shape) {
  if (source.shape() == shape) return source;
  Shape own = source.shape();
  own.insert(own.begin(), shape.size() - own.size(), 1);
  Offsets offsets = plainOffsets(own);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t i = own[axis]; i < shape[axis]; ++i) {
      offsets[axis].push_back(offsets[axis][i - own[axis]]);
    }
  }
  return rearranged(source, offsets, shape);
}

Result relabel(const Call& call) { return call.input(0).reshaped(call.shape); }

Result tile(const Call& call) { return tiled(call.input(0), call.shape); }

Result transpose(const Call& call) {
  const Offsets plain = plainOffsets(call.input(0).shape());
  Offsets offsets;
  for (const int64_t axis : call.setting<Ints>("perm", {})) offsets.push_back(plain.at(axis));
  return rearranged(call.input(0), offsets, call.shape);
}

Result slice(const Call& call) {
  const Shape& whole = call.input(0).shape();
  const Ints starts = call.ints(1);
  const Ints axes = call.ints(3);
  const Ints given = call.ints(4);
  Offsets offsets = plainOffsets(whole);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = wrapAxis(axes[i], std::ssize(whole));
    const int64_t size = whole[axis];
    const int64_t stride = stridesOf(whole)[axis];
    const int64_t step = given.empty() ? 1 : std::clamp(given[i], -size, size);
    const int64_t first = std::clamp<int64_t>(starts[i] + (starts[i] < 0 ? size : 0), 0, size - 1);
    const int64_t last = first + (call.shape[axis] - 1) * step;
    if (last < 0 || last >= size) return std::nullopt;
    offsets[axis] = steps(call.shape[axis], first * stride, step * stride);
  }
  return rearranged(call.input(0), offsets, call.shape);
}

Result gather(const Call& call) {
  const int64_t axis = call.axis();
  Offsets offsets = plainOffsets(call.input(0).shape());
  const int64_t size = call.input(0).shape()[axis];
  Ints chosen = call.ints(1);
  for (int64_t& index : chosen) {
    if (index < -size || index >= size) return std::nullopt;
    index = offsets[axis][index < 0 ? index + size : index];
  }
  offsets[axis] = std::move(chosen);
  return rearranged(call.input(0), offsets, call.shape);
}

Result concat(const Call& call) {
  Tensor result(call.type, call.shape);
  const int64_t outer = elementCount(std::span(call.shape).first(call.axis()));
  std::byte* to = result.bytes().data();
  for (int64_t i = 0; i < outer; ++i) {
    for (const Tensor* part : call.inputs) {
      const size_t length = part->bytes().size() / outer;
      to = std::copy_n(part->bytes().data() + i * length, length, to);
    }
  }
  return result;
}

Result cast(const Call& call) {
  if (isFloating(call.input(0).type())) {
    return tensorOf(call.type, call.shape, realsOf(call.input(0)));
  }
  return tensorOf(call.type, call.shape, call.ints(0));
}

Result range(const Call& call) {
  if (isFloating(call.type)) return std::nullopt;  // runtimes add up the steps in their own way
  return tensorOf(call.type, call.shape, steps(call.shape[0], call.ints(0)[0], call.ints(2)[0]));
}

Result where(const Call& call) {
  const Tensor condition = tiled(call.input(0), call.shape);
  const std::array choices = {tiled(call.input(2), call.shape), tiled(call.input(1), call.shape)};
  Tensor result(call.type, call.shape);
  const size_t size = sizeOf(call.type);
  for (int64_t i = 0; i < result.size(); ++i) {
    const Tensor& chosen = choices[condition.bytes()[i] != std::byte{0} ? 1 : 0];
    std::memcpy(&result.bytes()[i * size], &chosen.bytes()[i * size], size);
  }
  return result;
}

Result reduceMax(const Call& call) {
  if (isFloating(call.type) || elementCount(call.shape) != 1) return std::nullopt;
  return tensorOf(call.type, call.shape, Ints{std::ranges::max(call.ints(0))});
}

// Rounding a double to float32 afterwards gives what float32 arithmetic gives. An op of one input
// gets it twice.
struct Arithmetic {
  double (*real)(double, double);
  /// Nothing where it would overflow or divide by 0.
  std::optional<int64_t> (*integer)(int64_t, int64_t);
};

using Integer = std::optional<int64_t>;

template <class Compute>
Arithmetic alike(Compute) {
  return {[](double a, double b) { return static_cast<double>(Compute()(a, b)); },
          [](int64_t a, int64_t b) { return Integer(Compute()(a, b)); }};
}

const std::map<std::string_view, Arithmetic>& arithmetic() {
  using I = int64_t;
  static const std::map<std::string_view, Arithmetic> kOps = {
      {"Add", {[](double a, double b) { return a + b; }, checkedSum}},
      {"Sub", {[](double a, double b) { return a - b; }, checkedDifference}},
      {"Mul", {[](double a, double b) { return a * b; }, checkedProduct}},
      {"Div",
       {[](double a, double b) { return a / b; },
        [](I a, I b) { return b == 0 || a == INT64_MIN ? Integer() : a / b; }}},
      {"Mod", {nullptr, [](I a, I b) { return b < 1 ? Integer() : a % b + (a % b < 0 ? b : 0); }}},
      {"Sqrt", {[](double a, double) { return std::sqrt(a); }, nullptr}},
      {"Floor", {[](double a, double) { return std::floor(a); }, nullptr}},
      {"Max", alike([](auto a, auto b) { return std::isnan(b) ? b : std::max(a, b); })},
      {"Min", alike([](auto a, auto b) { return std::isnan(b) ? b : std::min(a, b); })},
      {"Equal", alike(std::equal_to())},
      {"Less", alike(std::less())},
      {"LessOrEqual", alike(std::less_equal())},
      {"Greater", alike(std::greater())},
      {"GreaterOrEqual", alike(std::greater_equal())},
      {"And", alike(std::logical_and())},
      {"Or", alike(std::logical_or())},
      {"Not", alike([](auto a, auto) { return a == 0; })},
  };
  return kOps;
}

Result compute(const Call& call, const Arithmetic& op) {
  const Tensor left = tiled(call.input(0), call.shape);
  const Tensor right = tiled(*call.inputs.back(), call.shape);
  if (isFloating(left.type())) {
    if (op.real == nullptr) return std::nullopt;
    Reals values = realsOf(left);
    std::ranges::transform(values, realsOf(right), values.begin(), op.real);
    return tensorOf(call.type, call.shape, values);
  }
  if (op.integer == nullptr) return std::nullopt;
  Ints values = integersOf(left);
  const Ints others = integersOf(right);
  for (size_t i = 0; i < values.size(); ++i) {
    const Integer value = op.integer(values[i], others[i]);
    if (!value) return std::nullopt;
    values[i] = *value;
  }
  return tensorOf(call.type, call.shape, values);
}

template <class T>
Tensor filledWith(const Shape& shape, ElementType type, std::span<const T> values) {
  const int64_t count = elementCount(shape);
  if (values.size() != 1 && std::ssize(values) != count) {
    throw badInput("{} values do not fill the shape {}", values.size(), describe(shape));
  }
  const Tensor tensor(type, shape);
  const size_t size = sizeOf(type);
  for (int64_t i = 0; i < count; ++i) {  // the low bytes come first, so narrow integers wrap
    std::memcpy(&tensor.bytes()[i * size], &values[values.size() == 1 ? 0 : i], size);
  }
  return tensor;
}

}  // namespace

Reals realsOf(const Tensor& tensor) {
  const Tensor wide = tensor.cast(ElementType::kDouble);
  const auto values = wide.values<double>();
  return {values.begin(), values.end()};
}

Ints integersOf(const Tensor& tensor) {
  Tensor wide = tensor;
  if (isFloating(tensor.type())) {
    Reals whole = realsOf(tensor);
    for (double& value : whole) value = std::trunc(value);
    wide = Tensor::of<double>(tensor.shape(), whole);
  }
  wide = wide.cast(ElementType::kInt64);
  const auto values = wide.values<int64_t>();
  return {values.begin(), values.end()};
}

Tensor tensorOf(ElementType type, const Shape& shape, std::span<const int64_t> values) {
  if (isFloating(type) || type == ElementType::kBool) {
    return tensorOf(type, shape, Reals(values.begin(), values.end()));
  }
  return filledWith(shape, type, values);
}

Tensor tensorOf(ElementType type, const Shape& shape, std::span<const double> values) {
  const Tensor wide = filledWith(shape, ElementType::kDouble, values);
  for (double& value : wide.values<double>()) {
    if (type == ElementType::kBool) value = value != 0 ? 1 : 0;
    if (!isFloating(type)) value = std::trunc(value);
  }
  // Through int32, as a processor casts to the narrow integers.
  if (isFloating(type) || sizeOf(type) >= sizeof(int32_t)) return wide.cast(type);
  const Ints whole = integersOf(wide.cast(ElementType::kInt32));
  return filledWith<int64_t>(shape, type, whole);
}

std::optional<Tensor> evaluate(std::string_view op, std::span<const Tensor* const> inputs,
                               const Settings& settings, ElementType type, const Shape& shape) {
  static const std::map<std::string_view, Result (*)(const Call&)> kOps = {
      {"Cast", cast},       {"Concat", concat},     {"Expand", tile},
      {"Gather", gather},   {"Range", range},       {"ReduceMax", reduceMax},
      {"Reshape", relabel}, {"Slice", slice},       {"Squeeze", relabel},
      {"Tile", tile},       {"Unsqueeze", relabel}, {"Transpose", transpose},
      {"Where", where}};
  const Call call{inputs, settings, type, shape};
  const auto general = kOps.find(op);
  const auto each = arithmetic().find(op);
  if (general == kOps.end() && each == arithmetic().end()) return std::nullopt;
  if (elementCount(shape) == 0) return Tensor(type, shape);
  if (op != "Concat" && inputs[0]->size() == 0) return std::nullopt;
  return general != kOps.end() ? general->second(call) : compute(call, each->second);
}

}  // namespace graft::paddle
