// The region proposals of Faster and Mask R-CNN, and their levels in a feature pyramid.
#include <cmath>
#include <limits>

#include "graph/builder.h"
#include "paddle/convert/converter.h"
#include "passes/substitute/exact_nms.h"

namespace graft::paddle {
namespace {

// Within the picture, whose `sides` are its width and height.
SymbolicValue decodeProposals(const SymbolicValue& anchors, const SymbolicValue& offsets,
                              const SymbolicValue& sides, double margin) {
  const double largestGrowth = std::log(1000.0 / 16);
  const SymbolicValue sizes = slice(anchors, -1, 2, 4) - slice(anchors, -1, 0, 2) + margin;
  const SymbolicValue centres =
      slice(offsets, -1, 0, 2) * sizes + (slice(anchors, -1, 0, 2) + sizes * 0.5);
  const SymbolicValue halves =
      emit("Exp", {minimum(slice(offsets, -1, 2, 4), largestGrowth)}) * sizes / 2;
  const SymbolicValue boxes = concat({centres - halves, centres + halves - margin}, -1);
  return maximum(minimum(boxes, concat({sides, sides}, -1) - margin), 0);
}

SymbolicValue countsOfImages(const SymbolicValue& images, const SymbolicValue& batch) {
  return reduce("ReduceSum", asFloat(equal(unsqueeze(iota(batch), {1}), images)), Ints{1});
}

SymbolicValues propose(const NodeContext& context) {
  Emitter& emitter = context.emitter;
  const SymbolicValue batch = dim(context.tensor(0), 0);
  const SymbolicValue all = product(dims(context.tensor(0), 1, 4));
  const double margin = context.op.flag("pixel_offset", true) ? 1 : 0;
  const auto limited = [&](const SymbolicValue& count, std::string_view key) {
    return context.op.integer(key, 0) <= 0 ? count : minimum(count, context.op.integer(key, 0));
  };
  const SymbolicValue count = limited(all, "pre_nms_top_n");
  const Top best = topK(reshape(moveAxis(context.tensor(0), 1, -1), {batch, all}), count, 1);
  const auto chosen = [&](size_t i) {
    return gather(reshape(context.tensor(i), {all, 4}), best.indices);
  };
  const SymbolicValue offsets =
      gather(reshape(moveAxis(context.tensor(1), 1, -1), {batch * all, 4}),
             best.indices + unsqueeze(iota(batch) * all, {1}));
  const SymbolicValue sides = unsqueeze(gather(context.tensor(2), emitter.ints({1, 0}), 1), {1});
  SymbolicValue boxes = decodeProposals(chosen(3), offsets * chosen(4), sides, margin);

  // An image without a box that is large enough gets one of zeros.
  const SymbolicValue sizes = slice(boxes, -1, 2, 4) - slice(boxes, -1, 0, 2) + margin;
  const SymbolicValue isSmall =
      less(reduce("ReduceMin", sizes, Ints{2}), std::max(context.real("min_size", 0), 1.0F));
  const SymbolicValue isFiller =
      both(negation(anyOf(negation(isSmall), emitter.ints({1}), true)), equal(iota(count), 0));
  boxes = where(unsqueeze(isFiller, {2}), 0, boxes);
  const SymbolicValue scores = where(isFiller, 0, where(isSmall, -INFINITY, best.values));

  const passes::NmsRule rule{.scoreThreshold = std::numeric_limits<float>::lowest(),
                             .iouThreshold = context.real("nms_thresh", 0.5),
                             .eta = context.real("eta", 1),
                             .margin = static_cast<float>(margin),
                             .nanSuppresses = true};
  const auto write = [&](graph::Builder& build, std::span<graph::Value* const> inputs) {
    return passes::addExactNms(build, inputs[0], inputs[1], inputs[2], rule);
  };
  const SymbolicValue selection =
      emitter.written({boxes, unsqueeze(scores, {1}), limited(count, "post_nms_top_n")}, write,
                      {.type = ElementType::kInt64, .shape = Shape{kDynamic, 3}});
  const SymbolicValue images = pick(selection, 1, 0);
  const SymbolicValue rows = images * count + pick(selection, 1, 2);
  return {gather(reshape(boxes, {batch * count, 4}), rows),
          gather(reshape(scores, {batch * count, 1}), rows),
          cast(countsOfImages(images, batch), ElementType::kInt32)};
}

Refusal checkProposals(const Op& op) {
  if (op.operandType(0).element != ElementType::kFloat) return "ONNX has NMS only for float32";
  return op.real("nms_thresh", 0.5) > 0 ? "" : "its 'nms_thresh' is not above 0";
}

// The boxes of each level keep their order. The last result leads back from their concatenation.
SymbolicValues distribute(const NodeContext& context) {
  Emitter& emitter = context.emitter;
  const SymbolicValue& boxes = context.tensor();
  const SymbolicValue count = dim(boxes, 0);
  const int64_t first = context.count("min_level", 2);
  const int64_t last = context.count("max_level", 5);
  if (last - first + 1 != std::ssize(context.op.resultType().items)) {
    throw badInput("its levels do not match its results");
  }
  const SymbolicValue sizes =
      emit("Sqrt", {asVector(areasOf(boxes, context.op.flag("pixel_offset", true) ? 1 : 0))});
  const SymbolicValue ratios = sizes / context.count("refer_scale", 224);
  const SymbolicValue images = imagesOfRows(context.tensor(1), count);
  // A level begins where the logarithm of the ratio reaches it.
  SymbolicValue levels = expand(like(count, first), count);
  for (int64_t level = first + 1; level <= last; ++level) {
    const double start = std::exp2(static_cast<double>(level - context.count("refer_level", 4)));
    levels = levels + asInt64(binary("LessOrEqual", start, ratios + 1e-6));
  }
  SymbolicValues rois, counts, order;
  for (int64_t level = first; level <= last; ++level) {
    order.push_back(
        pick(emitter.sized(emit("NonZero", {equal(levels, level)}), {1, kDynamic}), 0, 0));
    rois.push_back(gather(boxes, order.back()));
    counts.push_back(countsOfImages(gather(images, order.back()), dim(context.tensor(1), 0)));
  }
  const SymbolicValue back = emit("ScatterElements", {iota(count), concat(order, 0), iota(count)});
  return {emitter.list(rois), emitter.list(counts), unsqueeze(back, {1})};
}

Refusal checkLevels(const Op& op) {
  return op.has(1) ? ""
                   : "without 'rois_num' the images of its boxes are in a LoD, which ONNX lacks";
}

}  // namespace

void addProposals(Converters& table) {
  table.beginFamily("Detection");
  table
      .add("generate_proposals",
           {"TopK, arithmetic, NonMaxSuppression", propose, checkProposals, "float64"})
      .ownType = true;
  table.add("distribute_fpn_proposals",
            {"NonZero, Gather", distribute, checkLevels, "A batch without `rois_num`"});
}

}  // namespace graft::paddle
