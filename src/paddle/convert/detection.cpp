// Anchors, box decoding and RoI pooling.
#include <cmath>

#include "paddle/convert/converter.h"
#include "paddle/emit/evaluate.h"

namespace graft::paddle {
namespace {

constexpr int64_t kBoxChannels = 5;  // x, y, width, height, objectness

// x and y of each cell, as [height, width, 2].
Term cellsOf(const Term& x) {
  const Term plane = dims(x, 2, 4);
  const Terms lines = {expand(iota(dim(x, 3)), plane),
                       expand(unsqueeze(iota(dim(x, 2)), {1}), plane)};
  return cast(stack(lines, -1), x.type());
}

Terms generateAnchors(const Site& site) {
  const Term& x = site.tensor();
  const std::vector<double> stride = site.op.reals("stride");
  std::vector<double> reaches;
  for (const double ratio : site.op.reals("aspect_ratios")) {
    const double width = std::round(std::sqrt(static_cast<float>(stride[0] * stride[1] / ratio)));
    const double height = std::round(static_cast<float>(width * ratio));
    for (const double size : site.op.reals("anchor_sizes")) {
      const double across = (size / stride[0] * width - 1) / 2;
      const double down = (size / stride[1] * height - 1) / 2;
      reaches.insert(reaches.end(), {-across, -down, across, down});
    }
  }
  const Term strides = listed(site, "stride", {2}, x.type());
  const Term centres =
      unsqueeze(cellsOf(x) * strides + (strides - 1) * site.op.real("offset", 0.5), {2});
  const Term anchors =
      concat({centres, centres}, -1) +
      site.emitter.constant(tensorOf(x.type(), {std::ssize(reaches) / 4, 4}, reaches));
  return {anchors, expand(listed(site, "variances", {4}, x.type()), shapeOf(anchors))};
}

Refusal checkAnchors(const Op& op) {
  constexpr size_t kMostAnchors = 1 << 16;
  const size_t count = op.reals("aspect_ratios").size() * op.reals("anchor_sizes").size();
  if (count == 0 || count > kMostAnchors) return fmt::format("it has {} anchors", count);
  return op.reals("stride").size() == 2 ? "" : "it has not 2 strides";
}

// As [batch, anchors, height, width, channels].
Term byAnchor(const Term& x, int64_t anchors, int64_t channels) {
  return moveAxis(reshape(x, {dim(x, 0), anchors, channels, dims(x, 2, 4)}), 2, -1);
}

// With `iou_aware`, a channel for each anchor comes before all others. A box of too little
// confidence is all zeros, and so are its scores.
Terms decodeYolo(const Site& site) {
  const Term& x = site.tensor();
  const int64_t anchors = std::ssize(site.op.ints("anchors")) / 2;
  const int64_t classes = site.count("class_num", 1);
  const bool aware = site.op.flag("iou_aware");
  const Term head =
      byAnchor(aware ? slice(x, 1, anchors, dim(x, 1)) : x, anchors, kBoxChannels + classes);
  Term confidence = sigmoid(slice(head, -1, 4, kBoxChannels));
  if (aware) {
    const double share = site.op.real("iou_aware_factor", 0.5);
    confidence = binary("Pow", confidence, 1 - share) *
                 binary("Pow", sigmoid(byAnchor(slice(x, 1, 0, anchors), anchors, 1)), share);
  }
  const Term picture =
      unsqueeze(cast(gather(site.tensor(1), site.emitter.ints({1, 0}), 1), x.type()), {1, 2, 3});
  const Term grid = cast(join(site.emitter, {dim(x, 3), dim(x, 2)}), x.type());
  const double stretch = site.op.real("scale_x_y", 1);
  const Term centre =
      (cellsOf(x) + sigmoid(slice(head, -1, 0, 2)) * stretch - (stretch - 1) / 2) * picture / grid;
  const Term half = emit("Exp", {slice(head, -1, 2, 4)}) *
                    listed(site, "anchors", {anchors, 1, 1, 2}, x.type()) * picture /
                    (grid * (2 * site.count("downsample_ratio", 32)));
  const Term boxes = site.op.flag("clip_bbox", true)
                         ? concat({most(centre - half, 0), least(centre + half, picture - 1)}, -1)
                         : concat({centre - half, centre + half}, -1);
  const Term scores = sigmoid(slice(head, -1, kBoxChannels, kBoxChannels + classes)) * confidence;
  const Term weak = less(confidence, site.op.real("conf_thresh", 0.01));
  return {reshapeCopying(where(weak, 0, boxes), site.emitter.ints({0, -1, 4})),
          reshapeCopying(where(weak, 0, scores), site.emitter.ints({0, -1, classes}))};
}

Terms activateYolo(const Site& site) {
  const Term& x = site.tensor();
  const Term place = modulo(iota(dim(x, 1)), kBoxChannels + site.count("class_num", 1));
  return {where(alongAxis(equal(place / 2, 1), 1, x.rank()), emit("Exp", {x}), sigmoid(x))};
}

Refusal checkYolo(const Op& op) {
  const size_t sides = op.ints("anchors").size();
  return sides > 0 && sides % 2 == 0 ? "" : "its anchors are not pairs of a width and a height";
}

Terms alignRegions(const Site& site) {
  const Term& boxes = site.tensor(1);
  const Term count = dim(boxes, 0);
  const Term images =
      site.has(2) ? imagesOfRows(site.tensor(2), count) : expand(like(count, 0), count);
  return {emit("RoiAlign", {site.tensor(), boxes, images},
               {{"output_height", site.count("pooled_height", 1)},
                {"output_width", site.count("pooled_width", 1)},
                {"spatial_scale", site.real("spatial_scale", 1)},
                {"sampling_ratio", std::max<int64_t>(site.op.integer("sampling_ratio", 0), 0)},
                {"coordinate_transformation_mode",
                 site.op.flag("aligned") ? "half_pixel" : "output_half_pixel"}})};
}

Refusal checkRegions(const Op& op) {
  const Shape& shape = op.operandType(0).shape;
  if (op.has(2) || (!shape.empty() && shape[0] == 1)) return {};
  return "without 'boxes_num' the images of its boxes are in a LoD, which ONNX lacks";
}

}  // namespace

// TensorRT has running sums of floats only.
Term imagesOfRows(const Term& counts, const Term& rows) {
  const Term ends = asInt64(emit("CumSum", {asFloat(counts), asScalar(like(rows, 0))}));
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
