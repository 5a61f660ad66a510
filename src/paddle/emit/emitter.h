// Writes the ONNX graph. It infers each node's shapes as it goes, and folds what is constant.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "paddle/emit/symbolic_value.h"

namespace graft::graph {
class Builder;
class Model;
}  // namespace graft::graph

namespace graft::paddle {

inline constexpr int64_t kUsualOpset = 17;

/// Thrown to start again with a later opset.
struct OpsetNeeded {
  int64_t version;
};

class Emitter {
 public:
  /// The model is empty, and imports the opset to write for.
  explicit Emitter(graph::Model& model);
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  ~Emitter();

  int64_t opset() const;
  void require(int64_t version) const;
  /// The names of the nodes that follow start with it.
  void setPrefix(std::string prefix);

  /// `labels` name the open sizes.
  SymbolicValue input(const std::string& name, ElementType type, Shape shape,
                      const std::vector<std::string>& labels = {});
  void output(const SymbolicValue& symbol, const std::string& name);
  /// Removes what is unused.
  void finish();

  SymbolicValue constant(Tensor tensor, std::string name = "");
  /// A vector of int64.
  SymbolicValue ints(const Ints& values);
  SymbolicValue scalar(ElementType type, double value);
  SymbolicValue list(SymbolicValues items);

  SymbolicValues node(const std::string& op, SymbolicValues inputs, const Settings& settings,
                      size_t outputs);
  /// The size of an axis, as a vector of one int64. Equal sizes share their nodes.
  SymbolicValue size(const SymbolicValue& tensor, int64_t axis);
  /// The same value, with sizes that inference could not find. kDynamic leaves a size as it is.
  SymbolicValue sized(const SymbolicValue& symbol, const Shape& shape);

  /// A node on sequences, whose one output is described by `info`.
  SymbolicValue sequenceNode(const std::string& op, const SymbolicValues& inputs,
                             const Settings& settings, SymbolicValue::Info info);
  /// Nodes that `write` adds for the values of `inputs`. Their result is described by `info`.
  using Writer = std::function<graph::Value*(graph::Builder&, std::span<graph::Value* const>)>;
  SymbolicValue written(const SymbolicValues& inputs, const Writer& write,
                        SymbolicValue::Info info);
  /// DeformConv, or what stands in for it below opset 19.
  SymbolicValue deformConv(const SymbolicValues& inputs, const Settings& settings);

  using Branch = std::function<SymbolicValues()>;
  /// Each branch returns `count` values.
  SymbolicValues branch(const SymbolicValue& condition, size_t count, const Branch& then,
                        const Branch& otherwise);

  /// Takes the number of the pass and the carried values. Returns the condition, then those.
  using Body = std::function<SymbolicValues(const SymbolicValue&, const SymbolicValues&)>;
  /// `passes` may be omitted. A size of `shapes` that is not kDynamic holds on every pass.
  SymbolicValues loop(const SymbolicValue& passes, const SymbolicValue& condition,
                      const SymbolicValues& initial, const std::vector<Shape>& shapes,
                      const Body& body);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace graft::paddle
