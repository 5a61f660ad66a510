// The only way to edit a graph. It keeps use lists, names and declarations consistent.
#pragma once

#include <span>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "graph/model.h"

namespace graft::graph {

using Attribute = onnx::AttributeProto;

Attribute intAttribute(const std::string& name, int64_t value);
Attribute floatAttribute(const std::string& name, float value);
Attribute stringAttribute(const std::string& name, const std::string& value);
Attribute intsAttribute(const std::string& name, const std::vector<int64_t>& values);
Attribute tensorAttribute(const std::string& name, const Tensor& value);

/// The symbol that a dynamic batch axis carries.
inline constexpr const char* kBatchSymbol = "batch";

struct NodeSpec {
  std::string op;
  std::vector<Value*> inputs;
  std::vector<Attribute> attributes;
  size_t outputs = 1;
  std::string domain;
};

/// Edit, then call finish(). Until then no node or value is destroyed, and order does not matter.
class Rewriter {
 public:
  /// New nodes go to `graph`, or to the main graph, and their names start with `prefix`.
  Rewriter(Model& model, std::string prefix, Graph* graph = nullptr);

  const Model& model() const { return model_; }

  /// New nodes, inputs and outputs go to this graph from now on. Returns the one before.
  Graph& enter(Graph& graph) { return *std::exchange(graph_, &graph); }

  void setPrefix(std::string prefix) { prefix_ = std::move(prefix); }

  Node& add(NodeSpec spec);
  /// Gives a node an empty graph as an attribute.
  Graph& addNested(Node& node, const std::string& attribute);
  /// Moves nodes from the enclosing graph into the current one. Nothing outside may go on using
  /// their outputs.
  void adopt(std::span<Node* const> nodes);
  Value& addConstant(const Tensor& tensor);
  Value& addInput(const onnx::TypeProto& type);

  void setInput(Node& node, size_t index, Value* value);
  /// Drops the inputs from number `count` on.
  void keepInputs(Node& node, size_t count);
  /// For a node that takes the place of `old`.
  static void takeName(Node& node, Node& old) {
    node.proto_.mutable_name()->swap(*old.proto_.mutable_name());
  }
  static void setAttribute(Node& node, Attribute attribute);
  static void removeAttribute(Node& node, std::string_view name);
  /// Gives an initializer, or the output of a Constant node, other contents.
  static void setConstant(Value& value, const Tensor& tensor);
  /// The same for the elements alone, which `edit` changes where they lie.
  static void editConstant(Value& value, const std::function<void(const Tensor&)>& edit);

  /// Gives a value a new name that is made from `stem`.
  void rename(Value& value, const std::string& stem) { setName(value, uniqueName(prefix_ + stem)); }
  /// Gives a value exactly this name. Another value that has the name gets a new one.
  void claimName(Value& value, const std::string& name);

  /// Everything that used `old` uses `replacement`, except the node that produces `replacement`.
  /// An output of the main graph keeps its name.
  void replace(Value& old, Value& replacement);
  /// The same, and `replacement`, which must be new, takes the name of `old`.
  void supersede(Value& old, Value& replacement);
  /// The same as replace() for an input, which is then removed.
  void replaceInput(Value& old, Value& replacement);
  /// The same as replace() for the lists of outputs alone; nodes go on using `old`.
  void replaceOutput(Value& old, Value& replacement);

  /// Makes `value` an output with this name. An inner value that has the name gives it up.
  void addOutput(Value& value, const std::string& name, const onnx::TypeProto& type);
  /// Returns a value from a nested graph, where names do not matter.
  void addOutput(Value& value, const onnx::TypeProto& type);
  void clearOutputs();

  /// Changes the declared type of a value wherever this graph declares it.
  void redeclare(const std::function<void(const Value&, onnx::TypeProto&)>& edit);
  /// Forgets the declared types of inner values, which an edit may have made untrue.
  void clearValueInfo() { graph_->valueInfo_.clear(); }
  /// Takes the weights off the list of inputs, and raises the IR version to 4, which allows that.
  void unlistWeights();

  /// Removes what these edits left unused, and sorts the nodes. What was unused before stays.
  void finish();

 private:
  std::string uniqueName(const std::string& stem);
  void collectNames(const Graph& graph);
  static void setName(Value& value, const std::string& name);
  void release(Node& node, size_t index);
  void release(Graph& graph);
  void remove(Node& node);
  static void remove(Value& value);
  static void sweep(Graph& graph);

  Model& model_;
  Graph* graph_;
  std::string prefix_;
  std::unordered_set<std::string> names_;
  std::unordered_map<std::string, size_t> nextSuffix_;
  std::vector<Value*> maybeUnused_;
};

}  // namespace graft::graph
