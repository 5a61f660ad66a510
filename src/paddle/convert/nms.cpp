// multiclass_nms3. Its rows are a class, a score and a box, in the order of image and class.
#include <algorithm>
#include <limits>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

// `rest` in the shape of `pattern`, but for `values` at `places`.
Term marked(const Term& pattern, const Term& places, const Term& values, int64_t axis,
            double rest) {
  return emit("ScatterElements", {expand(like(values, rest), shapeOf(pattern)), places, values},
              {{"axis", axis}});
}

// Boxes are [groups, candidates, 4] and scores [groups, classes, candidates]. A selection has a row
// of those three indices for each box that stays.
class Suppression {
 public:
  explicit Suppression(const Site& site)
      : emitter_(site.emitter),
        confidence_(site.real("score_threshold", 0)),
        overlap_(site.real("nms_threshold", 0.3)),
        eta_(site.real("nms_eta", 1)),
        margin_(site.op.flag("normalized", true) ? 0 : 1),
        perClass_(site.op.integer("nms_top_k", -1)),
        perImage_(site.op.integer("keep_top_k", -1)) {}

  Term select(const Term& boxes, const Term& scores) const {
    return eta_ < 1 && overlap_ > 0.5F ? adaptively(boxes, scores) : plainly(boxes, scores);
  }

  /// The rows that are among the best of their image, in their order.
  Term bestOfEach(const Term& selection, const Term& images, const Term& scores,
                  const Term& batch) const {
    if (perImage_ < 0) return selection;
    const Term own = equal(unsqueeze(iota(batch), {1}), images);
    // With spare columns, the count to take is a constant.
    const Term table = pad(where(own, scores, kNever), emitter_.ints({0, 0, 0, perImage_ + 1}),
                           like(scores, kNever));
    const Top top = topK(table, emitter_.ints({perImage_}), 1);
    const Term marks = marked(table, top.indices, asFloat(less(kNever, top.values)), 1, 0);
    return gather(selection, asVector(emit("NonZero", {reduce("ReduceSum", marks, Ints{0})})));
  }

 private:
  Term candidates(const Term& scores) const {
    return perClass_ < 0 ? dim(scores, 2) : least(dim(scores, 2), perClass_);
  }

  // Sorting takes longer than NMS itself, and few images have that many candidates.
  Term limited(const Term& scores) const {
    if (perClass_ < 0 || (scores.size(2) >= 0 && scores.size(2) <= perClass_)) return scores;
    const Term counts = reduce("ReduceSum", asFloat(less(confidence_, scores)), Ints{2});
    const auto cut = [&] {
      const Top top = topK(scores, candidates(scores), 2);
      return Terms{marked(scores, top.indices, top.values, 2, kNever)};
    };
    const Term crowded = anyOf(less(perClass_, counts), emitter_.ints({}), false);
    return emitter_.sized(emitter_.branch(crowded, 1, cut, [&] { return Terms{scores}; })[0],
                          scores.shape());
  }

  // No class can give an image more than it keeps.
  Term plainly(const Term& boxes, const Term& scores) const {
    const Term grown = margin_ == 0 ? boxes : boxes + asFloat(emitter_.ints({0, 0, 1, 1}));
    const Term most = perImage_ >= 0 ? emitter_.ints({perImage_}) : candidates(scores);
    const auto number = [&](float value) { return asVector(like(scores, value)); };
    return emit("NonMaxSuppression",
                {grown, limited(scores), most, number(std::clamp(overlap_, 0.0F, 1.0F)),
                 number(confidence_)});
  }

  Term overlaps(const Term& one, const Term& all) const {
    const auto low = [](const Term& box) { return slice(box, -1, 0, 2); };
    const auto high = [](const Term& box) { return slice(box, -1, 2, 4); };
    const auto area = [&](const Term& sides) {
      const Term whole = pick(sides + margin_, -1, 0) * pick(sides + margin_, -1, 1);
      return where(less(reduce("ReduceMin", sides, Ints{-1}), 0), 0, whole);
    };
    const Term common = area(least(high(one), high(all)) - most(low(one), low(all)));
    return common / (area(high(one) - low(one)) + area(high(all) - low(all)) - common);
  }

