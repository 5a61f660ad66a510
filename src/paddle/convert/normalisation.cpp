// Normalisation, and dropout.
#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

// `given`, or `value` all over.
SymbolicValue orFilled(const SymbolicValue& given, const SymbolicValue& x, double value,
                       const SymbolicValue& shape) {
  return given ? reshape(cast(given, x.type()), shape) : expand(like(x, value), shape);
}

// `scale` and `bias` have a number for each channel, and may be omitted.
SymbolicValue affine(SymbolicValue x, const SymbolicValue& scale, const SymbolicValue& bias,
                     int64_t axis) {
  const int64_t rank = x.rank();
  if (scale) x = x * alongAxis(cast(scale, x.type()), axis, rank);
  return bias ? x + alongAxis(cast(bias, x.type()), axis, rank) : x;
}

SymbolicValues batchNorm(const NodeContext& context) {
  const bool stored = context.op.flag("use_global_stats") ||
                      (context.op.flag("is_test") && !context.op.flag("trainable_statistics"));
  return {
      channelsFirst(context.tensor(), context.op.text("data_format"), [&](const SymbolicValue& x) {
        SymbolicValue mean = context.tensor(1);
        SymbolicValue variance = context.tensor(2);
        if (!stored) {
          Ints others = {0};
          for (int64_t axis = 2; axis < x.rank(); ++axis) others.push_back(axis);
          mean = reduce("ReduceMean", x, others);
          const SymbolicValue centred = x - alongAxis(mean, 1, x.rank());
          variance = reduce("ReduceMean", centred * centred, others);
        }
        const SymbolicValue channels = dim(mean, 0);
        return emit("BatchNormalization",
                    {x, orFilled(context.optional(3), x, 1, channels),
                     orFilled(context.optional(4), x, 0, channels), cast(mean, x.type()),
                     cast(variance, x.type())},
                    {{"epsilon", context.real("epsilon", 1e-5)}});
      })};
}

SymbolicValue eachChannel(const NodeContext& context, const SymbolicValue& x,
                          const SymbolicValue& scale, const SymbolicValue& bias) {
  return emit("InstanceNormalization",
              {x, orFilled(scale, x, 1, dim(x, 1)), orFilled(bias, x, 0, dim(x, 1))},
              {{"epsilon", context.real("epsilon", 1e-5)}});
}

SymbolicValues instanceNorm(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  if (x.rank() > 2) return {eachChannel(context, x, context.optional(1), context.optional(2))};
  return {affine(x - x, {}, context.optional(2), 1)};  // each value is its own mean
}

SymbolicValues groupNorm(const NodeContext& context) {
  return {
      channelsFirst(context.tensor(), context.op.text("data_format"), [&](const SymbolicValue& x) {
        const int64_t count = context.count("groups", 1);
        // An empty batch, as of a head without RoIs, does not tell what -1 stands for.
        const int64_t size = (product(dims(x, 1, x.rank())) / count).integer().value_or(-1);
        const SymbolicValue groups = reshapeCopying(x, context.emitter.ints({0, count, size}));
        return affine(reshape(eachChannel(context, groups, {}, {}), shapeOf(x)),
                      context.optional(1), context.optional(2), 1);
      })};
}

SymbolicValues normaliseLayer(const NodeContext& context) {
  return {layerNorm(context.tensor(), context.optional(1), context.optional(2),
                    context.op.integer("begin_norm_axis", 1), context.real("epsilon", 1e-5))};
}

// Any layout but NCHW has the channels last, the default one too.
SymbolicValues affineChannel(const NodeContext& context) {
  const int64_t axis = context.op.text("data_layout") == "NCHW" ? 1 : -1;
  return {affine(context.tensor(), context.tensor(1), context.tensor(2), axis)};
}

SymbolicValues dropSome(const NodeContext& context) {
  const SymbolicValue rate =
      context.has(2) ? context.tensor(2) : like(context.tensor(), context.op.real("p", 0.5));
  return {dropout(context, context.tensor(), rate, "mode")};
}

}  // namespace

SymbolicValue layerNorm(const SymbolicValue& x, const SymbolicValue& scale,
                        const SymbolicValue& bias, int64_t axis, float epsilon) {
  const SymbolicValue shape = dims(x, x.axis(axis), x.rank());
  // A weight's own length serves where that of the axis is open.
  const auto fitted = [&](const SymbolicValue& given) {
    return lengthOf(shape) == 1 ? asVector(cast(given, x.type())) : orFilled(given, x, 0, shape);
  };
  return emit(
      "LayerNormalization",
      {x, scale ? fitted(scale) : orFilled({}, x, 1, shape), bias ? fitted(bias) : SymbolicValue()},
      {{"axis", x.axis(axis) - x.rank()}, {"epsilon", epsilon}});
}

SymbolicValue dropout(const NodeContext& context, const SymbolicValue& x, const SymbolicValue& rate,
                      std::string_view modeKey) {
  if (!context.op.flag("is_test") && rate.number() != 0) {
    throw badInput("it drops values at random, as in training; call eval() before the export");
  }
  if (context.op.text(modeKey) == "upscale_in_train") return x;
  return x * (1 - asScalar(cast(rate, x.type())));
}

void addNormalisation(Converters& table) {
  table.beginFamily("Normalisation and dropout");
  // The in-place form writes only its statistics, and only in training.
  for (const char* name : {"batch_norm", "batch_norm_"}) {
    table.add(name, {"Folded into a convolution, or BatchNormalization", batchNorm});
  }
  table.add("instance_norm", {"InstanceNormalization", instanceNorm});
  table.add("group_norm", {"InstanceNormalization, Mul, Add", groupNorm});
  table.add("layer_norm", {"LayerNormalization", normaliseLayer});
  table.addWithInPlace("affine_channel", {"Mul, Add", affineChannel});
  table.add("dropout", {"No node, or Mul", dropSome,
                        [](const Op& op) {
                          return unlessOneOf(op, "mode",
                                             {"downgrade_in_infer", "upscale_in_train"});
                        },
                        "Training mode"});
}

}  // namespace graft::paddle
