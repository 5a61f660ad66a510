// Holds a model with Engine nodes against the plain one.
#include <algorithm>
#include <cmath>
#include <random>

#include "api/compilation.h"
#include "passes/engines.h"
#include "passes/execution.h"
#include "passes/half/half.h"
#include "verify/choices.h"
#include "verify/difference.h"
#include "verify/exact_norms.h"

namespace graft::api {
namespace {

using compiler::Trial;
using Names = std::vector<std::string>;

// A text detector's range goes to 4000x4000, where one feature map can have gigabytes.
bool isTooLarge(const graph::Model& model, const Trial& trial) {
  constexpr double kMostBytes = 0x1p30;
  const graph::ShapeTable shapes = graph::inferShapes(model, trial.shapes);
  return std::ranges::any_of(model.graph().nodes(), [&](const graph::Node* node) {
    return std::ranges::any_of(node->outputs(), [&](const graph::Value* value) {
      const Shape* shape = value == nullptr ? nullptr : shapes.find(*value);
      return shape != nullptr &&
             static_cast<double>(elementCount(*shape)) * sizeof(float) > kMostBytes;
    });
  });
}

// Each float moves by one step in its last digit.
runtime::Tensors nudged(runtime::Tensors feeds) {
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): a verdict must repeat
  for (auto& [name, tensor] : feeds) {
    if (tensor.type() != ElementType::kFloat) continue;
    std::vector<float> values(tensor.values<float>().begin(), tensor.values<float>().end());
    for (float& value : values) {
      if (std::isnormal(value)) value = std::nextafter(value, random() % 2 == 0 ? 0 : 2 * value);
    }
    tensor = Tensor::of<float>(tensor.shape(), values);
  }
  return feeds;
}

class Pair {
 public:
  Pair(const graph::Model& plain, const graph::Model& compiled, Names names,
       const runtime::SessionOptions& options)
      : names_(std::move(names)),
        half_(passes::isHalf(plain)),
        native_(passes::hasNativeEngine(compiled)),
        plain_(openPlain(plain, options)),
        compiled_(openCompiled(compiled, options)) {}

  runtime::Tensors expected(const runtime::Tensors& feeds) const {
    return plain_.run(feeds, names_);
  }

  /// The first value that differs; or no name, and the largest difference. `again` may have
  /// the original's values with other roundings, which show how exact it is itself.
  std::pair<std::string, verify::Difference> compare(const Trial& trial,
                                                     const runtime::Tensors& feeds,
                                                     const runtime::Tensors& expected,
                                                     const runtime::Tensors& again = {}) const {
    runtime::Tensors actual;
    try {
      actual = compiled_.run(feeds, names_);
    } catch (const Error& error) {
      throw checkFailed("the compiled model does not run at {}", trial.name).found(error.message());
    }
    verify::Difference all;
    for (const std::string& name : names_) {
      const double noise =
          again.empty() ? 0 : verify::compareLoosely(again.at(name), expected.at(name), 1).relative;
      const verify::Difference one = differenceOf(actual.at(name), expected.at(name), noise);
      if (!one.found.empty()) return {name, one};
      all.largest = std::max(all.largest, one.largest);
    }
    return {"", all};
  }

 private:
  verify::Difference differenceOf(const Tensor& actual, const Tensor& expected,
                                  double noise) const {
    // Between two float16 nodes ORT stays in float32, unless an engine's edge is there.
    if (half_) return verify::compareLoosely(actual, expected, verify::kHalfTolerance);
    return native_ ? verify::compareReordered(actual, expected, noise)
                   : verify::compareTensors(actual, expected);
  }

  runtime::Session openPlain(const graph::Model& model,
                             const runtime::SessionOptions& options) const {
    try {
      return passes::openSession(model.toProto(), options, names_);
    } catch (const Error& error) {
      throw badInput("the original model does not load, so nothing can be verified")
          .found(error.message())
          .hint("name an ONNX Runtime that can run it with --ort, or use --no-verify");
    }
  }

  runtime::Session openCompiled(const graph::Model& model,
                                const runtime::SessionOptions& options) const {
    try {
      return passes::openSession(model.toProto(), options, names_);
    } catch (const Error& error) {
      throw checkFailed("the compiled model does not load").found(error.message());
    }
  }

  Names names_;
  bool half_;
  bool native_;
  runtime::Session plain_;
  runtime::Session compiled_;
};

class EngineCheck {
 public:
  EngineCheck(const graph::Model& plain, const graph::Model& compiled,
              runtime::SessionOptions options)
      : plain_(plain), compiled_(compiled), options_(std::move(options)) {}

  Verification run(const Trials& trials) {
    const Pair pair(plain_, compiled_, outputs(), options_);
    for (const Trial& trial : trials) {
      if (isTooLarge(plain_, trial)) {
        skip(trial.name + ", where a tensor has over 1 GiB");
        continue;
      }
      const runtime::Tensors feeds = trial.feeds();
      runtime::Tensors expected;
      try {
        expected = pair.expected(feeds);
      } catch (const Error& error) {
        skip(fmt::format("{}, where the original does not run: {}", trial.name, error.message()));
        continue;
      }
      const auto [name, difference] = pair.compare(trial, feeds, expected);
      note(trial, name.empty() ? difference.largest : lookCloser(trial, feeds));
    }
    if (passes::needsTensorRt(compiled_)) {
      skip("TensorRT itself; the engines ran with ONNX Runtime's CPU provider");
    }
    return result_;
  }

