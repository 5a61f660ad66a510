#include "engine/cpu/passes/passes.h"

namespace graft::engine::cpu {
namespace {

using OnScores = KernelCall::OnScores;

// Of one matrix. With fewer, calling the kernels for each costs more than the cache saves.
constexpr int64_t kMinScores = 1024;

// Whether it is a whole buffer, in rows of this length.
bool holdsRows(const Plan& plan, const View& view, int64_t length) {
  return plan.fills(view) && view.type == kFloat32 && view.rank() > 0 && view.dims[-1] == length &&
         view.hasLayoutOf(View::plain(view.dims));
}

// From a GEMM to the one that takes its scores; empty if there is none.
std::vector<size_t> attentionFrom(const PlanRewriter& rewriter, size_t first) {
  const Plan& plan = rewriter.plan();
  if (!plan.steps[first].call.matMul) return {};
  const int64_t queries = plan.steps[first].views[0].dims[-2];
  const int64_t keys = plan.steps[first].views[0].dims[-1];
  if (queries * keys < kMinScores || keys == 1) return {};
  size_t tensors = 4;
  for (std::vector<size_t> steps = {first};;) {
    const View& scores = plan.steps[steps.back()].views[0];
    const std::span<const size_t> uses = rewriter.uses(scores.buffer);
    if (!holdsRows(plan, scores, keys) || uses.size() < 2 || uses[1] != uses.back()) return {};
    const Plan::Step& next = plan.steps[steps.emplace_back(uses[1])];
    size_t others = 0;
    for (const View& view : std::span(next.views).subspan(1)) {
      if (view.buffer == scores.buffer && !holdsRows(plan, view, keys)) return {};
      others += view.buffer == scores.buffer ? 0 : 1;
    }
    const Dims& dims = next.views[1].dims;
    if (others > 0 && (dims.rank() < 2 || dims[-2] != queries)) return {};
    if (next.call.matMul) {
      return next.views[2].buffer == scores.buffer ? std::vector<size_t>() : steps;
    }
    tensors += others;
    if (next.call.onScores == OnScores::kNo || tensors > Plan::kMaxTensors) return {};
  }
}

// A last stage that is a softmax becomes the online one, if all before it are element-wise. That
// also takes in the sum with a mask.
void useOnlineSoftmax(Attention& attention, std::span<const OnScores> kinds,
                      std::span<const View> views) {
  const auto isElementWise = [](OnScores kind) { return kind <= OnScores::kAdd; };
  if (kinds.empty() || kinds.back() < OnScores::kSoftmax ||
      !std::all_of(kinds.begin(), kinds.end() - 1, isElementWise)) {
    return;
  }
  attention.softmax = {.zeroRows = kinds.back() == OnScores::kSoftmaxOrZero ? ZeroRows::kNaN
                                                                            : ZeroRows::kNone};
  attention.stages.pop_back();
  if (kinds.size() < 2 || kinds[kinds.size() - 2] != OnScores::kAdd) return;
  const size_t mask = std::ranges::min(attention.stages.back().tensors);
  if (mask == Attention::kScores || views[mask].strides[-1] != 1) return;
  attention.softmax->mask = mask;
  attention.stages.pop_back();
}

void mergeAttention(PlanRewriter& rewriter, std::span<const size_t> steps) {
  const Plan& plan = rewriter.plan();
  const Plan::Step& first = plan.steps[steps.front()];
  const Plan::Step& last = plan.steps[steps.back()];
  std::vector<View> views = {last.views[0], first.views[1], first.views[2], last.views[2]};
  Attention attention{.scores = first.call.matMul.value(), .values = last.call.matMul.value()};
  std::vector<OnScores> kinds;
  for (size_t i = 1; i + 1 < steps.size(); ++i) {
    const Plan::Step& step = plan.steps[steps[i]];
    const int scores = plan.steps[steps[i - 1]].views[0].buffer;
    std::vector<size_t> tensors = {Attention::kScores};
    for (const View& view : std::span(step.views).subspan(1)) {
      tensors.push_back(view.buffer == scores ? Attention::kScores : views.size());
      if (view.buffer != scores) views.push_back(view);
    }
    attention.stages.push_back({step.call.kernel, std::move(tensors)});
    kinds.push_back(step.call.onScores);
  }
  useOnlineSoftmax(attention, kinds, views);
  rewriter.merge(steps, callOf(std::move(attention)), std::move(views));
}

}  // namespace

void fuseAttention(PlanRewriter& plan) {
  for (size_t first = 0; first < plan.plan().steps.size(); ++first) {
    const std::vector<size_t> steps = attentionFrom(plan, first);
    if (!steps.empty()) mergeAttention(plan, steps);
  }
}

}  // namespace graft::engine::cpu
