// The inputs that a compiled model is profiled and verified on.
#include <algorithm>
#include <cmath>

#include "api/compilation.h"
#include "passes/feeds.h"
#include "support/numpy_files.h"
#include "verify/samples.h"

namespace graft::api {
namespace {

using compiler::Trial;
using passes::Input;

bool fits(const Shape& shape, const Shape& declared) {
  return std::ranges::equal(shape, declared,
                            [](int64_t size, int64_t own) { return own < 0 || size == own; });
}

std::string flagFor(const passes::Inputs& inputs, const Input& input) {
  std::vector<std::string> three;
  for (const int64_t batch : {1, 4, 8}) {
    const Shape shape =
        inputs.shapes(inputs.hasOpenBatch() ? batch : inputs.batch()).at(input.name);
    three.push_back(fmt::format("{}", fmt::join(shape, "x")));
  }
  return fmt::format("--shape {}={}", input.name, fmt::join(three, ","));
}

passes::ShapeRanges askedRanges(const passes::Inputs& inputs,
                                const std::map<std::string, MinOptMax>& shapes) {
  passes::ShapeRanges ranges;
  for (const auto& [name, three] : shapes) {
    const auto input = std::ranges::find(inputs.all(), name, &Input::name);
    if (input == inputs.all().end()) {
      std::vector<std::string> names;
      std::ranges::transform(inputs.all(), std::back_inserter(names), &Input::name);
      throw badInput("--shape names '{}', which is no input", name)
          .expected(fmt::format("{}", fmt::join(names, ", ")));
    }
    for (const Shape& shape : three) {
      if (fits(shape, input->declared)) continue;
      throw badInput("--shape does not fit the input '{}'", name)
          .found(describe(shape))
          .expected(describe(input->declared))
          .hint("`graft convert --dynamic-batch` frees a fixed batch");
    }
    ranges[name] = {three};
    if (!ranges[name].isOrdered()) {
      throw badInput("--shape gives '{}' the shapes {}, {} and {}", name, describe(three[0]),
                     describe(three[1]), describe(three[2]))
          .expected("the least, the usual and the largest, with no size above that of the next");
    }
  }
  return ranges;
}

// An edit since they were stored, such as --batch, may have outdated them.
passes::ShapeRanges storedRanges(const graph::Model& model, const passes::Inputs& inputs) {
  passes::ShapeRanges ranges = passes::readShapeRanges(model);
  std::erase_if(ranges, [&](const auto& entry) {
    const auto input = std::ranges::find(inputs.all(), entry.first, &Input::name);
    return input == inputs.all().end() || !fits(entry.second.shapes[0], input->declared) ||
           !fits(entry.second.shapes[2], input->declared);
  });
  return ranges;
}

Trial trialOf(std::string name, const runtime::Tensors& arrays) {
  Trial trial{std::move(name), passes::shapesOf(arrays), [arrays] { return arrays; }};
  for (const auto& [input, tensor] : arrays) trial.given.push_back(input);
  return trial;
}

// The most frequent shapes go first, and among equals those of the middle size.
void putUsualFirst(Trials& trials) {
  const auto size = [](const Trial& trial) {
    int64_t total = 0;
    for (const auto& [name, shape] : trial.shapes) total += elementCount(shape);
    return total;
  };
  std::ranges::stable_sort(trials, {}, size);
  std::map<graph::InputShapes, int64_t> counts;
  for (const Trial& trial : trials) ++counts[trial.shapes];
  const auto usual = std::ranges::max_element(trials, {}, [&](const Trial& trial) {
    return std::pair(counts.at(trial.shapes), -std::abs(&trial - &trials[trials.size() / 2]));
  });
  if (usual != trials.end()) std::rotate(trials.begin(), usual, usual + 1);
}

class Generator {
 public:
  Generator(verify::Samples samples, runtime::Tensors arrays)
      : samples_(std::move(samples)), arrays_(std::move(arrays)) {}

