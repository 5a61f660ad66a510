#include "engine/cpu/plan/constant.h"

#include <cstring>

#include "engine/cpu/kernels/copy.h"

namespace graft::engine::cpu {

Constant::Constant(ElementType element, const Dims& sizes, const void* bytes, size_t count)
    : type(element), dims(sizes) {
  if (dims.count() != static_cast<int64_t>(count)) {
    fail("a tensor of the shape ", dims.shape(), " has ", count, " elements");
  }
  bytes_ = std::make_shared<const AlignedBytes>(dims.count() * bytesOf(type));
  if (bytes != nullptr && count > 0) std::memcpy(data(), bytes, bytes_->size());
}

Constant::Constant(const Dims& sizes, const std::vector<float>& numbers)
    : Constant(kFloat32, sizes, numbers.data(), numbers.size()) {}

Constant Constant::ofInts(const Dims& sizes, const std::vector<int64_t>& numbers) {
  return {kInt64, sizes, numbers.data(), numbers.size()};
}

Constant Constant::fromBytes(ElementType element, const Dims& sizes, const void* bytes) {
  return Constant(element, sizes, bytes, sizes.count()).cast(isReal(element) ? kFloat32 : element);
}

Constant Constant::toCompute(ElementType element, const Dims& sizes) {
  if (sizes.count() > kMaxComputed) {
    fail("it would compute a constant of the shape ", sizes.shape());
  }
  return {element, sizes, nullptr, static_cast<size_t>(sizes.count())};
}

Constant Constant::cast(ElementType to) const {
  if (to == type) return *this;
  Constant result(to, dims, nullptr, count());
  const Dims flat = {count()};
  if (count() > 0) {
    copy(std::array{Tensor{result.data(), to, flat, {1}}, Tensor{data(), type, flat, {1}}}, {});
  }
  return result;
}

std::span<const float> Constant::floats() const {
  if (!isFloat()) fail("it has integers where float32 belongs");
  return {static_cast<const float*>(data()), static_cast<size_t>(bytes_->size()) / sizeof(float)};
}

std::span<const int64_t> Constant::ints() const {
  if (type != kInt64) fail("it has float32 where integers belong");
  return {static_cast<const int64_t*>(data()),
          static_cast<size_t>(bytes_->size()) / sizeof(int64_t)};
}

float Constant::scalar() const {
  if (count() != 1) fail("it has a tensor of the shape ", dims.shape(), " where a number belongs");
  return floats()[0];
}

}  // namespace graft::engine::cpu
