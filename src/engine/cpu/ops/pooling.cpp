// Pooling over windows. The global forms are among the reductions.
#include "engine/cpu/kernels/int8/bytes.h"
#include "engine/cpu/kernels/pool.h"
#include "engine/cpu/layers/method.h"
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

void addStep(Planner& p, Pooling pooling, const Layer& layer) {
  static const Floats kNoBias;
  layer.add(p, {"pooling"}, kNoBias, [pooling](const Convolution& c, const Threads& threads) {
    const auto [down, across] = c.window;
    const int64_t pitch = c.out.rows.stride;
    const Tensor pixels{c.out.rows.data,
                        kFloat32,
                        {c.in.count, c.in.channels, down.outputs, across.outputs},
                        {c.window.pixels() * pitch, 1, across.outputs * pitch, pitch}};
    pool(pooling, c.window, c.out.whole, Images(pixels), c.in, threads);
  });
}

void convertPooling(Planner& p) {
  const Node& node = p.node();
  const View given = p.asImages(0);
  const Dims& d = given.dims;
  // A few planes are pooled as images of one channel.
  const std::optional<View> planes = d[1] <= kFewChannels && given.strides[3] == 1
                                         ? given.reshaped({d[0] * d[1], 1, d[2], d[3]})
                                         : std::nullopt;
  const View x = planes ? *planes : p.images(0);
  const int64_t axes = p.dims(0).rank() - 2;
  if (node.integers("kernel_shape").empty()) fail("it has no `kernel_shape`");
  const Window window =
      windowOf(node, perAxis(node, "kernel_shape", axes, 1).part(2 - axes, 2), x.dims);
  const Pooling mean =
      node.integer("count_include_pad", 0) == 0 ? Pooling::kMean : Pooling::kMeanWithPadding;
  const Pooling pooling = node.type == "MaxPool" ? Pooling::kMax : mean;
  const View out = p.fresh({x.dims[0], x.dims[1], window.y.outputs, window.x.outputs},
                           channelsLastOrder(), x.type);
  if (isByte(x.type)) {
    p.add({.method = "int8 pooling",
           .kernel =
               [window](std::span<const Tensor> t, const Threads& threads) {
                 maxPoolBytes(window, Images(t[0]), Images(t[1]), threads);
               },
           .takesAnyType = true},
          {out, x});
  } else {
    addStep(p, pooling,
            {x, window, matrixOf(p, out, channelsLastOrder()), std::nullopt, node.epilogue});
  }
  giveImages(p, p.reshaped(out, {d[0], d[1], window.y.outputs, window.x.outputs}));
}

}  // namespace

void addPooling(OpTable& table) {
  table["MaxPool"] = {.convert = convertPooling,
                      .takesIntegers = true,
                      .conditions = {kOneOrTwoAxes, kPlainAutoPad, kFloatsOrBytes},
                      .selects = alwaysSelects,
                      .hasEpilogue = true};
  table["AveragePool"] = {.convert = convertPooling,
                          .conditions = {kOneOrTwoAxes,
                                         kPlainAutoPad,
                                         {"it has both `ceil_mode` and `count_include_pad`, which "
                                          "ORT's versions treat differently",
                                          [](const NodeContext& context) {
                                            return context.node.integer("ceil_mode", 0) != 0 &&
                                                   context.node.integer("count_include_pad", 0) !=
                                                       0;
                                          }}},
                          .hasEpilogue = true};
}

}  // namespace graft::engine::cpu
