// Resizing and sampling.
#include <algorithm>
#include <array>
#include <cmath>

#include "paddle/convert/converter.h"
#include "paddle/emit/evaluate.h"

namespace graft::paddle {
namespace {

using Reals = std::vector<double>;

// Paddle sizes the result in float64, and multiplies by the inverse of a scale. ONNX Runtime sizes
// it in float32, and divides by the scale. The last digit may decide a size or a pixel, so the two
// are compared on sides up to this.
constexpr int64_t kLongestSide = 1 << 15;

template <class Holds>
bool holdsFor(int64_t first, int64_t last, Holds holds) {
  while (first <= last && holds(static_cast<float>(first))) ++first;
  return first > last;
}

bool hasScales(const Op& op) {
  const Reals given = op.reals("scale");
  return op.has(3) || (!given.empty() && std::ranges::min(given) > 0);
}

class Resizing {
 public:
  // A list of sizes counts before a tensor of sizes, then scales, then the attributes.
  Resizing(const NodeContext& context, SymbolicValue x)
      : context_(context),
        x_(std::move(x)),
        axes_(x_.rank() - 2),
        from_(dims(x_, 2, x_.rank())),
        corners_(context.op.flag("align_corners", true)) {
    const Reals given = context.op.reals("scale");
    if (context.has(2) || context.has(1)) {
      sizes_ = context.vector(context.has(2) ? 2 : 1);
    } else if (hasScales(context.op)) {
      scale(context.has(3) ? asVector(context.tensor(3))
                           : listed(context, "scale", {std::ssize(given)}, ElementType::kDouble));
      if (context.op.flag("scales_only_size")) scales_ = {};  // as in Paddle 1
    } else {
      const std::array keys = {"out_d", "out_h", "out_w"};
      Ints sizes;
      for (const char* key : std::span(keys).last(axes_)) sizes.push_back(context.count(key, 0));
      sizes_ = context.emitter.ints(sizes);
    }
    if (lengthOf(sizes_) != axes_) throw badInput("it has not {} sizes", axes_);
  }

  // In a plane, a result of size 1 is taken at the first pixel, not in the middle.
  SymbolicValue smooth(const std::string& mode) const {
    const bool cubic = mode == "cubic";
    SymbolicValue x = x_;
    for (int64_t i = 0; i < axes_ && cubic && !corners_; ++i) x = shiftedForOnePixel(x, i);
    const bool centred = cubic || context_.op.integer("align_mode", 1) == 0;
    const char* halfPixel = axes_ == 2 ? "pytorch_half_pixel" : "half_pixel";
    return resized(x, {{"mode", mode},
                       {"coordinate_transformation_mode", corners_  ? "align_corners"
                                                          : centred ? halfPixel
                                                                    : "asymmetric"}});
  }

  SymbolicValue nearest() const {
    // Resize would take the wider types through float32.
    bool alike = !corners_ && (x_.type() == ElementType::kFloat || sizeOf(x_.type()) < 4);
    for (int64_t i = 0; i < axes_; ++i) alike = alike && picksAlike(i);
    if (alike) {
      return resized(x_, {{"mode", "nearest"},
                          {"coordinate_transformation_mode", "asymmetric"},
                          {"nearest_mode", "floor"}});
    }
    SymbolicValue y = x_;
    for (int64_t i = axes_; i-- > 0;) {
      const SymbolicValue places = asFloat(iota(element(sizes_, i))) * ratio(i);
      const SymbolicValue chosen = asInt64(corners_ ? places + 0.5 : places);
      y = gather(y, minimum(chosen, dim(x_, 2 + i) - 1), 2 + i);
    }
    return y;
  }

 private:
  // Paddle copies a tensor whose size stays, whatever the scales.
  void scale(const SymbolicValue& given) {
    scales_ = expand(cast(given, ElementType::kDouble), context_.emitter.ints({axes_}));
    const SymbolicValue narrow = asFloat(scales_);
    sizes_ = asInt64(sizesAlike(scales_) ? asFloat(from_) * narrow
                                         : cast(from_, ElementType::kDouble) * scales_);
    const auto changes = [](double scale) { return scale < 1 || scale >= 2; };
    if (scales_.constant() == nullptr ||
        std::ranges::none_of(realsOf(*scales_.constant()), changes)) {
      scales_ = where(asBool(product(asInt64(equal(sizes_, from_)))), 1, scales_);
    }
  }

