#include "engine/cpu/plan/plan.h"

#include <atomic>

#include "support/stopwatch.h"

namespace graft::engine::cpu {
namespace {

using Place = Plan::Buffer::Place;

void* startOf(const Plan& plan, const Plan::Buffer& buffer, const Plan::Memory& memory,
              int64_t lane) {
  switch (buffer.place) {
    case Place::kArena:
      return memory.arena + buffer.at;
    case Place::kLane:
      return memory.arena + plan.arenaBytes - (lane + 1) * plan.laneBytes + buffer.at;
    case Place::kConstant:
      return plan.constants[buffer.at].data();
    default:
      return (buffer.place == Place::kInput ? memory.inputs : memory.outputs)[buffer.at];
  }
}

void runPart(const Plan& plan, const Plan::Stage& stage, int64_t part, int64_t lane,
             const Plan::Memory& memory, const Threads& threads, std::span<double> seconds) {
  std::array<Tensor, Plan::kMaxTensors> tensors;
  for (size_t s = stage.first; s < stage.last; ++s) {
    const Plan::Step& step = plan.steps[s];
    for (size_t i = 0; i < step.views.size(); ++i) {
      const View& view = step.views[i];
      const Plan::Buffer& buffer = plan.buffers[view.buffer];
      Tensor& tensor =
          tensors[i] = {startOf(plan, buffer, memory, lane), view.type, view.dims, view.strides};
      tensor.data = tensor.at(view.offset);
      if (stage.parts == 1) continue;
      tensor.dims[0] /= stage.parts;
      if (buffer.place != Place::kLane) {
        tensor.data = tensor.at(part * tensor.dims[0] * tensor.strides[0]);
      }
    }
    const std::optional<Stopwatch> watch =
        seconds.empty() ? std::nullopt : std::optional(Stopwatch());
    step.call.kernel(std::span(tensors).first(step.views.size()), threads);
    if (watch) seconds[s] += watch->seconds();
  }
}

}  // namespace

KernelCall callOf(Attention attention) {
  const int scoreInputs = attention.scores.config->a == kBf16 ? 0b110 : 0;
  const int values = attention.values.config->a == kBf16 ? 0b1000 : 0;
  return {.kernel = [attention = std::move(attention)](
                        std::span<const Tensor> t,
                        const Threads& threads) { attend(attention, t, threads); },
          .bf16Tensors = static_cast<uint8_t>(1 | scoreInputs | values)};
}

void Plan::evaluate(size_t first) const { runPart(*this, {first, steps.size()}, 0, 0, {}, {}, {}); }

void Plan::run(const Memory& memory, const Threads& threads, std::span<double> seconds) const {
  for (const Stage& stage : stages) {
    const int64_t count = std::min(lanes, stage.parts);
    std::atomic<int64_t> next = 0;
    threads.forEach(count, [&](int64_t lane) {
      for (int64_t part = next++; part < stage.parts; part = next++) {
        runPart(*this, stage, part, lane, memory, count > 1 ? Threads() : threads,
                lane == 0 ? seconds : std::span<double>());
      }
    });
  }
}

}  // namespace graft::engine::cpu
