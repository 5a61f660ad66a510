#include "engine/cpu/layers/filter.h"

#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

Window stepsOf(const Node& node, const Form& form) {
  const Dims strides = perAxis(node, "strides", form.rank - 2, 1);
  const Dims dilations = perAxis(node, "dilations", form.rank - 2, 1);
  return {{form.taps()[0], strides[0], dilations[0]}, {form.taps()[1], strides[1], dilations[1]}};
}

}  // namespace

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
    method_ = makeTransposed(weights, stepsOf(node, form_), choices);
  } else if (suitsDepthwise(form_)) {
    method_ = makeDepthwise(weights);
  } else if (choices.bf16 == Bf16::kTiles ||
             (choices.bf16 != Bf16::kNone && choices.algorithm == Algorithm::kTiles)) {
    method_ = makeTiled(weights, choices.bf16 != Bf16::kTiles);
  } else {
    method_ = makeDense(weights, choices);
  }
  if (form_.rank > 2 && Planar::suits(form_) && choices.bf16 == Bf16::kNone &&
      choices.algorithm != Algorithm::kWinograd && choices.algorithm != Algorithm::kOneDnn) {
    planar_ = std::make_unique<Planar>(weights);
  }
}

View Filter::apply(Planner& p, const View& x, const Window& window, const Dims& dims,
                   const Dims& order) const {
  if (x.dims[1] != form_.inputs()) {
    fail("its input has ", x.dims[1], " channels, and its weights take ", form_.inputs());
  }
  if (x.dims.count() == 0 && dims.count() > 0) fail("its input has the shape ", x.dims.shape());
  const Node& node = p.node();
  const Planar::Result planar = planarResult(p, x, window);
  const bool toPlanes = planar == Planar::Result::kPlanes;
  const Method& method = planar == Planar::Result::kNone ? *method_ : *planar_;
  const View out = p.fresh(dims, toPlanes ? plainOrder(dims.rank()) : order);
  Layer layer{.x = x, .window = window, .epilogue = node.epilogue};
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
  if (dims.count() > 0) {
    if (toPlanes) {
      planar_->addToPlanes(p, layer);
    } else {
      method.add(p, layer);
    }
  }
  return apart ? combined(p, Operation::kAdd, {out, *apart}, later) : out;
}

}  // namespace graft::engine::cpu
