#include "engine/cpu/plan/attention.h"

namespace graft::engine::cpu {
namespace {

// Of one matrix. With fewer, calling the kernels for each costs more than the cache saves.
constexpr int64_t kFewestScores = 1024;

class Finder {
 public:
  explicit Finder(const Plan& plan) : plan_(plan), users_(plan.buffers.size()) {
    for (size_t i = 0; i < plan.steps.size(); ++i) {
      for (const View& view : plan.steps[i].views) {
        std::vector<size_t>& users = users_[view.buffer];
        if (users.empty() || users.back() != i) users.push_back(i);
      }
    }
  }

  // From a product to the one that takes its scores; empty if there is none.
  std::vector<size_t> stepsFrom(size_t first) const {
    const Plan::Step& start = plan_.steps[first];
    if (!start.work.product) return {};
    const Dims sizes = {start.views[1].dims[-2], start.views[0].dims[1]};
    if (sizes.count() < kFewestScores || sizes[1] == 1) return {};
    size_t tensors = 4;
    for (std::vector<size_t> steps = {first};;) {
      const View& scores = plan_.steps[steps.back()].views[0];
      if (!holdsRows(scores, sizes[1]) || users_[scores.buffer].size() != 2) return {};
      const Plan::Step& next = plan_.steps[steps.emplace_back(users_[scores.buffer][1])];
      size_t others = 0;
      for (const View& view : std::span(next.views).subspan(1)) {
        if (view.buffer == scores.buffer && !holdsRows(view, sizes[1])) return {};
        others += view.buffer == scores.buffer ? 0 : 1;
      }
      const Dims& dims = next.views[1].dims;
      if (others > 0 && (dims.rank() < 2 || dims[-2] != sizes[0])) return {};
      if (next.work.product) {
        return next.views[2].buffer == scores.buffer ? std::vector<size_t>() : steps;
      }
      tensors += others;
      if (!next.work.byRows || tensors > Plan::kMostTensors) return {};
    }
  }

 private:
  // Whether it is a whole buffer, in rows of this length.
  bool holdsRows(const View& view, int64_t length) const {
    return plan_.fills(view) && view.dims[-1] == length && view.liesAs(View::plain(view.dims));
  }

  const Plan& plan_;
  /// The steps that write or read each buffer.
  std::vector<std::vector<size_t>> users_;
};

Plan::Step joined(const Plan& plan, std::span<const size_t> steps) {
  const Plan::Step& first = plan.steps[steps.front()];
  const Plan::Step& last = plan.steps[steps.back()];
  Plan::Step step{first.node, {}, {last.views[0], first.views[1], first.views[2], last.views[2]}};
  Attention attention{first.work.product.value(), {}, last.work.product.value()};
  int scores = kAbsent;
  for (const size_t number : steps) {
    const auto& [node, work, views] = plan.steps[number];
    step.work.method += (number == steps.front() ? "" : " + ") + work.method;
    step.work.flops += work.flops;
    step.work.divisible &= work.divisible;
    const int before = std::exchange(scores, views[0].buffer);
    if (work.product) continue;
    std::vector<size_t> places = {Attention::kScores};
    for (const View& view : std::span(views).subspan(1)) {
      places.push_back(view.buffer == before ? Attention::kScores : step.views.size());
      if (view.buffer != before) step.views.push_back(view);
    }
    attention.between.push_back({work.kernel, std::move(places)});
  }
  step.work.kernel = [attention](std::span<const Tensor> t, const Threads& threads) {
    attend(attention, t, threads);
  };
  return step;
}

}  // namespace

// The new step takes the place of the second product, where all its inputs exist.
void joinAttention(Plan& plan) {
  const auto multiplies = [](const Plan::Step& step) { return step.work.product.has_value(); };
  if (std::ranges::none_of(plan.steps, multiplies)) return;
  const Finder finder(plan);
  for (size_t first = 0; first < plan.steps.size(); ++first) {
    const std::vector<size_t> steps = finder.stepsFrom(first);
    if (steps.empty()) continue;
    Plan::Step step = joined(plan, steps);
    for (const size_t number : steps) plan.steps[number].work = {};
    plan.steps[steps.back()] = std::move(step);
  }
  std::erase_if(plan.steps, [](const Plan::Step& step) { return !step.work.kernel; });
}

}  // namespace graft::engine::cpu
