#include "engine/cpu/plan/subgraph.h"

namespace graft::engine::cpu {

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

}  // namespace graft::engine::cpu
