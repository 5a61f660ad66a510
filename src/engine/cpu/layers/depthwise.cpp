// Layers in which each channel has a filter of its own.
#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {
namespace {

class Depthwise final : public Method {
 public:
  explicit Depthwise(const Weights& weights)
      : bias_(roundUp(weights.form().outputs(), vectorFloats())) {
    const int64_t window = weights.form().taps().count();
    taps_ = Floats(window * bias_.size());
    for (int64_t i = 0; i < weights.form().outputs() * window; ++i) {
      weights.writeLine(i / window, i % window,
                        taps_.data() + i % window * bias_.size() + i / window);
    }
    std::ranges::copy(weights.bias(), bias_.data());
  }

  void add(Planner& p, Layer layer) const override {
    p.add(
        {"depthwise",
         2 * static_cast<double>(layer.out.dims.count()) * static_cast<double>(layer.window.taps()),
         [this, layer](std::span<const Tensor> t, const Threads& threads) {
           convolveDepthwise(layer.convolutionOf(t, bias_), taps_.data(), threads);
         }},
        layer.views());
  }

 private:
  Floats bias_;
  Floats taps_;
};

}  // namespace

std::unique_ptr<Method> makeDepthwise(const Weights& weights) {
  return std::make_unique<Depthwise>(weights);
}

}  // namespace graft::engine::cpu
