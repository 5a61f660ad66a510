#include "engine/cpu/layers/filter.h"

#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {

std::shared_ptr<Filter> Filter::part(int64_t first, int64_t count, bool withBias) const {
  return std::make_shared<Filter>(weights_.value().part(first, count, withBias));
}

void Filter::pack(const Node& node, Choices choices) {
  using Algorithm = Choices::Algorithm;
  using Bf16 = Choices::Bf16;
  const Weights weights = std::exchange(weights_, std::nullopt).value();
  const int64_t groups = form_.groups();
  if (!node.bf16 || groups > 1 || form_.transposed) choices.bf16 = Bf16::kNone;
  if (choices.algorithm == Algorithm::kOneDnn) {
    method_ = makeOneDnn(weights);
  } else if (form_.transposed) {
    method_ = makeTransposed(weights, stepsOf(node, form_.ownTaps()), choices);
  } else if (suitsDepthwise(form_)) {
    method_ = makeDepthwise(weights);
  } else if (choices.bf16 == Bf16::kTiles ||
             (choices.bf16 != Bf16::kNone && choices.algorithm == Algorithm::kTiles)) {
    method_ = makeTiled(weights, choices.bf16 != Bf16::kTiles);
  } else {
    method_ = makeDense(weights, choices);
  }
  const bool bf16 = choices.bf16 != Bf16::kNone;
  const bool mayBeFloat = !bf16 || (choices.bf16 == Bf16::kVectors && !choices.forceBf16 &&
                                    choices.algorithm != Algorithm::kTiles);
  if (form_.rank > 2 && mayBeFloat && choices.algorithm != Algorithm::kWinograd &&
      choices.algorithm != Algorithm::kOneDnn) {
    packForPlanes(weights, stepsOf(node, form_.ownTaps()), bf16);
  }
}

// The planar kernel keeps all rows under its window, which a wide dilation makes too many.
void Filter::packForPlanes(const Weights& weights, const Window& window, bool bf16) {
  copiesToPlanes_ = form_.groups() == 1 && window.y.dilation <= 2 &&
                    form_.outputs() <= kFewChannels &&
                    (form_.transposed ? transposedRepaysPlanes(form_, window)
                                      : repaysPlanes(form_, window, bf16));
  if (form_.inputs() > kFewChannels && !copiesToPlanes_) return;
  planar_ = form_.transposed ? makeTransposedPlanar(weights, window) : makePlanar(weights);
}

Method::Result Filter::planarResult(const Planner& p, const View& x, const Window& window) const {
  return planar_ && (copiesToPlanes_ || x.strides[3] == 1)
             ? planar_->resultOfPlanes(window, p.node().leaves)
             : Method::Result::kNone;
}

View Filter::apply(Planner& p, const View& x, const Window& window, const Dims& dims,
                   const Dims& order) const {
  if (x.dims[1] != form_.inputs()) {
    fail("its input has ", x.dims[1], " channels, and its weights take ", form_.inputs());
  }
  if (x.dims.count() == 0 && dims.count() > 0) fail("its input has the shape ", x.dims.shape());
  const Node& node = p.node();
  const Method::Result planar = planarResult(p, x, window);
  const bool toPlanes = planar == Method::Result::kPlanes;
  const Method& method = planar == Method::Result::kNone ? *method_ : *planar_;
  const View out = p.fresh(dims, toPlanes ? plainOrder(dims.rank()) : order);
  Layer layer{.x = x, .window = window, .epilogue = node.epilogue};
  if (planar != Method::Result::kNone && x.strides[3] != 1) layer.x = p.arranged(x, plainOrder(4));
  layer.out = toPlanes
                  ? p.reshaped(out, {dims[0], form_.outputs(), window.y.outputs, window.x.outputs})
                  : matrixOf(p, out, order);
  // A residual that broadcasts takes a step of its own, with what follows it.
  std::optional<View> apart;
  Epilogue later;
  if (node.residual != kAbsent) {
    const View residual = p.viewOf(node.residual);
    if (residual.dims == dims && method.takesResidual() && !toPlanes) {
      layer.residual = matrixOf(p, residual, order);
    } else {
      apart = residual;
      layer.epilogue.residual = Epilogue::Residual::kNone;
      if (node.epilogue.residual == Epilogue::Residual::kBefore) std::swap(layer.epilogue, later);
    }
  }
  if (dims.count() > 0) method.add(p, layer);
  return apart ? combined(p, Operation::kAdd, {out, *apart}, later) : out;
}

}  // namespace graft::engine::cpu
