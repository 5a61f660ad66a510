// Looking into YAML files that may lack any key. Both throw YAML::Exception.
#pragma once

#include <yaml-cpp/yaml.h>

#include <initializer_list>
#include <utility>
#include <vector>

namespace graft::yaml {

/// Aliases can make a small file very long.
inline constexpr size_t kMaxItems = 256;

/// A null node where a key is missing.
inline YAML::Node at(const YAML::Node& node, std::initializer_list<const char*> keys) {
  YAML::Node found = node;
  for (const char* key : keys) {
    if (!found.IsMap() || !std::as_const(found)[key]) return {};
    found.reset(std::as_const(found)[key]);
  }
  return found;
}

/// The items of a list; a single value is a list of one, and a null node an empty one.
template <class T>
std::vector<T> itemsOf(const YAML::Node& node) {
  if (node.IsNull()) return {};
  if (!node.IsSequence()) return {node.as<T>()};
  if (node.size() > kMaxItems) throw YAML::Exception(node.Mark(), "the list is too long");
  return node.as<std::vector<T>>();
}

}  // namespace graft::yaml
