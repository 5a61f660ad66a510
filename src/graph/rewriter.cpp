#include "graph/rewriter.h"

#include <algorithm>

#include "graph/shapes.h"
#include "graph/tensor_proto.h"
#include "support/error.h"

namespace graft::graph {
namespace {

Attribute named(const std::string& name, Attribute::AttributeType type) {
  Attribute attribute;
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

bool isUnused(const Value* value) {
  return value == nullptr || (value->uses().empty() && !value->isOutput());
}

template <class T>
void eraseOne(std::vector<T>& items, const T& item) {
  const auto found = std::ranges::find(items, item);
  if (found != items.end()) items.erase(found);
}

}  // namespace

Attribute intAttribute(const std::string& name, int64_t value) {
  Attribute attribute = named(name, Attribute::INT);
  attribute.set_i(value);
  return attribute;
}

Attribute floatAttribute(const std::string& name, float value) {
  Attribute attribute = named(name, Attribute::FLOAT);
  attribute.set_f(value);
  return attribute;
}

Attribute stringAttribute(const std::string& name, const std::string& value) {
  Attribute attribute = named(name, Attribute::STRING);
  attribute.set_s(value);
  return attribute;
}

Attribute intsAttribute(const std::string& name, const std::vector<int64_t>& values) {
  Attribute attribute = named(name, Attribute::INTS);
  attribute.mutable_ints()->Assign(values.begin(), values.end());
  return attribute;
}

Attribute tensorAttribute(const std::string& name, const Tensor& value) {
  Attribute attribute = named(name, Attribute::TENSOR);
  *attribute.mutable_t() = protoFrom(value);
  return attribute;
}

Rewriter::Rewriter(Model& model, std::string prefix, Graph* graph)
    : model_(model), graph_(graph == nullptr ? &model.graph() : graph), prefix_(std::move(prefix)) {
  collectNames(model.graph());
}

void Rewriter::collectNames(const Graph& graph) {
  for (const auto& [name, value] : graph.byName_) names_.insert(name);
  for (const Declaration& info : graph.valueInfo_) names_.insert(info.proto.name());
  for (const auto& node : graph.nodes_) {
    names_.insert(node->name());
    for (const Node::Nested& inner : node->nested_) collectNames(*inner.graph);
  }
}

std::string Rewriter::uniqueName(const std::string& stem) {
  std::string name = stem;
  while (!names_.insert(name).second) name = fmt::format("{}_{}", stem, ++nextSuffix_[stem]);
  return name;
}

Node& Rewriter::add(NodeSpec spec) {
  Node& node = *graph_->nodes_.emplace_back(std::make_unique<Node>());
  node.graph_ = graph_;
  node.proto_.set_name(uniqueName(prefix_ + spec.op));
  node.proto_.set_op_type(spec.op);
  if (!spec.domain.empty()) {
    node.proto_.set_domain(spec.domain);
    model_.importDomain(spec.domain, 1);
  }
  for (Attribute& attribute : spec.attributes) *node.proto_.add_attribute() = std::move(attribute);
  for (size_t i = 0; i < spec.inputs.size(); ++i) setInput(node, i, spec.inputs[i]);
  for (size_t i = 0; i < spec.outputs; ++i) {
    node.proto_.add_output(uniqueName(fmt::format("{}_output_{}", node.name(), i)));
  }
  graph_->defineOutputs(node);
  maybeUnused_.insert(maybeUnused_.end(), node.outputs_.begin(), node.outputs_.end());
  return node;
}

Graph& Rewriter::addNested(Node& node, const std::string& attribute) {
  setAttribute(node, named(attribute, Attribute::GRAPH));
  onnx::GraphProto proto;
  proto.set_name(uniqueName(prefix_ + attribute));
  node.nested_.push_back({attribute, false, std::make_unique<Graph>(std::move(proto), &node)});
  return *node.nested_.back().graph;
}

// The values stay in the memory of the enclosing graph, which outlives this one.
void Rewriter::adopt(std::span<Node* const> nodes) {
  Graph& outer = graph_->owner()->graph();
  for (Node* node : nodes) {
    node->graph_ = graph_;
    for (Value* output : node->outputs_) {
      if (output == nullptr) continue;
      graph_->byName_.insert(outer.byName_.extract(output->name_));
      output->graph_ = graph_;
    }
  }
  for (auto& node : outer.nodes_) {
    if (node->graph_ == graph_) graph_->nodes_.push_back(std::move(node));
  }
  std::erase(outer.nodes_, nullptr);
  std::erase_if(outer.valueInfo_, [&](const Declaration& info) {
    return info.value != nullptr && info.value->graph_ == graph_;
  });
}

Value& Rewriter::addConstant(const Tensor& tensor) {
  // Before IR version 4 an initializer must be an input too, which a nested graph cannot add.
  const bool listed = model_.irVersion() < 4;
  if (listed && graph_->owner() != nullptr) {
    return add({"Constant", {}, {tensorAttribute("value", tensor)}}).output();
  }
  Value& value = graph_->define(uniqueName(prefix_ + "constant"));
  value.initializer_ = protoFrom(tensor);
  graph_->initializers_.push_back(&value);
  if (listed) {
    *graph_->inputs_.emplace_back(&value).proto.mutable_type() =
        tensorType(tensor.type(), tensor.shape());
  }
  maybeUnused_.push_back(&value);
  return value;
}

Value& Rewriter::addInput(const onnx::TypeProto& type) {
  Value& value = graph_->define(uniqueName(prefix_ + "input"));
  *graph_->inputs_.emplace_back(&value).proto.mutable_type() = type;
  return value;
}

void Rewriter::release(Node& node, size_t index) {
  if (node.optionalInput(index) == nullptr) return;
  maybeUnused_.push_back(node.inputs_[index]);
  Graph::unlink(node, index);
}

void Rewriter::setInput(Node& node, size_t index, Value* value) {
  release(node, index);
  Graph::link(node, index, value);
}

void Rewriter::keepInputs(Node& node, size_t count) {
  while (node.inputs_.size() > count) {
    release(node, node.inputs_.size() - 1);
    node.inputs_.pop_back();
  }
}

void Rewriter::setConstant(Value& value, const Tensor& tensor) {
  if (value.producer_ != nullptr) {
    Attribute copy = tensorAttribute("value", tensor);  // the tensor may be a view of the old one
    value.producer_->proto_.mutable_attribute()->DeleteSubrange(
        0, value.producer_->proto_.attribute_size());
    setAttribute(*value.producer_, std::move(copy));
    return;
  }
  onnx::TensorProto proto = protoFrom(tensor);
  if (value.initializer_ && value.initializer_->has_doc_string()) {
    proto.set_doc_string(value.initializer_->doc_string());
  }
  value.initializer_ = std::move(proto);
}

void Rewriter::editConstant(Value& value, const std::function<void(const Tensor&)>& edit) {
  const std::optional<Tensor> tensor = value.view();
  if (!tensor) throw badInput("'{}' is no constant tensor of numbers", value.name());
  edit(*tensor);
  const void* stored = value.initializer_ ? value.initializer_->raw_data().data() : nullptr;
  if (tensor->bytes().data() != stored) setConstant(value, *tensor);
}

void Rewriter::setAttribute(Node& node, Attribute attribute) {
  auto& attributes = *node.proto_.mutable_attribute();
  const auto found = std::ranges::find_if(
      attributes, [&](const Attribute& a) { return a.name() == attribute.name(); });
  (found == attributes.end() ? *attributes.Add() : *found) = std::move(attribute);
}

void Rewriter::removeAttribute(Node& node, std::string_view name) {
  auto& attributes = *node.proto_.mutable_attribute();
  const auto found =
      std::ranges::find_if(attributes, [&](const Attribute& a) { return a.name() == name; });
  if (found != attributes.end()) attributes.erase(found);
}

void Rewriter::setName(Value& value, const std::string& name) {
  auto& byName = value.graph_->byName_;
  byName.erase(value.name_);
  value.name_ = name;
  byName[name] = &value;
}

void Rewriter::claimName(Value& value, const std::string& name) {
  if (value.name() == name) return;
  if (Value* holder = graph_->find(name)) {
    setName(*holder, uniqueName(name));
  } else if (!names_.insert(name).second) {
    std::erase_if(graph_->valueInfo_, [&](const Declaration& info) {
      return info.value == nullptr && info.proto.name() == name;
    });
  }
  setName(value, name);
}

void Rewriter::replace(Value& old, Value& replacement) {
  if (&old == &replacement) return;
  for (const Use use : std::exchange(old.uses_, {})) {
    Value& target = use.node == replacement.producer_ ? old : replacement;
    Graph::link(*use.node, use.index, &target);
  }
  replaceOutput(old, replacement);
}

void Rewriter::supersede(Value& old, Value& replacement) {
  const std::string name = old.name();
  const bool returned = std::ranges::count(old.returnedBy_, &model_.graph()) > 0;
  replace(old, replacement);
  if (!returned) claimName(replacement, name);
}

void Rewriter::replaceInput(Value& old, Value& replacement) {
  replace(old, replacement);
  std::erase_if(graph_->inputs_, [&](const Declaration& input) { return input.value == &old; });
  setName(old, uniqueName(prefix_ + old.name()));
  remove(old);
}

void Rewriter::replaceOutput(Value& old, Value& replacement) {
  Value* returned = &replacement;
  if (std::ranges::count(old.returnedBy_, &model_.graph()) > 0) {
    if (old.producer_ == nullptr && !old.initializer_) {
      throw badInput("the output '{}' cannot be replaced, because it is an input too", old.name());
    }
    if (replacement.producer_ == nullptr || replacement.isOutput()) {
      returned = &add({"Identity", {&replacement}}).output();
    }
    const std::string name = old.name();
    setName(old, uniqueName(prefix_ + name));
    setName(*returned, name);
  }
  for (Graph* graph : std::exchange(old.returnedBy_, {})) {
    std::ranges::find(graph->outputs_, &old, &Declaration::value)->value = returned;
    returned->returnedBy_.push_back(graph);
  }
  maybeUnused_.push_back(&old);
}

void Rewriter::addOutput(Value& value, const std::string& name, const onnx::TypeProto& type) {
  Value* returned = &value;
  if (value.name() != name) {
    if (Value* holder = graph_->find(name)) {
      if (holder->isOutput() || holder->sparse_ ||
          std::ranges::count(graph_->inputs_, holder, &Declaration::value) > 0) {
        throw badInput(
            "an output must be named '{}', but the model has an input or output of that name",
            name);
      }
    }
    if (value.producer_ == nullptr || value.isOutput()) {
      returned = &add({"Identity", {&value}}).output();
    }
    claimName(*returned, name);
  }
  Declaration& output = graph_->outputs_.emplace_back(returned);
  *output.proto.mutable_type() = type;
  returned->returnedBy_.push_back(graph_);
}

void Rewriter::addOutput(Value& value, const onnx::TypeProto& type) {
  const bool fit = value.producer_ != nullptr && value.graph_ == graph_ && !value.isOutput();
  Value& own = fit ? value : add({"Identity", {&value}}).output();
  addOutput(own, own.name(), type);
}

void Rewriter::unlistWeights() {
  std::erase_if(graph_->inputs_, [](const Declaration& d) { return d.value->isInitializer(); });
  model_.raiseIrVersion(4);
}

void Rewriter::clearOutputs() {
  for (const Declaration& output : std::exchange(graph_->outputs_, {})) {
    eraseOne(output.value->returnedBy_, graph_);
    maybeUnused_.push_back(output.value);
  }
}

void Rewriter::redeclare(const std::function<void(const Value&, onnx::TypeProto&)>& edit) {
  for (auto* list : {&graph_->inputs_, &graph_->outputs_, &graph_->valueInfo_}) {
    for (Declaration& declaration : *list) {
      if (declaration.value != nullptr && declaration.proto.has_type()) {
        edit(*declaration.value, *declaration.proto.mutable_type());
      }
    }
  }
}

// Lets go of everything that a nested graph captures.
void Rewriter::release(Graph& graph) {
  for (const auto& node : graph.nodes_) remove(*node);
  for (const Declaration& output : graph.outputs_) {
    eraseOne(output.value->returnedBy_, &graph);
    maybeUnused_.push_back(output.value);
  }
}

void Rewriter::remove(Node& node) {
  if (std::exchange(node.removed_, true)) return;
  for (size_t i = 0; i < node.inputs_.size(); ++i) release(node, i);
  for (const Node::Nested& inner : node.nested_) release(*inner.graph);
  for (Value* output : node.outputs_) {
    if (output != nullptr) remove(*output);
  }
}

void Rewriter::remove(Value& value) {
  value.removed_ = true;
  value.producer_ = nullptr;
  value.initializer_.reset();
  value.graph_->byName_.erase(value.name_);
}

void Rewriter::sweep(Graph& graph) {
  const auto gone = [](const Declaration& d) { return d.value != nullptr && d.value->removed_; };
  std::erase_if(graph.inputs_, gone);
  std::erase_if(graph.valueInfo_, gone);
  std::erase_if(graph.initializers_, [](const Value* value) { return value->removed_; });
  std::erase_if(graph.nodes_, [](const auto& node) { return node->removed_; });
  for (const auto& node : graph.nodes_) {
    for (const Node::Nested& inner : node->nested_) sweep(*inner.graph);
  }
}

void Rewriter::finish() {
  while (!maybeUnused_.empty()) {
    Value* value = maybeUnused_.back();
    maybeUnused_.pop_back();
    if (value->removed_ || !isUnused(value)) continue;
    if (value->initializer_) {
      remove(*value);
    } else if (Node* node = value->producer_;
               node && std::ranges::all_of(node->outputs_, isUnused)) {
      remove(*node);
    }
  }
  sweep(model_.graph());
  model_.graph().sort();
}

}  // namespace graft::graph
