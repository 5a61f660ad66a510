// Multi-scale deformable attention: MMCV's op, NVIDIA's plugin, and the op that replaces the
// GridSample nodes of an export.
#include "ops/attention/attention_ops.h"
#include "ops/attention/gpu.h"
#include "ops/attention/level.h"
#include "ops/common/contract.h"
#include "ops/common/layout.h"
#include "ops/common/rows.h"
#include "support/simd.h"

namespace graft::ops::attention {
namespace {

constexpr int64_t kSamplesPerTile = 512;
constexpr int64_t kTilesPerTask = 8;

struct Level {
  int32_t height;
  int32_t width;
  int32_t start;
  int64_t points;
};

FloatTensor<const float> checkedValue(Floats& floats) {
  auto value = floats.input("value", {op::kAny, op::kAny, op::kAny, op::kAny});
  if (value.dim(1) > INT32_MAX / std::max<int64_t>(value.dim(2), 1)) {
    op::fail("the input 'value' has the shape ", value.shape(), "; S times M may be up to 2^31");
  }
  return value;
}

// `starts` is empty where the levels follow each other.
std::vector<Level> checkedLevels(int64_t rows, const Integers& shapes,
                                 std::span<const int64_t> starts) {
  std::vector<Level> levels(static_cast<size_t>(shapes.shape[0]));
  int64_t next = 0;
  for (size_t i = 0; i < levels.size(); ++i) {
    const int64_t height = shapes.values[2 * i];
    const int64_t width = shapes.values[2 * i + 1];
    const int64_t start = starts.empty() ? next : starts[i];
    if (!levelFits(height, width, start, rows)) {
      op::fail("level ", i, " has ", height, " x ", width, " pixels from row ", start,
               " on, but the input 'value' has ", rows, " rows");
    }
    levels[i] = {static_cast<int32_t>(height), static_cast<int32_t>(width),
                 static_cast<int32_t>(start), 0};
    next = start + height * width;
  }
  return levels;
}

// The level of each sample in a tile, which is `sums` sums over all levels and points.
struct Pattern {
  // The sums take the heads in turn if `interleaved`. Otherwise all are of one head.
  Pattern(std::span<const Level> levels, int64_t sums, int64_t headCount, bool interleaved)
      : heads(static_cast<int32_t>(headCount)) {
    for (int64_t sum = 0; sum < sums; ++sum) {
      const auto head = static_cast<int32_t>(interleaved ? sum % heads : 0);
      for (const Level& level : levels) {
        heights.insert(heights.end(), level.points, level.height);
        widths.insert(widths.end(), level.points, level.width);
        bases.insert(bases.end(), level.points, level.start * heads + head);
      }
    }
  }

  // Locations are pairs of x and y, from 0 to 1.
  void fill(const float* locations, const float* weights, int64_t count, const Taps& all) const {
    simd::forEach(count, [=, taps = all, step = heads, height = heights.data(),
                          width = widths.data(), base = bases.data()](int64_t i) {
      taps.setBilinear(i, tapsAt(locations[2 * i + 1], height[i]),
                       tapsAt(locations[2 * i], width[i]), width[i], weights[i], step, base[i]);
    });
  }

  int32_t heads;
  std::vector<int32_t> heights, widths, bases;
};

template <bool kSplitHeads>
class PluginAttention : public gpu::AnyDevice {
 public:
  explicit PluginAttention(const op::Attributes& /*attributes*/) {}

