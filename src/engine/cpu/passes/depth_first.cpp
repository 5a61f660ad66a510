#include <numeric>

#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

// Whether `next` takes all that `step` writes, in that layout, and nothing else looks at that.
bool handsOn(const PlanRewriter& rewriter, const Plan::Step& step, const Plan::Step& next) {
  const Plan& plan = rewriter.plan();
  if (!step.call.fusable || !next.call.fusable || step.views.size() > 2) return false;
  const View& out = step.views[0];
  const View in = next.views[1].transposed(channelsLastOrder());
  const auto fillsBuffer = [&](const View& view) {
    return plan.fills(view) && view.hasLayoutOf(View::plain(view.dims));
  };
  const Window& window = step.call.fusable->window;
  return rewriter.uses(out.buffer).size() == 2 && in.buffer == out.buffer && fillsBuffer(out) &&
         fillsBuffer(in) && in.dims[-1] == out.dims[-1] &&
         next.call.fusable->height == window.y.outputs &&
         next.call.fusable->width == window.x.outputs;
}

std::vector<FusedLayer> layersOf(std::span<const Plan::Step> steps) {
  std::vector<FusedLayer> layers;
  for (const Plan::Step& step : steps) {
    if (step.call.fusable) layers.push_back(*step.call.fusable);
  }
  return layers;
}

// Depthwise layers and pooling are memory-bound, and so are the narrow layers around them. Two
// dense layers gain only if the second does little work on a tensor that is far larger than L2.
bool isMemoryBound(const Plan::Step& first, const Plan::Step& second) {
  if (first.call.weights.empty() || second.call.weights.empty()) return true;
  const auto bytes = static_cast<double>(4 * first.views[0].dims.count()) /
                     static_cast<double>(first.views[1].dims[0]);
  const auto flopsPerByte =
      second.call.flops / static_cast<double>(4 * first.views[0].dims.count());
  return bytes > 2 * static_cast<double>(cpuProfile().l2Bytes) && flopsPerByte < 16;
}

bool gains(std::span<const Plan::Step> steps, int64_t threads) {
  constexpr int64_t kMinPixels = 48;  // to amortise one pass over the weights
  if (!isMemoryBound(steps[steps.size() - 2], steps.back())) return false;
  int64_t weights = 0;
  for (const Plan::Step& step : steps) weights += std::ssize(step.call.weights);
  const std::vector<FusedLayer> layers = layersOf(steps);
  const int64_t height = layers[0].window.y.outputs;
  if (weights > cpuProfile().l2Bytes / 4 ||
      height * layers[0].rowFloats() < cpuProfile().l2Floats() / 16) {
    return false;
  }
  // The rows that two bands share are copied, and those that two threads share are computed twice.
  int64_t shared = 0;
  for (size_t i = 1; i < layers.size(); ++i) {
    shared += std::max<int64_t>(layers[i].window.y.reach() - layers[i].window.y.stride, 0);
  }
  const int64_t rows = rowsAtATime(layers);
  const int64_t share = steps[0].views[1].dims[0] * height / threads;
  return rows >= shared && rows * layers.back().window.x.outputs >= kMinPixels &&
         (threads == 1 || share >= std::max<int64_t>(3 * shared, 2));
}

void mergeLayers(PlanRewriter& rewriter, size_t first, size_t count) {
  const std::span steps = std::span(rewriter.plan().steps).subspan(first, count);
  std::vector<View> views = steps.back().views;
  views[1] = steps[0].views[1];
  std::vector<size_t> indices(count);
  std::iota(indices.begin(), indices.end(), first);
  rewriter.merge(
      indices,
      {.kernel = [layers = layersOf(steps)](
                     std::span<const Tensor> t,
                     const Threads& threads) { convolveDepthFirst(layers, t, threads); }},
      std::move(views));
}

}  // namespace

// Dynamic programming from the last step finds the cuts that keep the most elements out of memory.
void fuseDepthFirst(PlanRewriter& plan, int64_t threads) {
  const std::span steps(plan.plan().steps);
  std::vector<int64_t> saved(steps.size() + 1);
  std::vector<size_t> counts(steps.size(), 1);
  for (size_t first = steps.size(); first-- > 0;) {
    const std::span rest = steps.subspan(first);
    saved[first] = saved[first + 1];
    int64_t inside = 0;
    for (size_t count = 2;
         count <= std::min(rest.size(), kMaxFusedLayers) &&
         handsOn(plan, rest[count - 2], rest[count - 1]) && gains(rest.first(count), threads);
         ++count) {
      inside += rest[count - 2].views[0].dims.count();
      if (inside + saved[first + count] < saved[first]) continue;
      saved[first] = inside + saved[first + count];
      counts[first] = count;
    }
  }
  for (size_t first = 0; first < steps.size(); first += counts[first]) {
    if (counts[first] > 1) mergeLayers(plan, first, counts[first]);
  }
}

}  // namespace graft::engine::cpu
