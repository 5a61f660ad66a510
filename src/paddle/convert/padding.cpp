// Padding, and the shift in time that rests on it.
#include <cmath>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

Terms padAll(const Site& site) {
  const Term& x = site.tensor();
  return {pad(x, site.emitter.ints(paddingsOf(site, x.rank())), site.tensor(1))};
}

// ONNX has no wrapping before opset 19, nor has TensorRT.
Term wrapped(const Term& x, int64_t axis, const Term& before, const Term& after) {
  if (before.integer() == 0 && after.integer() == 0) return x;
  const Term size = dim(x, axis);
  return gather(x, modulo(iota(before + size + after) - before, size), axis);
}

// The amounts come with the last axis first.
Terms padSpace(const Site& site) {
  Term x = site.tensor();
  const Term amounts = site.vector(1);
  const std::string mode = site.op.text("mode", "constant");
  const int64_t last = isChannelsLast(site.op.text("data_format")) ? 3 : 4;
  Sizes pads(10, 0);
  for (int64_t i = 0; i < 3; ++i) {
    const Term before = element(amounts, 2 * i);
    const Term after = element(amounts, 2 * i + 1);
    if (mode == "circular") x = wrapped(x, last - i, before, after);
    pads[last - i] = before;
    pads[last - i + 5] = after;
  }
  if (mode == "circular") return {x};
  if (mode == "constant") {
    return {pad(x, join(site.emitter, pads), like(x, site.op.real("pad_value", 0)))};
  }
  return {
      emit("Pad", {x, join(site.emitter, pads)}, {{"mode", mode == "reflect" ? mode : "edge"}})};
}

Refusal checkSpace(const Op& op) {
  if (op.operandType(0).rank() != 5) return "its input has not 5 axes";
  return unlessOneOf(op, "mode", {"constant", "reflect", "replicate", "circular"});
}

// A first share of the channels comes from the frame before, and a second from the frame after.
Term shifted(const Term& x, const Site& site) {
  const int64_t frames = site.count("seg_num", 1);
  const Term channels = dim(x, 1);
  const auto share = [&](int64_t times) {
    return asInt64(asFloat(channels * times) * site.op.real("shift_ratio", 0.25));
  };
  const Term clips = reshape(x, {dim(x, 0) / frames, frames, dims(x, 1, 4)});
  const Term padded = pad(clips, site.emitter.ints({0, 1, 0, 0, 0, 0, 1, 0, 0, 0}), like(x, 0));
  const auto part = [&](int64_t from, const Operand& begin, const Operand& end) {
    return slice(padded, Ints{1, 2}, join(site.emitter, {from, begin}),
                 join(site.emitter, {from + frames, end}));
  };
  const Terms parts = {part(0, 0, share(1)), part(2, share(1), share(2)),
                       part(1, share(2), channels)};
  return reshape(concat(parts, 2), shapeOf(x));
}

Terms shiftInTime(const Site& site) {
  return {channelsFirst(site.tensor(), site.op.text("data_format"),
                        [&](const Term& x) { return shifted(x, site); })};
}

}  // namespace

// Paddle gives one amount for both ends of each axis, or the two ends side by side.
Ints paddingsOf(const Site& site, size_t axes) {
  const size_t each = site.op.ints("paddings").size() == axes ? 1 : 2;
  const Ints given = site.counts("paddings", each * axes, 0, 0);
  Ints pads(2 * axes);
  for (size_t i = 0; i < axes; ++i) {
    pads[i] = given[each * i];
    pads[axes + i] = given[each * i + each - 1];
  }
  return pads;
}

Term samePadding(const Term& size, const Operand& extent, int64_t stride) {
  if (stride == 1) return extent.sizes(size.emitter()) - 1;
  return most(((size + (stride - 1)) / stride - 1) * stride + extent - size, 0);
}

void addPadding(Converters& table) {
  table.beginFamily("Padding");
  table.add("pad", {"Pad", padAll});
  table.add("pad3d", {"Pad; for `circular` Gather", padSpace, checkSpace});
  table.add("temporal_shift", {"Pad, Slice, Concat", shiftInTime});
}

}  // namespace graft::paddle
