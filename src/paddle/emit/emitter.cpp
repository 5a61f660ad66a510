#include "paddle/emit/emitter.h"

#include <algorithm>
#include <map>

#include "graph/builder.h"
#include "graph/shapes.h"
#include "paddle/emit/carriers.h"
#include "paddle/emit/evaluate.h"
#include "paddle/emit/float64.h"
#include "paddle/emit/inference.h"
#include "passes/substitute/lower.h"
#include "support/error.h"

namespace graft::paddle {
namespace {

using Info = SymbolicValue::Info;
using Kind = Type::Kind;

// A constant that grows past this is left to the runtime, so that the file stays small.
constexpr int64_t kLargestGrowth = 1 << 16;
constexpr size_t kLargestShared = 128;  // bytes

graph::Attribute attributeFrom(const Setting& setting) {
  const auto& [name, value] = setting;
  if (const auto* number = std::get_if<int64_t>(&value)) return graph::intAttribute(name, *number);
  if (const auto* real = std::get_if<float>(&value)) return graph::floatAttribute(name, *real);
  if (const auto* list = std::get_if<Ints>(&value)) return graph::intsAttribute(name, *list);
  if (const auto* text = std::get_if<std::string>(&value)) {
    return graph::stringAttribute(name, *text);
  }
  graph::Attribute texts;
  texts.set_name(name);
  texts.set_type(graph::Attribute::STRINGS);
  for (const std::string& text : std::get<std::vector<std::string>>(value)) texts.add_strings(text);
  return texts;
}

std::vector<graph::Attribute> attributesFrom(const Settings& settings) {
  std::vector<graph::Attribute> attributes;
  std::ranges::transform(settings, std::back_inserter(attributes), attributeFrom);
  return attributes;
}

std::optional<Tensor> fold(const std::string& op, const SymbolicValues& inputs,
                           const Settings& settings, const Info& output) {
  std::vector<const Tensor*> tensors;
  int64_t given = 0;
  for (const SymbolicValue& input : inputs) {
    if (input && input.constant() == nullptr) return std::nullopt;
    tensors.push_back(input ? input.constant() : nullptr);
    given += input ? input.constant()->size() : 0;
  }
  if (!output.shape || !isStatic(*output.shape) ||
      elementCount(*output.shape) > std::max(given, kLargestGrowth)) {
    return std::nullopt;
  }
  return evaluate(op, tensors, settings, output.type, *output.shape);
}

// What holds for a value that is one or the other.
Info eitherOf(const SymbolicValue& first, const SymbolicValue& second) {
  const Info& a = first.info();
  const Info& b = second.info();
  if (a.kind != b.kind || a.type != b.type) {
    throw badInput("a value is {} in one case, and {} in the other", nameOf(a.type),
                   nameOf(b.type));
  }
  Info info{.kind = a.kind, .type = a.type};
  if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) return info;
  std::ranges::transform(*a.shape, *b.shape, std::back_inserter(info.shape.emplace()),
                         [](int64_t x, int64_t y) { return x == y ? x : kDynamic; });
  return info;
}

}  // namespace

struct Emitter::State {
  State(Emitter& owner, graph::Model& written)
      : emitter(owner), model(written), rewriter(written, "") {}

  SymbolicValue make(Info info, graph::Value* value) {
    info.emitter = &emitter;
    info.value = value;
    if (info.shape) {
      for (int64_t& size : *info.shape) {
        if (size == kDynamic) size = --lastSymbol;
      }
    }
    return SymbolicValue(std::move(info));
  }

  // Constants lie in the main graph, where every nested one sees them.
  graph::Value* valueOf(const SymbolicValue& symbol) {
    if (!symbol) return nullptr;
    Info& info = symbol.info();
    if (info.kind == Kind::kList) throw badInput("a list stands where a tensor is needed");
    if (info.value != nullptr || !info.constant) return info.value;
    const Tensor& tensor = *info.constant;
    const bool small = info.name.empty() && tensor.bytes().size() <= kLargestShared;
    const auto bytes = small ? tensor.bytes() : std::span<std::byte>();
    graph::Value*& value =
        small ? shared[{tensor.type(), tensor.shape(), {bytes.begin(), bytes.end()}}] : info.value;
    if (value == nullptr) {
      graph::Graph& current = rewriter.enter(model.graph());
      value = &rewriter.addConstant(tensor);
      if (!info.name.empty() && model.graph().find(info.name) == nullptr) {
        rewriter.claimName(*value, info.name);
      }
      rewriter.enter(current);
    }
    return info.value = value;
  }

  graph::Node& add(const std::string& op, const SymbolicValues& inputs,
                   std::vector<graph::Attribute> attributes, size_t outputs) {
    std::vector<graph::Value*> values;
    for (const SymbolicValue& input : inputs) values.push_back(valueOf(input));
    while (!values.empty() && values.back() == nullptr) values.pop_back();
    return rewriter.add({op, std::move(values), std::move(attributes), outputs});
  }

