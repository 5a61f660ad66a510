#include "paddle/translate.h"

#include <algorithm>
#include <set>

#include "graph/builder.h"
#include "image/letterbox.h"
#include "paddle/check.h"
#include "paddle/convert/converter.h"
#include "paddle/storage.h"

namespace graft::paddle {
namespace {

using Kind = Type::Kind;

constexpr int64_t kIrVersion = 8;

class Translator {
 public:
  Translator(const Program& program, const Weights& weights, graph::Model& model,
             bool keepDeformConv, Ranks& ranks)
      : program_(program),
        weights_(weights),
        model_(model),
        storage_(program),
        emitter_(model),
        keepDeformConv_(keepDeformConv),
        ranks_(ranks) {}

  Warnings run(const std::string& file) {
    addInputs();
    block(program_.main);
    refusals_.throwIfAny(file);
    if (outputs_.empty()) throw badInput("{} has no outputs", file);
    emitter_.setPrefix("");
    std::set<std::string> returned;
    for (const auto& [column, output] : outputs_) {
      // An input that is returned as it is has that name already, and may be returned twice.
      const bool input = output.symbol.info().value == model_.graph().find(output.name);
      std::string name = output.name;
      if (!input || !returned.insert(name).second) {
        while (!names_.insert(name).second) name += fmt::format("_{}", column);
      }
      emitter_.output(output.symbol, name);
    }
    emitter_.finish();
    refuseState();
    refusals_.throwIfAny(file);
    return warnings_;
  }

 private:
  struct Output {
    std::string name;
    SymbolicValue symbol;
  };

  // A weight that an op changes in place.
  struct State {
    std::string name;
    const Op* writer;
    /// The ONNX value with what it holds at the start of a run.
    std::string initial;
  };

  // Thrown past the ops that follow from one which was refused.
  struct Skipped {};

  // Only one input gets the usual labels: equal labels would promise equal sizes.
  void addInputs() {
    std::vector<const Op*> inputs;
    for (const Op& op : program_.main.ops) {
      if (isInput(op)) inputs.push_back(&op);
    }
    const auto main =
        std::ranges::max_element(inputs, {}, [](const Op* op) { return op->resultType().rank(); });
    for (const Op* op : inputs) {
      const std::string name = op->text("name");
      if (name.empty() || !names_.insert(name).second) {
        throw badInput("an input has the name '{}', which cannot be told from the others", name);
      }
      const Type& type = op->resultType();
      std::vector<std::string> labels;
      labels.reserve(type.rank());
      for (int64_t axis = 0; axis < type.rank(); ++axis) {
        labels.push_back(fmt::format("{}_{}", name, axis));
      }
      if (op == *main && !labels.empty()) labels[0] = graph::kBatchSymbol;
      if (op == *main && image::colourAxis(type.shape)) {
        labels[image::heightAxis(type.shape)] = "height";
        labels[image::heightAxis(type.shape) + 1] = "width";
      }
      storage_[op->results[0].id] = emitter_.input(name, type.element, type.shape, labels);
    }
  }

  // One that is changed is no constant, so nothing is folded from it.
  SymbolicValue weight(const Op& op) {
    const std::string name = op.text("name");
    SymbolicValue saved = emitter_.constant(weights_.at(name), name);
    const Op* writer = storage_.writerOf(op.results.at(0).id);
    if (writer == nullptr) return saved;
    const auto copy = [&](graph::Builder& build, auto inputs) {
      states_.push_back({name, writer, inputs[0]->name()});
      return build.op("Identity", {inputs[0]});
    };
    return emitter_.written({saved}, copy, {.type = saved.type(), .shape = saved.shape()});
  }

  // Paddle keeps a changed weight for the next run, and ONNX starts anew. That is the same unless
  // an output depends on the initial contents, which are then still in the finished graph.
  void refuseState() {
    for (const State& state : states_) {
      if (model_.graph().find(state.initial) == nullptr) continue;
      refusals_.add(*state.writer,
                    fmt::format("it changes the weight '{}' for the next run, and an ONNX model "
                                "keeps nothing between runs; make that an input and an output",
                                state.name));
    }
  }

  SymbolicValue read(int64_t id) const {
    if (id == 0) return {};
    if (SymbolicValue symbol = storage_.read(id)) return symbol;
    if (!refusals_.empty()) throw Skipped{};
    throw badInput(
        "it reads a spare result of an op, such as its statistics or indices, which is not "
        "converted");
  }

