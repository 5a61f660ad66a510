#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {

std::vector<View> Layer::views() const {
  std::vector<View> all = {out, x};
  if (residual) all.push_back(*residual);
  return all;
}

Destination Layer::destinationOf(std::span<const Tensor> tensors) const {
  return {Rows::of(tensors[0]), residual ? Rows::of(tensors[2]) : Rows(), epilogue};
}

Convolution Layer::convolutionOf(std::span<const Tensor> tensors, const Floats& bias) const {
  return {Images(tensors[1]), window, bias.data(), destinationOf(tensors)};
}

View matrixOf(Planner& p, const View& tensor, const Dims& order) {
  const View moved = tensor.transposed(order);
  const Dims dims = {moved.dims.part(0, moved.rank() - 1).count(), moved.dims[-1]};
  const std::optional<View> same = moved.reshaped(dims);
  return same && same->isDenseAlong(1)
             ? *same
             : p.reshaped(p.arranged(moved, plainOrder(moved.rank())), dims);
}

View narrowed(Planner& p, const View& x) {
  const View out =
      p.fresh({x.dims[0], ceilDiv(x.dims[1], 2), x.dims[2], x.dims[3]}, channelsLastOrder());
  p.add({"to bfloat16", 0,
         [](std::span<const Tensor> t, const Threads& threads) {
           const int64_t length = t[1].dims[1];
           threads.split(t[0].dims[0], length / 4 + 1, [&](int64_t first, int64_t last) {
             narrow(Rows::of(t[1]).from(first, 0), Rows::of(t[0]).from(first, 0), last - first,
                    length);
           });
         }},
        {matrixOf(p, out, channelsLastOrder()), matrixOf(p, x, channelsLastOrder())});
  return out;
}

}  // namespace graft::engine::cpu