  // Where the user has contents of the right shape, they are used.
  Trial make(std::string name, const graph::InputShapes& shapes, const passes::ShapeRanges& ranges,
             size_t which) const {
    runtime::Tensors given;
    for (const Input& input : samples_.inputs().all()) {
      const Shape& shape = shapes.at(input.name);
      const auto range = ranges.find(input.name);
      if (range != ranges.end() && std::ssize(range->second.values[which]) == elementCount(shape)) {
        given[input.name] = Tensor::of<double>(shape, range->second.values[which]).cast(input.type);
      } else if (arrays_.contains(input.name) && arrays_.at(input.name).shape() == shape) {
        given[input.name] = arrays_.at(input.name);
      }
    }
    Trial trial = trialOf(std::move(name), given);
    trial.shapes = shapes;
    trial.feeds = [samples = samples_, shapes, given] {
      runtime::Tensors feeds = given;
      feeds.merge(samples.shaped(shapes));
      return feeds;
    };
    return trial;
  }

 private:
  verify::Samples samples_;
  runtime::Tensors arrays_;
};

void requireRanges(const passes::Inputs& inputs, const passes::ShapeRanges& ranges) {
  std::vector<std::string> open;
  std::vector<std::string> flags;
  for (const Input& input : inputs.all()) {
    if (isStatic(input.declared) || ranges.contains(input.name)) continue;
    open.push_back(fmt::format("'{}' {}", input.name, describe(input.declared)));
    flags.push_back(flagFor(inputs, input));
  }
  if (open.empty()) return;
  throw badInput("TensorRT needs a range of shapes for the input {}", fmt::join(open, ", and for "))
      .hint(
          fmt::format("add {}, with your least, usual and largest shapes", fmt::join(flags, " ")));
}

}  // namespace

Trials trialsFor(Subject& subject, const std::map<std::string, MinOptMax>& shapes,
                 std::span<const std::filesystem::path> samples, bool required) {
  const passes::Inputs& inputs = subject.inputs();
  Trials sampled;
  std::vector<std::filesystem::path> pictures;
  for (const std::filesystem::path& file : samples) {
    if (isNumpyFile(file)) {
      sampled.push_back(trialOf("the sample " + file.string(), passes::readArrays(file, inputs)));
    } else {
      pictures.push_back(file);
    }
  }
  putUsualFirst(sampled);
  passes::ShapeRanges ranges = askedRanges(inputs, shapes);
  ranges.merge(sampled.empty() ? storedRanges(subject.model, inputs)
                               : rangesOf(subject.model, sampled));
  if (required) requireRanges(inputs, ranges);
  if (!sampled.empty() && shapes.empty() && pictures.empty()) return sampled;

  const Generator generator({inputs, subject.preprocessFor(nullptr), pictures},
                            sampled.empty() ? runtime::Tensors() : sampled[0].feeds());
  const int64_t batch = inputs.batch();
  const std::array common = {inputs.resized().shapes(inputs.hasOpenBatch() ? 2 : batch),
                             inputs.shapes(batch), inputs.shapes(batch)};
  Trials trials;
  for (const auto& [which, name] : {std::pair{1, "opt"}, {0, "min"}, {2, "max"}}) {
    graph::InputShapes all = common[which];
    const auto leading = std::ranges::find_if(inputs.all(), [&](const Input& input) {
      return input.batched && ranges.contains(input.name);
    });
    for (const Input& input : inputs.all()) {
      Shape& shape = all[input.name];
      if (input.batched && leading != inputs.all().end() && input.declared[0] < 0) {
        shape[0] = ranges.at(leading->name).shapes[which][0];
      }
      if (ranges.contains(input.name)) shape = ranges.at(input.name).shapes[which];
    }
    const bool valued = std::ranges::any_of(
        ranges, [](const auto& entry) { return !entry.second.values[0].empty(); });
    if (valued || std::ranges::count(trials, all, &Trial::shapes) == 0) {
      trials.push_back(
          generator.make(ranges.empty() ? "generated inputs" : fmt::format("the {} shapes", name),
                         all, ranges, which));
    }
  }
  std::ranges::move(sampled, std::back_inserter(trials));
  return trials;
}

passes::ShapeRanges rangesOf(const graph::Model& model, const Trials& trials) {
  passes::ShapeRanges ranges;
  for (const graph::Declaration* feed : model.graph().feeds()) {
    const std::string& name = feed->value->name();
    for (const Trial& trial : trials) {
      const Shape& shape = trial.shapes.at(name);
      ranges.try_emplace(name, passes::ShapeRange{{shape, shape, shape}})
          .first->second.widen(shape);
    }
  }
  return ranges;
}

}  // namespace graft::api
