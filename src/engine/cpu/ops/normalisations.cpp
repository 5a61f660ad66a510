// Layer, instance, group and batch normalisation.
#include "engine/cpu/kernels/moments.h"
#include "engine/cpu/layers/weights.h"
#include "engine/cpu/ops/shared.h"
#include "engine/cpu/plan/group_norms.h"

namespace graft::engine::cpu {
namespace {

View scaled(Planner& p, const View& x, const View& scale, const std::optional<View>& shift,
            const Epilogue& epilogue) {
  for (const View& other : {scale, shift.value_or(scale)}) other.broadcast(x.dims);  // it may throw
  return shift ? combined(p, Operation::kMulAdd, {x, scale, *shift}, epilogue)
               : combined(p, Operation::kMul, {x, scale}, epilogue);
}

float epsilonOf(const Planner& p) { return p.node().real("epsilon", 1e-5F); }

void convertLayerNorm(Planner& p) {
  const View x =
      standardised(p, p.view(0), p.dims(0).place(p.node().integer("axis", -1)), epsilonOf(p));
  p.give(0, scaled(p, x, p.view(1), p.has(2) ? std::optional(p.view(2)) : std::nullopt,
                   p.node().epilogue));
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
std::optional<Affine> affineOfGroups(const Planner& p, int64_t channels, int64_t groups) {
  Affine affine;
  for (const size_t input : {1, 2}) {
    const Constant* given = p.has(input) ? p.knownValue(p.node().inputs[input]) : nullptr;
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
           linesOfMoments({count, groups, epsilon, affine.scale, affine.shift}, t[0], t[1],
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
  return scaledByChannel(p, standardised(p, x, 2, epsilonOf(p)), p.view(1), p.view(2), epilogue);
}

void convertInstanceNorm(Planner& p) { p.give(0, instanceNorm(p, p.view(0), p.node().epilogue)); }

// Takes in the factor and the term that follow. False unless they go by channel.
bool foldByChannel(const Planner& p, const Dims& dims, Affine& affine) {
  Dims channels = Dims::filled(dims.rank(), 1);
  channels[1] = dims[1];
  for (const size_t input : {kFactor, kTerm}) {
    if (!p.has(input)) continue;
    if (broadcastDims(p.dims(input), dims) != dims ||
        broadcastDims(p.dims(input), channels) != channels) {
      return false;
    }
    const Constant numbers = spread(p, input, channels);
    for (size_t c = 0; const float number : numbers.floats()) {
      if (!std::isfinite(number)) return false;
      if (input == kFactor) affine.scale[c] *= number;
      affine.shift[c] = input == kFactor ? affine.shift[c] * number : affine.shift[c] + number;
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
  const bool more = p.has(kFactor) || p.has(kTerm);
  View y = p.reshaped(instanceNorm(p, p.reshaped(x, grouped), more ? Epilogue() : last), result);
  if (p.has(kFactor) && p.has(kTerm)) {
    y = combined(p, Operation::kMulAdd, {y, p.view(kFactor), p.view(kTerm)}, last);
  } else if (more) {
    y = p.has(kFactor) ? combined(p, Operation::kMul, {y, p.view(kFactor)}, last)
                       : combined(p, Operation::kAdd, {y, p.view(kTerm)}, last);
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

const Op& groupNormOp() {
  static const Op kOp = {.convert = convertGroupNorm, .hasEpilogue = true};
  return kOp;
}

void addNormalisations(OpTable& table) {
  table["LayerNormalization"] = {.convert = convertLayerNorm, .hasEpilogue = true};
  table["InstanceNormalization"] = {.convert = convertInstanceNorm, .hasEpilogue = true};
  table["BatchNormalization"] = {.convert = convertBatchNorm,
                                 .conditions = {{"it is in training mode, or is not `spatial`",
                                                 [](const Site& site) {
                                                   return site.node.integer("training_mode", 0) !=
                                                              0 ||
                                                          site.node.integer("spatial", 1) == 0;
                                                 }}},
                                 .firstSetting = 1,
                                 .hasEpilogue = true};
}

}  // namespace graft::engine::cpu
