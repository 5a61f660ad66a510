// Padding, and the shift in time that rests on it.
#include <cmath>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

SymbolicValues padAll(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  return {pad(x, context.emitter.ints(paddingsOf(context, x.rank())), context.tensor(1))};
}

// ONNX has no wrapping before opset 19, nor has TensorRT.
SymbolicValue wrapped(const SymbolicValue& x, int64_t axis, const SymbolicValue& before,
                      const SymbolicValue& after) {
  if (before.integer() == 0 && after.integer() == 0) return x;
  const SymbolicValue size = dim(x, axis);
  return gather(x, modulo(iota(before + size + after) - before, size), axis);
}

// The amounts come with the last axis first.
SymbolicValues padSpace(const NodeContext& context) {
  SymbolicValue x = context.tensor();
  const SymbolicValue amounts = context.vector(1);
  const std::string mode = context.op.text("mode", "constant");
  const int64_t last = isChannelsLast(context.op.text("data_format")) ? 3 : 4;
  Sizes pads(10, 0);
  for (int64_t i = 0; i < 3; ++i) {
    const SymbolicValue before = element(amounts, 2 * i);
    const SymbolicValue after = element(amounts, 2 * i + 1);
    if (mode == "circular") x = wrapped(x, last - i, before, after);
    pads[last - i] = before;
    pads[last - i + 5] = after;
  }
  if (mode == "circular") return {x};
  if (mode == "constant") {
    return {pad(x, join(context.emitter, pads), like(x, context.op.real("pad_value", 0)))};
  }
  return {
      emit("Pad", {x, join(context.emitter, pads)}, {{"mode", mode == "reflect" ? mode : "edge"}})};
}

Refusal checkSpace(const Op& op) {
  if (op.operandType(0).rank() != 5) return "its input has not 5 axes";
  return unlessOneOf(op, "mode", {"constant", "reflect", "replicate", "circular"});
}

// A first share of the channels comes from the frame before, and a second from the frame after.
SymbolicValue shifted(const SymbolicValue& x, const NodeContext& context) {
  const int64_t frames = context.count("seg_num", 1);
  const SymbolicValue channels = dim(x, 1);
  const auto share = [&](int64_t times) {
    return asInt64(asFloat(channels * times) * context.op.real("shift_ratio", 0.25));
  };
  const SymbolicValue clips = reshape(x, {dim(x, 0) / frames, frames, dims(x, 1, 4)});
  const SymbolicValue padded =
      pad(clips, context.emitter.ints({0, 1, 0, 0, 0, 0, 1, 0, 0, 0}), like(x, 0));
  const auto part = [&](int64_t from, const Operand& begin, const Operand& end) {
    return slice(padded, Ints{1, 2}, join(context.emitter, {from, begin}),
                 join(context.emitter, {from + frames, end}));
  };
  const SymbolicValues parts = {part(0, 0, share(1)), part(2, share(1), share(2)),
                                part(1, share(2), channels)};
  return reshape(concat(parts, 2), shapeOf(x));
}

SymbolicValues shiftInTime(const NodeContext& context) {
  return {channelsFirst(context.tensor(), context.op.text("data_format"),
                        [&](const SymbolicValue& x) { return shifted(x, context); })};
}

}  // namespace

// Paddle gives one amount for both ends of each axis, or the two ends side by side.
Ints paddingsOf(const NodeContext& context, size_t axes) {
  const size_t each = context.op.ints("paddings").size() == axes ? 1 : 2;
  const Ints given = context.counts("paddings", each * axes, 0, 0);
  Ints pads(2 * axes);
  for (size_t i = 0; i < axes; ++i) {
    pads[i] = given[each * i];
    pads[axes + i] = given[each * i + each - 1];
  }
  return pads;
}

SymbolicValue samePadding(const SymbolicValue& size, const Operand& extent, int64_t stride) {
  if (stride == 1) return extent.sizes(size.emitter()) - 1;
  return maximum(((size + (stride - 1)) / stride - 1) * stride + extent - size, 0);
}

void addPadding(Converters& table) {
  table.beginFamily("Padding");
  table.add("pad", {"Pad", padAll});
  table.add("pad3d", {"Pad; for `circular` Gather", padSpace, checkSpace});
  table.add("temporal_shift", {"Pad, Slice, Concat", shiftInTime});
}

}  // namespace graft::paddle
