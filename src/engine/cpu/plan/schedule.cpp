#include "engine/cpu/plan/schedule.h"

#include <numeric>
#include <ranges>

namespace graft::engine::cpu {
namespace {

using Place = Plan::Buffer::Place;

// A step that is the last to read a buffer works in place, since that memory is in cache.
void overwriteInputs(Plan& plan) {
  std::vector<const Plan::Step*> lastUses(plan.buffers.size());
  for (const Plan::Step& step : plan.steps) {
    for (const View& view : step.views) lastUses[view.buffer] = &step;
  }
  std::vector<int> homes(plan.buffers.size());
  std::iota(homes.begin(), homes.end(), 0);
  for (Plan::Step& step : plan.steps) {
    const View& out = step.views[0];
    const auto isFree = [&](const View& in) {
      const auto differs = [&](const View& v) {
        return v.buffer == in.buffer && !v.hasLayoutOf(out);
      };
      return lastUses[in.buffer] == &step && plan.fills(in) && in.type == out.type &&
             std::ranges::none_of(step.views, differs);
    };
    if (step.call.inPlace && plan.fills(out)) {
      const auto in = std::find_if(step.views.begin() + 1, step.views.end(), isFree);
      if (in != step.views.end()) homes[out.buffer] = homes[in->buffer];
    }
    for (View& view : step.views) view.buffer = homes[view.buffer];
  }
}

// Whether part k of the view lies in part k of its buffer. If that holds for all views of a stage,
// no part depends on another, whatever the model means by its first axis.
bool keepsToItsPart(const View& view, const Plan::Buffer& buffer, int64_t parts) {
  if (view.rank() < 2 || view.dims[0] % parts != 0) return false;
  if (buffer.place == Place::kConstant) return true;
  const int64_t rows = view.dims[0] / parts;
  int64_t last = view.offset;
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    if (view.strides[axis] < 0) return false;
    last += ((axis == 0 ? rows : view.dims[axis]) - 1) * view.strides[axis];
  }
  return rows * view.strides[0] * parts == buffer.size && last * parts < buffer.size;
}

// Each part reads all the weights again, so those must be small beside its activations.
bool runsInParts(const Plan& plan, const Plan::Step& step, int64_t parts) {
  int64_t bytes = 0;
  for (const View& view : step.views) {
    if (!keepsToItsPart(view, plan.buffers[view.buffer], parts)) return false;
    bytes += view.dims.count() * bytesOf(view.type) / parts;
  }
  return step.call.divisible &&
         std::ssize(step.call.weights) <= std::max(2 * bytes, cpuProfile().l2Bytes / 2);
}

void findStages(Plan& plan, int64_t batch, int64_t threads) {
  constexpr int64_t kMaxForOneImage = 4;  // threads that one image keeps busy
  if (batch % threads == 0 || batch >= 4 * threads) plan.lanes = threads;
  int64_t largest = 0;
  for (const Plan::Buffer& buffer : plan.buffers) {
    if (buffer.place != Place::kConstant) largest = std::max(largest, buffer.bytes());
  }
  const int64_t cache = cpuProfile().l2Bytes;
  const bool cut = batch > 1 && largest > cache && (plan.lanes > 1 || threads <= kMaxForOneImage);
  // A part has several images if they are small.
  int64_t parts = cut ? batch : 1;
  while (parts % (2 * plan.lanes) == 0 && largest / parts < cache / 2) parts /= 2;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const int64_t own = parts > 1 && runsInParts(plan, plan.steps[i], parts) ? parts : 1;
    if (plan.stages.empty() || plan.stages.back().parts != own) plan.stages.push_back({i, i, own});
    ++plan.stages.back().last;
  }
}

struct Life {
  size_t first = SIZE_MAX;
  size_t last = 0;
};

