#include "verify/runs.h"

#include <algorithm>

namespace graft::verify {
namespace {

using passes::Samples;
using Group = std::shared_ptr<const Samples>;

constexpr size_t kMinSamples = 3;

Run runOf(const Group& group, size_t number, const std::vector<size_t>& indices) {
  const auto make = [group, indices] {
    std::map<size_t, runtime::Tensors> made;
    std::vector<runtime::Tensors> samples;
    for (const size_t index : indices) {
      if (!made.contains(index)) made[index] = group->sample(index);
      samples.push_back(made[index]);
    }
    return samples;
  };
  Run run{fmt::format("on a batch of {}", indices.size()), std::ssize(indices), make};
  for (const size_t index : indices) run.ids.push_back(number << 32 | index);
  run.given = std::ranges::max(indices) < group->givenCount();
  return run;
}

}  // namespace

RunPlan planRuns(const Samples& samples, const RunSettings& settings) {
  // Larger than the export's batch: an unrolled loop gives nothing for the images past that.
  const auto size = static_cast<size_t>(settings.anyBatch ? std::max<int64_t>(3, settings.batch + 1)
                                                          : settings.batch);
  const std::vector<Samples> groups = samples.groups();
  RunPlan plan;
  const auto add = [&](const Group& group, size_t number, std::vector<size_t> indices) -> Run& {
    const size_t count = std::max(group->givenCount(), number == 0 ? kMinSamples : 2);
    if (settings.noNewSamples) {
      for (size_t& index : indices) index %= number > 0 && group->givenCount() == 1 ? 1 : count;
    }
    return plan.runs.emplace_back(runOf(group, number, indices));
  };
  for (size_t number = 0; number < groups.size(); ++number) {
    const auto group = std::make_shared<const Samples>(groups[number]);
    const size_t count = std::max(group->givenCount(), number == 0 ? kMinSamples : 1);
    for (size_t first = 0; first < count; first += size) {
      add(group, number, passes::indicesFrom(first, size));
      if (number > 0 || first > 0 || !settings.anyBatch) continue;
      add(group, number, {size - 1}).repeats = true;
      add(group, number, {1, 0}).repeats = true;
    }
  }

  const passes::Inputs& inputs = samples.inputs();
  const bool hasArrays = samples.givenCount() > 0 && !groups[0].hasPictures();
  const bool hasTwoSizes = std::ranges::any_of(groups, [&](const Samples& group) {
    return group.inputs().shapes(1) != groups[0].inputs().shapes(1);
  });
  if (!settings.otherSize || !inputs.hasOpenSize() ||
      (hasArrays && (settings.noNewSamples || hasTwoSizes))) {
    return plan;
  }
  if (inputs.hasOtherSize()) {
    const auto other =
        std::make_shared<const Samples>(groups[0].withShapes(inputs.resized().shapes(1)));
    const size_t count = settings.anyBatch ? 2 : std::max<size_t>(size, 2);
    for (size_t first = 0; first < count; first += settings.anyBatch ? count : size) {
      Run& run =
          add(other, groups.size(), passes::indicesFrom(first, settings.anyBatch ? count : size));
      run.name = "at a second size, " + run.name;
      run.given = false;
    }
  } else if (inputs.hasOneSize() && groups.size() == 1) {
    const auto open = std::ranges::find_if(inputs.all(), &passes::Input::hasOpenSize);
    plan.unchecked.push_back(
        fmt::format("a second input size: of those tried, the original runs only at {} in '{}'; "
                    "--sample gives others",
                    describe(open->shape), open->name));
  }
  return plan;
}

Run largeBatch(const Samples& samples, int64_t size) {
  std::vector<size_t> indices = passes::indicesFrom(0, size);
  for (size_t& index : indices) index %= 2;
  indices.back() = 2;
  return runOf(std::make_shared<const Samples>(samples.groups()[0]), 0, indices);
}

void goBeyond(RunPlan& plan, const Samples& samples, std::span<const passes::BatchBound> bounds,
              bool mended) {
  constexpr int64_t kMaxBatch = 4097;
  constexpr int64_t kMaxElements = 1 << 24;
  int64_t elements = 1;
  for (const passes::Input& input : samples.inputs().all()) {
    if (input.batched()) elements += elementCount(input.shapeFor(1));
  }
  const int64_t limit = std::min(kMaxBatch, kMaxElements / elements);
  int64_t size = 0;
  const passes::BatchBound* unreached = nullptr;
  for (const passes::BatchBound& bound : bounds) {
    if (bound.size < limit) {
      size = std::max(size, bound.size + 1);
    } else if (unreached == nullptr || bound.size < unreached->size) {
      unreached = &bound;
    }
  }
  if (size > 0) plan.runs.emplace_back(largeBatch(samples, size)).repeats = true;
  if (unreached != nullptr && !mended) {
    plan.unchecked.push_back(
        fmt::format("batches above {}, a number that {} holds", unreached->size, unreached->node));
  }
}

Run wholeRun(std::string name, int64_t batch, std::function<runtime::Tensors()> feeds) {
  return {std::move(name), batch, [feeds = std::move(feeds)] { return std::vector{feeds()}; }};
}

RunPlan bySamples(RunPlan plan, const passes::Inputs& inputs) {
  for (Run& run : plan.runs) {
    run.make = [make = run.make, inputs, batch = run.batch] {
      std::vector<runtime::Tensors> samples = make();
      if (std::ssize(samples) == batch) return samples;
      passes::SampleFile file;
      for (const auto& [name, tensor] : samples[0]) file.arrays.push_back({name, tensor});
      return passes::splitFeeds(file, inputs);
    };
  }
  return plan;
}

}  // namespace graft::verify
