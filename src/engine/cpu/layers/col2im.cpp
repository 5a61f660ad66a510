// Transposed convolution as GEMM and col2im, for so few output channels that they would fill little
// of a vector. A 1x1 convolution gives each input pixel's contribution through each tap.
#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {
namespace {

// Within a group, the outputs go by tap and then by channel.
Weights weightsOfTaps(const Weights& weights) {
  const Dims& d = weights.shape().view.dims;
  const int64_t taps = weights.shape().taps().count();
  const View view = View::plain({d[0], taps * d[1], 1, 1, d[4]});
  std::vector<float> numbers(view.dims.count());
  for (int64_t column = 0; column < d[0] * taps * d[1]; ++column) {
    weights.writeLine(column / (taps * d[1]) * d[1] + column % d[1], column / d[1] % taps,
                      numbers.data() + column * d[4]);
  }
  return {Constant(view.dims, numbers), {view, 4, -3}};
}

class Col2Im final : public Method {
 public:
  Col2Im(const Weights& weights, const KernelOptions& options)
      : how_{.outputs = weights.shape().outputs(), .groups = weights.shape().groups()},
        bias_(how_.outputs),
        gemm_(makeDense(weightsOfTaps(weights), options)) {
    std::ranges::copy(weights.bias(), bias_.data());
  }

  void add(Planner& p, Layer layer) const override {
    const Dims& in = layer.x.dims;
    const View sent =
        p.fresh({in[0], layer.window.taps() * how_.outputs, in[2], in[3]}, channelsLastOrder());
    gemm_->add(p, {.x = layer.x,
                   .window = {{.outputs = in[2]}, {.outputs = in[3]}},
                   .out = matrixOf(p, sent, channelsLastOrder())});
    layer.x = sent;
    p.add({"col2im", 0,
           [this, layer](std::span<const Tensor> t, const Threads& threads) {
             convolveTransposed(layer.convolutionOf(t, bias_), how_, threads);
           }},
          layer.views());
  }

 private:
  TransposedLayout how_;
  Floats bias_;
  std::unique_ptr<Method> gemm_;
};

}  // namespace

std::unique_ptr<Method> makeCol2Im(const Weights& weights, const KernelOptions& options) {
  return std::make_unique<Col2Im>(weights, options);
}

}  // namespace graft::engine::cpu
