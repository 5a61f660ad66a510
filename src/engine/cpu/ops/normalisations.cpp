// Layer, RMS, instance, group and batch normalisation.
#include "engine/cpu/kernels/layer_norm.h"
#include "engine/cpu/kernels/moments.h"
#include "engine/cpu/layers/weights.h"
#include "engine/cpu/ops/fused.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

View scaled(Planner& p, const View& x, const View& scale, const std::optional<View>& shift,
            const Epilogue& epilogue) {
  for (const View& other : {scale, shift.value_or(scale)}) other.broadcast(x.dims);  // it may throw
  return shift ? elementWise(p, Operation::kMulAdd, {x, scale, *shift}, epilogue)
               : elementWise(p, Operation::kMul, {x, scale}, epilogue);
}

float epsilonOf(const Planner& p) { return p.node().real("epsilon", 1e-5F); }

// In one pass, if the axes from `first` on are dense, and the scale and the bias go by those alone.
std::optional<View> normalisedRows(Planner& p, const View& x, int64_t first) {
  const Dims own = x.dims.part(first, x.rank());
  Dims order;
  for (const int64_t axis : x.order()) {
    if (axis < first) order.append(axis);
  }
  while (order.rank() < x.rank()) order.append(order.rank());
  const Dims matrix = {x.dims.part(0, first).count(), own.count()};
  const std::optional<View> rows = x.transposed(order).reshaped(matrix);
  const auto goesByColumn = [&](size_t input) {
    if (!p.has(input)) return true;
    const Dims both = broadcastDims(p.dims(input), own);
    return both.rank() <= x.rank() && both.count() == own.count();
  };
  if (!rows || !rows->isDenseAlong(1) || !goesByColumn(1) || !goesByColumn(2)) return std::nullopt;
  const auto columns = [&](size_t input, float neutral) {
    const View given = p.has(input) ? p.view(input) : filled(p, {}, neutral);
    const View line = p.reshaped(given.broadcast(broadcastDims(given.dims, own)), {own.count()});
    return withDenseRows(p, line).broadcast(matrix);
  };
  const View out = p.fresh(x.dims, order);
  std::vector<View> views = {p.reshaped(out.transposed(order), matrix), *rows, columns(1, 1)};
  if (p.has(2)) views.push_back(columns(2, 0));
  p.add({.method = "layer norm",
         .kernel =
             [epsilon = epsilonOf(p), centres = p.node().type == "LayerNormalization"](
                 std::span<const Tensor> t, const Threads& threads) {
               normaliseRows(
                   {epsilon, centres, t[2].floats(), t.size() > 3 ? t[3].floats() : nullptr}, t[0],
                   t[1], threads);
             },
         .bf16Tensors = 1},
        std::move(views));
  return out;
}

void layerNormAlong(Planner& p, const Dims& chosen) {
  const View x = p.view(0);
  const Epilogue& epilogue = p.node().epilogue;
  const int64_t first = std::ranges::count(chosen, 0);
  if (const auto y =
          chosen == axesFrom(x.dims, first) ? normalisedRows(p, x, first) : std::nullopt) {
    return p.give(
        0, epilogue.isIdentity() ? *y : elementWise(p, Operation::kIdentity, {*y}, epilogue));
  }
  const View y = normalised(p, x, chosen, epsilonOf(p), p.node().type == "LayerNormalization");
  if (!p.has(1) && !p.has(2)) return p.give(0, y);
  const View scale = p.has(1) ? p.view(1) : filled(p, {}, 1);
  p.give(0, p.has(2) ? elementWise(p, Operation::kMulAdd, {y, scale, p.view(2)}, epilogue)
                     : elementWise(p, Operation::kMul, {y, scale}, epilogue));
}

void convertLayerNorm(Planner& p) {
  p.view(1).broadcast(p.dims(0));  // it may throw
  layerNormAlong(p, axesFrom(p.dims(0), p.dims(0).place(p.node().integer("axis", -1))));
}

void convertSpelledLayerNorm(Planner& p) {
  Dims chosen = Dims::filled(p.dims(0).rank(), 0);
  for (const int64_t axis : p.node().integers("axes")) chosen[axis] = 1;
  layerNormAlong(p, chosen);
}

// With these two vectors along the channels.
View scaledByChannel(Planner& p, const View& x, const View& scale, const View& shift,
                     const Epilogue& epilogue) {
  const auto shaped = [&](const View& vector) {
    Dims dims = Dims::filled(std::max<int64_t>(x.rank() - 1, 1), 1);
    dims[0] = vector.dims.count();
    return p.reshaped(vector, dims);
  };
  return scaled(p, x, shaped(scale), shaped(shift), epilogue);
}

// As [N,C,pixels], if it is channels-last.
std::optional<View> asPixels(const View& x) {
  if (x.rank() < 3 || x.dims.count() == 0 || x.dims[1] == 1 || x.strides[1] != 1) {
    return std::nullopt;
  }
  return x.reshaped({x.dims[0], x.dims[1], x.dims.part(2, x.rank()).count()});
}

// The node's scale and bias, repeated for each channel of a group, if they are known.
std::optional<Affine> affineOfGroups(Planner& p, int64_t channels, int64_t groups) {
  Affine affine;
  for (const size_t input : {1, 2}) {
    const Constant* given = p.isKnown(input) ? &p.known(input) : nullptr;
    if (given == nullptr || given->count() != groups || channels % groups != 0) return std::nullopt;
    for (int64_t c = 0; c < channels; ++c) {
      (input == 1 ? affine.scale : affine.shift)
          .push_back(given->floats()[c / (channels / groups)]);
    }
  }
  return affine;
}