  // For a size of 1, a cubic result is taken half a pixel before the first. There the first two
  // pixels have the weights 35/32 and -3/32. Resize reads the first, so that gets the difference.
  SymbolicValue shiftedForOnePixel(const SymbolicValue& x, int64_t i) const {
    const SymbolicValue single = equal(element(sizes_, i), 1);
    const bool doubles = scales_ && element(scales_, i).number() >= 2;
    if (single.integer() == 0 || doubles) return x;
    const SymbolicValue first = gather(x, context_.emitter.ints({0}), 2 + i);
    const SymbolicValue second = gather(x, minimum(dim(x, 2 + i) - 1, 1), 2 + i);
    return context_.emitter.sized(x + where(single, (first - second) * (3.0 / 32), 0), x.shape());
  }

  // Whether float32 scales give the same sizes, both when run and in ONNX's inference.
  bool sizesAlike(const SymbolicValue& scales) const {
    if (scales.constant() == nullptr) return false;
    const Reals wide = realsOf(*scales.constant());
    for (int64_t i = 0; i < axes_; ++i) {
      const auto narrow = static_cast<float>(wide[i]);
      const int64_t side = x_.size(2 + i);
      const auto alike = [&](float n) {
        const double wanted = std::floor(n * wide[i]);
        return std::floor(n * narrow) == wanted && std::floor(n * double{narrow}) == wanted;
      };
      if (!holdsFor(std::max<int64_t>(side, 0), side < 0 ? kLongestSide : side, alike)) {
        return false;
      }
    }
    return true;
  }

  // From a place in the result to one in the input.
  SymbolicValue ratio(int64_t i) const {
    const SymbolicValue from = asFloat(element(from_, i));
    const SymbolicValue to = asFloat(element(sizes_, i));
    if (corners_) return (from - 1) / maximum(to - 1, 1);
    return scales_ ? asFloat(1 / element(scales_, i)) : from / to;
  }

  bool picksAlike(int64_t i) const {
    if (scales_ && !sizesAlike(scales_)) return false;
    const int64_t count = element(sizes_, i).integer().value_or(kLongestSide);
    const auto factor = ratio(i).number();
    const auto scale =
        element(scales_ ? asFloat(scales_) : asFloat(sizes_) / asFloat(from_), i).number();
    return factor && scale && count <= kLongestSide && holdsFor(0, count - 1, [&](float place) {
             return std::floor(place * static_cast<float>(*factor)) ==
                    std::floor(place / static_cast<float>(*scale));
           });
  }

  // Scales serve for any batch, where sizes would have to be computed.
  SymbolicValue resized(const SymbolicValue& x, const Settings& settings) const {
    Emitter& emitter = context_.emitter;
    const auto scaled = [&](const SymbolicValue& scales) {
      return emit("Resize", {x, {}, concat({asFloat(emitter.ints({1, 1})), scales}, 0)}, settings);
    };
    const bool byScales = scales_ && !corners_;
    const auto wide = [](const SymbolicValue& symbol) {
      return cast(symbol, ElementType::kDouble);
    };
    const SymbolicValue scales = byScales ? scales_ : wide(sizes_) / wide(from_);
    SymbolicValue y;
    if (sizesAlike(scales) && (byScales || asInt64(wide(from_) * scales).ints() == sizes_.ints())) {
      y = scaled(asFloat(scales));
    } else if (byScales) {
      // The next float32 is never too small, and the rest is cut off.
      y = scaled(asFloat(scales * (1 + 0x1p-23)));
      y = slice(y, (iota(emitter.ints({axes_})) + 2).ints().value(), emitter.ints(Ints(axes_, 0)),
                sizes_);
    } else {
      y = emit("Resize", {x, {}, {}, join(emitter, {dims(x_, 0, 2), sizes_})}, settings);
    }
    Shape shape = {x_.size(0), x_.size(1)};
    for (int64_t i = 0; i < axes_; ++i) shape.push_back(element(sizes_, i).asSize());
    return emitter.sized(y, shape);
  }