  // The threshold shrinks with each box that is kept, so the candidates go by one at a time, in all
  // classes at once.
  Term adaptively(const Term& boxes, const Term& scores) const {
    const Top top = topK(scores, candidates(scores), 2);
    const Term sorted = emit("GatherND", {boxes, unsqueeze(top.indices, {3})}, {{"batch_dims", 1}});
    const Term count = dim(top.values, 2);
    const Term always = emitter_.scalar(ElementType::kBool, 1);
    const Terms initial = {expand(emitter_.scalar(ElementType::kBool, 0), shapeOf(top.values)),
                           expand(like(scores, overlap_), join(emitter_, {dims(scores, 0, 2), 1}))};
    const auto visit = [&](const Term& place, const Terms& carried) -> Terms {
      const Term& kept = carried[0];
      const Term& limit = carried[1];
      const Term at = asVector(place);
      const Term near = both(kept, less(limit, overlaps(gather(sorted, at, 2), sorted)));
      const Term keep = both(less(confidence_, gather(top.values, at, 2)),
                             negation(anyOf(near, emitter_.ints({2}), true)));
      return {always, either(kept, both(keep, equal(iota(count), place))),
              where(both(keep, less(0.5, limit)), limit * eta_, limit)};
    };
    const Shape open(3, kDynamic);
    const Term kept = emitter_.loop(asScalar(count), always, initial, {open, open}, visit)[0];
    const Term places = transpose(emitter_.sized(emit("NonZero", {kept}), {3, kDynamic}), {1, 0});
    return concat({slice(places, 1, 0, 2), unsqueeze(emit("GatherND", {top.indices, places}), {1})},
                  1);
  }

  Emitter& emitter_;
  float confidence_;
  float overlap_;
  float eta_;
  float margin_;
  int64_t perClass_;
  int64_t perImage_;
};

Term withoutBackground(const Site& site, const Term& scores) {
  const int64_t background = site.op.integer("background_label", 0);
  if (background < 0) return scores;
  return where(alongAxis(equal(iota(dim(scores, 1)), background), 1, scores.rank()), kNever,
               scores);
}

struct Found {
  Term images, labels, scores, boxes, indices;

  Terms results(const Term& batch) const {
    const auto column = [&](const Term& term) { return unsqueeze(cast(term, scores.type()), {1}); };
    const Term counts =
        reduce("ReduceSum", asFloat(equal(unsqueeze(iota(batch), {1}), images)), Ints{1});
    return {concat({column(labels), column(scores), boxes}, 1), unsqueeze(indices, {1}), counts};
  }
};

// Boxes are [images, candidates, 4], and scores [images, classes, candidates].
Terms sharedBoxes(const Site& site) {
  const Term& boxes = site.tensor(0);
  const Term& scores = site.tensor(1);
  const Term batch = dim(scores, 0);
  const Suppression nms(site);
  const auto find = [&](const Term& selection) -> Found {
    const Term images = pick(selection, 1, 0);
    const Term indices = images * dim(boxes, 1) + pick(selection, 1, 2);
    return {images, pick(selection, 1, 1), emit("GatherND", {scores, selection}),
            gather(reshape(boxes, {-1, 4}), indices), indices};
  };
  const Term selection = nms.select(asFloat(boxes), asFloat(withoutBackground(site, scores)));
  const Found all = find(selection);
  return find(nms.bestOfEach(selection, all.images, all.scores, batch)).results(batch);
}

// Boxes are [rows, classes, 4] and scores [rows, classes], for the rows of all images. Each class
// of each image is a group, and its boxes come out in the order of the rows.
Terms boxesByClass(const Site& site) {
  const Term& boxes = site.tensor(0);
  const Term& scores = site.tensor(1);
  const Term batch = dim(site.tensor(2), 0);
  const Term rows = dim(scores, 0);
  const Term classes = dim(scores, 1);
  const Term own = equal(unsqueeze(iota(batch), {1, 2}), imagesOfRows(site.tensor(2), rows));
  const Term table =
      where(own, transpose(asFloat(withoutBackground(site, scores)), {1, 0}), kNever);
  const Term spread =
      expand(transpose(asFloat(boxes), {1, 0, 2}), join(site.emitter, {batch, 1, 1, 1}));
  const Suppression nms(site);
  const Term selection = nms.select(reshape(spread, {batch * classes, rows, 4}),
                                    reshape(table, {batch * classes, 1, rows}));

  const auto find = [&](const Term& keys) -> Found {
    const Term groups = keys / rows;
    const Term indices = modulo(keys, rows) * classes + modulo(groups, classes);
    return {groups / classes, modulo(groups, classes),
            gather(reshape(scores, {rows * classes}), indices),
            gather(reshape(boxes, {rows * classes, 4}), indices), indices};
  };
  const Term chosen = pick(selection, 1, 0) * rows + pick(selection, 1, 2);
  const Term keys = topK(chosen, dim(chosen, 0), 0, /*largest=*/false).values;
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
  if (rank == 2 && !op.has(2)) {
    return "without 'rois_num' the images of its rows are in a LoD, which ONNX lacks";
  }
  return op.integer("keep_top_k", -1) < INT32_MAX ? "" : "its 'keep_top_k' is too large";
}

}  // namespace

void addNms(Converters& table) {
  table.beginFamily("Detection");
  table.add("multiclass_nms3", {"NonMaxSuppression, TopK; for an adaptive threshold a Loop",
                                [](const Site& site) {
                                  return site.tensor(1).rank() == 3 ? sharedBoxes(site)
                                                                    : boxesByClass(site);
                                },
                                checkNms, "Polygons; 2-D scores without `rois_num`"});
}

}  // namespace graft::paddle
