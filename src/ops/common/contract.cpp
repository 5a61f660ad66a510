#include "ops/common/contract.h"

namespace graft::ops {
namespace {

constexpr int64_t kFormatVersion = 1;

template <class T>
void takeIntegers(const op::Call& call, const op::Tensor<const T>& tensor, Integers& to) {
  to.shape = tensor.shape();
  to.array = tensor.data();
  if (!gpu::serves(call)) to.values.assign(tensor.data(), tensor.data() + tensor.size());
}

}  // namespace

void checkFormatVersion(const op::Attributes& attributes) {
  const int64_t version = attributes.get("format_version", kFormatVersion);
  if (version != kFormatVersion) {
    op::fail("the node has format version ", version, ", and this library reads version ",
             kFormatVersion, "; use a newer libgraft_ops");
  }
}

op::AttributeNote formatVersionNote() {
  return {"format_version", "1", "A version that the library does not know is refused"};
}

int64_t checkedRange(const char* name, int64_t value, int64_t low, int64_t high) {
  if (value < low || value > high) {
    op::fail("the attribute '", name, "' is ", value, "; expected ", low, " to ", high);
  }
  return value;
}

float checkedFinite(const char* name, float value) {
  if (!std::isfinite(value)) {
    op::fail("the attribute '", name, "' is ", value, "; expected a number");
  }
  return value;
}

int checkedChoice(const op::Attributes& attributes, const char* name,
                  std::initializer_list<std::string_view> choices, const char* fallback) {
  const auto value = fallback == nullptr ? attributes.require<std::string>(name)
                                         : attributes.get<std::string>(name, fallback);
  const auto* found = std::ranges::find(choices, value);
  if (found != choices.end()) return static_cast<int>(found - choices.begin());
  std::string list;
  for (const std::string_view choice : choices) {
    list.append(list.empty() ? "" : ", ").append(choice);
  }
  op::fail("the attribute '", name, "' is '", value, "'; expected one of ", list);
}

op::Shape checkedOutput(std::string_view name, op::Shape shape) {
  double count = 1;  // of the other axes if one is empty, since their product is computed too
  for (const int64_t dim : shape) count *= static_cast<double>(std::max<int64_t>(dim, 1));
  if (count > static_cast<double>(kMaxElements)) {
    op::fail("the output '", name, "' would have the shape ", shape,
             "; the limit is 2^32 elements");
  }
  return shape;
}

int32_t checkedPixels(std::string_view name, const op::Shape& shape) {
  int64_t pixels = 1;
  for (const int64_t side : std::span(shape).subspan(2)) {
    if (side < 1 || side > kMaxSide || pixels * side > int64_t{1} << 30) {
      op::fail("the input '", name, "' has the shape ", shape,
               "; expected sides of 1 to 2^24, and up to 2^30 pixels in a plane");
    }
    pixels *= side;
  }
  return static_cast<int32_t>(pixels);
}

Integers::Integers(const op::Call& call, std::string_view name) {
  if (call.inputIs<int32_t>(name)) {
    takeIntegers(call, call.input<int32_t>(name), *this);
  } else {
    takeIntegers(call, call.input<int64_t>(name), *this);
  }
}

Integers::Integers(const op::Call& call, std::string_view name, const op::Shape& expected) {
  if (call.inputIs<int32_t>(name)) {
    takeIntegers(call, call.input<int32_t>(name, expected), *this);
  } else {
    takeIntegers(call, call.input<int64_t>(name, expected), *this);
  }
}

FloatTensor<const float> Floats::input(std::string_view name) {
  return half_ ? take(call_.input<Half>(name)) : take(call_.input<float>(name));
}

FloatTensor<const float> Floats::input(std::string_view name, const op::Shape& expected) {
  return half_ ? take(call_.input<Half>(name, expected)) : take(call_.input<float>(name, expected));
}

std::vector<FloatTensor<const float>> Floats::inputs(std::string_view name) {
  std::vector<FloatTensor<const float>> all;
  const auto takeAll = [&](const auto& tensors) {
    for (const auto& tensor : tensors) all.push_back(take(tensor));
  };
  half_ ? takeAll(call_.inputs<Half>(name)) : takeAll(call_.inputs<float>(name));
  return all;
}

op::Shape Floats::shapeOf(std::string_view name) const {
  return half_ ? call_.input<Half>(name).shape() : call_.input<float>(name).shape();
}

FloatTensor<float> Floats::output(std::string_view name, const op::Shape& shape) {
  if (!half_) {
    float* data = call_.output<float>(name, checkedOutput(name, shape)).data();
    return {{gpu::serves(call_) ? nullptr : data, shape}, data};
  }
  const op::Tensor<Half> tensor = call_.output<Half>(name, checkedOutput(name, shape));
  if (gpu::serves(call_)) return {{nullptr, shape}, tensor.data()};
  float* data = buffers_.emplace_back(call_.scratch<float>(tensor.size())).get();
  pending_.push_back({data, tensor});
  return {{data, shape}, tensor.data()};
}

void Floats::finish() const {
  for (const Pending& output : pending_) {
    parallelRanges(call_, output.to.size(), grainFor(1), [&](int64_t first, int64_t count) {
      narrow(output.from + first, count, output.to.data() + first);
    });
  }
}

FloatTensor<const float> Floats::take(const op::Tensor<const float>& tensor) const {
  return {{gpu::serves(call_) ? nullptr : tensor.data(), tensor.shape()}, tensor.data()};
}

FloatTensor<const float> Floats::take(const op::Tensor<const Half>& tensor) {
  if (gpu::serves(call_)) return {{nullptr, tensor.shape()}, tensor.data()};
  float* data = buffers_.emplace_back(call_.scratch<float>(tensor.size())).get();
  parallelRanges(call_, tensor.size(), grainFor(1), [&](int64_t first, int64_t count) {
    widen(tensor.data() + first, count, data + first);
  });
  return {{data, tensor.shape()}, tensor.data()};
}

}  // namespace graft::ops