  const NodeContext& context_;
  SymbolicValue x_;
  int64_t axes_;
  SymbolicValue from_;
  bool corners_;
  SymbolicValue sizes_;
  /// As float64. Omitted unless the sizes come from them.
  SymbolicValue scales_;
};

// All of Paddle's resizing ops have one kernel, which goes by the attribute for the method.
Refusal checkResizing(const Op& op, std::string_view method) {
  if (op.has(1) && !op.has(2) && hasScales(op) && !op.flag("align_corners", true)) {
    return "it takes its size from a tensor, but its pixels from a scale; give only one of them";
  }
  return unlessOneOf(op, "interp_method", {method});
}

void addInterpolation(Converters& table, const std::string& method, const std::string& mode,
                      int64_t minimum, int64_t maximum) {
  const auto convert = [mode](const NodeContext& context) {
    const std::string format = context.op.text("data_format", context.op.text("data_layout"));
    return SymbolicValues{channelsFirst(context.tensor(), format, [&](const SymbolicValue& x) {
      const Resizing resizing(context, x);
      return mode == "nearest" ? resizing.nearest() : resizing.smooth(mode);
    })};
  };
  const auto check = [=](const Op& op) {
    const int64_t rank = op.operandType(0).rank();
    return rank >= minimum + 2 && rank <= maximum + 2 ? checkResizing(op, method)
                                                      : fmt::format("its input has {} axes", rank);
  };
  table.add(method + "_interp",
            {mode == "nearest" ? "Resize; Gather where that could pick other pixels" : "Resize",
             convert, check, "A size tensor together with a scale"});
}

// Mirrors places at -1 and 1 until they lie between the two. Those that do are unchanged.
SymbolicValue reflected(const SymbolicValue& grid) {
  const SymbolicValue near = grid - emit("Round", {grid / 4}) * 4;
  return emit("Clip", {near, like(near, -1), like(near, 1)}) * 2 - near;
}

// ONNX renamed the modes when it added volumes.
SymbolicValues sampleGrid(const NodeContext& context) {
  constexpr int64_t kWithVolumes = 20;
  if (context.tensor().rank() == 5) context.emitter.require(kWithVolumes);
  const std::string mode = context.op.text("mode", "bilinear");
  const std::string padding = context.op.text("padding_mode", "zeros");
  const bool corners = context.op.flag("align_corners", true);
  // Paddle reflects before it rounds, and ONNX Runtime afterwards, so a tie could go the other way.
  const bool reflectsFirst = mode == "nearest" && padding == "reflection" && !corners;
  return {emit(
      "GridSample",
      {context.tensor(), reflectsFirst ? reflected(context.tensor(1)) : context.tensor(1)},
      {{"mode", mode == "bilinear" && context.emitter.opset() >= kWithVolumes ? "linear" : mode},
       {"padding_mode", reflectsFirst ? "border" : padding},
       {"align_corners", int64_t{corners}}})};
}

// The shape is that of the picture which the grid will make.
SymbolicValues affineGrid(const NodeContext& context) {
  const SymbolicValue& theta = context.tensor();
  const SymbolicValue shape = context.vector(1);
  if (lengthOf(shape) != 4) throw badInput("its grid is not that of a plane");
  const SymbolicValue plane = slice(shape, 0, 2, 4);
  const auto places = [&](int64_t axis) {
    const SymbolicValue count = cast(element(plane, axis), theta.type());
    const SymbolicValue twice = cast(iota(element(plane, axis)), theta.type()) * 2;
    const SymbolicValue line = context.op.flag("align_corners", true)
                                   ? twice / maximum(count - 1, 1) - 1
                                   : (twice + 1) / count - 1;
    return expand(alongAxis(line, axis, 2), plane);
  };
  const SymbolicValue points = stack({places(1), places(0), expand(like(theta, 1), plane)}, -1);
  return {emit("MatMul", {points, unsqueeze(transpose(theta, {0, 2, 1}), {1})})};
}

Refusal checkGrid(const Op& op) {
  return unlessOneOf(op, "mode", {"bilinear", "nearest"}) +
         unlessOneOf(op, "padding_mode", {"zeros", "border", "reflection"});
}

}  // namespace

void addResizing(Converters& table) {
  table.beginFamily("Resizing and sampling");
  addInterpolation(table, "nearest", "nearest", 2, 3);
  addInterpolation(table, "linear", "linear", 1, 1);
  addInterpolation(table, "bilinear", "linear", 2, 2);
  addInterpolation(table, "trilinear", "linear", 3, 3);
  addInterpolation(table, "bicubic", "cubic", 2, 2);
  table.add("affine_grid", {"Range, MatMul", affineGrid, {}, "Volumes"});
  table.add("grid_sample", {"GridSample (opset 20 for volumes)", sampleGrid, checkGrid});
}

}  // namespace graft::paddle