  void operator()(op::Call& call) const {
    Floats floats(call, "value");
    const auto value = checkedValue(floats);
    const Integers shapes(call, "shapes", {op::kAny, 2});
    const Integers starts(call, "starts", {shapes.shape[0]});
    const int64_t batch = value.dim(0);
    const int64_t heads = value.dim(2);
    const int64_t depth = value.dim(3);
    const auto weights =
        floats.input("weights", {batch, op::kAny, heads, shapes.shape[0], op::kAny});
    const int64_t queries = weights.dim(1);
    const auto locations =
        floats.input("locations", {batch, queries, heads, weights.dim(3), weights.dim(4), 2});
    std::vector<Level> levels;
    if (!gpu::serves(call)) levels = checkedLevels(value.dim(1), shapes, starts.values);
    op::Shape shape = checkedOutput("Y", {batch, queries, heads, depth});
    if (!kSplitHeads) shape = {batch, queries, heads * depth};
    const auto y = floats.output("Y", shape);
    if (y.size() == 0) return;
    const int64_t samples = weights.dim(3) * weights.dim(4);
    if (gpu::serves(call)) {
      return gpu::launch(
          call, DeformableJob{value.array, batch, value.dim(1), heads, depth, queries,
                              weights.dim(3), samples, shapes.array, weights.array, y.array,
                              starts.array, locations.array});
    }

    for (Level& level : levels) level.points = weights.dim(4);
    const int64_t tile = heads * ceilDiv(kSamplesPerTile, std::max<int64_t>(heads * samples, 1));
    const Pattern pattern(levels, tile, heads, true);
    const int64_t sums = queries * heads;
    const int64_t tasks = ceilDiv(sums, tile * kTilesPerTask);
    call.parallelFor(batch * tasks, [&](int64_t task) {
      const int64_t image = task / tasks;
      const PixelRows rows{value.data() + image * value.dim(1) * heads * depth, depth, depth};
      const auto pixels = call.scratch<int32_t>(4 * tile * samples);
      const auto factors = call.scratch<float>(4 * tile * samples);
      const Taps taps{pixels.get(), factors.get(), tile * samples};
      const int64_t begin = image * sums + task % tasks * tile * kTilesPerTask;
      const int64_t end = std::min(begin + tile * kTilesPerTask, (image + 1) * sums);
      for (int64_t sum = begin; sum < end; sum += tile) {
        const int64_t count = std::min(tile, end - sum);
        pattern.fill(locations.data() + 2 * sum * samples, weights.data() + sum * samples,
                     count * samples, taps);
        sumRows(rows, taps, count, samples, y.data() + sum * depth, depth);
      }
    });
    floats.finish();
  }
};

class FusedAttention : public gpu::AnyDevice {
 public:
  explicit FusedAttention(const op::Attributes& attributes) { checkFormatVersion(attributes); }

  void operator()(op::Call& call) const {
    Floats floats(call, "value");
    const auto value = checkedValue(floats);
    const auto grids = floats.inputs("grids");
    const Integers shapes(call, "shapes", {std::ssize(grids), 2});
    const int64_t heads = value.dim(2);
    const int64_t depth = value.dim(3);
    const int64_t maps = checkedOutput("Y", {value.dim(0), heads})[0] * heads;
    const auto weights = floats.input("weights", {maps, 1, op::kAny, op::kAny});
    const int64_t queries = weights.dim(2);
    const int64_t samples = weights.dim(3);
    const std::vector<GpuGrid> points = checkedGrids(grids, weights.shape());
    std::vector<Level> levels;
    if (!gpu::serves(call)) levels = checkedLevels(value.dim(1), shapes, {});
    const auto y = floats.output("Y", {maps, depth, queries});
    if (y.size() == 0) return;
    if (gpu::serves(call)) {
      return gpu::launch(call, DeformableJob{value.array,
                                             value.dim(0),
                                             value.dim(1),
                                             heads,
                                             depth,
                                             queries,
                                             std::ssize(grids),
                                             samples,
                                             shapes.array,
                                             weights.array,
                                             y.array,
                                             {},
                                             {},
                                             points});
    }

    for (size_t i = 0; i < levels.size(); ++i) levels[i].points = points[i].points;
    const int64_t tile = roundUp(ceilDiv(kSamplesPerTile, std::max<int64_t>(samples, 1)), 16);
    const Pattern pattern(levels, tile, heads, false);
    const int64_t tasks = ceilDiv(queries, tile * kTilesPerTask);
    const int64_t pitch = roundUp(depth, 4);
    call.parallelFor(maps * tasks, [&](int64_t task) {
      const int64_t map = task / tasks;
      const int64_t firstRow = map / heads * value.dim(1) * heads + map % heads;
      const auto pixels = call.scratch<int32_t>(4 * tile * samples);
      const auto memory = call.scratch<float>(tile * (6 * samples + pitch));
      float* locations = memory.get() + 4 * tile * samples;
      float* sums = locations + 2 * tile * samples;
      const Taps taps{pixels.get(), memory.get(), tile * samples};
      const int64_t begin = task % tasks * tile * kTilesPerTask;
      const int64_t end = std::min(begin + tile * kTilesPerTask, queries);
      for (int64_t query = begin; query < end; query += tile) {
        const int64_t count = std::min(tile, end - query);
        const int64_t first = map * queries + query;
        collect(grids, first, count, samples, locations);
        pattern.fill(locations, weights.data() + first * samples, count * samples, taps);
        sumRows({value.data() + firstRow * depth, depth, depth}, taps, count, samples, sums, pitch);
        deinterleave(sums, pitch, count,
                     {y.data() + map * depth * queries + query, depth, queries});
      }
    });
    floats.finish();
  }

