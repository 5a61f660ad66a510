// From samples to the scales of each 8-bit tensor, and from those to each layer's integers.
#pragma once

#include "graft/precision.h"
#include "passes/samples.h"
#include "precision/int8/network.h"
#include "precision/int8/scales.h"

namespace graft::precision {

struct LayerIntegers {
  Tensor weights;
  /// For each output channel.
  Tensor steps;
  Tensor bias;
};

struct Calibration {
  Scheme scheme;
  std::map<Activation, TensorScales> tensors;
  std::vector<LayerIntegers> layers;
};

class Calibrator {
 public:
  /// The arguments must outlive it.
  Calibrator(const Network& network, Scheme scheme, const runtime::SessionOptions& session);

  /// Holds one sample at a time.
  void observe(const passes::Samples& samples, std::span<const size_t> indices,
               const AccuracyOptions& options);

  /// Tensors with about as many positions share a tightness. This has the layers that read each
  /// kind.
  std::map<int, std::vector<size_t>> layersByResolution() const;
  void setTightness(int resolution, Tightness tightness) { tightness_[resolution] = tightness; }

  /// From the samples so far. Only the chosen layers get their integers.
  Calibration calibrate(std::span<const size_t> chosen) const;

 private:
  int resolutionOf(const Activation& tensor) const;
  TensorRole roleOf(const Activation& tensor) const;
  TensorScales carried(const Activation& tensor, const Calibration& known) const;

  const Network& network_;
  Scheme scheme_;
  std::map<Activation, Statistics> statistics_;
  std::vector<std::string> innerNames_;
  runtime::Session session_;
  std::map<int, Tightness> tightness_;
};

/// Rounds per output channel, and corrects the bias for the mean error.
LayerIntegers roundWeights(const WeightedLayer& layer, const graph::Node& node,
                           const TensorScales& input);

}  // namespace graft::precision
