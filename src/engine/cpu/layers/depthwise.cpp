// Layers in which each channel has a filter of its own.
#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {
namespace {

class Depthwise final : public Method {
 public:
  explicit Depthwise(const Weights& weights)
      : transposed_(weights.form().transposed),
        bias_(roundUp(weights.form().outputs(), vectorFloats())) {
    const int64_t window = weights.form().taps().count();
    taps_ = Floats(window * bias_.size());
    for (int64_t i = 0; i < weights.form().outputs() * window; ++i) {
      weights.writeLine(i / window, i % window,
                        taps_.data() + i % window * bias_.size() + i / window);
    }
    std::ranges::copy(weights.bias(), bias_.data());
  }

  void add(Planner& p, Layer layer) const override {
    if (transposed_) {
      const double flops =
          2 * static_cast<double>(layer.x.dims.count()) * static_cast<double>(layer.window.taps());
      return p.add({"depthwise, transposed", flops,
                    [this, layer](std::span<const Tensor> t, const Threads& threads) {
                      spreadDepthwise(layer.convolutionOf(t, bias_), taps_.data(), threads);
                    }},
                   layer.views());
    }
    const bool thin = isThin(layer.x.dims[1], layer.window);
    layer.add(p, {thin ? "depthwise, thin" : "depthwise", layer.flopsWith(1)}, bias_,
              [this, thin](const Convolution& c, const Threads& threads) {
                (thin ? convolveThin : convolveDepthwise)(c, taps_.data(), threads);
              });
  }

 private:
  bool transposed_;
  Floats bias_;
  Floats taps_;
};

}  // namespace

std::unique_ptr<Method> makeDepthwise(const Weights& weights) {
  return std::make_unique<Depthwise>(weights);
}

}  // namespace graft::engine::cpu
