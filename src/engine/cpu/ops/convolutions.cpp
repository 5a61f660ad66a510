// Convolutions along one or two axes, with any groups, and their transposed form.
#include "engine/cpu/layers/filter.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

std::shared_ptr<Filter> filterOf(const Node& node, const Constants& constants) {
  const Constant* weights = constantOf(node, 1, constants);
  if (weights == nullptr) fail("it has no weights");
  const Dims& d = weights->dims;
  const int64_t groups = node.integer("group", 1);
  if ((d.rank() != 3 && d.rank() != 4) || groups < 1 || d[0] % groups != 0) {
    fail("it has ", groups, " groups and weights of the shape ", d.shape());
  }
  const bool transposed = node.type == "ConvTranspose";
  const View stored = View::plain({groups, d[0] / groups, d[1], d.rank() == 4 ? d[2] : 1, d[-1]});
  const View view = stored.transposed(transposed ? Dims{0, 2, 3, 4, 1} : Dims{0, 1, 3, 4, 2});
  auto filter =
      std::make_shared<Filter>(Weights(*weights, {view, d.rank(), 1 - d.rank(), transposed}));
  if (const Constant* bias = constantOf(node, 2, constants)) {
    filter->fold(std::array{1.0F}, bias->floats());
  }
  return filter;
}

// The window is that of the convolution which this is the transposition of, but `outputs` is the
// size of the transposed result.
Window transposedWindow(const Node& node, const Dims& taps, const Dims& images) {
  const Window steps = stepsOf(node, taps);
  const Dims pads = perAxis(node, "pads", taps.rank(), 0, 2);
  const Dims extra = perAxis(node, "output_padding", taps.rank(), 0);
  const auto padded = [&](WindowAxis along, int64_t axis) {
    along.before = pads[axis];
    along.after = pads[axis + 2] - extra[axis];
    along.outputs =
        (images[axis + 2] - 1) * along.stride + along.reach() - along.before - along.after;
    if (along.outputs < 1) fail("its output would be empty");
    return along;
  };
  return {padded(steps.y, 0), padded(steps.x, 1)};
}

void convertConvolution(Planner& p) {
  const Node& node = p.node();
  const Filter& filter = *node.filter;
  const int64_t axes = filter.shape().rank - 2;
  if (p.dims(0).rank() != axes + 2) fail("its input has the shape ", p.dims(0).shape());
  View x = p.asImages(0);
  const Dims taps = filter.shape().ownTaps();
  const Window window = filter.shape().transposed ? transposedWindow(node, taps, x.dims)
                                                  : windowOf(node, taps, x.dims);
  if (!filter.takesPlanes(p, x, window)) x = p.images(0);
  const int64_t count = x.dims[0];
  p.give(0,
         axes == 2
             ? filter.apply(p, x, window,
                            {count, filter.shape().outputs(), window.y.outputs, window.x.outputs},
                            channelsLastOrder())
             : filter.apply(p, x, window, {count, filter.shape().outputs(), window.x.outputs},
                            {0, 2, 1}));
}

}  // namespace

void addConvolutions(OpTable& table) {
  const Condition stored = {
      "its weights or its bias are not constants that the engine can hold",
      [](const NodeContext& context) { return !context.isConstant(1) || !context.isConstant(2); }};
  const Condition padded = {"it has `auto_pad` or `output_shape`", [](const NodeContext& context) {
                              return context.node.text("auto_pad", "NOTSET") != "NOTSET" ||
                                     !context.node.integers("output_shape").empty();
                            }};
  table["Conv"] = {.convert = convertConvolution,
                   .conditions = {stored, kOneOrTwoAxes, kPlainAutoPad},
                   .filter = filterOf,
                   .hasEpilogue = true};
  table["ConvTranspose"] = {.convert = convertConvolution,
                            .conditions = {stored, kOneOrTwoAxes, padded},
                            .filter = filterOf,
                            .hasEpilogue = true};
}

}  // namespace graft::engine::cpu
