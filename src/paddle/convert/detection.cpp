// Anchors, box decoding and RoI pooling.
#include <cmath>

#include "paddle/convert/converter.h"
#include "paddle/emit/evaluate.h"

namespace graft::paddle {
namespace {

constexpr int64_t kBoxChannels = 5;  // x, y, width, height, objectness

SymbolicValues generateAnchors(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const std::vector<double> stride = context.op.reals("stride");
  std::vector<double> reaches;
  for (const double ratio : context.op.reals("aspect_ratios")) {
    const double width = std::round(std::sqrt(static_cast<float>(stride[0] * stride[1] / ratio)));
    const double height = std::round(static_cast<float>(width * ratio));
    for (const double size : context.op.reals("anchor_sizes")) {
      const double across = (size / stride[0] * width - 1) / 2;
      const double down = (size / stride[1] * height - 1) / 2;
      reaches.insert(reaches.end(), {-across, -down, across, down});
    }
  }
  const SymbolicValue strides = listed(context, "stride", {2}, x.type());
  const SymbolicValue centres =
      unsqueeze(cellsOf(x) * strides + (strides - 1) * context.op.real("offset", 0.5), {2});
  const SymbolicValue anchors =
      concat({centres, centres}, -1) +
      context.emitter.constant(tensorOf(x.type(), {std::ssize(reaches) / 4, 4}, reaches));
  return {anchors, expand(listed(context, "variances", {4}, x.type()), shapeOf(anchors))};
}

Refusal checkAnchors(const Op& op) {
  constexpr size_t kMaxAnchors = 1 << 16;
  const size_t count = op.reals("aspect_ratios").size() * op.reals("anchor_sizes").size();
  if (count == 0 || count > kMaxAnchors) return fmt::format("it has {} anchors", count);
  return op.reals("stride").size() == 2 ? "" : "it has not 2 strides";
}

// As [batch, anchors, height, width, channels].
SymbolicValue byAnchor(const SymbolicValue& x, int64_t anchors, int64_t channels) {
  return moveAxis(reshape(x, {dim(x, 0), anchors, channels, dims(x, 2, 4)}), 2, -1);
}

// With `iou_aware`, a channel for each anchor comes before all others. A box of too little
// confidence is all zeros, and so are its scores.
SymbolicValues decodeYolo(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const int64_t anchors = std::ssize(context.op.ints("anchors")) / 2;
  const int64_t classes = context.count("class_num", 1);
  const bool aware = context.op.flag("iou_aware");
  const SymbolicValue head =
      byAnchor(aware ? slice(x, 1, anchors, dim(x, 1)) : x, anchors, kBoxChannels + classes);
  SymbolicValue confidence = sigmoid(slice(head, -1, 4, kBoxChannels));
  if (aware) {
    const double share = context.op.real("iou_aware_factor", 0.5);
    confidence = binary("Pow", confidence, 1 - share) *
                 binary("Pow", sigmoid(byAnchor(slice(x, 1, 0, anchors), anchors, 1)), share);
  }
  const SymbolicValue picture = unsqueeze(
      cast(gather(context.tensor(1), context.emitter.ints({1, 0}), 1), x.type()), {1, 2, 3});
  const SymbolicValue grid = cast(join(context.emitter, {dim(x, 3), dim(x, 2)}), x.type());
  const double stretch = context.op.real("scale_x_y", 1);
  const SymbolicValue centre =
      (cellsOf(x) + sigmoid(slice(head, -1, 0, 2)) * stretch - (stretch - 1) / 2) * picture / grid;
  const SymbolicValue half = emit("Exp", {slice(head, -1, 2, 4)}) *
                             listed(context, "anchors", {anchors, 1, 1, 2}, x.type()) * picture /
                             (grid * (2 * context.count("downsample_ratio", 32)));
  const SymbolicValue boxes =
      context.op.flag("clip_bbox", true)
          ? concat({maximum(centre - half, 0), minimum(centre + half, picture - 1)}, -1)
          : concat({centre - half, centre + half}, -1);
  const SymbolicValue scores =
      sigmoid(slice(head, -1, kBoxChannels, kBoxChannels + classes)) * confidence;
  const SymbolicValue weak = less(confidence, context.op.real("conf_thresh", 0.01));
  return {reshapeCopying(where(weak, 0, boxes), context.emitter.ints({0, -1, 4})),
          reshapeCopying(where(weak, 0, scores), context.emitter.ints({0, -1, classes}))};
}

SymbolicValues activateYolo(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const SymbolicValue place = modulo(iota(dim(x, 1)), kBoxChannels + context.count("class_num", 1));
  return {where(alongAxis(equal(place / 2, 1), 1, x.rank()), emit("Exp", {x}), sigmoid(x))};
}

Refusal checkYolo(const Op& op) {
  const size_t sides = op.ints("anchors").size();
  return sides > 0 && sides % 2 == 0 ? "" : "its anchors are not pairs of a width and a height";
}

SymbolicValues alignRegions(const NodeContext& context) {
  const SymbolicValue& boxes = context.tensor(1);
  const SymbolicValue count = dim(boxes, 0);
  const SymbolicValue images =
      context.has(2) ? imagesOfRows(context.tensor(2), count) : expand(like(count, 0), count);
  return {emit("RoiAlign", {context.tensor(), boxes, images},
               {{"output_height", context.count("pooled_height", 1)},
                {"output_width", context.count("pooled_width", 1)},
                {"spatial_scale", context.real("spatial_scale", 1)},
                {"sampling_ratio", std::max<int64_t>(context.op.integer("sampling_ratio", 0), 0)},
                {"coordinate_transformation_mode",
                 context.op.flag("aligned") ? "half_pixel" : "output_half_pixel"}})};
}

Refusal checkRegions(const Op& op) {
  const Shape& shape = op.operandType(0).shape;
  if (op.has(2) || (!shape.empty() && shape[0] == 1)) return {};
  return "without 'boxes_num' the images of its boxes are in a LoD, which ONNX lacks";
}

}  // namespace

SymbolicValue cellsOf(const SymbolicValue& x) {
  const SymbolicValue plane = dims(x, 2, 4);
  const SymbolicValues lines = {expand(iota(dim(x, 3)), plane),
                                expand(unsqueeze(iota(dim(x, 2)), {1}), plane)};
  return cast(stack(lines, -1), x.type());
}

SymbolicValue areasOf(const SymbolicValue& boxes, double margin) {
  const SymbolicValue sides = slice(boxes, -1, 2, 4) - slice(boxes, -1, 0, 2);
  const SymbolicValue width = slice(sides, -1, 0, 1);
  const SymbolicValue height = slice(sides, -1, 1, 2);
  return where(less(minimum(width, height), 0), 0, (width + margin) * (height + margin));
}

// TensorRT has running sums of floats only.
SymbolicValue imagesOfRows(const SymbolicValue& counts, const SymbolicValue& rows) {
  const SymbolicValue ends = asInt64(emit("CumSum", {asFloat(counts), asScalar(like(rows, 0))}));
  return asInt64(reduce("ReduceSum",
                        asFloat(binary("LessOrEqual", ends, unsqueeze(iota(rows), {1}))), Ints{1}));
}

void addDetection(Converters& table) {
  table.beginFamily("Detection");
  table.add("anchor_generator", {"Range, Add", generateAnchors, checkAnchors});
  table.add("yolo_box", {"Sigmoid, Exp and arithmetic", decodeYolo, checkYolo});
  table.add("yolo_box_head", {"Sigmoid, Exp, Where", activateYolo, checkYolo});
  table.add("roi_align", {"RoiAlign", alignRegions, checkRegions, "A batch without `boxes_num`"});
}

}  // namespace graft::paddle
