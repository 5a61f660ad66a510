#include "verify/verify.h"

#include <algorithm>
#include <future>
#include <set>
#include <utility>

#include "graph/shapes.h"
#include "passes/execution.h"
#include "passes/half/half.h"
#include "support/error.h"
#include "support/worker_pool.h"
#include "verify/difference.h"
#include "verify/reference.h"

namespace graft::verify {
namespace {

using Indices = std::vector<size_t>;
using Names = std::vector<std::string>;

// Values that differ, as opposed to a model that does not load or run.
struct Disagreement : Error {
  explicit Disagreement(Error error) : Error(std::move(error)) {}
};

// The result loads and runs on other threads while this one works on the original.
class Verifier {
 public:
  Verifier(const Comparison& comparison, runtime::SessionOptions options, double tolerance = 0)
      : comparison_(comparison), options_(std::move(options)), tolerance_(tolerance) {
    Names inner;
    written_.names = comparison.inspected;
    for (const std::string& name : comparison.compared) {
      const graph::Value* value = comparison.result.graph().find(name);
      const bool returned = std::ranges::count(comparison.result.graph().outputs(), value,
                                               &graph::Declaration::value) > 0;
      (returned ? written_.names : inner).push_back(name);
    }
    if (comparison.batch != nullptr) {
      for (const auto& [counts, rows] : comparison.batch->counts) written_.names.push_back(counts);
    }
    written_.session = std::async(std::launch::async, [this] { return openResult({}); });
    opened_ = written_;
    if (inner.empty()) return;
    opened_.names.insert(opened_.names.end(), inner.begin(), inner.end());
    opened_.session = std::async(std::launch::async, [this, inner] { return openResult(inner); });
  }

  Verification verify(const Samples& all) {
    const passes::Inputs& inputs = all.inputs();
    const bool fixed = comparison_.batchSize != kDynamic;
    const bool anyBatch = !fixed && (comparison_.batch != nullptr || inputs.hasOpenBatch());
    const auto exported = static_cast<size_t>(fixed ? comparison_.batchSize : inputs.batch());
    // Larger than the export's batch: an unrolled loop gives nothing for the images past that.
    const size_t batch = anyBatch ? std::max<size_t>(3, exported + 1) : exported;
    const std::vector<Samples::Batch> batches = all.batches(batch, 1);
    const Samples& samples = *batches[0].group;

    std::vector<Attempt> attempts;
    attempts.push_back(start(opened_, samples, batches[0].indices));
    attempts.push_back(
        start(written_, samples, anyBatch ? Indices{batch - 1} : indicesFrom(batch, batch)));
    if (anyBatch) attempts.push_back(start(written_, samples, {1, 0}));
    Reference reference = referenceFor(comparison_.compared, samples);
    for (Attempt& attempt : attempts) check(std::move(attempt), reference);

    const size_t done = anyBatch ? batch : 2 * batch;
    for (const auto& [group, indices] : batches) {
      if (group == batches[0].group && indices[0] < done) continue;
      reference.forget();
      check(start(opened_, *group, indices), reference);
    }
    if (inputs.hasOpenSize()) {
      checkOtherSize(samples.resized(), indicesFrom(0, anyBatch ? 2 : batch), reference);
    }
    return {.done = true,
            .batchSizes = {batchSizes_.begin(), batchSizes_.end()},
            .largestDifference = largest_,
            .unchecked = unchecked_};
  }

 private:
  /// The result, and the values to ask it for.
  struct Subject {
    std::shared_future<runtime::Session> session;
    Names names;
  };

  /// A run of the result that is under way.
  struct Attempt {
    const Samples& samples;
    Indices indices;
    runtime::Tensors feeds;
    std::future<runtime::Tensors> actual;
  };

  Difference compare(const Tensor& actual, const Tensor& expected) const {
    return tolerance_ > 0 ? compareLoosely(actual, expected, tolerance_)
                          : compareTensors(actual, expected);
  }

  runtime::Session openOriginal(const Names& exposed) const {
    try {
      return passes::openSession(comparison_.original, options_, exposed);
    } catch (const Error& error) {
      throw badInput("the original model does not load, so nothing can be verified")
          .found(error.message())
          .hint("name an ONNX Runtime that can run it with --ort, or use --no-verify");
    }
  }

  Reference referenceFor(const Names& names, const Samples& samples) const {
    const auto runner = [session = openOriginal(names), names](const runtime::Tensors& feeds) {
      return session.run(feeds, names);
    };
    return {runner, samples.inputs().batch(), comparison_.batch};
  }

  runtime::Session openResult(const Names& exposed) const {
    try {
      return passes::openSession(comparison_.result.toProto(), options_, exposed);
    } catch (const Error& error) {
      throw checkFailed("the converted model does not load").found(error.message());
    }
  }

  static Attempt start(const Subject& subject, const Samples& samples, const Indices& indices) {
    const runtime::Tensors feeds = samples.batch(indices);
    const auto runResult = [subject, feeds, batch = indices.size()] {
      const runtime::Session& session = subject.session.get();
      try {
        return session.run(feeds, subject.names);
      } catch (const Error& error) {
        throw checkFailed("the converted model does not run on a batch of {}", batch)
            .found(error.message());
      }
    };
    return {samples, indices, feeds, std::async(std::launch::async, runResult)};
  }

