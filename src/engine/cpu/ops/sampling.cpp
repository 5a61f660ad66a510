// GridSample, and the custom ops for multi-scale deformable attention.
#include "engine/cpu/kernels/grid_sample.h"
#include "engine/cpu/ops/shared.h"
#include "ops/attention/level.h"

namespace graft::engine::cpu {
namespace {

// The views are those of sampleGrid().
void addSampling(Planner& p, const GridSampling& sampling, std::vector<View> views) {
  const Dims& out = views[0].dims;
  const Dims& maps = views[1].dims;
  const Dims& grid = views[2].dims;
  if (grid != Dims{out[0], out[1], out[2], grid[3], 2} ||
      std::max(maps[2], maps[3]) > ops::kMaxSide) {
    fail("its grid has the shape ", grid.shape(), ", for maps of the shape ", maps.shape());
  }
  p.add({.method = "grid sample",
         .kernel = [sampling](std::span<const Tensor> t,
                              const Threads& threads) { sampleGrid(sampling, t, threads); }},
        std::move(views));
}

void convertGridSample(Planner& p) {
  using ops::grid::Padding;
  const Node& node = p.node();
  const Dims grid = p.dims(1);
  if (p.dims(0).rank() != 4 || grid.rank() != 4) {
    fail("its input has the shape ", p.dims(0).shape());
  }
  const View x = p.images(0).transposed(channelsLastOrder());
  const Dims& d = x.dims;
  const std::string_view padding = node.text("padding_mode", "zeros");
  GridSampling sampling{.alignsCorners = node.integer("align_corners", 0) != 0};
  if (node.text("mode", "") == "nearest") {
    sampling.interpolation = ops::grid::Interpolation::kNearest;
  }
  if (padding != "zeros") {
    sampling.padding = padding == "border" ? Padding::kBorder : Padding::kReflection;
  }
  const View out = p.fresh({d[0], d[3], grid[1], grid[2]}, channelsLastOrder());
  const int64_t points = grid[1] * grid[2];
  addSampling(p, sampling,
              {p.reshaped(out.transposed(channelsLastOrder()), {d[0], 1, points, d[3]}),
               p.reshaped(x, {d[0], 1, d[1], d[2], d[3]}),
               p.reshaped(p.view(1), {grid[0], 1, points, 1, grid[3]})});
  p.give(0, out);
}

// The op's input 0 is the values [B,S,M,D], and input 1 the height and width of each level.
class DeformableAttention {
 public:
  DeformableAttention(Planner& p, int64_t queries, int64_t levels)
      : p_(p), values_(withDenseRows(p, p.view(0))), shapes_(p.known(1).ints()) {
    if (values_.rank() != 4 || levels < 1 || p.dims(1) != Dims{levels, 2}) {
      fail("it has ", levels, " levels, sizes of the shape ", p.dims(1).shape(),
           " and values of the shape ", values_.dims.shape());
    }
    const Dims& d = values_.dims;
    out_ = p.fresh({d[0], d[2], queries, d[3]}, {0, 2, 1, 3});
  }

  /// [B,M,Q,D]
  const View& out() const { return out_; }

  /// The grid is [B,M,Q,P,2], and the weights [B,M,Q,P]. Returns the row after the level.
  int64_t addLevel(int64_t level, int64_t start, const View& grid, const View& weights, bool unit) {
    const Dims& d = values_.dims;
    const auto [height, width] = std::array{shapes_[2 * level], shapes_[2 * level + 1]};
    if (!ops::attention::levelFits(height, width, start, d[1])) {
      fail("level ", level, " has ", height, " x ", width, " pixels from row ", start,
           " on, but its values have ", d[1], " rows");
    }
    const View maps = p_.reshaped(values_.sliced(1, start, height * width).transposed({0, 2, 1, 3}),
                                  {d[0], d[2], height, width, d[3]});
    addSampling(p_, {.unitCoordinates = unit, .accumulates = level > 0},
                {out_, maps, grid, weights.broadcast(grid.dims.part(0, 4))});
    return start + height * width;
  }

 private:
  Planner& p_;
  View values_;
  std::span<const int64_t> shapes_;
  View out_;
};

void convertFusedDeformable(Planner& p) {
  constexpr size_t kFirstGrid = 3;
  const int64_t queries = p.dims(2)[2];
  DeformableAttention attention(p, queries, std::ssize(p.node().inputs) - int64_t{kFirstGrid});
  const Dims& d = attention.out().dims;
  const View weights = p.reshaped(p.view(2), {d[0], d[1], queries, p.dims(2)[3]});
  int64_t start = 0;
  int64_t first = 0;
  for (int64_t level = 0; kFirstGrid + level < p.node().inputs.size(); ++level) {
    const View grid = p.view(kFirstGrid + level);
    const int64_t points = grid.dims[2];
    start = attention.addLevel(level, start, p.reshaped(grid, {d[0], d[1], queries, points, 2}),
                               weights.sliced(3, first, points), /*unit=*/false);
    first += points;
  }
  if (first != weights.dims[3]) fail("it has ", weights.dims[3], " weights for ", first, " points");
  p.give(0, p.reshaped(attention.out().transposed({0, 1, 3, 2}), {d[0] * d[1], d[3], queries}));
}

void convertMmcvDeformable(Planner& p) {
  const View locations = p.view(3).transposed({0, 2, 1, 3, 4, 5});
  const View weights = p.view(4).transposed({0, 2, 1, 3, 4});
  const Dims& l = locations.dims;
  const std::span<const int64_t> starts = p.known(2).ints();
  if (std::ssize(starts) != l[3]) fail("it has ", starts.size(), " starts for ", l[3], " levels");
  DeformableAttention attention(p, l[2], l[3]);
  for (int64_t level = 0; level < l[3]; ++level) {
    attention.addLevel(level, starts[level],
                       p.reshaped(locations.sliced(3, level, 1), {l[0], l[1], l[2], l[4], l[5]}),
                       p.reshaped(weights.sliced(3, level, 1), {l[0], l[1], l[2], l[4]}),
                       /*unit=*/true);
  }
  const Dims& d = attention.out().dims;
  p.give(0, p.reshaped(attention.out().transposed({0, 2, 1, 3}), {d[0], d[2], d[1] * d[3]}));
}

}  // namespace

void addSamplers(OpTable& table) {
  table["GridSample"] = {
      .convert = convertGridSample,
      .conditions = {
          {"it is cubic, or does not have two spatial axes", [](const NodeContext& context) {
             return context.node.text("mode", "").ends_with("cubic") ||
                    (context.rank(0) >= 0 && context.rank(0) != 4);
           }}}};
  table["ai.graft.DeformableAttention"] = {.convert = convertFusedDeformable,
                                           .conditions = {{"a later Graft has written it",
                                                           [](const NodeContext& context) {
                                                             return context.node.integer(
                                                                        "format_version", 1) != 1;
                                                           }}},
                                           .firstSetting = 1,
                                           .lastSetting = 1};
  table["mmdeploy.MMCVMultiScaleDeformableAttention"] = {
      .convert = convertMmcvDeformable, .firstSetting = 1, .lastSetting = 2};
}

}  // namespace graft::engine::cpu
