// Recurrent layers.
#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

// The list of weights has two matrices for each layer and direction, and then likewise two biases.
class Recurrence {
 public:
  explicit Recurrence(const NodeContext& context)
      : context_(context),
        mode_(context.op.text("mode", "RNN_TANH")),
        layers_(context.count("num_layers", 1)),
        directions_(context.op.flag("is_bidirec") ? 2 : 1),
        hidden_(context.count("hidden_size", 100)),
        lengths_(context.has(3) ? cast(context.tensor(3), ElementType::kInt32) : SymbolicValue()) {}

  SymbolicValues run() const {
    SymbolicValue x = context_.tensor();
    std::vector<SymbolicValues> finals(context_.list(1).size());
    for (int64_t layer = 0; layer < layers_; ++layer) {
      SymbolicValues inputs = {
          x, weights(layer, 0), weights(layer, 1),
          concat({weights(layers_ + layer, 0), weights(layers_ + layer, 1)}, 1), lengths_};
      const size_t firstState = inputs.size();
      for (const SymbolicValue& state : context_.list(1)) {
        inputs.push_back(slice(state, 0, layer * directions_, (layer + 1) * directions_));
      }
      const SymbolicValues outputs = context_.emitter.node(mode_.starts_with("RNN") ? "RNN" : mode_,
                                                           inputs, settings(), 1 + finals.size());
      x = reshape(transpose(outputs[0], {0, 2, 1, 3}), {dims(x, 0, 2), directions_ * hidden_});
      for (size_t i = 0; i < finals.size(); ++i) {
        // An empty sequence keeps its first state, where ONNX Runtime gives zeros.
        finals[i].push_back(!lengths_ ? outputs[i + 1]
                                      : where(unsqueeze(equal(lengths_, 0), {1}),
                                              inputs[firstState + i], outputs[i + 1]));
      }
    }
    SymbolicValues states;
    for (const SymbolicValues& each : finals) states.push_back(concat(each, 0));
    return {x, {}, context_.emitter.list(states)};
  }

 private:
  // Paddle's gates are i, f, c, o and r, z, h; ONNX's are i, o, f, c and z, r, h.
  SymbolicValue weights(int64_t layer, int64_t which) const {
    const Ints order = mode_ == "LSTM"  ? Ints{0, 3, 1, 2}
                       : mode_ == "GRU" ? Ints{1, 0, 2}
                                        : Ints{0};
    SymbolicValues each;
    for (int64_t direction = 0; direction < directions_; ++direction) {
      const SymbolicValue& given = context_.list(2)[2 * (layer * directions_ + direction) + which];
      const SymbolicValue gates =
          reshape(given, {std::ssize(order), hidden_, dims(given, 1, given.rank())});
      each.push_back(reshape(gather(gates, context_.emitter.ints(order)), shapeOf(given)));
    }
    return stack(each, 0);
  }

  Settings settings() const {
    Settings all = {{"hidden_size", hidden_},
                    {"direction", directions_ == 2 ? "bidirectional" : "forward"}};
    if (mode_ == "GRU") all.push_back({"linear_before_reset", 1});
    if (mode_ == "RNN_RELU") {
      all.push_back({"activations", std::vector<std::string>(directions_, "Relu")});
    }
    return all;
  }

  const NodeContext& context_;
  std::string mode_;
  int64_t layers_;
  int64_t directions_;
  int64_t hidden_;
  SymbolicValue lengths_;
};

Refusal checkRecurrence(const Op& op) {
  const int64_t layers = op.integer("num_layers", 1);
  const int64_t each = op.flag("is_bidirec") ? 8 : 4;
  const int64_t weights = std::ssize(op.operandType(2).items);
  if (weights % each != 0 || weights / each != layers) {
    return fmt::format("it has {} weights, not {} for each layer", weights, each);
  }
  if (op.operandType(1).items.size() != (op.text("mode") == "LSTM" ? 2 : 1)) {
    return "it has not as many first states as its mode needs";
  }
  if (!op.flag("is_test") && layers > 1 && op.real("dropout_prob", 0) != 0) {
    return "it drops values at random, as in training; call eval() before the export";
  }
  return unlessOneOf(op, "mode", {"RNN_TANH", "RNN_RELU", "GRU", "LSTM"});
}

}  // namespace

void addRecurrent(Converters& table) {
  table.beginFamily("Recurrent layers");
  // The in-place form writes only the state of its dropout.
  for (const char* name : {"rnn", "rnn_"}) {
    table.add(name, {"LSTM, GRU or RNN",
                     [](const NodeContext& context) { return Recurrence(context).run(); },
                     checkRecurrence, "Dropout in training mode"});
  }
}

}  // namespace graft::paddle
