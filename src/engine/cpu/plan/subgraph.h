// An Engine's subgraph, as the CPU back end holds it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/cpu/kernels/epilogue.h"
#include "engine/cpu/plan/constant.h"
#include "engine/cpu/plan/quantiser.h"

namespace graft::engine::cpu {

/// A single number is a list of one. In a list of texts, a space follows each.
struct Attribute {
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::string text;
  std::optional<Constant> tensor;
};

/// Values go by number.
inline constexpr int kAbsent = -1;

class Filter;
struct Op;

struct Node {
  /// Outside ONNX's own domain, the domain and a dot come first.
  std::string type;
  std::string name;
  int64_t opset = 0;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;

  // These are set when the program is made.
  const Op* op = nullptr;
  /// Of its first output, and of its first input.
  ElementType resultType = kFloat32;
  ElementType inputType = kFloat32;
  /// Its results follow from shapes and constants. If they are small, a plan holds them.
  bool evaluated = false;
  /// A plan needs its results, however large, as sizes or settings.
  bool givesSetting = false;
  /// Its result only becomes an output of the engine, perhaps through ops that keep its layout.
  bool leaves = false;
  bool bf16 = false;
  /// For its GEMMs of two activations.
  const ops::GemmConfig* gemm = &ops::gemmConfig();
  int hostVersion = 0;
  std::shared_ptr<Filter> filter;
  /// What Op::pack has made.
  std::shared_ptr<const void> packed;
  Epilogue epilogue;
  int residual = kAbsent;
  QuantisedEnds ends;

  bool isFusable() const { return !evaluated && isReal(resultType); }
  int input(size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
  const Attribute* find(std::string_view key) const;
  int64_t integer(std::string_view key, int64_t fallback) const;
  float real(std::string_view key, float fallback) const;
  std::string_view text(std::string_view key, std::string_view fallback) const;
  /// Empty if there is none.
  std::span<const int64_t> integers(std::string_view key) const;
  /// Also if there is no such list.
  bool isAll(std::string_view key, int64_t wanted) const {
    return std::ranges::count(integers(key), wanted) == std::ssize(integers(key));
  }
  std::string describe() const { return name.empty() ? type : type + " '" + name + "'"; }
};

/// Runs `body`, whose errors then name the node.
template <class Body>
void naming(const Node& node, const Body& body) {
  try {
    body();
  } catch (const std::invalid_argument& error) {
    fail(node.describe(), ": ", error.what());
  }
}

/// By a value's number.
using Constants = std::vector<std::optional<Constant>>;

struct Subgraph {
  struct Port {
    int value;
    ElementType type;
  };

  /// Sorted: each value is defined once, before its uses.
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Constants constants;

  /// Whether each input declares all its sizes but the first.
  bool hasFixedImages = true;

  /// From the bytes of an ONNX model, which are not trusted. `done` is told of those that hold
  /// weights, once they are copied.
  static Subgraph read(std::string_view model, void (*done)(std::string_view));
};

}  // namespace graft::engine::cpu
