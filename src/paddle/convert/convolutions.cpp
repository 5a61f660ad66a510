// Convolutions: plain, transposed, deformable and fused.
#include <algorithm>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

struct Geometry {
  Geometry(const NodeContext& context, const SymbolicValue& filter)
      : axes(filter.rank() - 2),
        algorithm(context.op.text("padding_algorithm", "EXPLICIT")),
        strides(context.counts("strides", axes, 1, 1)),
        dilations(algorithm == "SAME" ? Ints(axes, 1) : context.counts("dilations", axes, 1, 1)),
        pads(algorithm == "EXPLICIT" ? paddingsOf(context, axes) : Ints(2 * axes, 0)),
        groups(context.count("groups", 1)) {}

  Settings settings() const {
    return {{"strides", strides}, {"dilations", dilations}, {"group", groups}, {"pads", pads}};
  }

  /// The beginning of each spatial axis, then each end.
  SymbolicValue padsFor(const SymbolicValue& x, const SymbolicValue& filter) const {
    if (algorithm != "SAME") return x.emitter().ints(pads);
    Sizes all(2 * axes, 0);
    for (int64_t i = 0; i < axes; ++i) {
      if (filter.size(2 + i) == 1) continue;
      const SymbolicValue total = samePadding(dim(x, 2 + i), dim(filter, 2 + i), strides[i]);
      all[i] = total / 2;
      all[axes + i] = total - total / 2;
    }
    return join(x.emitter(), all);
  }

  int64_t axes;
  std::string algorithm;
  Ints strides;
  Ints dilations;
  Ints pads;
  int64_t groups;
};

SymbolicValue convolved(const NodeContext& context, SymbolicValue x, const SymbolicValue& filter,
                        const SymbolicValue& bias = {}) {
  Geometry geometry(context, filter);
  const SymbolicValue pads = geometry.padsFor(x, filter);
  geometry.pads = pads.ints().value_or(geometry.pads);
  Settings settings = geometry.settings();
  if (pads.constant() == nullptr) {
    // Runtimes disagree on SAME where a stride is longer than the filter.
    bool covered = true;
    for (int64_t i = 0; i < geometry.axes; ++i) {
      covered &= filter.size(2 + i) >= geometry.strides[i];
    }
    if (covered) {
      settings.back() = {"auto_pad", "SAME_UPPER"};
    } else {
      const int64_t axes = geometry.axes;
      x = pad(x,
              join(context.emitter,
                   {0, 0, slice(pads, 0, 0, axes), 0, 0, slice(pads, 0, axes, 2 * axes)}),
              like(x, 0));
    }
  }
  return emit("Conv", {x, filter, bias}, settings);
}

SymbolicValues convolve(const NodeContext& context) {
  return {channelsFirst(
      context.tensor(), context.op.text("data_format"),
      [&](const SymbolicValue& x) { return convolved(context, x, context.tensor(1)); })};
}

// The result is a window of the whole spread of the input, which goes on a stride past its end.
SymbolicValue spread(const NodeContext& context, const SymbolicValue& x,
                     const SymbolicValue& wanted) {
  const SymbolicValue& filter = context.tensor(1);
  Geometry geometry(context, filter);
  const int64_t axes = geometry.axes;
  const SymbolicValue pads = geometry.padsFor(x, filter);
  const SymbolicValue strides = context.emitter.ints(geometry.strides);
  const SymbolicValue whole =
      (dims(x, 2, 2 + axes) - 1) * strides + 1 +
      (dims(filter, 2, 2 + axes) - 1) * context.emitter.ints(geometry.dilations);
  const SymbolicValue begin = slice(pads, 0, 0, axes);
  const SymbolicValue usual = whole - begin - slice(pads, 0, axes, 2 * axes);
  const SymbolicValue extra =
      lengthOf(wanted) > 0 ? wanted - usual
                           : context.emitter.ints(context.counts("output_padding", axes, 0, 0));
  const bool known = pads.constant() != nullptr && extra.constant() != nullptr;
  geometry.pads = known ? pads.ints().value() : Ints(2 * axes, 0);
  Settings settings = geometry.settings();
  settings.push_back({"output_padding", (known ? extra : strides - 1).ints().value()});
  SymbolicValue y = emit("ConvTranspose", {x, filter}, settings);
  if (known) return y;
  return slice(y, (iota(context.emitter.ints({axes})) + 2).ints().value(), begin,
               begin + usual + extra);
}

