// Layers in oneDNN.
#include "engine/cpu/layers/method.h"
#include "engine/cpu/onednn/convolution.h"

namespace graft::engine::cpu {
namespace {

class OneDnn final : public Method {
 public:
  explicit OneDnn(const Weights& weights)
      : form_(weights.form()),
        weights_(form_.view.dims, weights.allLines(), weights.bias(), form_.transposed) {}

  // It is fast on dense tensors alone. Seen as one axis, they cannot move into a Concat's output.
  void add(Planner& p, Layer layer) const override {
    const Dims in = layer.x.dims;
    const int64_t pixels = layer.out.dims[0];
    const int64_t channels = layer.out.dims[1];
    View x = layer.x;
    View dense = View::dense(x.dims, channelsLastOrder());
    dense.offset = x.offset;
    if (!x.liesAs(dense)) x = p.arranged(x, channelsLastOrder());
    layer.x = p.reshaped(x.transposed(channelsLastOrder()), {x.dims.count()});
    layer.out = p.reshaped(layer.out, {pixels * channels});
    const auto convolution = weights_.prepare(in, layer.window, p.threads());
    const int64_t uses = form_.transposed ? in.count() / in[1] : pixels;
    p.add({.method = "oneDNN " + convolution->method(),
           .flops = 2 * static_cast<double>(uses) * static_cast<double>(form_.view.dims.count()),
           .kernel =
               [=](std::span<const Tensor> t, const Threads& threads) {
                 convolution->run(t[1].data, t[0].data, threads);
                 if (layer.epilogue.isIdentity()) return;
                 threads.split(pixels, channels, [&](int64_t first, int64_t last) {
                   const Rows out = Rows{t[0].data, channels}.from(first, 0);
                   finish(layer.epilogue, out, layer.destinationOf(t).residual.from(first, 0), out,
                          last - first, channels);
                 });
               },
           .divisible = false},
          layer.views());
  }

 private:
  Form form_;
  onednn::Weights weights_;
};

}  // namespace

std::unique_ptr<Method> makeOneDnn(const Weights& weights) {
  return std::make_unique<OneDnn>(weights);
}

}  // namespace graft::engine::cpu
