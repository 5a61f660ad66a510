#include "engine/cpu/layers/filter.h"

#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

bool hasWindowsSideBySide(const Node& node, const Form& form) {
  return form.groups() == 1 && perAxis(node, "strides", form.rank - 2, 1) == form.taps() &&
         node.isAll("dilations", 1) && node.isAll("pads", 0) && node.isAll("output_padding", 0);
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
  const bool depthwise = suitsDepthwise(form_);
  if (choices.algorithm == Algorithm::kOneDnn ||
      (form_.transposed && !depthwise && !hasWindowsSideBySide(node, form_))) {
    method_ = makeOneDnn(weights);
  } else if (depthwise) {
    method_ = makeDepthwise(weights);
  } else if (choices.bf16 == Bf16::kTiles ||
             (choices.bf16 != Bf16::kNone && choices.algorithm == Algorithm::kTiles)) {
    method_ = makeTiled(weights, choices.bf16 != Bf16::kTiles);
  } else if (form_.transposed) {
    method_ = makePatches(weights, choices);
  } else {
    method_ = makeDense(weights, choices);
    if (suitsPlanar(form_) && choices.bf16 == Bf16::kNone &&
        choices.algorithm != Algorithm::kWinograd) {
      planar_ = makePlanar(weights);
    }
  }
}

View Filter::apply(Planner& p, const View& x, const Window& window, const Dims& dims,
                   const Dims& order) const {
  if (x.dims[1] != form_.inputs()) {
    fail("its input has ", x.dims[1], " channels, and its weights take ", form_.inputs());
  }
  if (x.dims.count() == 0 && dims.count() > 0) fail("its input has the shape ", x.dims.shape());
  const Node& node = p.node();
  const Method& method = takesPlanes(x, window) ? *planar_ : *method_;
  const View out = p.fresh(dims, order);
  Layer layer{.x = x, .window = window, .out = matrixOf(p, out, order), .epilogue = node.epilogue};
  // A residual that broadcasts takes a step of its own, with what follows it.
  std::optional<View> apart;
  Epilogue later;
  if (node.residual != kAbsent) {
    const View residual = p.viewOf(node.residual);
    if (residual.dims == dims && method.takesResidual()) {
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
