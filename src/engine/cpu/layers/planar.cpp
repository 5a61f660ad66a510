// First layers, for pictures that come as planes.
#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {
namespace {

class Planar final : public Method {
 public:
  explicit Planar(const Weights& weights) : form_(weights.form()) {
    const int64_t channels = form_.inputs();
    const int64_t width = form_.taps()[1];
    const int64_t strip = planarChannels();
    strips_ = Matrices(ceilDiv(form_.outputs(), strip), form_.taps().count() * channels, strip);
    bias_ = Floats(strips_.count * strip);
    std::ranges::copy(weights.bias(), bias_.data());
    std::vector<float> line(channels);
    for (int64_t output = 0; output < form_.outputs(); ++output) {
      for (int64_t tap = 0; tap < form_.taps().count(); ++tap) {
        weights.writeLine(output, tap, line.data());
        for (int64_t channel = 0; channel < channels; ++channel) {
          const int64_t term = (tap / width * channels + channel) * width + tap % width;
          strips_[output / strip].data[term * strip + output % strip] = line[channel];
        }
      }
    }
  }

  void add(Planner& p, Layer layer) const override {
    layer.add(
        p, {.method = "planar", .flops = layer.flopsWith(form_.inputs()), .weights = strips_.all()},
        bias_, [this](const Convolution& c, const Threads& threads) {
          convolvePlanes(c, strips_, form_.outputs(), threads);
        });
  }

 private:
  Form form_;
  Matrices strips_;
  Floats bias_;
};

}  // namespace

// With more outputs the dense product is as fast, and the copy that it needs hardly shows.
bool suitsPlanar(const Form& form) {
  return !form.transposed && form.groups() == 1 && form.inputs() <= 4 && form.taps()[0] > 1 &&
         form.outputs() % 4 == 0 && form.outputs() < 64;
}

std::unique_ptr<Method> makePlanar(const Weights& weights) {
  return std::make_unique<Planar>(weights);
}

}  // namespace graft::engine::cpu