// A buffer that one stage has to itself needs room for one part alone. Any other lives through the
// whole of each stage in parts that uses it.
std::vector<Life> livesOf(Plan& plan) {
  std::vector<Life> exact(plan.buffers.size());
  std::vector<Life> lives(plan.buffers.size());
  const auto widen = [](Life& life, size_t first, size_t last) {
    life = {std::min(life.first, first), std::max(life.last, last)};
  };
  for (const Plan::Stage& stage : plan.stages) {
    for (size_t i = stage.first; i < stage.last; ++i) {
      for (const View& view : plan.steps[i].views) {
        widen(exact[view.buffer], i, i);
        widen(lives[view.buffer], stage.parts > 1 ? stage.first : i,
              stage.parts > 1 ? stage.last - 1 : i);
      }
    }
  }
  for (size_t i = 0; i < lives.size(); ++i) {
    Plan::Buffer& buffer = plan.buffers[i];
    const auto stage =
        std::ranges::upper_bound(plan.stages, exact[i].first, {}, &Plan::Stage::last);
    if (buffer.place == Place::kArena && stage != plan.stages.end() && stage->parts > 1 &&
        exact[i].last < stage->last) {
      buffer = {Place::kLane, 0, buffer.size / stage->parts, buffer.type};
      lives[i] = exact[i];
    }
  }
  return lives;
}

// First-fit by lifetime. The lowest gap is the most likely to be in cache. Returns the bytes
// needed.
int64_t layOut(std::vector<Plan::Buffer>& buffers, const std::vector<Life>& lives, Place place) {
  std::vector<size_t> order;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].place == place && lives[i].first != SIZE_MAX) order.push_back(i);
  }
  std::ranges::stable_sort(order, {}, [&](size_t i) { return lives[i].first; });
  std::vector<size_t> living;  // by offset
  int64_t bytes = 0;
  for (const size_t i : order) {
    std::erase_if(living, [&](size_t other) { return lives[other].last < lives[i].first; });
    Plan::Buffer& buffer = buffers[i];
    auto next = living.begin();
    for (; next != living.end() && buffer.at + buffer.bytes() > buffers[*next].at; ++next) {
      buffer.at = roundUp(buffers[*next].at + buffers[*next].bytes(), kLineBytes);
    }
    living.insert(next, i);
    bytes = std::max(bytes, roundUp(buffer.at + buffer.bytes(), kLineBytes));
  }
  return bytes;
}

// A layer with a small M, as in squeeze-and-excite or a classifier, is bound by reading its
// weights, so the layers before it prefetch them. Those that are needed soonest are at the end of
// `wanted`.
void sharePrefetching(std::span<const Plan::Step> steps, int64_t parts) {
  constexpr double kFlopsPerByte = 10;   // that go by while memory gives one byte
  constexpr size_t kMaxBytes = 1 << 22;  // of one layer, or they would leave the caches again
  constexpr double kFarthest = 3 * kFlopsPerByte * kMaxBytes;
  std::vector<std::span<const std::byte>> wanted;
  double distance = 0;
  for (const Plan::Step& step : steps | std::views::reverse) {
    const KernelCall& call = step.call;
    const double flops = call.flops / static_cast<double>(parts);
    const double spare = flops / kFlopsPerByte - static_cast<double>(call.weights.size());
    if (spare < -0.5 * static_cast<double>(call.weights.size())) {
      wanted.push_back(call.weights.first(std::min(call.weights.size(), kMaxBytes)));
      distance = 0;
    }
    if (call.laterWeights && spare >= kLineBytes && !wanted.empty()) {
      std::span<const std::byte>& next = wanted.back();
      const size_t count = std::min(next.size(), static_cast<size_t>(spare));
      *call.laterWeights = next.first(count);
      next = next.subspan(count);
      if (next.empty()) wanted.pop_back();
    }
    distance += flops;
    if (distance > kFarthest) wanted.clear();
  }
}

}  // namespace

void schedule(Plan& plan, int64_t batch, int64_t threads) {
  overwriteInputs(plan);
  findStages(plan, batch, threads);
  const std::vector<Life> lives = livesOf(plan);
  plan.laneBytes = layOut(plan.buffers, lives, Place::kLane);
  plan.arenaBytes = layOut(plan.buffers, lives, Place::kArena) + plan.lanes * plan.laneBytes;
  for (const Plan::Stage& stage : plan.stages) {
    sharePrefetching(std::span(plan.steps).subspan(stage.first, stage.last - stage.first),
                     stage.parts);
  }
}

}  // namespace graft::engine::cpu
