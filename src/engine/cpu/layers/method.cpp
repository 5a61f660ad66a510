#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {

Layer Layer::flattened() const {
  Layer layer = *this;
  const auto isPoint = [](const WindowAxis& s) {
    return s.taps == 1 && s.stride == 1 && s.before == 0 && s.after == 0;
  };
  if (!isPoint(window.y) || !isPoint(window.x)) return layer;
  const int64_t pixels = window.pixels();
  if (const auto row =
          x.transposed(channelsLastOrder()).reshaped({x.dims[0], 1, pixels, x.dims[1]})) {
    layer.x = row->transposed({0, 3, 1, 2});
    layer.window = {{.outputs = 1}, {.outputs = pixels}};
  }
  return layer;
}

void Layer::add(Planner& p, KernelCall call, const Floats& bias, const Convolver& convolve) const {
  const Layer flat = flattened();
  call.fusable = {x.dims[2], x.dims[3], window, out.dims[1], bias.data(), epilogue, convolve};
  call.kernel = [flat, &bias, convolve](std::span<const Tensor> t, const Threads& threads) {
    convolve(flat.convolutionOf(t, bias), threads);
  };
  p.add(std::move(call), flat.views());
}

std::vector<View> Layer::views() const {
  std::vector<View> all = {out, x};
  if (residual) all.push_back(*residual);
  return all;
}

Destination Layer::destinationOf(std::span<const Tensor> tensors) const {
  return {tensors[0], residual ? rowsOf(tensors[2]) : Rows(), epilogue};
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

}  // namespace graft::engine::cpu
