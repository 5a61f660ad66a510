// An Engine's subgraph, as the CPU back end holds it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/cpu/kernels/epilogue.h"
#include "engine/cpu/kernels/memory.h"
#include "support/element_type.h"

namespace graft::engine::cpu {

/// Kernels take float32 alone, which float16 is widened to. Whole numbers serve to compute shapes.
inline bool isReal(ElementType type) {
  return type == ElementType::kFloat || type == ElementType::kHalf;
}
inline bool isWhole(ElementType type) {
  return type == ElementType::kInt32 || type == ElementType::kInt64 || type == ElementType::kBool;
}
inline bool isSupported(ElementType type) { return isReal(type) || isWhole(type); }

/// A tensor whose contents are known before any kernel runs. Copies share them.
class Constant {
 public:
  Constant(const Dims& sizes, const std::vector<float>& numbers);
  Constant(ElementType element, const Dims& sizes, std::vector<int64_t> numbers);
  /// From elements as ONNX stores them, which need no alignment. Float16 is widened.
  static Constant fromBytes(ElementType element, const Dims& sizes, const void* bytes);
  void toBytes(void* bytes) const;

  bool isFloat() const { return type == ElementType::kFloat; }
  int64_t count() const { return dims.count(); }
  /// Each throws if the elements are of the other kind.
  std::span<const float> floats() const;
  std::span<const int64_t> ints() const;
  /// The one element of a float tensor.
  float scalar() const;

  ElementType type;
  Dims dims;

 private:
  Constant(const Dims& sizes, const void* floats, size_t count);

  std::shared_ptr<const Floats> floats_;
  std::shared_ptr<const std::vector<int64_t>> ints_;
};

int64_t bytesOf(ElementType type);

/// A single number is a list of one.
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
  std::string type;
  std::string name;
  int64_t opset = 0;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;

  // These are set when the program is made.
  const Op* op = nullptr;
  /// It is computed when a plan is made, and has no kernel.
  bool evaluated = false;
  /// Its result only becomes an output of the engine, perhaps through ops that keep its layout.
  bool leaves = false;
  bool bf16 = false;
  int hostVersion = 0;
  std::shared_ptr<Filter> filter;
  Epilogue epilogue;
  int residual = kAbsent;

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

  /// For each value, the node of each of its uses as an input; null for one as a residual or an
  /// output.
  using Users = std::vector<std::vector<Node*>>;
  Users users();
  /// For each value, the node that makes it; null for an input or a constant.
  std::vector<Node*> producers();

  /// From the bytes of an ONNX model, which are not trusted. `done` is told of those that hold
  /// weights, once they are copied.
  static Subgraph read(std::string_view model, void (*done)(std::string_view));
};

}  // namespace graft::engine::cpu