SymbolicValues convolveTransposed(const NodeContext& context) {
  const SymbolicValue wanted =
      context.has(2) ? context.vector(2) : context.emitter.ints(context.op.ints("output_size"));
  return {channelsFirst(context.tensor(), context.op.text("data_format"),
                        [&](const SymbolicValue& x) { return spread(context, x, wanted); })};
}

SymbolicValues deform(const NodeContext& context) {
  const SymbolicValue& filter = context.tensor(2);
  if (context.keepDeformConv) context.emitter.require(19);
  Settings settings = Geometry(context, filter).settings();
  settings.push_back({"offset_group", context.count("deformable_groups", 1)});
  const SymbolicValue y = context.emitter.deformConv(
      {context.tensor(), filter, context.tensor(1), {}, context.optional(3)}, settings);
  return {context.emitter.sized(y, {context.tensor().size(0), filter.size(0),
                                    context.tensor(1).size(2), context.tensor(1).size(3)})};
}

SymbolicValue activated(const NodeContext& context, const SymbolicValue& y) {
  const std::string name = context.op.text("activation", "relu");
  if (name == "relu") return emit("Relu", {y});
  if (name == "leaky_relu") {
    return emit("LeakyRelu", {y}, {{"alpha", context.real("fuse_alpha", 0)}});
  }
  if (name == "tanh") return emit("Tanh", {y});
  if (name == "sigmoid") return sigmoid(y);
  return name == "swish" ? y * sigmoid(y) : y;
}

// Here the filter has its channels last if the input has.
SymbolicValues convolveFused(const NodeContext& context) {
  const std::string format = context.op.text("data_format");
  const bool last = isChannelsLast(format);
  const SymbolicValue filter = last ? moveAxis(context.tensor(1), -1, 1) : context.tensor(1);
  SymbolicValue y = channelsFirst(context.tensor(), format, [&](const SymbolicValue& x) {
    return convolved(context, x, filter,
                     context.has(2) ? asVector(context.tensor(2)) : SymbolicValue());
  });
  y = activated(context, context.has(3) ? y + context.tensor(3) : y);
  SymbolicValues parts;
  int64_t begin = 0;
  for (const int64_t size :
       context.counts("split_channels", context.op.ints("split_channels").size(), 1, 1)) {
    parts.push_back(slice(y, last ? 3 : 1, begin, begin + size));
    begin += size;
  }
  return {y, context.emitter.list(parts)};
}

auto withAxes(int64_t axes, size_t filter = 1) {
  return [=](const Op& op) -> Refusal {
    if (op.operandType(0).rank() != axes + 2 || op.operandType(filter).rank() != axes + 2) {
      return fmt::format("its input and its filter need {} axes", axes + 2);
    }
    return unlessOneOf(op, "padding_algorithm", {"EXPLICIT", "SAME", "VALID"});
  };
}

Refusal checkFused(const Op& op) {
  const Refusal plain = withAxes(2)(op);
  return !plain.empty()
             ? plain
             : unlessOneOf(op, "activation",
                           {"relu", "identity", "leaky_relu", "sigmoid", "swish", "tanh"});
}

}  // namespace

void addConvolutions(Converters& table) {
  table.beginFamily("Convolutions");
  table.add("conv2d", {"Conv", convolve, withAxes(2)});
  table.add("depthwise_conv2d", {"Conv", convolve, withAxes(2)});
  table.add("conv3d", {"Conv", convolve, withAxes(3)});
  table.add("conv2d_transpose", {"ConvTranspose", convolveTransposed, withAxes(2)});
  table.add("depthwise_conv2d_transpose", {"ConvTranspose", convolveTransposed, withAxes(2)});
  table.add("conv3d_transpose", {"ConvTranspose", convolveTransposed, withAxes(3)});
  table.add("deformable_conv", {"GridSample, MatMul; with `--fuse` or `--opset` from 19 DeformConv",
                                deform, withAxes(2, 2)});
  table.add("fused_conv2d_add_act", {"Conv, Add and the activation", convolveFused, checkFused});
}

}  // namespace graft::paddle
