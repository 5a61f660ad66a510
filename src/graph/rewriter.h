// The only way to edit a graph. It keeps use lists, names and declarations consistent.
#pragma once

#include <span>
#include <string>
#include <unordered_set>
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

  Node& add(NodeSpec spec);
  Value& addConstant(const Tensor& tensor);
  Value& addInput(const onnx::TypeProto& type);

  void setInput(Node& node, size_t index, Value* value);
  static void setAttribute(Node& node, Attribute attribute);

  /// Gives a value a new name that is made from `stem`.
  void rename(Value& value, const std::string& stem) { setName(value, uniqueName(prefix_ + stem)); }

  /// Everything that used `old` uses `replacement`, except the node that produces `replacement`.
  /// An output of the main graph keeps its name.
  void replace(Value& old, Value& replacement);

  /// Makes `value` an output with this name. An inner value that has the name gives it up.
  void addOutput(Value& value, const std::string& name, const onnx::TypeProto& type);
  void clearOutputs();

  /// Changes the declared type of a value wherever this graph declares it.
  void redeclare(const std::function<void(const Value&, onnx::TypeProto&)>& edit);

  /// Removes what these edits left unused, and sorts the nodes. What was unused before stays.
  void finish();

 private:
  std::string uniqueName(const std::string& stem);
  void collectNames(const Graph& graph);
  static void setName(Value& value, const std::string& name);
  void release(Value* value, Use use);
  void release(Graph& graph);
  void remove(Node& node);
  static void remove(Value& value);
  static void sweep(Graph& graph);

  Model& model_;
  Graph& graph_;
  std::string prefix_;
  std::unordered_set<std::string> names_;
  std::unordered_map<std::string, size_t> nextSuffix_;
  std::vector<Value*> maybeUnused_;
};

}  // namespace graft::graph
