// Depthwise layers, and grouped ones whose groups fit in a vector.
#include <bit>

#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {
namespace {

class Depthwise final : public Method {
 public:
  explicit Depthwise(const Weights& weights)
      : transposed_(weights.shape().transposed),
        groupSize_(weights.shape().view.dims[4]),
        multiplier_(weights.shape().view.dims[1] / groupSize_),
        bias_(depthwiseStride(weights.shape().outputs())) {
    const int64_t window = weights.shape().taps().count();
    const int64_t width = weights.shape().taps()[1];
    taps_ = Floats(window * groupSize_ * bias_.size());
    std::vector<float> line(groupSize_);
    for (int64_t output = 0; output < weights.shape().outputs(); ++output) {
      for (int64_t tap = 0; tap < window; ++tap) {
        weights.writeLine(output, tap, line.data());
        for (int64_t shuffle = 0; shuffle < groupSize_; ++shuffle) {
          const int64_t row = (tap / width * groupSize_ + shuffle) * width + tap % width;
          taps_.data()[row * bias_.size() + output] = line[(output ^ shuffle) % groupSize_];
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
    if (groupSize_ * multiplier_ == 1 && isSmallDepthwise(layer.x.dims[1], layer.window)) {
      return layer.add(p, {"depthwise, few channels", layer.flopsWith(1)}, bias_,
                       [this](const Convolution& c, const Threads& threads) {
                         convolveSmallDepthwise(c, taps_.data(), threads);
                       });
    }
    layer.add(p, {groupSize_ == 1 ? "depthwise" : "small groups", layer.flopsWith(groupSize_)},
              bias_, [this](const Convolution& c, const Threads& threads) {
                convolveDepthwise(c, taps_.data(), {groupSize_, multiplier_}, threads);
              });
  }

 private:
  bool transposed_;
  int64_t groupSize_;
  int64_t multiplier_;
  Floats bias_;
  Floats taps_;
};

}  // namespace

// Groups as wide as a vector waste no lanes in the GEMM. But that then needs a broadcast for each
// FMA, which halves the rate of Intel's AVX-512.
bool suitsDepthwise(const FilterShape& shape) {
  const int64_t size = shape.view.dims[4];
  const bool hasWindow = shape.taps().count() > 1 && !shape.transposed;
  if (shape.view.dims[1] != size) return size == 1 && shape.groups() > 1 && !shape.transposed;
  if (size == 1) return shape.groups() > 1 || hasWindow;
  return hasWindow && shape.groups() > 1 && std::has_single_bit(static_cast<uint64_t>(size)) &&
         size <= vectorFloats() / cpuProfile().depthwiseGroupDivisor;
}

std::unique_ptr<Method> makeDepthwise(const Weights& weights) {
  return std::make_unique<Depthwise>(weights);
}

}  // namespace graft::engine::cpu
