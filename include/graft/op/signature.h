// What an op declares of itself.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graft/op/base.h"

namespace graft::op {

class Inference;

/// One input or output of an op. Make it with `port`, `optionalPort` or `variadicPort`.
struct Port {
  std::string name;
  ONNXTensorElementDataType type;
  bool optional;
  bool variadic = false;
  /// For the reader, like "[B,C,H,W]".
  std::string shape;
  /// An input that a GPU kernel reads on the CPU, such as a count.
  bool onHost = false;
};

template <class T>
Port port(std::string name, std::string shape = {}) {
  return {std::move(name), detail::elementType<T>(), false, false, std::move(shape)};
}

template <class T>
Port optionalPort(std::string name, std::string shape = {}) {
  return {std::move(name), detail::elementType<T>(), true, false, std::move(shape)};
}

/// One or more tensors. Only the last input may be one.
template <class T>
Port variadicPort(std::string name, std::string shape = {}) {
  return {std::move(name), detail::elementType<T>(), false, true, std::move(shape)};
}

/// An attribute, for the reader. An empty `fallback` means that it is required.
struct AttributeNote {
  std::string name;
  std::string fallback;
  std::string meaning;
};

struct Signature {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// Tells ORT the shapes of the outputs as it loads a model. If an output has several types, it
  /// must be given a shape whatever the inputs are, since ORT takes no type without one.
  void (*infer)(Inference&) = nullptr;
  /// These two are for generated documentation.
  std::string summary{};
  std::vector<AttributeNote> attributes{};
};

namespace detail {

inline size_t indexOf(std::span<const Port> ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) fail("'", name, "' is not in the op's signature");
  return static_cast<size_t>(found - ports.begin());
}

}  // namespace detail

}  // namespace graft::op
