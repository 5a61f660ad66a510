// Nearest and linear resizing. Places are computed in float32, step by step as ORT does, since
// rounding decides which input is the nearest.
#include "engine/cpu/kernels/int8/bytes.h"
#include "engine/cpu/kernels/resize.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

struct Axis {
  int64_t from;
  int64_t to;
  float scale;

  bool changes() const { return from != to || scale != 1; }
};

bool isOld(const Node& node) { return node.type == "Upsample" || node.opset < 11; }

bool isNearest(const Node& node) { return node.text("mode", "nearest") == "nearest"; }

std::string_view mappingOf(const Node& node) {
  return isOld(node) ? "asymmetric" : node.text("coordinate_transformation_mode", "half_pixel");
}

float placeOf(std::string_view mapping, const Axis& axis, float x) {
  const auto from = static_cast<float>(axis.from);
  const auto to = static_cast<float>(axis.to);
  if (mapping == "asymmetric") return x / axis.scale;
  if (mapping == "align_corners") return axis.to == 1 ? 0 : x * (from - 1) / (to - 1);
  if (mapping == "tf_half_pixel_for_nn") return (x + 0.5F) / axis.scale;
  return mapping == "pytorch_half_pixel" && axis.to == 1 ? 0 : (x + 0.5F) / axis.scale - 0.5F;
}

float nearest(const Node& node, const Axis& axis, float place) {
  const std::string_view rule = isOld(node) ? (axis.scale < 1 ? "ceil" : "floor")
                                            : node.text("nearest_mode", "round_prefer_floor");
  if (rule == "floor") return std::floor(place);
  if (rule == "ceil") return std::ceil(place);
  // From 1.27 on, ORT takes a place for a tie if only a rounding keeps it from being one.
  const float slack = node.hostVersion >= 127 ? 1e-6F : 0;
  if (std::abs(place - std::floor(place) - 0.5F) > slack) return std::round(place);
  return rule == "round_prefer_floor" ? std::floor(place) : std::ceil(place);
}

std::vector<Sample> samplesOf(const Node& node, const Axis& axis, bool blend) {
  if (axis.to > int64_t{1} << 24) fail("it would make an axis of the size ", axis.to);
  std::vector<Sample> samples(axis.to);
  const std::string_view mapping = mappingOf(node);
  for (int64_t i = 0; i < axis.to; ++i) {
    auto place = static_cast<float>(i);
    if (axis.scale != 1) place = placeOf(mapping, axis, place);
    place = ops::confine(blend ? place : nearest(node, axis, place), 0,
                         static_cast<float>(axis.from - 1));
    const int64_t first = std::min(static_cast<int64_t>(place), axis.from - 1);
    const int64_t second = std::min(first + 1, axis.from - 1);
    // At the last input, a share of 0 would make NaN of an infinity.
    samples[i] = {first, second, first == second ? 0.5F : place - static_cast<float>(first)};
  }
  return samples;
}

std::array<Axis, 4> axesOf(Planner& p) {
  const Node& node = p.node();
  const Dims dims = p.dims(0);
  if (dims.rank() != 4) fail("its input has the shape ", dims.shape());
  const size_t scalesAt = isOld(node) ? 1 : 2;
  const bool sized = !isOld(node) && p.has(3) && p.known(3).count() > 0;
  std::span<const float> scales;
  if (const Attribute* stored = node.find("scales")) scales = stored->floats;
  if (!sized && p.has(scalesAt)) scales = p.known(scalesAt).floats();
  const Dims named = node.integers("axes").empty() ? plainOrder(4) : Dims(node.integers("axes"));
  if ((sized ? p.known(3).count() : std::ssize(scales)) != named.rank()) {
    fail("it has not one size or scale for each axis");
  }
  std::array<Axis, 4> axes{};
  for (int64_t i = 0; i < 4; ++i) axes[i] = {dims[i], dims[i], 1};
  for (int64_t i = 0; i < named.rank(); ++i) {
    Axis& axis = axes[dims.place(named[i])];
    const auto from = static_cast<float>(axis.from);
    if (sized) {
      axis.to = p.known(3).ints()[i];
      axis.scale = axis.to == axis.from ? 1 : static_cast<float>(axis.to) / from;
    } else {
      axis.scale = scales[i];
      if (!(axis.scale > 0 && axis.scale * from < 0x1p40F)) fail("it has a scale of ", axis.scale);
      axis.to = static_cast<int64_t>(axis.scale * from);
    }
  }
  return axes;
}

// A few channels would not fill a vector. Otherwise the layout changes where the tensor is smaller.
bool goesByPlanes(const Planner& p, const View& x, const Axis& y, const Axis& across) {
  if (across.to < 16 || isByte(x.type)) return false;
  const bool grows = y.to * across.to > y.from * across.from;
  return (x.isDenseAlong(3) && (x.dims[1] <= kFewChannels || !grows)) || (p.node().leaves && grows);
}