  onnx::TypeProto typeOf(const Info& info) const {
    onnx::TypeProto type = graph::tensorType(info.type, info.shape.value_or(Shape{}));
    auto& tensor = *type.mutable_tensor_type();
    if (!info.shape) tensor.clear_shape();
    for (int i = 0; info.shape && i < std::ssize(*info.shape); ++i) {
      const auto label = labels.find((*info.shape)[i]);
      if (label != labels.end()) {
        tensor.mutable_shape()->mutable_dim(i)->set_dim_param(label->second);
      }
    }
    if (info.kind != Kind::kArray) return type;
    onnx::TypeProto sequence;
    *sequence.mutable_sequence_type()->mutable_elem_type() = type;
    return sequence;
  }

  SymbolicValue argument(Info info) {
    const SymbolicValue symbol = make(std::move(info), nullptr);
    symbol.info().value = &rewriter.addInput(typeOf(symbol.info()));
    return symbol;
  }

  // The sizes that are computed inside are forgotten afterwards.
  SymbolicValues nested(graph::Node& node, const char* attribute, size_t count,
                        const Branch& write) {
    struct Scope {
      State& state;
      graph::Graph& outer;
      std::map<int64_t, SymbolicValue> sizes;
      ~Scope() {
        state.rewriter.enter(outer);
        state.sizes = std::move(sizes);
      }
    };
    const Scope scope{*this, rewriter.enter(rewriter.addNested(node, attribute)), sizes};
    SymbolicValues results = write();
    if (results.size() != count) {
      throw badInput("a block yields {} values, not {}", results.size(), count);
    }
    for (const SymbolicValue& result : results) {
      const onnx::TypeProto type = typeOf(result.info());
      rewriter.addOutput(*valueOf(result), type);
    }
    return results;
  }

  Emitter& emitter;
  graph::Model& model;
  graph::Rewriter rewriter;
  int64_t lastSymbol = kDynamic;
  std::map<int64_t, std::string> labels;
  std::map<int64_t, SymbolicValue> sizes;
  std::map<std::tuple<ElementType, Shape, std::vector<std::byte>>, graph::Value*> shared;
};

Emitter::Emitter(graph::Model& model) : state_(std::make_unique<State>(*this, model)) {}
Emitter::~Emitter() = default;

int64_t Emitter::opset() const { return state_->model.opset(); }

void Emitter::require(int64_t version) const {
  if (opset() < version) throw OpsetNeeded{version};
}

void Emitter::setPrefix(std::string prefix) { state_->rewriter.setPrefix(std::move(prefix)); }

SymbolicValue Emitter::input(const std::string& name, ElementType type, Shape shape,
                             const std::vector<std::string>& labels) {
  const SymbolicValue symbol = state_->make({.type = type, .shape = std::move(shape)}, nullptr);
  for (size_t i = 0; i < labels.size(); ++i) {
    if (symbol.shape()[i] < 0) state_->labels[symbol.shape()[i]] = labels[i];
  }
  symbol.info().value = &state_->rewriter.addInput(state_->typeOf(symbol.info()));
  if (!name.empty()) state_->rewriter.claimName(*symbol.info().value, name);
  return symbol;
}

void Emitter::output(const SymbolicValue& symbol, const std::string& name) {
  const onnx::TypeProto type = state_->typeOf(symbol.info());
  state_->rewriter.addOutput(*state_->valueOf(symbol), name, type);
}

void Emitter::finish() { state_->rewriter.finish(); }

SymbolicValue Emitter::constant(Tensor tensor, std::string name) {
  return SymbolicValue(Info{.emitter = this,
                            .type = tensor.type(),
                            .shape = tensor.shape(),
                            .constant = std::move(tensor),
                            .name = std::move(name)});
}

SymbolicValue Emitter::ints(const Ints& values) {
  return constant(Tensor::of<int64_t>({std::ssize(values)}, values));
}

SymbolicValue Emitter::scalar(ElementType type, double value) {
  return constant(tensorOf(type, {}, std::span<const double>(&value, 1)));
}

SymbolicValue Emitter::list(SymbolicValues items) {
  return SymbolicValue(Info{.emitter = this, .kind = Kind::kList, .items = std::move(items)});
}

SymbolicValues Emitter::node(const std::string& op, SymbolicValues inputs, const Settings& settings,
                             size_t outputs) {
  const auto cast = [&](const SymbolicValue& symbol, ElementType to) {
    return node("Cast", {symbol}, {{"to", static_cast<int64_t>(to)}}, 1)[0];
  };
  const size_t first = op == "Where" ? 1 : 0;
  const ElementType type = inputs.at(first).type();
  if (const ElementType carrier = carrierOf(op, type); carrier != type) {
    if (type == ElementType::kDouble) return {inFloat64(op, inputs, settings)};
    for (size_t i = first; i < (op == "Resize" ? 1 : inputs.size()); ++i) {
      if (inputs[i] && inputs[i].type() == type) inputs[i] = cast(inputs[i], carrier);
    }
    SymbolicValues results = node(op, std::move(inputs), settings, outputs);
    for (SymbolicValue& result : results) {
      if (result.type() == carrier) result = cast(result, type);
    }
    return results;
  }

  std::vector<graph::Attribute> attributes = attributesFrom(settings);
  std::vector<Info> info = inferOutputs(op, opset(), inputs, attributes, outputs);
  if (auto folded = outputs == 1 ? fold(op, inputs, settings, info[0]) : std::nullopt) {
    return {constant(std::move(*folded))};
  }
  const graph::Node& added = state_->add(op, inputs, std::move(attributes), outputs);
  SymbolicValues results;
  for (size_t i = 0; i < outputs; ++i) {
    results.push_back(state_->make(std::move(info[i]), &added.output(i)));
  }
  return results;
}

