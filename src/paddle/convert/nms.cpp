// multiclass_nms3. Its rows are a class, a score and a box, in the order of image and class.
#include <limits>

#include "paddle/convert/converter.h"
#include "passes/substitute/exact_nms.h"

namespace graft::paddle {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

// `rest` in the shape of `pattern`, but for `values` at `places`.
SymbolicValue marked(const SymbolicValue& pattern, const SymbolicValue& places,
                     const SymbolicValue& values, int64_t axis, double rest) {
  return emit("ScatterElements", {expand(like(values, rest), shapeOf(pattern)), places, values},
              {{"axis", axis}});
}

// Boxes are [groups, candidates, 4] and scores [groups, classes, candidates]. A selection has a row
// of those three indices for each box that stays.
class Suppression {
 public:
  explicit Suppression(const NodeContext& context)
      : emitter_(context.emitter),
        perClass_(context.op.integer("nms_top_k", -1)),
        perImage_(context.op.integer("keep_top_k", -1)),
        rule_{.scoreThreshold = context.real("score_threshold", 0),
              .iouThreshold = context.real("nms_threshold", 0.3),
              .eta = context.real("nms_eta", 1),
              .margin = context.op.flag("normalized", true) ? 0.0F : 1.0F,
              .nanSuppresses = true} {}

  // No class can give an image more than it keeps.
  SymbolicValue select(const SymbolicValue& boxes, const SymbolicValue& scores) const {
    const SymbolicValue maximum = perImage_ >= 0 ? emitter_.ints({perImage_}) : candidates(scores);
    const auto write = [&](graph::Builder& build, std::span<graph::Value* const> inputs) {
      return passes::addExactNms(build, inputs[0], inputs[1], inputs[2], rule_);
    };
    return emitter_.written({boxes, limited(scores), maximum}, write,
                            {.type = ElementType::kInt64, .shape = Shape{kDynamic, 3}});
  }

  /// The rows that are among the best of their image, in their order.
  SymbolicValue bestOfEach(const SymbolicValue& selection, const SymbolicValue& images,
                           const SymbolicValue& scores, const SymbolicValue& batch) const {
    if (perImage_ < 0) return selection;
    const SymbolicValue own = equal(unsqueeze(iota(batch), {1}), images);
    // With spare columns, the count to take is a constant.
    const SymbolicValue table = pad(where(own, scores, kNever),
                                    emitter_.ints({0, 0, 0, perImage_ + 1}), like(scores, kNever));
    const Top top = topK(table, emitter_.ints({perImage_}), 1);
    const SymbolicValue marks = marked(table, top.indices, asFloat(less(kNever, top.values)), 1, 0);
    return gather(selection, asVector(emit("NonZero", {reduce("ReduceSum", marks, Ints{0})})));
  }

 private:
  SymbolicValue candidates(const SymbolicValue& scores) const {
    return perClass_ < 0 ? dim(scores, 2) : minimum(dim(scores, 2), perClass_);
  }

  // Sorting takes longer than NMS itself, and few images have that many candidates.
  SymbolicValue limited(const SymbolicValue& scores) const {
    if (perClass_ < 0 || (scores.size(2) >= 0 && scores.size(2) <= perClass_)) return scores;
    const SymbolicValue counts =
        reduce("ReduceSum", asFloat(less(rule_.scoreThreshold, scores)), Ints{2});
    const auto cut = [&] {
      const Top top = topK(scores, candidates(scores), 2);
      return SymbolicValues{marked(scores, top.indices, top.values, 2, kNever)};
    };
    const SymbolicValue crowded = anyOf(less(perClass_, counts), emitter_.ints({}), false);
    return emitter_.sized(
        emitter_.branch(crowded, 1, cut, [&] { return SymbolicValues{scores}; })[0],
        scores.shape());
  }

  Emitter& emitter_;
  int64_t perClass_;
  int64_t perImage_;
  passes::NmsRule rule_;
};

SymbolicValue withoutBackground(const NodeContext& context, const SymbolicValue& scores) {
  const int64_t background = context.op.integer("background_label", 0);
  if (background < 0) return scores;
  return where(alongAxis(equal(iota(dim(scores, 1)), background), 1, scores.rank()), kNever,
               scores);
}

struct Found {
  SymbolicValue images, labels, scores, boxes, indices;

