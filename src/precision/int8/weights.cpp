#include <cmath>
#include <numeric>

#include "precision/int8/calibration.h"

namespace graft::precision {
namespace {

constexpr float kLargestWeight = 127;

// Neighbouring pixels are alike, so the errors of one filter's taps add up. This rounds the taps
// that are nearest to a tie the other way, until their errors cancel.
void roundTogether(std::span<const float> exact, std::span<float> rounded) {
  std::ranges::transform(exact, rounded.begin(), [](float x) { return std::nearbyint(x); });
  float sum = std::transform_reduce(exact.begin(), exact.end(), rounded.begin(), 0.0F, std::plus(),
                                    std::minus());
  while (std::abs(sum) > 0.6F) {
    const float way = std::copysign(1.0F, sum);
    size_t best = 0;
    const auto gain = [&](size_t i) {
      return std::abs(rounded[i] + way) > kLargestWeight ? -1 : way * (exact[i] - rounded[i]);
    };
    for (size_t i = 1; i < exact.size(); ++i) best = gain(i) > gain(best) ? i : best;
    if (gain(best) <= 0) return;
    rounded[best] += way;
    sum -= way;
  }
}

}  // namespace

LayerIntegers roundWeights(const WeightedLayer& layer, const graph::Node& node,
                           const TensorScales& input) {
  const Tensor stored = node.input(1).view().value();
  const std::span<const float> weights = stored.values<const float>();
  LayerIntegers result{Tensor(ElementType::kInt8, stored.shape()),
                       Tensor(ElementType::kFloat, {layer.outputs}),
                       Tensor(ElementType::kFloat, {layer.outputs})};
  if (const graph::Value* bias = node.optionalInput(2)) {
    std::ranges::copy(bias->view().value().values<const float>(),
                      result.bias.values<float>().begin());
  }
  const int64_t length = layer.inputsPerGroup * layer.taps;
  std::vector<float> exact(length);
  std::vector<float> rounded(length);
  for (int64_t output = 0; output < layer.outputs; ++output) {
    const int64_t firstInput = output / (layer.outputs / layer.groups) * layer.inputsPerGroup;
    const auto placeOf = [&](int64_t k) {
      return layer.outputsLast ? k * layer.outputs + output : output * length + k;
    };
    float largest = 0;
    for (int64_t k = 0; k < length; ++k) {
      exact[k] = weights[placeOf(k)] * input.channels[firstInput + k / layer.taps].factor;
      largest = std::max(largest, std::abs(exact[k]));
    }
    const float step = largest > 1e-30F ? largest / kLargestWeight : 1;
    for (float& weight : exact) weight /= step;
    double lost = 0;
    for (int64_t i = 0; i < layer.inputsPerGroup; ++i) {
      const int64_t first = i * layer.taps;
      roundTogether(std::span(exact).subspan(first, layer.taps),
                    std::span(rounded).subspan(first, layer.taps));
      const TensorScales::Channel& channel = input.channels[firstInput + i];
      for (int64_t k = first; k < first + layer.taps; ++k) {
        result.weights.bytes()[placeOf(k)] =
            static_cast<std::byte>(static_cast<int8_t>(rounded[k]));
        lost += (exact[k] - rounded[k]) * channel.mean / channel.factor;
      }
    }
    result.steps.values<float>()[output] = step;

    result.bias.values<float>()[output] += static_cast<float>(lost * step);
  }
  return result;
}

}  // namespace graft::precision