  SymbolicValues operandsOf(const Op& op) const {
    SymbolicValues operands;
    for (const Slot& slot : op.operands) operands.push_back(read(slot.id));
    return operands;
  }

  // The declaration gives the element type, and the rank where inference has lost it. Its sizes are
  // not always true: for a product that broadcasts, say, or an axis that is a tensor.
  SymbolicValue declared(SymbolicValue symbol, const Type& type) {
    if (symbol.info().kind != type.kind) {
      throw badInput("a result is of another kind than declared");
    }
    if (type.kind == Kind::kList) {
      SymbolicValues items = symbol.info().items;
      for (size_t i = 0; i < std::min(items.size(), type.items.size()); ++i) {
        items[i] = declared(items[i], type.items[i]);
      }
      return emitter_.list(items);
    }
    if (type.kind != Kind::kTensor) return symbol;
    if (!symbol.info().shape && ranks_ != Ranks::kVarying) {
      symbol = emitter_.sized(symbol, Shape(type.rank(), kDynamic));
    }
    return type.element == ElementType::kUnknown ? symbol : cast(symbol, type.element);
  }

  /// What it yields.
  SymbolicValues block(const Block& block) {
    for (const Op& op : block.ops) {
      try {
        if (op.name == "cf.yield") return operandsOf(op);
        const SymbolicValues results = convert(op);
        const Converter* converter = converters().find(op.name);
        const bool ownType = converter != nullptr && converter->ownType;
        for (size_t i = 0; i < std::min(results.size(), op.results.size()); ++i) {
          const Slot& slot = op.results[i];
          if (slot.id == 0 || !results[i] || slot.type->kind == Kind::kNone) continue;
          storage_.store(op, i, ownType ? results[i] : declared(results[i], *slot.type));
        }
      } catch (const Error& error) {
        refusals_.add(op, error.message());
      } catch (const Skipped&) {  // NOLINT(bugprone-empty-catch)
      }
    }
    return {};
  }

  void enter(const Op& op) { emitter_.setPrefix(op.layer() + op.name + "/"); }

  SymbolicValues convert(const Op& op) {
    enter(op);
    if (isWeight(op)) return {weight(op)};
    // Bytes that were not saved are the state of a recurrent layer's dropout.
    if (op.name == kParameterOp) return {emitter_.constant(Tensor(ElementType::kUint8, {0}))};
    if (isInput(op)) {
      if (depth_ > 0) throw badInput("it is an input inside a block");
      return {};
    }
    if (op.name == "builtin.split" && op.has(0) && !storage_.read(op.operands[0].id)) {
      return {};  // of a list that only training uses
    }
    const NodeContext context{op, emitter_, operandsOf(op), warnings_, ranks_, keepDeformConv_};
    if (op.name == "pd_op.if") return choose(context);
    if (op.name == "pd_op.while") return repeat(context);
    if (op.name == "pd_op.fetch") return fetch(context);
    return converters().find(op.name)->convert(context);
  }

  SymbolicValues fetch(const NodeContext& context) {
    if (depth_ > 0) throw badInput("it is an output inside a block");
    const int64_t column = context.op.integer("col", std::ssize(outputs_));
    const std::string name = context.op.text("name");
    Output output{name.empty() ? fmt::format("fetch_name_{}", column) : name, context.tensor()};
    // ONNX wants a rank for each output. The copy keeps ORT from taking it for that of the operand.
    if (!output.symbol.info().shape) {
      output.symbol = emitter_.sized(emit("Identity", {output.symbol}),
                                     Shape(context.op.operandType(0).rank(), kDynamic));
    }
    if (!outputs_.emplace(column, output).second) throw badInput("output {} exists twice", column);
    return {context.tensor()};
  }

  // What a nested block yields, and then the storage around it that it has `changed`. That leaves
  // the block as further results.
  SymbolicValues nested(const Op& op, const Block& inner, const Ints& changed,
                        const SymbolicValues& arguments = {}) {
    SymbolicValues before;
    for (const int64_t id : changed) before.push_back(storage_[id]);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const size_t own = inner.arguments.size();
      storage_[i < own ? inner.arguments[i].id : changed[i - own]] = arguments[i];
    }
    ++depth_;
    SymbolicValues results = block(inner);
    --depth_;
    enter(op);
    for (size_t i = 0; i < changed.size(); ++i) {
      results.push_back(std::exchange(storage_[changed[i]], before[i]));
    }
    if (!refusals_.empty()) throw Skipped{};
    return results;
  }

