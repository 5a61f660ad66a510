// A layer whose input and weights are 8-bit.
#pragma once

#include <variant>

#include "engine/cpu/kernels/int8/convolution.h"
#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {

class Int8Layer {
 public:
  /// Of the window, the taps, strides and dilations count.
  Int8Layer(const Weights& weights, const Window& window, const Node& node,
            const KernelOptions& options);

  /// As Filter::apply(). The steps refer to this object.
  View apply(Planner& p, const View& x, const Window& window, const Dims& dims,
             const Dims& order) const;

 private:
  Int8Layer(const IntegerWeights& integers, const Weights& weights, const Window& window,
            const Node& node, const KernelOptions& options);

  void add(Planner& p, const Layer& layer, QuantisedEnds ends) const;
  void run(const Int8Convolution& c, const Threads& threads) const;
  void runDynamic(Int8Convolution c, const Tensor& scales, const Tensor& zeros,
                  const Threads& threads) const;

  FilterShape shape_;
  std::variant<Int8Dense, Int8Depthwise> kernel_;
  /// From sums to real numbers. With a dynamic input, these lack its scale and its zero point.
  std::vector<float> scale_;
  std::vector<float> bias_;
  std::vector<int32_t> initial_;
  std::vector<uint8_t> padding_;
};

}  // namespace graft::engine::cpu
