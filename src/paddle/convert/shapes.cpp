// Ops that read or change a shape, or reorder, join and repeat whole axes.
#include <algorithm>

#include "graph/builder.h"
#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

SymbolicValues flatten(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  if (x.rank() == 0) return {asVector(x)};
  const int64_t first = x.axis(context.op.integer("start_axis", 1));
  const int64_t end = x.axis(context.op.integer("stop_axis", 1)) + 1;
  const Sizes sizes = {dims(x, 0, first), product(dims(x, first, end)), dims(x, end, x.rank())};
  return {reshapeCopying(x, join(context.emitter, sizes))};
}

// The run fails unless the result has the rank that Paddle declares, on which later ops rest.
SymbolicValue squeezeAtRunTime(const SymbolicValue& x, const SymbolicValue& axes, int64_t rank) {
  const SymbolicValue all = iota(x.emitter().ints({x.rank()}));
  const SymbolicValue named =
      anyOf(equal(unsqueeze(all, {1}), modulo(axes, x.rank())), x.emitter().ints({1}), false);
  const SymbolicValue kept = emit("NonZero", {negation(both(named, equal(shapeOf(x), 1)))});
  return reshape(x, gather(shapeOf(x), reshape(kept, Sizes{rank})));
}

// `x` has open sizes, and no size that is known to be 1.
SymbolicValue squeezeOpenAxes(const NodeContext& context, const SymbolicValue& x) {
  if (context.ranks != Ranks::kFixed) {
    context.ranks = Ranks::kVarying;
    return context.emitter.written(
        {x}, [](graph::Builder& build, auto inputs) { return build.op("Squeeze", {inputs[0]}); },
        {.type = x.type()});
  }
  context.warn(
      "it names no axes, and the model goes on as if none of its open sizes were 1. A run where "
      "one is fails; to allow that, name the axes in squeeze() and export again");
  const SymbolicValue sizes = emit("Shape", {x});
  context.emitter.setPrefix(context.op.layer() + context.op.name + "/no_open_size_may_be_1/");
  return context.emitter.sized(reshape(x, sizes + asInt64(equal(sizes, 1))), x.shape());
}

// Paddle passes over a named axis whose size is not 1. If that size is open, it declares the result
// without the axis, and ONNX's Squeeze fails on a run where that is untrue.
SymbolicValues squeezeAxes(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  if (x.rank() == 0) return {x};
  const std::optional<Ints> given = context.vector(1).ints();
  if (!given) return {squeezeAtRunTime(x, context.vector(1), context.op.resultType().rank())};
  const Shape& declared = context.op.operandType(0).shape;
  Ints axes;
  bool open = false;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t size =
        x.size(axis) < 0 && axis < std::ssize(declared) ? declared[axis] : x.size(axis);
    const bool named = std::ranges::any_of(*given, [&](int64_t a) { return x.axis(a) == axis; });
    if (given->empty() ? size == 1 : named && (size == 1 || size < 0)) axes.push_back(axis);
    open |= given->empty() && size < 0;
  }
  return {open ? squeezeOpenAxes(context, squeeze(x, axes)) : squeeze(x, axes)};
}

// Each axis counts in the rank that those before it have left.
SymbolicValues unsqueezeAxes(const NodeContext& context) {
  SymbolicValue x = context.tensor();
  const SymbolicValue given = context.vector(1);
  const int64_t count = lengthOf(given);
  if (const std::optional<Ints> known = given.ints()) {
    Ints axes;
    for (const int64_t wanted : *known) {
      const int64_t axis = wrapAxis(wanted, x.rank() + std::ssize(axes) + 1);
      for (int64_t& earlier : axes) earlier += earlier >= axis ? 1 : 0;
      axes.push_back(axis);
    }
    std::ranges::sort(axes);
    return {unsqueeze(x, axes)};
  }
  for (int64_t i = 0; i < count; ++i) {
    x = context.emitter.sized(emit("Unsqueeze", {x, element(given, i)}),
                              Shape(x.rank() + 1, kDynamic));
  }
  return {x};
}

