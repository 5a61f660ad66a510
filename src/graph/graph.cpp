#include "graph/graph.h"

#include <algorithm>
#include <unordered_set>

#include "graph/tensor_proto.h"
#include "support/error.h"

namespace graft::graph {
namespace {

// Shape inference reads the contents of shapes, axes and scales only, and those are tiny.
constexpr size_t kSmallTensorBytes = 2048;

void copyTensor(const onnx::TensorProto& from, onnx::TensorProto& to, Graph::Weights weights) {
  if (weights == Graph::Weights::kAll || from.ByteSizeLong() <= kSmallTensorBytes) {
    to = from;
    return;
  }
  to.set_name(from.name());
  to.set_data_type(from.data_type());
  *to.mutable_dims() = from.dims();
  to.set_data_location(onnx::TensorProto::EXTERNAL);
}

void writeDeclarations(std::span<const Declaration> from,
                       google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& to) {
  for (const Declaration& declaration : from) {
    onnx::ValueInfoProto& proto = *to.Add() = declaration.proto;
    if (declaration.value != nullptr) proto.set_name(declaration.value->name());
  }
}

std::string nameOrEmpty(const Value* value) { return value == nullptr ? "" : value->name(); }

}  // namespace

std::optional<Tensor> Value::constant() const {
  if (initializer_) return tensorFrom(*initializer_);
  if (producer_ == nullptr || !producer_->is("Constant")) return std::nullopt;
  if (const auto* value = producer_->attribute("value")) return tensorFrom(value->t());
  if (const auto* value = producer_->attribute("value_int")) {
    return Tensor::of<int64_t>({}, {value->i()});
  }
  if (const auto* value = producer_->attribute("value_float")) {
    return Tensor::of<float>({}, {value->f()});
  }
  if (const auto* value = producer_->attribute("value_ints")) {
    return Tensor::of<int64_t>({value->ints_size()}, {value->ints().begin(), value->ints().end()});
  }
  if (const auto* value = producer_->attribute("value_floats")) {
    return Tensor::of<float>({value->floats_size()},
                             {value->floats().begin(), value->floats().end()});
  }
  return std::nullopt;
}

std::string Node::describe() const {
  if (!name().empty()) return fmt::format("{} '{}'", op(), name());
  if (outputs_.empty() || outputs_[0] == nullptr) return fmt::format("an unnamed {}", op());
  return fmt::format("the {} that gives '{}'", op(), outputs_[0]->name());
}

Value& Node::input(size_t index) const {
  Value* value = optionalInput(index);
  if (value == nullptr) throw badInput("{} lacks its input number {}", describe(), index + 1);
  return *value;
}

Value& Node::output(size_t index) const {
  if (index >= outputs_.size() || outputs_[index] == nullptr) {
    throw badInput("{} lacks its output number {}", describe(), index + 1);
  }
  return *outputs_[index];
}

std::vector<Value*> Node::dependencies() const {
  std::vector<Value*> values;
  std::ranges::copy_if(inputs_, std::back_inserter(values), [](Value* v) { return v != nullptr; });
  for (const Nested& inner : nested_) {
    const auto capture = [&](Value* value) {
      if (&value->graph() != inner.graph.get()) values.push_back(value);
    };
    for (const auto& node : inner.graph->nodes_) {
      std::ranges::for_each(node->dependencies(), capture);
    }
    for (const Declaration& output : inner.graph->outputs_) capture(output.value);
  }
  return values;
}

const onnx::AttributeProto* Node::attribute(std::string_view name) const {
  for (const auto& attribute : proto_.attribute()) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

int64_t Node::intAttribute(std::string_view name, int64_t fallback) const {
  const auto* found = attribute(name);
  return found == nullptr ? fallback : found->i();
}

std::optional<std::vector<int64_t>> Node::ints(std::string_view attribute, size_t input) const {
  if (const auto* found = this->attribute(attribute)) {
    return std::vector<int64_t>(found->ints().begin(), found->ints().end());
  }
  const Value* value = optionalInput(input);
  const std::optional<Tensor> tensor = value == nullptr ? std::nullopt : value->constant();
  if (!tensor) return std::nullopt;
  const Tensor wide = tensor->cast(ElementType::kInt64);
  const auto values = wide.values<int64_t>();
  return std::vector<int64_t>(values.begin(), values.end());
}

ElementType Declaration::type() const {
  return static_cast<ElementType>(proto.type().tensor_type().elem_type());
}

std::optional<Shape> Declaration::shape() const { return shapeFrom(proto.type()); }

Graph::Graph(onnx::GraphProto proto, Node* owner) : owner_(owner), proto_(std::move(proto)) {
  for (auto& input : *proto_.mutable_input()) {
    Value& value = define(input.name());
    inputs_.push_back({&value, std::move(input)});
  }
  const auto weight = [&](const std::string& name) -> Value& {
    const auto input = byName_.find(name);
    return input != byName_.end() && !input->second->isInitializer() ? *input->second
                                                                     : define(name);
  };
  for (auto& tensor : *proto_.mutable_initializer()) {
    Value& value = weight(tensor.name());
    value.initializer_ = std::move(tensor);
    initializers_.push_back(&value);
  }
  for (const auto& sparse : proto_.sparse_initializer()) {
    weight(sparse.values().name()).sparse_ = true;
  }

  for (auto& message : *proto_.mutable_node()) {
    Node& node = *nodes_.emplace_back(std::make_unique<Node>());
    node.graph_ = this;
    node.proto_ = std::move(message);
    defineOutputs(node);
  }
  for (const auto& node : nodes_) connect(*node);

  for (auto& output : *proto_.mutable_output()) {
    Value& value = resolve(output.name(), "the list of outputs");
    value.returnedBy_.push_back(this);
    outputs_.push_back({&value, std::move(output)});
  }
  for (auto& info : *proto_.mutable_value_info()) {
    Value* value = find(info.name());
    valueInfo_.push_back({value, std::move(info)});
  }
  proto_.clear_input();
  proto_.clear_initializer();
  proto_.clear_node();
  proto_.clear_output();
  proto_.clear_value_info();
}

Value& Graph::define(const std::string& name) {
  if (name.empty()) throw badInput("an input or a weight has no name");
  Value& value = values_.emplace_back(*this, name);
  if (!byName_.emplace(name, &value).second) {
    throw badInput("the value '{}' is defined twice", name);
  }
  return value;
}

Value& Graph::resolve(const std::string& name, const std::string& user) const {
  Value* value = find(name);
  if (value == nullptr) throw badInput("{} uses the value '{}', which nothing defines", user, name);
  return *value;
}

void Graph::defineOutputs(Node& node) {
  for (const std::string& name : node.proto_.output()) {
    Value* value = name.empty() ? nullptr : &define(name);
    if (value != nullptr) value->producer_ = &node;
    node.outputs_.push_back(value);
  }
  node.proto_.clear_output();
}

void Graph::connect(Node& node) {
  const std::string user = node.describe();
  for (const std::string& name : node.proto_.input()) {
    Value* value = name.empty() ? nullptr : &resolve(name, user);
    if (value != nullptr) value->uses_.push_back({&node, node.inputs_.size()});
    node.inputs_.push_back(value);
  }
  node.proto_.clear_input();

  std::unordered_set<std::string_view> names;
  for (auto& attribute : *node.proto_.mutable_attribute()) {
    if (!names.insert(attribute.name()).second) {
      throw badInput("{} has the attribute '{}' twice", user, attribute.name());
    }
    const auto nest = [&](onnx::GraphProto& graph, bool inList) {
      node.nested_.push_back(
          {attribute.name(), inList, std::make_unique<Graph>(std::move(graph), &node)});
    };
    if (attribute.has_g()) nest(*attribute.mutable_g(), false);
    for (auto& graph : *attribute.mutable_graphs()) nest(graph, true);
    attribute.clear_g();
    attribute.clear_graphs();
  }
}

onnx::GraphProto Graph::toProto(Weights weights) const {
  onnx::GraphProto proto = proto_;
  for (const auto& node : nodes_) {
    onnx::NodeProto& message = *proto.add_node() = node->proto_;
    for (const Value* input : node->inputs_) message.add_input(nameOrEmpty(input));
    for (const Value* output : node->outputs_) message.add_output(nameOrEmpty(output));
    for (const Node::Nested& inner : node->nested_) {
      auto& attribute = *std::ranges::find_if(
          *message.mutable_attribute(), [&](const auto& a) { return a.name() == inner.attribute; });
      *(inner.inList ? attribute.add_graphs() : attribute.mutable_g()) =
          inner.graph->toProto(weights);
    }
  }
  for (const Value* value : initializers_) {
    if (!value->initializer_) continue;
    onnx::TensorProto& tensor = *proto.add_initializer();
    copyTensor(*value->initializer_, tensor, weights);
    tensor.set_name(value->name());
  }
  writeDeclarations(inputs_, *proto.mutable_input());
  writeDeclarations(outputs_, *proto.mutable_output());
  writeDeclarations(valueInfo_, *proto.mutable_value_info());
  return proto;
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> nodes;
  nodes.reserve(nodes_.size());
  for (const auto& node : nodes_) nodes.push_back(node.get());
  return nodes;
}

void Graph::forEachNode(const std::function<void(Node&)>& visit) const {
  for (Node* node : nodes()) {
    visit(*node);
    for (const Node::Nested& inner : node->nested_) inner.graph->forEachNode(visit);
  }
}

std::vector<const Declaration*> Graph::feeds() const {
  std::vector<const Declaration*> feeds;
  for (const Declaration& input : inputs_) {
    if (!input.value->isInitializer()) feeds.push_back(&input);
  }
  return feeds;
}

Value* Graph::find(const std::string& name) const {
  const auto found = byName_.find(name);
  if (found != byName_.end()) return found->second;
  return owner_ == nullptr ? nullptr : owner_->graph().find(name);
}

void Graph::sort() {
  // Depth first, with a stack of our own: a chain of nodes may be longer than the call stack
  // allows.
  constexpr size_t kOpen = SIZE_MAX;
  struct Visit {
    Node* node;
    std::vector<Value*> dependencies;
    size_t next = 0;
  };
  std::unordered_map<const Node*, size_t> position;
  std::vector<Visit> stack;
  size_t placed = 0;
  const auto enter = [&](Node* node) {
    const auto [entry, isNew] = position.emplace(node, kOpen);
    if (isNew) {
      stack.push_back({node, node->dependencies()});
    } else if (entry->second == kOpen) {
      throw badInput("the graph has a cycle through {}", node->describe());
    }
  };
  for (const auto& root : nodes_) {
    enter(root.get());
    while (!stack.empty()) {
      Visit& top = stack.back();
      if (top.next == top.dependencies.size()) {
        position[top.node] = placed++;
        stack.pop_back();
      } else if (Node* source = top.dependencies[top.next++]->producer();
                 source != nullptr && source->graph_ == this) {
        enter(source);
      }
    }
    for (const Node::Nested& inner : root->nested_) inner.graph->sort();
  }
  std::vector<std::unique_ptr<Node>> sorted(nodes_.size());
  for (auto& node : nodes_) {
    const size_t index = position[node.get()];
    sorted[index] = std::move(node);
  }
  nodes_ = std::move(sorted);
}

}  // namespace graft::graph