  SymbolicValues unpack(SymbolicValues results, const Ints& changed) {
    for (size_t i = changed.size(); i-- > 0; results.pop_back()) {
      storage_[changed[i]] = results.back();
    }
    return results;
  }

  SymbolicValues choose(const NodeContext& context) {
    const Op& op = context.op;
    const Ints changed = storage_.writtenBy(op);
    const SymbolicValue condition = asScalar(asBool(context.tensor()));
    const auto branch = [&](size_t index) {
      return [&, index] { return nested(op, op.blocks[index], changed); };
    };
    if (const auto known = condition.integer()) {
      return unpack(branch(*known != 0 ? 0 : 1)(), changed);
    }
    const size_t count = op.results.size() + changed.size();
    return count == 0 ? SymbolicValues{}
                      : unpack(emitter_.branch(condition, count, branch(0), branch(1)), changed);
  }

  // A size holds on every pass if the first value has it, and Paddle declares it for the argument
  // and for what is yielded.
  static Shape steadyShape(SymbolicValue& first, const Type& argument, const Type& yielded) {
    if (first.info().kind != Kind::kTensor) return {};
    if (first.rank() == 0 && yielded.rank() > 0) first = reshape(first, Sizes(yielded.rank(), 1));
    Shape shape = first.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto has = [&](const Type& type) {
        return axis < type.shape.size() && type.shape[axis] == shape[axis];
      };
      if (!has(argument) || !has(yielded)) shape[axis] = kDynamic;
    }
    return shape;
  }

  SymbolicValues repeat(const NodeContext& context) {
    const Op& op = context.op;
    const Block& body = op.blocks[0];
    const Ints changed = storage_.writtenBy(op);
    SymbolicValues initial(context.operands.begin() + 1, context.operands.end());
    std::vector<Shape> shapes;
    shapes.reserve(initial.size());
    for (size_t i = 0; i < initial.size(); ++i) {
      shapes.push_back(
          steadyShape(initial[i], *body.arguments[i].type, *body.ops.back().operands[i + 1].type));
    }
    for (const int64_t id : changed) {
      const SymbolicValue& first = initial.emplace_back(storage_[id]);
      shapes.emplace_back(first.info().shape.value_or(Shape{}).size(), kDynamic);
    }
    if (initial.empty()) return {};
    const auto pass = [&](const SymbolicValue&, const SymbolicValues& carried) {
      SymbolicValues results = nested(op, body, changed, carried);
      if (ranks_ == Ranks::kVarying) throw badInput("the rank of a value in it may vary");
      results.at(0) = asScalar(asBool(results[0]));
      return results;
    };
    return unpack(emitter_.loop({}, asScalar(asBool(context.tensor())), initial, shapes, pass),
                  changed);
  }

  const Program& program_;
  const Weights& weights_;
  const graph::Model& model_;
  Storage storage_;
  Emitter emitter_;
  bool keepDeformConv_;
  Ranks& ranks_;
  std::vector<State> states_;
  std::map<int64_t, Output> outputs_;
  std::set<std::string> names_;
  int depth_ = 0;
  Refusals refusals_;
  Warnings warnings_;
};

graph::Model emptyModel(int64_t opset) {
  onnx::ModelProto proto;
  proto.set_ir_version(opset < 19 ? kIrVersion : kIrVersion + 1);
  proto.set_producer_name("graft");
  proto.add_opset_import()->set_version(opset);
  proto.mutable_graph()->set_name("paddle");
  return graph::Model(std::move(proto));
}

}  // namespace

graph::Model translate(const Program& program, const Weights& weights, const std::string& file,
                       bool keepDeformConv, Warnings& warnings) {
  Ranks ranks = Ranks::kMayVary;
  for (int64_t opset = kUsualOpset;;) {
    graph::Model model = emptyModel(opset);
    try {
      std::ranges::move(Translator(program, weights, model, keepDeformConv, ranks).run(file),
                        std::back_inserter(warnings));
      return model;
    } catch (const OpsetNeeded& needed) {
      opset = needed.version;
      if (ranks == Ranks::kVarying) ranks = Ranks::kMayVary;
    } catch (const Error&) {
      if (ranks != Ranks::kVarying) throw;
      ranks = Ranks::kFixed;
    }
  }
}

}  // namespace graft::paddle