SymbolicValues concatenate(const NodeContext& context) {
  const SymbolicValues& parts = context.list();
  const SymbolicValue axis = context.vector(1);
  if (const auto known = axis.integer()) {
    // Paddle passes over an empty part, whatever its other sizes.
    SymbolicValues filled = parts;
    std::erase_if(
        filled, [](const SymbolicValue& part) { return std::ranges::count(part.shape(), 0) > 0; });
    return {concat(filled.empty() ? parts : filled, *known)};
  }
  const AroundAxis around(parts[0], axis);
  SymbolicValues flat;
  for (const SymbolicValue& part : parts) flat.push_back(around.flatten(part));
  const SymbolicValue joined = concat(flat, 1);
  return {context.emitter.sized(around.restore(joined, dim(joined, 1)),
                                Shape(parts[0].rank(), kDynamic))};
}

// A size of -1 keeps that of the tensor, as 1 does in ONNX.
SymbolicValue expanded(const SymbolicValue& x, const SymbolicValue& shape) {
  const std::optional<SymbolicValues> elements = shape.elements();
  if (!elements) return expand(x, emit("Abs", {shape}));
  Sizes sizes;
  for (const SymbolicValue& size : *elements) {
    sizes.emplace_back(size.info().size < 0 ? size : maximum(size, 0 - size));
  }
  return expand(x, join(x.emitter(), sizes));
}

SymbolicValues expandAs(const NodeContext& context) {
  const SymbolicValue shape = context.has(1)
                                  ? shapeOf(context.tensor(1))
                                  : context.emitter.ints(context.op.ints("target_shape"));
  return {expanded(context.tensor(), shape)};
}

SymbolicValues tile(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const SymbolicValue repeats = context.vector(1);
  const int64_t rank = std::max(x.rank(), lengthOf(repeats));
  if (rank == 0) return {x};
  const auto padded = [&](const SymbolicValue& sizes) {
    return join(context.emitter, {context.emitter.ints(Ints(rank - lengthOf(sizes), 1)), sizes});
  };
  const SymbolicValue raised = reshape(x, padded(shapeOf(x)));
  Shape shape(rank, kDynamic);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const SymbolicValue size = dim(raised, axis) * element(padded(repeats), axis);
    shape[axis] = size.asSize();
  }
  return {context.emitter.sized(emit("Tile", {raised, padded(repeats)}), shape)};
}

SymbolicValues meshgrid(const NodeContext& context) {
  Sizes sizes;
  for (const SymbolicValue& line : context.list()) sizes.emplace_back(dim(asVector(line), 0));
  SymbolicValues grids;
  for (const SymbolicValue& line : context.list()) {
    grids.push_back(expand(alongAxis(line, std::ssize(grids), std::ssize(sizes)),
                           join(context.emitter, sizes)));
  }
  return {context.emitter.list(grids)};
}

SymbolicValue shuffled(const SymbolicValue& x, int64_t groups) {
  const SymbolicValue parted =
      reshape(x, {dim(x, 0), groups, dim(x, 1) / groups, dim(x, 2), dim(x, 3)});
  return reshape(transpose(parted, {0, 2, 1, 3, 4}), shapeOf(x));
}

SymbolicValues shuffleChannels(const NodeContext& context) {
  return {channelsFirst(
      context.tensor(), context.op.text("data_format"),
      [&](const SymbolicValue& x) { return shuffled(x, context.count("groups", 1)); })};
}

SymbolicValues shufflePixels(const NodeContext& context) {
  return {
      channelsFirst(context.tensor(), context.op.text("data_format"), [&](const SymbolicValue& x) {
        return emit("DepthToSpace", {x},
                    {{"blocksize", context.count("upscale_factor", 1)}, {"mode", "CRD"}});
      })};
}

SymbolicValues unshufflePixels(const NodeContext& context) {
  const int64_t factor = context.count("downscale_factor", 1);
  return {
      channelsFirst(context.tensor(), context.op.text("data_format"), [&](const SymbolicValue& x) {
        const SymbolicValue height = dim(x, 2) / factor;
        const SymbolicValue width = dim(x, 3) / factor;
        const SymbolicValue blocks = reshape(x, {dims(x, 0, 2), height, factor, width, factor});
        return reshape(transpose(blocks, {0, 1, 3, 5, 2, 4}),
                       {dim(x, 0), dim(x, 1) * factor * factor, height, width});
      })};
}

