// The kernels other than NMS. benchmarks/gpu_peers.py repeats the settings of those with a peer.
#include "ops/attention/gpu.h"
#include "ops/deform/gpu.h"
#include "ops/grid/gpu.h"
#include "ops/roi/gpu.h"
#include "ops/tensor/gpu.h"
#include "trial.h"

namespace graft::test {
namespace {

using namespace graft::ops;

void roiAlign(Trial& t, Reduction reduction, bool rotated, int levels) {
  const int64_t channels = t.size(7, 256);
  const int64_t count = t.size(23, 512);
  const auto side = static_cast<int32_t>(t.size(37, 200));
  std::vector<roi::GpuMap> maps(static_cast<size_t>(levels));
  for (int i = 0; i < levels; ++i) {
    const Array data =
        t.input(std::string("x").append(std::to_string(i)), {2, channels, side >> i, side >> i});
    maps[i] = {data, side >> i, side >> i, 0.25F / static_cast<float>(1 << i)};
  }
  const int64_t columns = rotated ? 6 : 5;
  const auto reach = static_cast<float>(side);
  // A turned one stays on the map, whose edge is a step that the last digit of a sine would move.
  const Array rois = t.input("rois", {count, columns}, [&](int64_t i) {
    if (i % columns == 0) {
      return static_cast<float>(i / columns % 2);  // NOLINT(bugprone-integer-division)
    }
    if (i % columns == 5) return t.uniform(-3, 3);
    if (rotated) return i % columns < 3 ? t.uniform(reach, 3 * reach) : t.uniform(1, reach);
    return i % columns < 3 ? t.uniform(-9, 2 * reach) : t.uniform(2 * reach, 4.2F * reach);
  });
  const roi::Rules rules{.height = 7, .width = 7, .ratio = 2, .shift = 0.5F, .minSize = 0};
  t.run(roi::PoolJob{rules,
                     reduction,
                     rotated,
                     maps,
                     rois,
                     {},
                     count,
                     2,
                     channels,
                     t.output("y", {count, channels, 7, 7}),
                     {.finestScale = reach}});
}

void featureAlign(Trial& t) {
  const int64_t channels = t.size(6, 256);
  const auto side = static_cast<int32_t>(t.size(19, 100));
  const Array x = t.input("x", {1, channels, side, side});
  const Array boxes = t.input("boxes", {1, side, side, 5}, [&](int64_t i) {
    return i % 5 < 2 ? t.uniform(3, static_cast<float>(side - 3)) : t.uniform(0, 3);
  });
  t.run(roi::FeatureJob{
      {x, side, side, 1}, boxes, 5, 1, channels, t.output("y", {1, channels, side, side})});
}

void gridSample(Trial& t, grid::Interpolation interpolation, grid::Padding padding, int rank) {
  const int64_t channels = t.size(5, 64);
  const auto side = static_cast<int32_t>(t.size(11, rank == 2 ? 160 : 24));
  const auto shapeOf = [&](Shape front, const Shape& back) {
    front.insert(front.end(), static_cast<size_t>(rank), side);
    front.insert(front.end(), back.begin(), back.end());
    return front;
  };
  const Array x = t.input("x", shapeOf({2, channels}, {}));
  const Array places = t.input("grid", shapeOf({2}, {rank}), -1.2F, 1.2F);
  const grid::Axis axis{side, false, false};
  const int64_t pixels = int64_t{side} * side * (rank == 3 ? side : 1);
  t.run(grid::SampleJob{interpolation,
                        padding,
                        {axis, axis, axis},
                        rank,
                        x,
                        places,
                        t.output("y", shapeOf({2, channels}, {})),
                        2,
                        channels,
                        pixels,
                        pixels});
}

// As optical flow warps a picture: neighbouring points sample neighbouring pixels.
void warp(Trial& t) {
  const int64_t channels = t.size(5, 64);
  const auto side = static_cast<int32_t>(t.size(11, 256));
  const Array x = t.input("x", {2, channels, side, side});
  const Array places = t.input("grid", {2, side, side, 2}, [&](int64_t i) {
    const int64_t pixel = i % 2 == 0 ? i / 2 % side : i / 2 / side % side;
    return (static_cast<float>(pixel) + t.uniform(0, 1)) * 2.1F / static_cast<float>(side) - 1;
  });
  const grid::Axis axis{side, false, false};
  const int64_t pixels = int64_t{side} * side;
  t.run(grid::SampleJob{grid::Interpolation::kLinear,
                        grid::Padding::kZeros,
                        {axis, axis, axis},
                        2,
                        x,
                        places,
                        t.output("y", {2, channels, side, side}),
                        2,
                        channels,
                        pixels,
                        pixels});
}

void deformConv(Trial& t, int64_t channels, int64_t side, int64_t groups) {
  const Array x = t.input("x", {2, channels, side, side});
  const Array weights = t.input("weights", {channels, channels / groups, 3, 3}, -0.1F, 0.1F);
  const Array offsets = t.input("offsets", {2, 18, side, side}, -3, 3);
  const Array mask = t.input("mask", {2, 9, side, side}, 0, 1);
  const Array bias = t.input("bias", {channels});
  t.run(deform::ConvolveJob{{{1, 1}, {1, 1}, {1, 1}, {1, 1}, groups, 1},
                            x,
                            weights,
                            offsets,
                            mask,
                            bias,
                            t.output("y", {2, channels, side, side}),
                            2,
                            channels,
                            channels,
                            {side, side},
                            {3, 3},
                            {side, side}});
}

void deformableAttention(Trial& t, bool fused) {
  const int64_t side = t.size(6, 80);
  const int64_t queries = t.size(13, 8000);
  const int64_t depth = t.size(10, 32);
  const int64_t rows = side * side * 5 / 4;
  attention::DeformableJob job{.value = t.input("value", {1, rows, 8, depth}),
                               .batch = 1,
                               .rows = rows,
                               .heads = 8,
                               .depth = depth,
                               .queries = queries,
                               .levels = 2,
                               .samples = 8,
                               .shapes = t.integers("shapes", {side, side, side / 2, side / 2}),
                               .weights = t.input("weights", {queries * 8, 8}),
                               .y = t.output("y", {queries * 8 * depth})};
  const std::array<attention::GpuGrid, 2> grids = {
      {{t.input("grid0", {queries * 8, 3, 2}), 3}, {t.input("grid1", {queries * 8, 5, 2}), 5}}};
  if (fused) {
    job.grids = grids;
  } else {
    job.starts = t.integers("starts", {0, side * side});
    job.locations = t.input("locations", {queries * 8, 8, 2}, -0.1F, 1.1F);
  }
  t.run(job);
}

void dotProduct(Trial& t) {
  const int64_t batch = t.size(3, 8);
  const int64_t length = t.size(71, 900);
  const Shape shape = {batch, length, t.size(13, 32)};
  t.run(attention::DotProductJob{t.input("q", shape), t.input("k", shape), t.input("v", shape),
                                 t.input("mask", {length, length}), t.output("y", shape),
                                 t.output("p", {batch, length, length}), batch, length, length,
                                 shape[2], 0});
}

void instanceNorm(Trial& t) {
  const Shape shape = {2, t.size(3, 32), t.size(9001, 80000)};
  t.run(tensor::NormJob{t.input("x", shape, 3, 5), t.input("scale", {shape[1]}),
                        t.input("bias", {shape[1]}), t.output("y", shape), 2 * shape[1], shape[1],
                        shape[2], 1e-5F});
}

void bicubic(Trial& t) {
  const int64_t channels = t.size(5, 64);
  const int64_t side = t.size(9, 128);
  const tensor::CubicAxis axis(side, 2 * side, false);
  t.run(tensor::BicubicJob{t.input("x", {1, channels, side, side}),
                           t.output("y", {1, channels, 2 * side, 2 * side}), channels, axis, axis});
}

void gather(Trial& t) {
  const int64_t rows = t.size(29, 8400);
  const int64_t picks = t.size(7, 1000);
  std::vector<int64_t> indices(static_cast<size_t>(2 * picks));
  for (int64_t& index : indices) {
    index = static_cast<int64_t>(t.uniform(-1, 1) * static_cast<float>(rows));
  }
  t.run(tensor::GatherJob{t.input("data", {2, rows, 81}), t.integers("indices", indices),
                          t.output("y", {2, picks, 81}), 2, rows, picks, 81});
}

void priors(Trial& t) {
  const int64_t side = t.size(5, 200);
  t.run(tensor::PriorsJob{t.input("anchors", {9, 4}, -30, 30), t.output("y", {side * side * 9, 4}),
                          side, side, 9, 4, 8});
}

void cummax(Trial& t, bool last) {
  const Shape shape = {t.size(3, 256), t.size(9, 128), t.size(301, 128)};
  t.run(tensor::ExtremesJob{t.input("x", shape), t.output("y", shape), t.indices("indices", shape),
                            last ? shape[0] * shape[1] : shape[0], shape[last ? 2 : 1],
                            last ? 1 : shape[2], true, false});
}

}  // namespace

void addSamplingCases(std::vector<Case>& cases) {
  using enum Reduction;
  using enum grid::Interpolation;
  using enum grid::Padding;
  const std::initializer_list<Case> all = {
      {"roi_align", [](Trial& t) { roiAlign(t, kSum, false, 1); }},
      {"roi_align_largest_sample", [](Trial& t) { roiAlign(t, kLargestSample, false, 1); }},
      {"roi_align_largest_tap", [](Trial& t) { roiAlign(t, kLargestTap, false, 1); }},
      {"roi_align_rotated", [](Trial& t) { roiAlign(t, kSum, true, 1); }},
      {"roi_align_pyramid", [](Trial& t) { roiAlign(t, kSum, false, 3); }},
      {"feature_align", featureAlign},
      {"grid_sample", [](Trial& t) { gridSample(t, kLinear, kZeros, 2); }},
      {"grid_sample_warp", warp},
      {"grid_sample_cubic", [](Trial& t) { gridSample(t, kCubic, kReflection, 2); }},
      {"grid_sample_volume", [](Trial& t) { gridSample(t, kNearest, kBorder, 3); }},
      {"deform_conv", [](Trial& t) { deformConv(t, t.size(19, 256), t.size(13, 64), 1); }},
      // Even its small size takes the GEMM's large tiles.
      {"deform_conv_tiles", [](Trial& t) { deformConv(t, t.size(65, 128), 91, 1); }},
      {"deform_conv_groups",
       [](Trial& t) { deformConv(t, t.size(30, 512), t.size(13, 50), t.size(3, 32)); }},
      {"deform_conv_small_groups",
       [](Trial& t) { deformConv(t, t.size(9, 256), t.size(13, 50), t.size(3, 32)); }},
      {"deform_conv_depthwise",
       [](Trial& t) { deformConv(t, t.size(7, 256), t.size(13, 64), t.size(7, 256)); }},
      {"deformable_attention", [](Trial& t) { deformableAttention(t, false); }},
      {"deformable_attention_fused", [](Trial& t) { deformableAttention(t, true); }},
      {"dot_product_attention", dotProduct},
      {"instance_norm", instanceNorm},
      {"bicubic", bicubic},
      {"gather", gather},
      {"grid_priors", priors},
      {"cummax_rows", [](Trial& t) { cummax(t, true); }},
      {"cummax_columns", [](Trial& t) { cummax(t, false); }}};
  cases.insert(cases.end(), all);
}

}  // namespace graft::test