  SymbolicValues results(const SymbolicValue& batch) const {
    const auto column = [&](const SymbolicValue& symbol) {
      return unsqueeze(cast(symbol, scores.type()), {1});
    };
    const SymbolicValue counts =
        reduce("ReduceSum", asFloat(equal(unsqueeze(iota(batch), {1}), images)), Ints{1});
    return {concat({column(labels), column(scores), boxes}, 1), unsqueeze(indices, {1}), counts};
  }
};

// Boxes are [images, candidates, 4], and scores [images, classes, candidates].
SymbolicValues sharedBoxes(const NodeContext& context) {
  const SymbolicValue& boxes = context.tensor(0);
  const SymbolicValue& scores = context.tensor(1);
  const SymbolicValue batch = dim(scores, 0);
  const Suppression nms(context);
  const auto find = [&](const SymbolicValue& selection) -> Found {
    const SymbolicValue images = pick(selection, 1, 0);
    const SymbolicValue indices = images * dim(boxes, 1) + pick(selection, 1, 2);
    return {images, pick(selection, 1, 1), emit("GatherND", {scores, selection}),
            gather(reshape(boxes, {-1, 4}), indices), indices};
  };
  const SymbolicValue selection =
      nms.select(asFloat(boxes), asFloat(withoutBackground(context, scores)));
  const Found all = find(selection);
  return find(nms.bestOfEach(selection, all.images, all.scores, batch)).results(batch);
}

// Boxes are [rows, classes, 4] and scores [rows, classes], for the rows of all images. Each class
// of each image is a group, and its boxes come out in the order of the rows.
SymbolicValues boxesByClass(const NodeContext& context) {
  const SymbolicValue& boxes = context.tensor(0);
  const SymbolicValue& scores = context.tensor(1);
  const SymbolicValue batch = dim(context.tensor(2), 0);
  const SymbolicValue rows = dim(scores, 0);
  const SymbolicValue classes = dim(scores, 1);
  const SymbolicValue own =
      equal(unsqueeze(iota(batch), {1, 2}), imagesOfRows(context.tensor(2), rows));
  const SymbolicValue table =
      where(own, transpose(asFloat(withoutBackground(context, scores)), {1, 0}), kNever);
  const SymbolicValue spread =
      expand(transpose(asFloat(boxes), {1, 0, 2}), join(context.emitter, {batch, 1, 1, 1}));
  const Suppression nms(context);
  const SymbolicValue selection = nms.select(reshape(spread, {batch * classes, rows, 4}),
                                             reshape(table, {batch * classes, 1, rows}));

  const auto find = [&](const SymbolicValue& keys) -> Found {
    const SymbolicValue groups = keys / rows;
    const SymbolicValue indices = modulo(keys, rows) * classes + modulo(groups, classes);
    return {groups / classes, modulo(groups, classes),
            gather(reshape(scores, {rows * classes}), indices),
            gather(reshape(boxes, {rows * classes, 4}), indices), indices};
  };
  const SymbolicValue chosen = pick(selection, 1, 0) * rows + pick(selection, 1, 2);
  const SymbolicValue keys = topK(chosen, dim(chosen, 0), 0, /*largest=*/false).values;
  const Found all = find(keys);
  return find(nms.bestOfEach(keys, all.images, all.scores, batch)).results(batch);
}

Refusal checkNms(const Op& op) {
  const Shape& boxes = op.operandType(0).shape;
  const int64_t rank = op.operandType(1).rank();
  if (boxes.size() != 3 || (rank != 2 && rank != 3)) {
    return "its boxes need 3 axes, and its scores 2 or 3";
  }
  if (boxes[2] > 4) return "its boxes are polygons";
  if (op.operandType(1).element == ElementType::kDouble) {
    return "ONNX has NMS only for float32; cast its inputs to that before the export";
  }
  if (rank == 2 && !op.has(2)) {
    return "without 'rois_num' the images of its rows are in a LoD, which ONNX lacks";
  }
  return op.integer("keep_top_k", -1) < INT32_MAX ? "" : "its 'keep_top_k' is too large";
}

}  // namespace

void addNms(Converters& table) {
  table.beginFamily("Detection");
  table.add("multiclass_nms3", {"NonMaxSuppression, TopK; a Loop for an adaptive threshold, and on "
                                "a run with degenerate boxes",
                                [](const NodeContext& context) {
                                  return context.tensor(1).rank() == 3 ? sharedBoxes(context)
                                                                       : boxesByClass(context);
                                },
                                checkNms, "Polygons; float64; 2-D scores without `rois_num`"});
}

}  // namespace graft::paddle
