// Matrix NMS, as in PP-YOLO: a box's score decays by its overlap with better ones. Its rows are a
// class, a score and a box, in the order of image and score.
#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

// Of each box with each, as [..., count, count].
SymbolicValue pairwiseIou(const SymbolicValue& boxes, double margin) {
  const SymbolicValue rows = unsqueeze(boxes, {-2});
  const SymbolicValue columns = unsqueeze(boxes, {-3});
  const auto overlap = [&](int64_t axis) {
    return minimum(pick(rows, -1, axis + 2), pick(columns, -1, axis + 2)) -
           maximum(pick(rows, -1, axis), pick(columns, -1, axis));
  };
  const SymbolicValue width = overlap(0);
  const SymbolicValue height = overlap(1);
  const SymbolicValue shared = (width + margin) * (height + margin);
  const SymbolicValue areas = areasOf(boxes, margin);
  return where(less(minimum(width, height), 0), 0,
               shared / (areas + moveAxis(areas, -1, -2) - shared));
}

// For boxes in the order of their scores: the factor of each.
SymbolicValue decayOf(const NodeContext& context, const SymbolicValue& boxes) {
  const SymbolicValue places = iota(dim(boxes, -2));
  const SymbolicValue isBetter = less(places, unsqueeze(places, {1}));
  const SymbolicValue ious = pairwiseIou(boxes, context.op.flag("normalized", true) ? 0 : 1);
  const auto numbers = [&](const SymbolicValue& x, double otherwise) {
    return where(both(isBetter, negation(emit("IsNaN", {x}))), x, otherwise);
  };
  const SymbolicValue largest = unsqueeze(reduce("ReduceMax", numbers(ious, 0), Ints{-1}), {-2});
  const SymbolicValue decay =
      context.op.flag("use_gaussian")
          ? emit("Exp", {(largest * largest - ious * ious) * context.op.real("gaussian_sigma", 2)})
          : (1 - ious) / (1 - largest);
  return minimum(reduce("ReduceMin", numbers(decay, 1), Ints{-1}), 1);
}

// Boxes are [images, candidates, 4], and scores [images, classes, candidates]. Each class takes as
// many candidates as the fullest one has.
SymbolicValues decayScores(const NodeContext& context) {
  Emitter& emitter = context.emitter;
  const SymbolicValue& boxes = context.tensor(0);
  const SymbolicValue& scores = context.tensor(1);
  const SymbolicValue images = dim(scores, 0);
  const SymbolicValue isObject = alongAxis(
      negation(equal(iota(dim(scores, 1)), context.op.integer("background_label", 0))), 1, 3);
  const auto isCandidate = [&](const SymbolicValue& x) {
    return both(isObject, less(context.real("score_threshold", 0), x));
  };
  const auto limited = [&](const SymbolicValue& count, std::string_view key) {
    return context.op.integer(key, -1) < 0 ? count : minimum(count, context.op.integer(key, -1));
  };
  const SymbolicValue counts = reduce("ReduceSum", asFloat(isCandidate(scores)), Ints{2});
  const SymbolicValue fullest = asVector(asInt64(reduce("ReduceMax", counts, Ints{})));
  const SymbolicValue each = maximum(limited(fullest, "nms_top_k"), 1);
  const Top best = topK(scores, each, 2);
  const SymbolicValue table = reshape(boxes, {images * dim(boxes, 1), 4});
  const SymbolicValue rows = best.indices + alongAxis(iota(images) * dim(boxes, 1), 0, 3);
  const SymbolicValue decayed = best.values * decayOf(context, gather(table, rows));
  const SymbolicValue stays =
      both(isCandidate(best.values), less(context.real("post_threshold", 0), decayed));

  const SymbolicValue all = dim(scores, 1) * each;
  const Top kept =
      topK(reshape(where(stays, decayed, -INFINITY), {images, all}), limited(all, "keep_top_k"), 1);
  const SymbolicValue isKept = less(-INFINITY, kept.values);
  const SymbolicValue places =
      pick(emitter.sized(emit("NonZero", {asVector(isKept)}), {1, kDynamic}), 0, 0);
  const auto column = [&](const SymbolicValue& x) {
    return unsqueeze(gather(asVector(x), places), {1});
  };
  const SymbolicValue indices =
      column(emit("GatherElements", {reshape(rows, {images, all}), kept.indices}, {{"axis", 1}}));
  return {concat({cast(column(kept.indices / each), scores.type()), column(kept.values),
                  gather(table, asVector(indices))},
                 1),
          indices, reduce("ReduceSum", asFloat(isKept), Ints{1})};
}

Refusal checkMatrixNms(const Op& op) {
  const Shape& boxes = op.operandType(0).shape;
  if (boxes.size() != 3 || op.operandType(1).rank() != 3) return "its inputs need 3 axes";
  if (op.integer("nms_top_k", -1) == 0) return "it takes no candidates";
  return boxes[2] > 4 ? "its boxes are polygons" : "";
}

}  // namespace

void addMatrixNms(Converters& table) {
  table.beginFamily("Detection");
  table.add("matrix_nms", {"TopK and arithmetic", decayScores, checkMatrixNms, "Polygons"});
}

}  // namespace graft::paddle