SymbolicValue Emitter::size(const SymbolicValue& tensor, int64_t axis) {
  const int64_t size = tensor.size(axis);
  if (size >= 0) return ints({size});
  if (const auto known = state_->sizes.find(size); known != state_->sizes.end()) {
    return known->second;
  }
  const SymbolicValue symbol =
      node("Gather", {node("Shape", {tensor}, {}, 1)[0], ints({tensor.axis(axis)})}, {}, 1)[0];
  symbol.info().size = size;
  return state_->sizes[size] = symbol;
}

SymbolicValue Emitter::sized(const SymbolicValue& symbol, const Shape& shape) {
  Info info = symbol.info();
  if (info.constant) return symbol;
  if (!info.shape) info.shape = shape;
  if (info.shape->size() != shape.size()) return symbol;
  std::ranges::transform(*info.shape, shape, info.shape->begin(), [](int64_t own, int64_t given) {
    return own >= 0 || given == kDynamic ? own : given;
  });
  return state_->make(std::move(info), symbol.info().value);
}

SymbolicValue Emitter::sequenceNode(const std::string& op, const SymbolicValues& inputs,
                                    const Settings& settings, Info info) {
  return state_->make(std::move(info),
                      &state_->add(op, inputs, attributesFrom(settings), 1).output());
}

SymbolicValue Emitter::written(const SymbolicValues& inputs, const Writer& write, Info info) {
  std::vector<graph::Value*> values;
  for (const SymbolicValue& input : inputs) values.push_back(state_->valueOf(input));
  graph::Builder build(state_->rewriter);
  return state_->make(std::move(info), write(build, values));
}

SymbolicValue Emitter::deformConv(const SymbolicValues& inputs, const Settings& settings) {
  const SymbolicValue result = node("DeformConv", inputs, settings, 1)[0];
  graph::Node& added = *result.info().value->producer();
  const passes::Rule& rule = passes::deformConvExpansion()[0];
  passes::ModelInfo known;
  for (const SymbolicValue& input : inputs) {
    if (input) known.shapes[input.info().value->name()] = {input.type(), input.shape()};
  }
  if (opset() < rule.check({added, known}).opset) {
    graph::Builder build(state_->rewriter);
    result.info().value = rule.write(build, {added, known})[0];
  }
  return result;
}

SymbolicValues Emitter::branch(const SymbolicValue& condition, size_t count, const Branch& then,
                               const Branch& otherwise) {
  graph::Node& added = state_->add("If", {condition}, {}, count);
  const SymbolicValues first = state_->nested(added, "then_branch", count, then);
  const SymbolicValues second = state_->nested(added, "else_branch", count, otherwise);
  SymbolicValues results;
  for (size_t i = 0; i < count; ++i) {
    results.push_back(state_->make(eitherOf(first[i], second[i]), &added.output(i)));
  }
  return results;
}

SymbolicValues Emitter::loop(const SymbolicValue& passes, const SymbolicValue& condition,
                             const SymbolicValues& initial, const std::vector<Shape>& shapes,
                             const Body& body) {
  SymbolicValues inputs = {passes, condition};
  inputs.insert(inputs.end(), initial.begin(), initial.end());
  graph::Node& added = state_->add("Loop", inputs, {}, initial.size());
  SymbolicValues carried;
  const SymbolicValues yielded = state_->nested(added, "body", initial.size() + 1, [&] {
    const SymbolicValue pass = state_->argument({.type = ElementType::kInt64, .shape = Shape{}});
    state_->argument({.type = ElementType::kBool, .shape = Shape{}});
    for (size_t i = 0; i < initial.size(); ++i) {
      Info info{.kind = initial[i].info().kind, .type = initial[i].type()};
      if (info.kind == Kind::kTensor) info.shape = shapes[i];
      carried.push_back(state_->argument(std::move(info)));
    }
    return body(pass, carried);
  });
  SymbolicValues results;
  for (size_t i = 0; i < initial.size(); ++i) {
    Info info = eitherOf(initial[i], yielded[i + 1]);
    const std::optional<Shape>& next = yielded[i + 1].info().shape;
    const auto holds = [](int64_t size, int64_t now) { return size < 0 || now < 0 || size == now; };
    if (info.kind == Kind::kTensor && next && !std::ranges::equal(shapes[i], *next, holds)) {
      throw badInput("a value of the shape {} becomes {} in the loop", describe(shapes[i]),
                     describe(*next));
    }
    results.push_back(state_->make(std::move(info), &added.output(i)));
    if (carried[i].info().shape) results.back() = sized(results.back(), shapes[i]);
  }
  return results;
}

}  // namespace graft::paddle
