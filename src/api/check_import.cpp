// What can be checked of an import without Paddle: that it loads and runs, at two sizes and
// batches, and that folding into its convolutions has changed nothing.
#include <future>

#include "api/conversion.h"
#include "passes/probe.h"
#include "passes/shape_ranges.h"
#include "verify/choices.h"
#include "verify/difference.h"

namespace graft::api {
namespace {

using Names = std::vector<std::string>;
using Feeds = std::vector<runtime::Tensors>;

// Small, since the time goes with the area: the least size of the stored range, and one above it.
std::array<passes::ImageSize, 2> sizesFor(Conversion& conversion) {
  constexpr int64_t kStep = 32;
  passes::ImageSize least{2 * kStep, 2 * kStep};
  const passes::ShapeRanges ranges = passes::readShapeRanges(conversion.model);
  if (const passes::Input* input = conversion.inputs().image();
      input != nullptr && ranges.contains(input->name)) {
    const Shape& shape = ranges.at(input->name).shapes[0];
    const size_t first = image::heightAxis(input->shape);
    least = {std::max<int64_t>(shape.at(first), 1), std::max<int64_t>(shape.at(first + 1), 1)};
  }
  return {least, {least.height + kStep, least.width + 2 * kStep}};
}

Feeds feedsFor(Conversion& conversion, std::vector<int64_t>& batchSizes) {
  const image::Preprocess preprocess = conversion.preprocessFor(nullptr);
  Feeds feeds;
  const auto add = [&](const verify::Samples& samples, size_t first, int64_t wanted) {
    const passes::Inputs& inputs = samples.inputs();
    const std::vector<size_t> indices =
        verify::indicesFrom(first, inputs.hasOpenBatch() ? wanted : inputs.batch());
    feeds.push_back(samples.batch(indices));
    if (std::ranges::count(batchSizes, std::ssize(indices)) == 0) {
      batchSizes.push_back(std::ssize(indices));
    }
    return indices.size();
  };
  if (!conversion.options.samples.empty()) {
    for (const verify::Samples& group : conversion.samples().groups()) {
      for (size_t first = 0; first < group.givenCount();) {
        first += add(group, first, first == 0 ? 1 : 2);
      }
    }
    return feeds;
  }
  const bool chosen = conversion.options.imageHeight > 0;
  for (const passes::ImageSize& size : sizesFor(conversion)) {
    const passes::Inputs inputs =
        chosen ? conversion.inputs() : passes::Inputs(conversion.model, size);
    add({inputs, preprocess, {}}, feeds.size(), std::ssize(feeds) + 1);
    if (!inputs.hasOpenBatch() && (chosen || !inputs.hasOpenSize())) break;
  }
  return feeds;
}

// After these, a change in the last digit may change a whole step.
bool amplifies(const graph::Node& node) {
  return verify::chooses(node) || node.isAnyOf({"Floor", "Round", "QuantizeLinear", "If", "Loop"});
}

// The last values before such nodes that both forms of the model have.
Names comparable(const graph::Model& model, const graph::Model& unfolded) {
  const verify::ValueSet folded = verify::downstreamOf(
      model, [](const graph::Node& node) { return node.isAnyOf({"Conv", "ConvTranspose"}); });
  const verify::ValueSet varying = verify::dependingOnInputs(model);
  const verify::ValueSet after = verify::downstreamOf(model, [&](const graph::Node& node) {
    return amplifies(node) && verify::usesAny(node, folded) && verify::usesAny(node, varying);
  });
  const onnx::ModelProto outline = unfolded.toProto(graph::Graph::Weights::kSmallOnly);
  Names names;
  for (const graph::Value* value : verify::lastBefore(model, outline.graph(), after)) {
    if (folded.contains(value) && varying.contains(value)) names.push_back(value->name());
  }
  return names;
}

// Generated inputs may not be what the model takes: an axis, say, or a count of boxes.
std::optional<Feeds> runResult(Conversion& conversion, const Feeds& feeds, Names names) {
  for (const TensorInfo& output : conversion.describeOutputs()) {
    if (std::ranges::count(names, output.name) == 0) names.push_back(output.name);
  }
  const passes::Probe probe(conversion.model);
  std::string cause;
  try {
    return probe.run(feeds, names, conversion.session);
  } catch (const Error& error) {
    cause = error.message();
  }
  try {
    probe.run({}, names, conversion.session);
  } catch (const Error&) {
    throw checkFailed("the converted model does not load").found(cause);
  }
  if (!conversion.options.samples.empty()) {
    throw checkFailed("the converted model does not run on the samples").found(cause);
  }
  conversion.report.verification.unchecked.push_back(
      "a run, only that the model loads. Give inputs with --sample: on generated ones, " + cause);
  return std::nullopt;
}

// A wrong fold is far off, while a deep network can amplify rounding a thousand times.
bool foldHolds(Conversion& conversion, const runtime::Tensors& actual,
               const runtime::Tensors& expected) {
  constexpr double kTolerance = 0.01;
  double largest = 0;
  for (const auto& [name, wanted] : expected) {
    const verify::Difference difference =
        verify::compareLoosely(actual.at(name), wanted, kTolerance);
    largest = std::max(largest, difference.largest);
    if (difference.found.empty()) continue;
    conversion.report.warnings.push_back(fmt::format(
        "nothing is folded into the convolutions, since that changes '{}' from {} to {}", name,
        difference.expected, difference.found));
    return false;
  }
  conversion.report.verification.largestDifference = largest;
  return true;
}

}  // namespace

void checkImport(Conversion& conversion) {
  Verification& verification = conversion.report.verification;
  verification.unchecked = {"agreement with Paddle, which Graft does not run"};
  std::optional<graph::Model> unfolded = std::exchange(conversion.origin.unfolded, std::nullopt);
  std::vector<int64_t> batchSizes;
  const Feeds feeds = feedsFor(conversion, batchSizes);
  Names compared;
  std::future<Feeds> expected;
  if (unfolded) {
    compared = comparable(conversion.model, *unfolded);
    expected = std::async(std::launch::async, [&, &model = *unfolded] {
      if (compared.empty()) return Feeds(1);
      return passes::Probe(model).run(std::span(feeds).first(1), compared,
                                      {.ort = conversion.session.ort, .threads = 1});
    });
  }
  const std::optional<Feeds> actual = runResult(conversion, feeds, compared);
  if (!actual) return;
  verification.done = true;
  verification.batchSizes = batchSizes;
  if (unfolded && !foldHolds(conversion, actual->front(), expected.get()[0])) {
    conversion.model = std::move(*unfolded);
    conversion.changed();
  }
}

}  // namespace graft::api
