#include "engine/cpu/layers/filter.h"

#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {

std::shared_ptr<Filter> Filter::part(int64_t first, int64_t count, bool withBias) const {
  return std::make_shared<Filter>(weights_.value().part(first, count, withBias));
}

std::shared_ptr<Filter> Filter::outputs(int64_t first, int64_t count) const {
  return std::make_shared<Filter>(weights_.value().outputs(first, count));
}

void Filter::pack(const Node& node, KernelOptions options) {
  using Algorithm = KernelOptions::Algorithm;
  using Bf16 = KernelOptions::Bf16;
  const Weights weights = std::exchange(weights_, std::nullopt).value();
  if (node.ends.takesBytes()) {
    const Window window = shape_.rank > 2 ? stepsOf(node, shape_.ownTaps()) : Window();
    int8_ = std::make_unique<Int8Layer>(weights, window, node, options);
    return;
  }
  const int64_t groups = shape_.groups();
  if (!node.bf16 || groups > 1 || shape_.transposed) options.bf16 = Bf16::kNone;
  if (shape_.transposed) {
    method_ = makeTransposed(weights, stepsOf(node, shape_.ownTaps()), options);
  } else if (suitsDepthwise(shape_)) {
    method_ = makeDepthwise(weights);
  } else if (options.bf16 == Bf16::kAmx ||
             (options.bf16 != Bf16::kNone && options.algorithm == Algorithm::kAmx)) {
    method_ = makeAmx(weights, options);
  } else {
    method_ = makeDense(weights, options);
  }
  const bool bf16 = options.bf16 != Bf16::kNone;
  const bool mayBeFloat = !bf16 || (options.bf16 == Bf16::kVectors && !options.forceBf16 &&
                                    options.algorithm != Algorithm::kAmx);
  if (shape_.rank > 2 && mayBeFloat && options.algorithm != Algorithm::kWinograd) {
    packForPlanes(weights, stepsOf(node, shape_.ownTaps()), bf16);
  }
}

// The NCHW kernel keeps all rows under its window, which a wide dilation makes too many.
void Filter::packForPlanes(const Weights& weights, const Window& window, bool bf16) {
  copiesToPlanes_ = shape_.groups() == 1 && window.y.dilation <= 2 &&
                    shape_.outputs() <= kFewChannels &&
                    (shape_.transposed ? transposedRepaysPlanes(shape_, window)
                                       : repaysPlanes(shape_, window, bf16));
  if (shape_.inputs() > kFewChannels && !copiesToPlanes_) return;
  nchw_ = shape_.transposed ? makeTransposedNchw(weights, window) : makeNchw(weights);
}

Method::Result Filter::nchwResult(const Planner& p, const View& x, const Window& window) const {
  return nchw_ && (copiesToPlanes_ || x.strides[3] == 1)
             ? nchw_->resultOfPlanes(window, p.node().leaves)
             : Method::Result::kNone;
}

View Filter::apply(Planner& p, const View& x, const Window& window, const Dims& dims,
                   const Dims& order) const {
  if (x.dims[1] != shape_.inputs()) {
    fail("its input has ", x.dims[1], " channels, and its weights take ", shape_.inputs());
  }
  if (x.dims.count() == 0 && dims.count() > 0) fail("its input has the shape ", x.dims.shape());
  if (int8_) return int8_->apply(p, x, window, dims, order);
  if (x.type != kFloat32) fail("it has integers where float32 belongs");
  const Node& node = p.node();
  const Method::Result nchw = nchwResult(p, x, window);
  const bool toPlanes = nchw == Method::Result::kPlanes;
  const Method& method = nchw == Method::Result::kNone ? *method_ : *nchw_;
  const View out = p.fresh(dims, toPlanes ? plainOrder(dims.rank()) : order);
  Layer layer{.x = x, .window = window, .epilogue = node.epilogue};
  if (nchw != Method::Result::kNone && x.strides[3] != 1) layer.x = p.arranged(x, plainOrder(4));
  layer.out = toPlanes
                  ? p.reshaped(out, {dims[0], shape_.outputs(), window.y.outputs, window.x.outputs})
                  : matrixOf(p, out, order);
  // A residual that broadcasts takes a step of its own, with what follows it.
  std::optional<View> apart;
  Epilogue later;
  if (node.residual != kAbsent) {
    const View residual = p.viewOf(node.residual);
    if (residual.dims == dims && residual.type == kFloat32 && method.takesResidual() && !toPlanes) {
      layer.residual = matrixOf(p, residual, order);
    } else {
      apart = residual;
      layer.epilogue.residual = Epilogue::Residual::kNone;
      if (node.epilogue.residual == Epilogue::Residual::kBefore) std::swap(layer.epilogue, later);
    }
  }
  if (dims.count() > 0) method.add(p, layer);
  return apart ? elementWise(p, Operation::kAdd, {out, *apart}, later) : out;
}

View Filter::applyToRows(Planner& p, View a) const {
  Dims dims = a.dims;
  dims[-1] = shape_.outputs();
  const bool byImage =
      a.rank() > 2 || (a.rank() == 2 && p.node().ends.isDynamic && p.dims(1).count() > 1);
  const int64_t count = byImage ? dims[0] : 1;
  const int64_t rows = dims.part(byImage ? 1 : 0, a.rank() - 1).count();
  const Dims images = {count, 1, rows, a.dims[-1]};
  if (!a.isDenseAlong(-1) || !a.reshaped(images)) a = p.arranged(a, plainOrder(a.rank()));
  const View x = p.reshaped(a, images).transposed({0, 3, 1, 2});
  return apply(p, x, {{.outputs = 1}, {.outputs = rows}}, dims, plainOrder(dims.rank()));
}

}  // namespace graft::engine::cpu