  void check(Attempt attempt, Reference& reference) {
    const auto& [samples, indices, feeds, pending] = attempt;
    const runtime::Tensors expected = reference.expected(samples, indices);
    const runtime::Tensors actual = attempt.actual.get();
    for (const auto& [name, wanted] : expected) {
      if (!actual.contains(name)) continue;
      const Difference difference = compare(actual.at(name), wanted);
      if (!difference.found.empty()) {
        // Only the verdict without optimisations is final, and worth the search for its cause.
        throw Disagreement(options_.optimise ? Error(name, Error::Kind::kCheckFailed)
                                             : mismatch(samples, indices, name, difference));
      }
      largest_ = std::max(largest_, difference.largest);
    }
    try {
      if (comparison_.inspect) {
        comparison_.inspect({feeds, expected, actual, std::ssize(indices), tolerance_});
      }
    } catch (const Error& error) {
      throw Disagreement(error);
    }
    batchSizes_.insert(std::ssize(indices));
  }

  void checkOtherSize(const Samples& samples, const Indices& indices, Reference& reference) {
    reference.forget();
    try {
      check(start(opened_, samples, indices), reference);
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::kCheckFailed) throw;
      unchecked_.emplace_back(
          "a second input size, because the original does not run at the one tried");
    }
  }

  // The numeric tensors that both models compute, in the result's order.
  Names commonValues() const {
    std::set<std::string> before;
    for (const auto& node : comparison_.original.graph().node()) {
      before.insert(node.output().begin(), node.output().end());
    }
    const graph::ShapeTable types = graph::inferShapes(comparison_.result);
    Names names;
    for (const graph::Node* node : comparison_.result.graph().nodes()) {
      for (const graph::Value* value : node->outputs()) {
        if (value == nullptr || !before.contains(value->name())) continue;
        const ElementType type = types.at(*value).type;
        const bool followsImage =
            comparison_.batch == nullptr || comparison_.batch->axes.contains(value->name());
        if (followsImage && types.at(*value).isTensor &&
            (sizeOf(type) > 0 || type == ElementType::kUnknown)) {
          names.push_back(value->name());
        }
      }
    }
    return names;
  }

  Error mismatch(const Samples& samples, const Indices& indices, std::string name,
                 Difference difference) const {
    try {
      const Names names = commonValues();
      const runtime::Tensors expected = referenceFor(names, samples).expected(samples, indices);
      const runtime::Tensors actual = openResult(names).run(samples.batch(indices), names);
      for (const std::string& inner : names) {
        const Difference here = compare(actual.at(inner), expected.at(inner));
        if (here.found.empty()) continue;
        std::tie(name, difference) = std::pair(inner, here);
        break;
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // The inner values cannot be had, so the output that differs is named.
    }
    const graph::Node* node = comparison_.result.graph().find(name)->producer();
    return checkFailed(
               "on a batch of {}, the converted model first differs from the original at {}",
               indices.size(), node != nullptr ? node->describe() : "'" + name + "'")
        .found(difference.found)
        .expected(difference.expected);
  }

  const Comparison& comparison_;
  runtime::SessionOptions options_;
  double tolerance_;  // 0 for that of rounding
  Subject written_;   // exactly what will be written
  Subject opened_;    // the same with the compared values as further outputs
  std::set<int64_t> batchSizes_;
  double largest_ = 0;
  Names unchecked_;
};

// ORT picks kernels and splits sums by the shapes that it sees. In a quantised model one other
// rounding flips a whole step, and that grows. Its plain kernels on one thread hardly vary, but
// float16 amplifies even that.
Verification compareUnoptimised(const Comparison& comparison, const Samples& samples,
                                const runtime::SessionOptions& options) {
  const runtime::SessionOptions plain{.ort = options.ort, .threads = 1, .optimise = false};
  Verification verification;
  try {
    verification = Verifier(comparison, plain).verify(samples);
    verification.unchecked.emplace_back(
        "agreement under ONNX Runtime's optimisations and threads, which round the two models "
        "differently; they were compared without");
  } catch (const Disagreement&) {
    if (!passes::isHalf(comparison.result)) throw;
    verification = Verifier(comparison, plain, kHalfTolerance).verify(samples);
    verification.unchecked.push_back(
        fmt::format("agreement to better than {} of the range, since float16 rounds differently at "
                    "another batch size",
                    kHalfTolerance));
  }
  return verification;
}

}  // namespace

Verification compareModels(const Comparison& comparison, const Samples& samples,
                           const runtime::SessionOptions& options) {
  try {
    const int threads =
        static_cast<int>(std::max<size_t>(1, coreCount() / 4));  // four runs at once
    return Verifier(comparison, {.ort = options.ort, .threads = threads}).verify(samples);
  } catch (const Disagreement&) {
    return compareUnoptimised(comparison, samples, options);
  }
}

}  // namespace graft::verify