struct Manner {
  bool planes = false;
  /// For pixels alone. It has the output's sizes and dense channels.
  std::optional<View> residual;
  Epilogue epilogue;
};

// Along the last two axes.
View resized(Planner& p, View x, const Axis& y, const Axis& across, const Manner& manner = {}) {
  if (!y.changes() && !across.changes()) return x;
  const bool planes = manner.planes;
  if (!planes && !x.isDenseAlong(1)) x = p.arranged(x, channelsLastOrder());
  if (planes && !x.isDenseAlong(3)) x = p.arranged(x, plainOrder(4));
  const bool blend = !isNearest(p.node());
  const View out = p.fresh({x.dims[0], x.dims[1], y.to, across.to},
                           planes ? plainOrder(4) : channelsLastOrder(), x.type);
  std::vector<View> views = {out, x};
  if (manner.residual) views.push_back(*manner.residual);
  p.add({.method = planes ? "resize, planes" : "resize",
         .kernel =
             [=, epilogue = manner.epilogue, ys = samplesOf(p.node(), y, blend),
              xs = samplesOf(p.node(), across, blend)](std::span<const Tensor> t,
                                                       const Threads& threads) {
               if (isByte(t[0].type)) {
                 return resizeBytes({ys, xs, blend}, Images(t[0]), Images(t[1]), threads);
               }
               if (planes) return resizePlanes({ys, xs, blend}, epilogue, t[0], t[1], threads);
               resizePixels({ys, xs, blend}, epilogue, t, threads);
             },
         .takesAnyType = isByte(x.type),
         .inPlace = manner.residual.has_value()},
        std::move(views));
  return out;
}

// Without the node's epilogue.
View resizedAnyhow(Planner& p, View x, const std::array<Axis, 4>& axes) {
  if (std::ranges::all_of(axes, [](const Axis& axis) { return axis.from == axis.to; })) return x;
  if (axes[1].changes() && !axes[0].changes() && !axes[3].changes()) {  // the model is NHWC
    return resized(p, x.transposed({0, 3, 1, 2}), axes[1], axes[2]).transposed({0, 2, 3, 1});
  }
  x = resized(p, x, axes[2], axes[3], {goesByPlanes(p, x, axes[2], axes[3])});
  return resized(p, x.transposed({2, 3, 0, 1}), axes[0], axes[1]).transposed({2, 3, 0, 1});
}

// A feature pyramid adds the enlarged map to another, which is then one step.
void convertResize(Planner& p) {
  const auto axes = axesOf(p);
  const View x = p.view(0);
  const Dims dims = {x.dims[0], x.dims[1], axes[2].to, axes[3].to};
  Manner manner{.planes = goesByPlanes(p, x, axes[2], axes[3]),
                .epilogue = p.node().epilogue.withoutResidual()};
  if (p.node().residual != kAbsent) manner.residual = p.viewOf(p.node().residual);
  const std::optional<View>& residual = manner.residual;
  if (dims != x.dims && !axes[0].changes() && !axes[1].changes() &&
      (!residual || (!manner.planes && residual->dims == dims && residual->isDenseAlong(1)))) {
    return p.give(0, resized(p, x, axes[2], axes[3], manner));
  }
  const View y = resizedAnyhow(p, x, axes);
  if (residual) return p.give(0, elementWise(p, Operation::kAdd, {y, *residual}, manner.epilogue));
  p.give(0, manner.epilogue.isIdentity()
                ? y
                : elementWise(p, Operation::kIdentity, {y}, manner.epilogue));
}

}  // namespace

void addResizing(OpTable& table) {
  const std::vector<Condition> conditions = {
      {"its input does not have four axes",
       [](const NodeContext& context) { return context.rank(0) >= 0 && context.rank(0) != 4; }},
      kFloatsOrBytes,
      {"it interpolates integers",
       [](const NodeContext& context) {
         return !isReal(context.type(0)) && !isNearest(context.node);
       }},
      {"it is cubic, or has `antialias`",
       [](const NodeContext& context) {
         return context.node.text("mode", "") == "cubic" ||
                context.node.integer("antialias", 0) != 0;
       }},
      {"it crops, is `half_pixel_symmetric` or keeps the aspect ratio",
       [](const NodeContext& context) {
         const std::string_view mapping = mappingOf(context.node);
         return mapping == "tf_crop_and_resize" || mapping == "half_pixel_symmetric" ||
                context.node.text("keep_aspect_ratio_policy", "stretch") != "stretch";
       }}};
  table["Resize"] = table["Upsample"] = {.convert = convertResize,
                                         .takesIntegers = true,
                                         .conditions = conditions,
                                         .firstSetting = 1,
                                         .selects = isNearest,
                                         .hasEpilogue = true,
                                         .takesResidual = true};
}

}  // namespace graft::engine::cpu
