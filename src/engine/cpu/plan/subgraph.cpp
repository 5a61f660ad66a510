#include "engine/cpu/plan/subgraph.h"

#include <cstring>

#include "ops/common/half.h"

namespace graft::engine::cpu {
namespace {

template <class Stored>
std::vector<int64_t> unpacked(const void* bytes, int64_t count) {
  std::vector<Stored> stored(count);
  if (count > 0) std::memcpy(stored.data(), bytes, count * sizeof(Stored));
  return {stored.begin(), stored.end()};
}

void requireCount(const Dims& dims, size_t count) {
  if (dims.count() != static_cast<int64_t>(count)) {
    fail("a tensor of the shape ", dims.shape(), " has ", count, " elements");
  }
}

}  // namespace

int64_t bytesOf(ElementType type) {
  if (!isSupported(type)) fail("a tensor has the element type number ", static_cast<int>(type));
  if (type == ElementType::kBool) return 1;
  if (type == ElementType::kHalf) return 2;
  return type == ElementType::kInt64 ? 8 : 4;
}

Constant::Constant(const Dims& sizes, const void* floats, size_t count)
    : type(ElementType::kFloat), dims(sizes) {
  requireCount(dims, count);
  floats_ = std::make_shared<const Floats>(dims.count());
  if (count > 0) std::memcpy(floats_->data(), floats, count * sizeof(float));
}

Constant::Constant(const Dims& sizes, const std::vector<float>& numbers)
    : Constant(sizes, numbers.data(), numbers.size()) {}

Constant::Constant(ElementType element, const Dims& sizes, std::vector<int64_t> numbers)
    : type(element), dims(sizes) {
  if (!isWhole(type)) {
    fail("integers have the type number ", static_cast<int>(type));
  }
  requireCount(dims, numbers.size());
  for (int64_t& number : numbers) {
    if (type == ElementType::kInt32) number = static_cast<int32_t>(number);
    if (type == ElementType::kBool) number = number == 0 ? 0 : 1;
  }
  ints_ = std::make_shared<const std::vector<int64_t>>(std::move(numbers));
}

Constant Constant::fromBytes(ElementType element, const Dims& sizes, const void* bytes) {
  const int64_t count = sizes.count();
  if (element == ElementType::kFloat) return {sizes, bytes, static_cast<size_t>(count)};
  if (element == ElementType::kHalf) {
    std::vector<Half> halves(count);
    if (count > 0) std::memcpy(halves.data(), bytes, count * sizeof(Half));
    std::vector<float> numbers(count);
    ops::widen(halves.data(), count, numbers.data());
    return {sizes, numbers};
  }
  if (bytesOf(element) == 8) return {element, sizes, unpacked<int64_t>(bytes, count)};
  if (bytesOf(element) == 4) return {element, sizes, unpacked<int32_t>(bytes, count)};
  return {element, sizes, unpacked<uint8_t>(bytes, count)};
}

void Constant::toBytes(void* bytes) const {
  if (isFloat()) std::ranges::copy(floats(), static_cast<float*>(bytes));
  if (type == ElementType::kInt64) std::ranges::copy(ints(), static_cast<int64_t*>(bytes));
  if (type == ElementType::kInt32) std::ranges::copy(ints(), static_cast<int32_t*>(bytes));
  if (type == ElementType::kBool) std::ranges::copy(ints(), static_cast<uint8_t*>(bytes));
}

std::span<const float> Constant::floats() const {
  if (!floats_) fail("it has integers where float32 belongs");
  return {floats_->data(), static_cast<size_t>(floats_->size())};
}

std::span<const int64_t> Constant::ints() const {
  if (!ints_) fail("it has float32 where integers belong");
  return *ints_;
}

float Constant::scalar() const {
  if (count() != 1) fail("it has a tensor of the shape ", dims.shape(), " where a number belongs");
  return floats()[0];
}

const Attribute* Node::find(std::string_view key) const {
  const auto found = attributes.find(key);
  return found == attributes.end() ? nullptr : &found->second;
}

int64_t Node::integer(std::string_view key, int64_t fallback) const {
  const Attribute* found = find(key);
  if (found == nullptr) return fallback;
  return found->ints.empty() ? 0 : found->ints[0];  // a writer may leave a 0 out
}

float Node::real(std::string_view key, float fallback) const {
  const Attribute* found = find(key);
  if (found == nullptr) return fallback;
  return found->floats.empty() ? 0 : found->floats[0];
}

std::string_view Node::text(std::string_view key, std::string_view fallback) const {
  const Attribute* found = find(key);
  return found == nullptr || found->text.empty() ? fallback : found->text;
}

std::span<const int64_t> Node::integers(std::string_view key) const {
  const Attribute* found = find(key);
  return found == nullptr ? std::span<const int64_t>() : found->ints;
}

Subgraph::Users Subgraph::users() {
  Users all(constants.size());
  for (Node& node : nodes) {
    for (const int value : node.inputs) {
      if (value != kAbsent) all[value].push_back(&node);
    }
    if (node.residual != kAbsent) all[node.residual].push_back(nullptr);
  }
  for (const Port& output : outputs) all[output.value].push_back(nullptr);
  return all;
}

std::vector<Node*> Subgraph::producers() {
  std::vector<Node*> all(constants.size());
  for (Node& node : nodes) {
    for (const int value : node.outputs) {
      if (value != kAbsent) all[value] = &node;
    }
  }
  return all;
}

}  // namespace graft::engine::cpu
