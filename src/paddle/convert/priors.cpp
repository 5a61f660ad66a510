// The prior boxes of SSD and BlazeFace, and their decoding.
#include <cmath>

#include "paddle/convert/converter.h"
#include "paddle/emit/evaluate.h"

namespace graft::paddle {
namespace {

constexpr size_t kMaxPriorSettings = 256;

// 1 comes first, and none comes twice.
std::vector<double> aspectRatiosOf(const Op& op) {
  std::vector<double> ratios = {1};
  for (const double ratio : op.reals("aspect_ratios")) {
    if (std::ranges::any_of(ratios, [&](double x) { return std::abs(x - ratio) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (op.flag("flip", true)) ratios.push_back(1 / ratio);
  }
  return ratios;
}

// The corners of each prior around its centre.
std::vector<double> priorCornersOf(const Op& op) {
  const std::vector<double> smallest = op.reals("min_sizes");
  const std::vector<double> largest = op.reals("max_sizes");
  const std::vector<double> ratios = aspectRatiosOf(op);
  const size_t squareAfter = op.flag("min_max_aspect_ratios_order") ? 0 : ratios.size() - 1;
  std::vector<double> corners;
  const auto add = [&](double width, double height) {
    corners.insert(corners.end(), {-width / 2, -height / 2, width / 2, height / 2});
  };
  for (size_t i = 0; i < smallest.size(); ++i) {
    for (size_t r = 0; r < ratios.size(); ++r) {
      add(smallest[i] * std::sqrt(ratios[r]), smallest[i] / std::sqrt(ratios[r]));
      if (r != squareAfter || largest.empty()) continue;
      const double side = std::sqrt(smallest[i] * largest[i]);
      add(side, side);
    }
  }
  return corners;
}

SymbolicValues makePriors(const NodeContext& context) {
  const SymbolicValue& x = context.tensor();
  const auto sidesOf = [&](const SymbolicValue& map) {
    return cast(join(context.emitter, {dim(map, 3), dim(map, 2)}), x.type());
  };
  const SymbolicValue picture = sidesOf(context.tensor(1));
  const std::vector<double> given = {context.op.real("step_w", 0), context.op.real("step_h", 0)};
  const SymbolicValue steps = given[0] * given[1] == 0
                                  ? picture / sidesOf(x)
                                  : context.emitter.constant(tensorOf(x.type(), {2}, given));
  const SymbolicValue centres =
      unsqueeze((cellsOf(x) + context.op.real("offset", 0.5)) * steps, {2});
  const std::vector<double> corners = priorCornersOf(context.op);
  SymbolicValue boxes =
      (concat({centres, centres}, -1) +
       context.emitter.constant(tensorOf(x.type(), {std::ssize(corners) / 4, 4}, corners))) /
      concat({picture, picture}, 0);
  if (context.op.flag("clip", true)) boxes = minimum(maximum(boxes, 0), 1);
  return {boxes, expand(listed(context, "variances", {4}, x.type()), shapeOf(boxes))};
}

Refusal checkPriors(const Op& op) {
  const size_t sizes = op.reals("min_sizes").size();
  if (sizes == 0 || std::max(sizes, op.reals("aspect_ratios").size()) > kMaxPriorSettings) {
    return fmt::format("it needs 1 to {} sizes and ratios", kMaxPriorSettings);
  }
  const size_t largest = op.reals("max_sizes").size();
  return largest == 0 || largest == sizes ? "" : "it has not a largest size for each smallest";
}

// The priors go along the second axis of the offsets, or with `axis` 1 along the first.
SymbolicValues decodePriors(const NodeContext& context) {
  const auto laidOut = [&](const SymbolicValue& rows) {
    return unsqueeze(rows, {context.op.integer("axis", 0) == 0 ? 0 : 1});
  };
  const SymbolicValue priors = laidOut(context.tensor(0));
  SymbolicValue offsets = context.tensor(2);
  if (context.has(1)) {
    offsets = offsets * laidOut(context.tensor(1));
  } else if (!context.op.reals("variance").empty()) {
    offsets = offsets * listed(context, "variance", {4}, offsets.type());
  }
  const double margin = context.op.flag("box_normalized", true) ? 0 : 1;
  const SymbolicValue sides = slice(priors, -1, 2, 4) - slice(priors, -1, 0, 2) + margin;
  const SymbolicValue centres =
      slice(offsets, -1, 0, 2) * sides + (slice(priors, -1, 0, 2) + sides / 2);
  const SymbolicValue halves = emit("Exp", {slice(offsets, -1, 2, 4)}) * sides / 2;
  return {concat({centres - halves, centres + halves - margin}, -1)};
}

Refusal checkCoder(const Op& op) {
  return op.text("code_type") == "decode_center_size" ? "" : "it encodes boxes, as in training";
}

}  // namespace

void addPriors(Converters& table) {
  table.beginFamily("Detection");
  table.add("prior_box", {"Range and arithmetic", makePriors, checkPriors});
  table.add("box_coder", {"Exp and arithmetic", decodePriors, checkCoder, "Encoding"});
}

}  // namespace graft::paddle
