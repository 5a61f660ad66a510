#include "engine/cpu/plan/chains.h"

namespace graft::engine::cpu {
namespace {

// Whether `next` takes all that `step` writes, as it lies, and nothing else looks at that.
bool handsOn(const Plan& plan, std::span<const int> uses, const Plan::Step& step,
             const Plan::Step& next) {
  if (!step.work.link || !next.work.link || step.views.size() > 2) return false;
  const View& out = step.views[0];
  const View in = next.views[1].transposed(channelsLastOrder());
  const auto isWhole = [&](const View& view) {
    return plan.fills(view) && view.liesAs(View::plain(view.dims));
  };
  const Window& window = step.work.link->window;
  return uses[out.buffer] == 2 && in.buffer == out.buffer && isWhole(out) && isWhole(in) &&
         in.dims[-1] == out.dims[-1] && next.work.link->height == window.y.outputs &&
         next.work.link->width == window.x.outputs;
}

std::vector<Link> linksOf(std::span<const Plan::Step> steps) {
  std::vector<Link> links;
  for (const Plan::Step& step : steps) {
    if (step.work.link) links.push_back(*step.work.link);
  }
  return links;
}

// A depthwise layer waits for memory, and so do the narrow layers around it.
bool gains(std::span<const Plan::Step> steps, int64_t threads) {
  constexpr int64_t kFewestPixels = 48;  // for which the weights go by
  const auto isDense = [](const Plan::Step& step) { return !step.work.weights.empty(); };
  if (isDense(steps.back()) == isDense(steps[steps.size() - 2])) return false;
  int64_t weights = 0;
  for (const Plan::Step& step : steps) weights += std::ssize(step.work.weights);
  const std::vector<Link> links = linksOf(steps);
  const int64_t height = links[0].window.y.outputs;
  if (weights > cacheFloats() / 4 || height * links[0].rowFloats() < cacheFloats() / 16) {
    return false;
  }
  // The rows that two bands share are copied, and those that two threads share are computed twice.
  int64_t shared = 0;
  for (size_t i = 1; i < links.size(); ++i) {
    shared += std::max<int64_t>(links[i].window.y.reach() - links[i].window.y.stride, 0);
  }
  const int64_t rows = rowsAtATime(links);
  const int64_t share = steps[0].views[1].dims[0] * height / threads;
  return rows >= shared && rows * links.back().window.x.outputs >= kFewestPixels &&
         (threads == 1 || share >= std::max<int64_t>(3 * shared, 2));
}

Plan::Step joined(std::span<const Plan::Step> steps) {
  Plan::Step chain{steps[0].node, {}, steps.back().views};
  chain.views[1] = steps[0].views[1];
  for (const Plan::Step& step : steps) {
    chain.work.method += (&step == steps.data() ? "" : " + ") + step.work.method;
    chain.work.flops += step.work.flops;
  }
  chain.work.kernel = [links = linksOf(steps)](std::span<const Tensor> t, const Threads& threads) {
    convolveInChain(links, t, threads);
  };
  return chain;
}

}  // namespace

void joinChains(Plan& plan, int64_t threads) {
  std::vector<int> uses(plan.buffers.size());
  for (const Plan::Step& step : plan.steps) {
    for (const View& view : step.views) ++uses[view.buffer];
  }
  std::vector<Plan::Step> steps;
  steps.reserve(plan.steps.size());
  for (std::span rest(plan.steps); !rest.empty();) {
    size_t count = 1;
    while (count < std::min(rest.size(), kMostLinks) &&
           handsOn(plan, uses, rest[count - 1], rest[count]) &&
           gains(rest.first(count + 1), threads)) {
      ++count;
    }
    steps.push_back(count > 1 ? joined(rest.first(count)) : std::move(rest[0]));
    rest = rest.subspan(count);
  }
  plan.steps = std::move(steps);
}

}  // namespace graft::engine::cpu