// Each window becomes a column.
SymbolicValues unfold(const NodeContext& context) {
  const Ints taps = context.counts("kernel_sizes", 2, 1, 1);
  const Ints pads = context.counts("paddings", 4, 0, 0);
  SymbolicValue x =
      pad(context.tensor(), context.emitter.ints({0, 0, pads[0], pads[1], 0, 0, pads[2], pads[3]}),
          like(context.tensor(), 0));
  for (const int64_t i : {1, 0}) {
    const int64_t dilation = context.counts("dilations", 2, 1, 1)[i];
    const int64_t stride = context.counts("strides", 2, 1, 1)[i];
    const SymbolicValue count = (dim(x, 2 + i) - (taps[i] - 1) * dilation - 1) / stride + 1;
    const SymbolicValue offsets = iota(context.emitter.ints({taps[i]})) * dilation;
    x = gather(x, unsqueeze(offsets, {1}) + iota(count) * stride, 2 + i);
  }
  return {reshape(transpose(x, {0, 1, 2, 4, 3, 5}),
                  {dim(x, 0), dim(x, 1) * taps[0] * taps[1], dim(x, 3) * dim(x, 5)})};
}

SymbolicValues repeatEach(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const int64_t axis = context.op.integer("axis", 0);
  const int64_t times = context.count("repeats", 1);
  return {gather(x, iota(dim(x, axis) * times) / times, axis)};
}

SymbolicValues repeatByCounts(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const int64_t axis = context.op.integer("axis", 0);
  const SymbolicValue counts = expand(context.vector(1), dim(x, axis));
  return {gather(x, imagesOfRows(counts, reduce("ReduceSum", counts, Ints{0}, true)), axis)};
}

}  // namespace

void addShapes(Converters& table) {
  table.beginFamily("Shapes and layout");
  for (const char* name : {"shape", "shape64"}) {
    table.add(name, {"Shape, or a constant", [](const NodeContext& context) {
                       return SymbolicValues{shapeOf(context.tensor())};
                     }});
  }
  table.add("numel", {"Shape, Mul", [](const NodeContext& context) {
                        return SymbolicValues{asScalar(product(shapeOf(context.tensor())))};
                      }});
  table.addWithView("reshape",
                    {"Reshape", [](const NodeContext& context) {
                       return SymbolicValues{reshapeCopying(context.tensor(), context.vector(1))};
                     }});
  table.addWithView("flatten", {"Reshape", flatten});
  table.addWithView("squeeze", {"Squeeze", squeezeAxes});
  table.addWithView("unsqueeze", {"Unsqueeze", unsqueezeAxes});
  table.add("transpose",
            {"Transpose", [](const NodeContext& context) {
               return SymbolicValues{transpose(context.tensor(), context.op.ints("perm"))};
             }});
  table.add("concat", {"Concat", concatenate});
  table.add("stack", {"Unsqueeze, Concat", [](const NodeContext& context) {
                        return SymbolicValues{stack(context.list(), context.op.integer("axis", 0))};
                      }});
  table.add("expand", {"Expand", [](const NodeContext& context) {
                         return SymbolicValues{expanded(context.tensor(), context.vector(1))};
                       }});
  table.add("expand_as", {"Expand", expandAs});
  table.add("tile", {"Tile", tile});
  table.add("repeat_interleave", {"Range, Div, Gather", repeatEach});
  table.add("repeat_interleave_with_tensor_index", {"CumSum, Gather", repeatByCounts});
  table.add("pixel_unshuffle", {"Reshape, Transpose", unshufflePixels});
  table.add("unfold", {"Pad, Gather, Reshape", unfold});
  table.add("meshgrid", {"Expand", meshgrid});
  table.add("shuffle_channel",
            {"Reshape, Transpose", [](const NodeContext& context) {
               return SymbolicValues{shuffled(context.tensor(), context.count("group", 1))};
             }});
  table.add("channel_shuffle", {"Reshape, Transpose", shuffleChannels});
  table.add("pixel_shuffle", {"DepthToSpace", shufflePixels});
}

}  // namespace graft::paddle
