// Layers on NCHW inputs: the few channels of a picture or a sound, or a transposed copy of many
// channels for a few outputs.
#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {
namespace {

class Nchw final : public Method {
 public:
  explicit Nchw(const Weights& weights);

  Result resultOfPlanes(const Window& window, bool leavesEngine) const override;
  void add(Planner& p, Layer layer) const override;

 private:
  void addToPlanes(Planner& p, const Layer& layer) const;

  FilterShape shape_;
  PackedWeights strips_;
  Floats bias_;
};

Nchw::Nchw(const Weights& weights) : shape_(weights.shape()) {
  const int64_t channels = shape_.view.dims[4];
  const int64_t outputs = shape_.view.dims[1];
  const int64_t width = shape_.taps()[1];
  const int64_t strip = nchwStripChannels();
  strips_ = PackedWeights(gemmConfig(), shape_.groups() * ceilDiv(outputs, strip),
                          shape_.taps().count() * channels, strip);
  bias_ = Floats(strips_.count * strip);
  std::vector<float> line(channels);
  for (int64_t output = 0; output < shape_.outputs(); ++output) {
    const int64_t place = output / outputs * roundUp(outputs, strip) + output % outputs;
    bias_.data()[place] = weights.bias()[output];
    for (int64_t tap = 0; tap < shape_.taps().count(); ++tap) {
      weights.writeLine(output, tap, line.data());
      for (int64_t channel = 0; channel < channels; ++channel) {
        const int64_t term = (tap / width * channels + channel) * width + tap % width;
        strips_[place / strip].floats()[term * strip + place % strip] = line[channel];
      }
    }
  }
}

Method::Result Nchw::resultOfPlanes(const Window& window, bool leavesEngine) const {
  if (window.x.stride > 8 || window.x.outputs <= vectorFloats()) return Result::kNone;
  const int64_t outputs = shape_.outputs();
  // One filter for each channel fills only one row of a strip.
  if (outputs == shape_.groups() && outputs == shape_.inputs() && window.taps() > 1 &&
      (window.x.stride < 3 || outputs > kFewChannels / 2)) {
    return Result::kNone;
  }
  // A transposition to NCHW costs about 16 steps of K, and a row's last vector may waste as much.
  const int64_t wasted = roundUp(window.x.outputs, vectorFloats()) - window.x.outputs;
  if (outputs < kFewChannels ||
      (leavesEngine && wasted * strips_.shape.k <= 16 * window.x.outputs)) {
    return Result::kPlanes;
  }
  // With more outputs the GEMM convolution is as fast, and its transposition hardly shows; but a
  // dilation would cut its K into very short segments.
  if (shape_.groups() == 1 && shape_.inputs() <= 4 && window.y.taps > 1 && window.x.stride <= 2 &&
      outputs % 4 == 0 && (outputs < 64 || window.x.dilation > 1)) {
    return Result::kPixels;
  }
  return outputs == kFewChannels || shape_.groups() > 1 ? Result::kPlanes : Result::kNone;
}

void Nchw::add(Planner& p, Layer layer) const {
  if (layer.writesPlanes()) return addToPlanes(p, layer);
  layer.add(p,
            {.method = "NCHW to NHWC",
             .flops = layer.flopsWith(shape_.inputs()),
             .weights = strips_.all()},
            bias_, [this](const Convolution& c, const Threads& threads) {
              convolveNchwToNhwc(c, strips_, shape_.outputs(), threads);
            });
}

void Nchw::addToPlanes(Planner& p, const Layer& layer) const {
  const Layer flat = layer.flattened();
  const View& out = layer.out;
  p.add({.method = "NCHW",
         .flops = flat.flopsWith(shape_.view.dims[4]),
         .kernel =
             [this, window = flat.window, epilogue = layer.epilogue](std::span<const Tensor> t,
                                                                     const Threads& threads) {
               convolveNchw({Images(t[1]), window, bias_.data(), Images(t[0]), epilogue}, strips_,
                            shape_.groups(), threads);
             },
         .weights = strips_.all()},
        {p.reshaped(out, {out.dims[0], out.dims[1], flat.window.y.outputs, flat.window.x.outputs}),
         flat.x});
}

}  // namespace

bool repaysPlanes(const FilterShape& shape, const Window& window, bool bf16) {
  const int64_t dense = bf16 ? vectorFloats() * 5 / 8 : vectorFloats();
  const int64_t saved = window.taps() * (dense - nchwLanes(shape.outputs()));
  return saved > kCopyLanes * window.y.stride * window.x.stride;
}

std::unique_ptr<Method> makeNchw(const Weights& weights) { return std::make_unique<Nchw>(weights); }

}  // namespace graft::engine::cpu
