#include "verify/compare.h"

#include <algorithm>

#include "passes/engines.h"
#include "passes/half/half.h"
#include "support/worker_pool.h"
#include "verify/comparison.h"
#include "verify/exact_norms.h"
#include "verify/quantised_engines.h"

namespace graft::verify {
namespace {

bool hasLowPrecision(const graph::Model& model) {
  return passes::isHalf(model) || passes::usesBf16(model) ||
         std::ranges::any_of(passes::findEngines(model), [](const graph::Node* engine) {
           return passes::isHalf(passes::subgraphOf(*engine));
         });
}

// The float16 weights of a model, and whether it casts to float16. Its engines count too.
std::pair<int64_t, bool> halfPartOf(const graph::Model& model) {
  std::pair<int64_t, bool> part;
  const auto weigh = [&](const graph::Value* value) {
    const auto tensor = value == nullptr ? std::nullopt : value->view();
    if (tensor && tensor->type() == ElementType::kHalf) part.first += tensor->size();
  };
  std::ranges::for_each(model.graph().initializers(), weigh);
  model.graph().forEachNode([&](const graph::Node& node) {
    std::ranges::for_each(node.outputs(), weigh);
    part.second |= node.is("Cast") && node.intAttribute("to", 0) == onnx::TensorProto::FLOAT16;
  });
  for (const graph::Node* engine : passes::findEngines(model)) {
    const auto [weights, casts] = halfPartOf(passes::subgraphOf(*engine));
    part = {part.first + weights, part.second || casts};
  }
  return part;
}

struct Judgement {
  Verdict verdict;
  bool gross = false;
};

Judgement judge(Side& reference, Side& candidate, const RunPlan& plan, const Policy& policy,
                Attempt attempt, const std::function<bool(bool gross)>& isFinal) {
  Comparison comparison(reference, candidate, policy, attempt);
  Verdict verdict = comparison.run(plan);
  if (policy.search != Policy::Search::kNone) return {verdict};
  if (!verdict.mismatch && comparison.couldLookInside(verdict)) {
    attempt.looksInside = true;
    return judge(reference, candidate, plan, policy, attempt, isFinal);
  }
  const bool gross = comparison.foundGrossError();
  if (verdict.mismatch && isFinal(gross)) comparison.locate(plan, *verdict.mismatch);
  return {verdict, gross};
}

// Nothing unless one model has norms that the other has taken into the CPU engine.
std::optional<Verdict> withExactSums(Side& reference, Side& candidate, const RunPlan& plan,
                                     const Policy& policy, const Attempt& attempt) {
  const bool inCandidate = passes::hasNativeEngine(candidate.model);
  const Side& plain = inCandidate ? reference : candidate;
  const Side& compiled = inCandidate ? candidate : reference;
  const std::optional<graph::Model> model = passes::hasNativeEngine(compiled.model)
                                                ? withExactNorms(plain.model, compiled.model)
                                                : std::nullopt;
  if (!model) return std::nullopt;
  Side exact{plain.title, *model, plain.inputs, plain.head, plain.nms, plain.sources};
  Verdict verdict = judge(inCandidate ? exact : reference, inCandidate ? candidate : exact, plan,
                          policy, attempt, [](bool) { return false; })
                        .verdict;
  if (verdict.mismatch) return std::nullopt;
  verdict.report.unchecked.emplace_back(kExactNormsNote);
  return verdict;
}

}  // namespace

Policy Policy::between(const graph::Model& reference, const graph::Model& candidate,
                       std::filesystem::path ort, std::optional<double> tolerance) {
  // The guard may have kept most of a model in float32.
  if (!tolerance && (hasLowPrecision(reference) || hasLowPrecision(candidate) ||
                     halfPartOf(reference) != halfPartOf(candidate))) {
    tolerance = kLowPrecisionTolerance;
  }
  return {.ort = std::move(ort),
          .tolerance = tolerance.value_or(0),
          .lowPrecision = tolerance.has_value()};
}

Verdict compare(Side& reference, Side& candidate, const RunPlan& plan, const Policy& policy) {
  if (auto verdict = compareByLayers(reference, candidate, plan, policy)) return *verdict;
  // As a rule, two or three runs are under way at once. In a search, the reference runs only once.
  const bool oneRun = &reference == &candidate
                          ? plan.runs.size() == 1
                          : policy.lowPrecision && policy.search != Policy::Search::kNone;
  const auto threads = static_cast<int>(std::max<size_t>(1, coreCount() / (oneRun ? 1 : 2)));
  Attempt usual{{.ort = policy.ort, .threads = threads, .bf16 = policy.lowPrecision}};
  usual.options.optimise = policy.search != Policy::Search::kUnoptimised;

  // ORT picks kernels and splits sums by the shapes that it sees, and fuses nothing across an
  // engine's edge. In a quantised or a float16 model one other rounding grows. Its plain kernels on
  // one thread hardly vary. The CPU engine's never round alike, so they are held against what the
  // reference itself makes of other roundings.
  const bool native =
      passes::hasNativeEngine(reference.model) || passes::hasNativeEngine(candidate.model);
  const Attempt plain{
      {.ort = policy.ort, .threads = 1, .optimise = false, .bf16 = policy.lowPrecision},
      /*calibrates=*/native && policy.tolerance == 0};
  const bool bothLow = hasLowPrecision(reference.model) && hasLowPrecision(candidate.model);
  const auto isFinal = [&](bool gross) { return !bothLow && (gross || policy.tolerance > 0); };

  const Judgement first = judge(reference, candidate, plan, policy, usual, isFinal);
  const std::optional<Mismatch>& mismatch = first.verdict.mismatch;
  if (!mismatch || mismatch->kind != Mismatch::Kind::kResult ||
      policy.search != Policy::Search::kNone) {
    return first.verdict;
  }
  if (auto exact = withExactSums(reference, candidate, plan, policy, usual)) return *exact;
  if (isFinal(first.gross)) return first.verdict;

  std::optional<Verdict> exact = withExactSums(reference, candidate, plan, policy, plain);
  Verdict last =
      exact ? *exact
            : judge(reference, candidate, plan, policy, plain, [](bool) { return true; }).verdict;
  last.report.unchecked.emplace_back(
      plain.calibrates
          ? "agreement within 1e-4 of the range, which this model's own rounding exceeds; the "
            "engines were held to 20 times that rounding"
          : "agreement under ONNX Runtime's optimisations and threads, which round the two models "
            "differently; they were compared without");
  return last;
}

Verification requireAgreement(const Verdict& verdict, const Side& reference,
                              const Side& candidate) {
  if (verdict.blocked) throw Error(verdict.obstacle.value());
  if (!verdict.mismatch) return verdict.report;
  const Mismatch& at = *verdict.mismatch;
  const bool atNode = at.fault.empty() && !at.foundAtNode.empty();
  const std::string place = at.node.empty() ? "'" + at.value + "'" : at.node;
  Error error = at.fault.empty() ? checkFailed("{}, {} first differs from {} at {}", at.where,
                                               candidate.title, reference.title, place)
                                 : checkFailed("{}", at.sentence());
  if (!at.found.empty()) error = std::move(error).found(atNode ? at.foundAtNode : at.found);
  if (!at.expected.empty()) {
    error = std::move(error).expected(atNode ? at.expectedAtNode : at.expected);
  }
  throw at.hint.empty() ? std::move(error) : std::move(error).hint(at.hint);
}

std::string Mismatch::sentence() const {
  return where.empty() || kind != Kind::kResult ? fault : fmt::format("{}, {}", where, fault);
}

void append(Verification& all, const Verification& later) {
  if (!later.outputs.empty()) {
    all.done = later.done;
    all.batchSizes = later.batchSizes;
    all.outputs = later.outputs;
  }
  all.largestDifference = std::max(all.largestDifference, later.largestDifference);
  all.detections = std::max(all.detections, later.detections);
  for (const std::string& gap : later.unchecked) {
    if (std::ranges::count(all.unchecked, gap) == 0) all.unchecked.push_back(gap);
  }
}

}  // namespace graft::verify
