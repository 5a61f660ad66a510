#include "precision/int8/calibration.h"

#include <bit>

#include "passes/execution.h"
#include "precision/guard/scoring.h"

namespace graft::precision {
namespace {

// A carried tensor has the scales of its sources, but a MaxPool changes its means.
std::map<Activation, Statistics> tensorsToObserve(const Network& network) {
  std::map<Activation, Statistics> all;
  for (const Activation& tensor :
       network.quantised(passes::indicesFrom(0, network.layers.size()))) {
    if (!network.isCarried(tensor) ||
        network.model.graph().find(tensor.name)->producer()->is("MaxPool")) {
      all[tensor];
    }
  }
  return all;
}

std::vector<std::string> innerNamesOf(const Network& network,
                                      const std::map<Activation, Statistics>& tensors) {
  std::set<std::string> names = {network.layers.back().output};  // a run needs one
  for (const auto& [tensor, statistics] : tensors) {
    if (network.model.graph().find(tensor.name)->producer() != nullptr) names.insert(tensor.name);
  }
  return {names.begin(), names.end()};
}

}  // namespace

Calibrator::Calibrator(const Network& network, Scheme scheme,
                       const runtime::SessionOptions& session)
    : network_(network),
      scheme_(scheme),
      statistics_(tensorsToObserve(network)),
      innerNames_(innerNamesOf(network, statistics_)),
      session_(passes::openSession(network.model.toProto(), session, innerNames_)) {}

void Calibrator::observe(const passes::Samples& samples, std::span<const size_t> indices,
                         const AccuracyOptions& options) {
  WorkerPool pool(coreCount());
  for (size_t done = 0; const size_t index : indices) {
    runtime::Tensors values = feedsOf(samples, index);
    values.merge(session_.run(values, innerNames_));
    std::vector<std::future<bool>> results;
    results.reserve(statistics_.size());
    for (auto& entry : statistics_) {
      results.push_back(pool.submit([&entry, tensor = values.at(entry.first.name)] {
        return entry.second.add(tensor, entry.first.axis);
      }));
    }
    for (auto result = results.begin(); const auto& [tensor, statistics] : statistics_) {
      if (result++->get()) continue;
      throw badInput("on the sample {}, the value '{}' is not finite",
                     samples.fileOf(index).string(), tensor.name);
    }
    if (options.progress) options.progress(++done, indices.size());
  }
}

int Calibrator::resolutionOf(const Activation& tensor) const {
  const Shape& shape = network_.shapes.of(*network_.model.graph().find(tensor.name));
  const int64_t channels = std::max<int64_t>(tensor.axis == 1 ? shape[1] : shape.back(), 1);
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(elementCount(shape) / channels))) /
         2;
}

std::map<int, std::vector<size_t>> Calibrator::layersByResolution() const {
  std::map<int, std::vector<size_t>> groups;
  for (size_t i = 0; const WeightedLayer& layer : network_.layers) {
    if (roleOf(layer.input) != TensorRole::kModelInput) {
      groups[resolutionOf(layer.input)].push_back(i);
    }
    ++i;
  }
  return groups;
}

TensorRole Calibrator::roleOf(const Activation& tensor) const {
  if (network_.model.graph().find(tensor.name)->producer() == nullptr) {
    return TensorRole::kModelInput;
  }
  int64_t widest = 0;
  for (const WeightedLayer& layer : network_.layers) {
    if (layer.input == tensor) widest = std::max(widest, layer.inputsPerGroup);
  }
  return widest == 1 ? TensorRole::kBeforeDepthwise : TensorRole::kInner;
}

TensorScales Calibrator::carried(const Activation& tensor, const Calibration& known) const {
  TensorScales scales;
  for (const auto& [name, first, count] : network_.carried.at(tensor.name)) {
    std::ranges::copy_n(known.tensors.at({name}).channels.begin() + first, count,
                        std::back_inserter(scales.channels));
  }
  if (const auto own = statistics_.find(tensor); own != statistics_.end()) {
    for (int64_t c = 0; TensorScales::Channel& channel : scales.channels) {
      channel.mean = own->second.mean(c++);
    }
  }
  return scales;
}

Calibration Calibrator::calibrate(std::span<const size_t> chosen) const {
  Calibration result{scheme_, {}, std::vector<LayerIntegers>(network_.layers.size())};
  const std::set<Activation> tensors = network_.quantised(chosen);
  for (const Activation& tensor : tensors) {
    if (network_.isCarried(tensor)) continue;
    const Statistics& statistics = statistics_.at(tensor);
    if (statistics.channels() == 0) {
      throw badInput("the value '{}' is empty on all samples", tensor.name);
    }
    const auto set = tightness_.find(resolutionOf(tensor));
    result.tensors[tensor] = chooseScales(statistics, scheme_, roleOf(tensor),
                                          set == tightness_.end() ? kTightnesses[0] : set->second);
  }
  for (const graph::Node* node : network_.model.graph().nodes()) {
    for (const graph::Value* output : node->outputs()) {
      const Activation tensor{output == nullptr ? "" : output->name()};
      if (tensors.contains(tensor) && network_.isCarried(tensor)) {
        result.tensors[tensor] = carried(tensor, result);
      }
    }
  }
  const auto round = [&](size_t i) {
    const WeightedLayer& layer = network_.layers[chosen[i]];
    return roundWeights(layer, *network_.model.graph().find(layer.output)->producer(),
                        result.tensors.at(layer.input));
  };
  forEachSample(chosen.size(), {}, round, [&](size_t i, LayerIntegers integers) {
    result.layers[chosen[i]] = std::move(integers);
  });
  return result;
}

}  // namespace graft::precision