 private:
  using Grids = std::span<const FloatTensor<const float>>;

  static std::vector<GpuGrid> checkedGrids(Grids grids, const op::Shape& weights) {
    std::vector<GpuGrid> checked(grids.size());
    int64_t left = weights[3];
    for (size_t i = 0; i < grids.size(); ++i) {
      const op::Shape& shape = grids[i].shape();
      if (shape.size() != 4 || shape != op::Shape{weights[0], weights[2], shape[2], 2}) {
        op::fail("the input 'grids' has the shape ", shape, "; expected ",
                 op::Shape{weights[0], weights[2], op::kAny, 2});
      }
      checked[i] = {grids[i].array, shape[2]};
      left = std::max<int64_t>(left - shape[2], -1);
    }
    if (left != 0) {
      op::fail("the input 'weights' has the shape ", weights,
               "; expected a weight for each point of the grids");
    }
    return checked;
  }

  static void collect(Grids grids, int64_t first, int64_t count, int64_t samples, float* to) {
    float* next = to;
    for (const auto& grid : grids) {
      const int64_t numbers = 2 * grid.dim(2);
      for (int64_t query = 0; query < count; ++query) {
        std::copy_n(grid.data() + (first + query) * numbers, numbers, next + query * 2 * samples);
      }
      next += numbers;
    }
    simd::forEach(2 * count * samples, [=](int64_t i) { to[i] = locationOf(to[i]); });
  }
};

template <class T, class Index>
void addPlugins(op::Registry& registry) {
  op::Signature signature{
      {op::port<T>("value", "[B,S,M,D]"), op::port<Index>("shapes", "[L,2]"),
       op::port<Index>("starts", "[L]"), op::port<T>("locations", "[B,Q,M,L,P,2]"),
       op::port<T>("weights", "[B,Q,M,L,P]")},
      {op::port<T>("Y", "[B,Q,M·D]")},
      [](op::Inference& in) {
        const int64_t heads = in.dim("value", 2).size;
        const int64_t depth = in.dim("value", 3).size;
        const bool known = std::min(heads, depth) >= 0 && std::max(heads, depth) <= kMaxSide;
        in.set("Y", {in.dim("value", 0), in.dim("weights", 1), {known ? heads * depth : op::kAny}});
      },
      "For each query and head, a weighted sum of bilinear samples from L levels. A level has the "
      "height and width in `shapes`, and begins at the row of `value` in `starts`. A location is x "
      "and y, from 0 to 1."};
  registry.add<PluginAttention<false>>({"mmdeploy"}, "MMCVMultiScaleDeformableAttention",
                                       signature);
  signature.outputs[0].shape = "[B,Q,M,D]";
  signature.infer = [](op::Inference& in) {
    in.set("Y", {in.dim("value", 0), in.dim("weights", 1), in.dim("value", 2), in.dim("value", 3)});
  };
  signature.summary = "NVIDIA's plugin for `MMCVMultiScaleDeformableAttention`.";
  registry.add<PluginAttention<true>>({"", "TRT"}, "MultiscaleDeformableAttnPlugin_TRT", signature);
}

template <class T>
void addFor(op::Registry& registry) {
  addPlugins<T, int32_t>(registry);
  addPlugins<T, int64_t>(registry);
  registry.add<FusedAttention>(
      {"ai.graft"}, "DeformableAttention",
      {{op::port<T>("value", "[B,S,M,D]"), op::port<int64_t>("shapes", "[L,2]"),
        op::port<T>("weights", "[B·M,1,Q,ΣP]"), op::variadicPort<T>("grids", "[B·M,Q,P,2]")},
       {op::port<T>("Y", "[B·M,D,Q]")},
       [](op::Inference& in) {
         in.set("Y", {in.dim("weights", 0), in.dim("value", 3), in.dim("weights", 2)});
       },
       "Deformable attention in the layout of its `GridSample` export, as `--fuse` writes it. The "
       "levels follow each other in `value`. Each has a grid from -1 to 1, of any number of "
       "points.",
       {formatVersionNote()}});
}

}  // namespace

void addDeformableAttention(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::attention
