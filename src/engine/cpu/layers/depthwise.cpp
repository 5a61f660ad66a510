// Layers in which each channel has filters of its own, or shares them with a few others.
#include <bit>

#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {
namespace {

class Depthwise final : public Method {
 public:
  explicit Depthwise(const Weights& weights)
      : transposed_(weights.form().transposed),
        turns_(weights.form().view.dims[4]),
        filters_(weights.form().view.dims[1] / turns_),
        bias_(depthwiseStride(weights.form().outputs())) {
    const int64_t window = weights.form().taps().count();
    const int64_t width = weights.form().taps()[1];
    taps_ = Floats(window * turns_ * bias_.size());
    std::vector<float> line(turns_);
    for (int64_t output = 0; output < weights.form().outputs(); ++output) {
      for (int64_t tap = 0; tap < window; ++tap) {
        weights.writeLine(output, tap, line.data());
        for (int64_t turn = 0; turn < turns_; ++turn) {
          const int64_t row = (tap / width * turns_ + turn) * width + tap % width;
          taps_.data()[row * bias_.size() + output] = line[(output ^ turn) % turns_];
        }
      }
    }
    std::ranges::copy(weights.bias(), bias_.data());
  }

  void add(Planner& p, Layer layer) const override {
    if (transposed_) {
      const double flops =
          2 * static_cast<double>(layer.x.dims.count()) * static_cast<double>(layer.window.taps());
      return p.add({"depthwise, transposed", flops,
                    [this, layer](std::span<const Tensor> t, const Threads& threads) {
                      convolveTransposed(layer.convolutionOf(t, bias_),
                                         {taps_.data(), layer.x.dims[1]}, threads);
                    }},
                   layer.views());
    }
    if (turns_ * filters_ == 1 && isSmallDepthwise(layer.x.dims[1], layer.window)) {
      return layer.add(p, {"depthwise, few channels", layer.flopsWith(1)}, bias_,
                       [this](const Convolution& c, const Threads& threads) {
                         convolveSmallDepthwise(c, taps_.data(), threads);
                       });
    }
    layer.add(p, {turns_ == 1 ? "depthwise" : "small groups", layer.flopsWith(turns_)}, bias_,
              [this](const Convolution& c, const Threads& threads) {
                convolveDepthwise(c, taps_.data(), {turns_, filters_}, threads);
              });
  }

 private:
  bool transposed_;
  int64_t turns_;
  int64_t filters_;
  Floats bias_;
  Floats taps_;
};

}  // namespace

// Groups as wide as a vector waste no lanes in the dense product. But that loads a number for each
// multiply-add, of which Intel's AVX-512 then does one in a cycle, not two.
bool suitsDepthwise(const FilterShape& form) {
  const int64_t size = form.view.dims[4];
  const bool hasWindow = form.taps().count() > 1 && !form.transposed;
  if (form.view.dims[1] != size) return size == 1 && form.groups() > 1 && !form.transposed;
  if (size == 1) return form.groups() > 1 || hasWindow;
  return hasWindow && form.groups() > 1 && std::has_single_bit(static_cast<uint64_t>(size)) &&
         size <= vectorFloats() / cpuProfile().depthwiseGroupDivisor;
}

std::unique_ptr<Method> makeDepthwise(const Weights& weights) {
  return std::make_unique<Depthwise>(weights);
}

}  // namespace graft::engine::cpu