 private:
  void skip(const std::string& what) {
    if (std::ranges::count(result_.unchecked, what) == 0) result_.unchecked.push_back(what);
  }

  void note(const Trial& trial, double difference) {
    result_.done = true;
    result_.largestDifference = std::max(result_.largestDifference, difference);
    const auto main = std::ranges::max_element(
        trial.shapes, {}, [](const auto& entry) { return entry.second.size(); });
    std::vector<int64_t>& sizes = result_.batchSizes;
    const int64_t batch = main == trial.shapes.end() || main->second.empty() ? 1 : main->second[0];
    if (std::ranges::count(sizes, batch) == 0) {
      sizes.insert(std::ranges::upper_bound(sizes, batch), batch);
    }
  }

  Names outputs() {
    Names names;
    for (const graph::Declaration& output : plain_.graph().outputs()) {
      if (sizeOf(output.type()) == 0 && output.proto.has_type()) {
        skip(fmt::format("the output '{}', which is no tensor of numbers", output.value->name()));
      } else if (std::ranges::count(names, output.value->name()) == 0) {
        names.push_back(output.value->name());
      }
    }
    return names;
  }

  // In the order in which they are computed. Those at the engines' edges, or all floats.
  Names comparable(bool inner, bool half, bool native) const {
    const verify::ValueSet signals = verify::dependingOnInputs(plain_);
    const verify::ValueSet chosen = verify::downstreamOf(plain_, [&](const graph::Node& node) {
      if (!native) return half && verify::chooses(node);
      const bool rounds =
          node.isAnyOf({"Ceil", "Floor", "Round", "Sign", "Equal", "Less", "Greater"});
      return (rounds || verify::chooses(node)) && verify::usesAny(node, signals);
    });
    const graph::ShapeTable types = graph::inferShapes(plain_);
    Names names;
    for (const graph::Node* node : plain_.graph().nodes()) {
      for (const graph::Value* value : node->outputs()) {
        if (value == nullptr || chosen.contains(value)) continue;
        const ElementType type = types.at(*value).type;
        const bool atEdge = compiled_.graph().find(value->name()) != nullptr;
        if (atEdge ? sizeOf(type) > 0
                   : inner && type == ElementType::kFloat && signals.contains(value)) {
          names.push_back(value->name());
        }
      }
    }
    return names;
  }

  // ORT fuses nothing across an engine's edge, so it may round the two differently. Without its
  // optimisations, a nested session runs the same kernels. Graft's own never round alike, so they
  // are held against what the original itself makes of other roundings.
  double lookCloser(const Trial& trial, const runtime::Tensors& feeds) {
    const bool half = passes::isHalf(plain_);
    const bool native = passes::hasNativeEngine(compiled_);
    if (native && !exact_) exact_ = verify::withExactNorms(plain_, compiled_);
    const graph::Model& original = exact_ ? *exact_ : plain_;
    if (exact_) {
      skip(verify::kExactNormsNote);
      const Pair pair(original, compiled_, outputs(), options_);
      const auto [name, difference] = pair.compare(trial, feeds, pair.expected(feeds));
      if (name.empty()) return difference.largest;
    }
    const auto compare = [&](bool inner) -> std::pair<std::string, verify::Difference> {
      const Names names = comparable(inner, half, native);
      if (names.empty()) return {};
      const Pair pair(original, compiled_, names,
                      {.ort = options_.ort, .threads = native ? 0 : 1, .optimise = false});
      return pair.compare(trial, feeds, pair.expected(feeds),
                          native ? pair.expected(nudged(feeds)) : runtime::Tensors());
    };
    auto [name, difference] = compare(/*inner=*/false);
    if (native) {
      skip(
          "agreement within 1e-4 of the range, which this model's own rounding exceeds or its "
          "choices between candidates hide; the engines were held to 20 times that rounding, "
          "before any choice");
    } else {
      skip(
          half
              ? "what follows a choice between candidates, where float16 made the two models differ"
              : "agreement under ONNX Runtime's optimisations, which round the two models "
                "differently; they were compared without");
    }
    if (name.empty()) return difference.largest;
    if (auto first =
            native ? compare(/*inner=*/true) : std::pair<std::string, verify::Difference>();
        !first.first.empty()) {
      std::tie(name, difference) = std::move(first);
    }
    throw checkFailed("at {}, the compiled model first differs from the original at {}", trial.name,
                      plain_.graph().find(name)->producer()->describe())
        .found(difference.found)
        .expected(difference.expected);
  }

  const graph::Model& plain_;
  const graph::Model& compiled_;
  runtime::SessionOptions options_;
  // The plain model with exact norms, once a trial has needed it.
  std::optional<graph::Model> exact_;
  Verification result_;
};

}  // namespace

Verification checkEngines(const graph::Model& plain, const graph::Model& compiled,
                          const Trials& trials, const runtime::SessionOptions& options) {
  return EngineCheck(plain, compiled, options).run(trials);
}

}  // namespace graft::api