// `x` suits asPixels().
View normalisedPixels(Planner& p, const View& x, int64_t groups, const Affine& affine,
                      const Epilogue& epilogue) {
  const View pixels = asPixels(x).value();
  const Dims& d = pixels.dims;
  const View moments = p.fresh({d[0], momentRuns(d[1], d[2]), 2, d[1]}, plainOrder(4));
  p.add({"moments", 0,
         [](std::span<const Tensor> t, const Threads& threads) {
           momentsOfRuns(t[0], t[1], threads);
         }},
        {moments, pixels});
  const View lines = p.fresh({d[0], 2, d[1]}, plainOrder(3));
  p.add({"moments", 0,
         [affine, groups, count = d[2], epsilon = epsilonOf(p)](std::span<const Tensor> t,
                                                                const Threads& threads) {
           affineOfMoments({count, groups, epsilon, affine.scale, affine.shift}, t[0], t[1],
                           threads);
         }},
        {lines, moments});
  Dims dims = Dims::filled(x.rank(), 1);
  std::copy_n(d.begin(), 2, dims.begin());
  return scaled(p, x, p.reshaped(lines.sliced(1, 0, 1), dims),
                p.reshaped(lines.sliced(1, 1, 1), dims), epilogue);
}

View instanceNorm(Planner& p, const View& x, const Epilogue& epilogue) {
  if (const auto affine = asPixels(x) ? affineOfGroups(p, x.dims[1], x.dims[1]) : std::nullopt) {
    return normalisedPixels(p, x, x.dims[1], *affine, epilogue);
  }
  return scaledByChannel(p, normalised(p, x, axesFrom(x.dims, 2), epsilonOf(p)), p.view(1),
                         p.view(2), epilogue);
}

void convertInstanceNorm(Planner& p) { p.give(0, instanceNorm(p, p.view(0), p.node().epilogue)); }

// Takes in the factor and the term that follow. False unless they go by channel.
bool foldByChannel(Planner& p, const Dims& dims, Affine& affine) {
  Dims channels = Dims::filled(dims.rank(), 1);
  channels[1] = dims[1];
  for (const size_t input : {kScale, kShift}) {
    if (!p.has(input)) continue;
    if (broadcastDims(p.dims(input), dims) != dims ||
        broadcastDims(p.dims(input), channels) != channels) {
      return false;
    }
    const Constant numbers =
        gathered(p.known(input), View::plain(p.dims(input)).broadcast(channels));
    for (size_t c = 0; const float number : numbers.floats()) {
      if (!std::isfinite(number)) return false;
      if (input == kScale) affine.scale[c] *= number;
      affine.shift[c] = input == kScale ? affine.shift[c] * number : affine.shift[c] + number;
      ++c;
    }
  }
  return true;
}

// Where the shapes turn out to mean something else, its nodes run one by one.
void convertGroupNorm(Planner& p) {
  const View x = p.view(0);
  const std::span<const int64_t> allowsZero = p.node().integers("allowzero");
  const Dims grouped = reshapedDims(x.dims, p.known(kGroupedShape), allowsZero[0] != 0);
  const Dims result = reshapedDims(grouped, p.known(kResultShape), allowsZero[1] != 0);
  if (asPixels(x) && result == x.dims && grouped.rank() > 2 && grouped[0] == x.dims[0] &&
      grouped.count() == result.count()) {
    if (auto affine = affineOfGroups(p, x.dims[1], grouped[1]);
        affine && foldByChannel(p, result, *affine)) {
      return p.give(0, normalisedPixels(p, x, grouped[1], *affine, p.node().epilogue));
    }
  }
  const Epilogue& last = p.node().epilogue;
  const bool more = p.has(kScale) || p.has(kShift);
  View y = p.reshaped(instanceNorm(p, p.reshaped(x, grouped), more ? Epilogue() : last), result);
  if (p.has(kScale) && p.has(kShift)) {
    y = elementWise(p, Operation::kMulAdd, {y, p.view(kScale), p.view(kShift)}, last);
  } else if (more) {
    y = p.has(kScale) ? elementWise(p, Operation::kMul, {y, p.view(kScale)}, last)
                      : elementWise(p, Operation::kAdd, {y, p.view(kShift)}, last);
  }
  p.give(0, y);
}

void convertBatchNorm(Planner& p) {
  const auto [scale, shift] =
      affineOfNorm(p.node(), {&p.known(1), &p.known(2), &p.known(3), &p.known(4)});
  const Dims dims{std::ssize(scale)};
  p.give(0, scaledByChannel(p, p.view(0), p.viewOf(Constant(dims, scale)),
                            p.viewOf(Constant(dims, shift)), p.node().epilogue));
}

}  // namespace

const Op& spelledLayerNormOp() {
  static const Op kOp = {.convert = convertSpelledLayerNorm};
  return kOp;
}

const Op& groupNormOp() {
  static const Op kOp = {.convert = convertGroupNorm, .hasEpilogue = true};
  return kOp;
}

void addNormalisations(OpTable& table) {
  table["LayerNormalization"] =
      table["RMSNormalization"] = {.convert = convertLayerNorm, .hasEpilogue = true};
  table["InstanceNormalization"] = {.convert = convertInstanceNorm, .hasEpilogue = true};
  table["BatchNormalization"] = {.convert = convertBatchNorm,
                                 .conditions = {{"it is in training mode, or is not `spatial`",
                                                 [](const NodeContext& context) {
                                                   return context.node.integer("training_mode",
                                                                               0) != 0 ||
                                                          context.node.integer("spatial", 1) == 0;
                                                 }}},
                                 .firstSetting = 1,
                                 .hasEpilogue = true};
}

}  // namespace graft::engine::cpu
