#include "precision/guard/guard.h"

#include <algorithm>
#include <utility>

#include "passes/feeds.h"
#include "verify/difference.h"

namespace graft::precision {
namespace {

// The runs of the search, and the others.
std::array<verify::RunPlan, 2> plansFor(const passes::Samples& samples) {
  constexpr int64_t kMaxSamples = 64;
  const int64_t batch = samples.inputs().batch();
  std::array<verify::RunPlan, 2> plans;
  for (verify::Run& run : verify::planRuns(samples, {.batch = batch, .noNewSamples = true}).runs) {
    plans[std::ssize(plans[0].runs) * batch < kMaxSamples ? 0 : 1].runs.push_back(std::move(run));
  }
  return plans;
}

verify::RunPlan firstRuns(const verify::RunPlan& plan, size_t count) {
  const auto first = std::span(plan.runs).first(std::min(count, plan.runs.size()));
  return {{first.begin(), first.end()}};
}

}  // namespace

Guard::Guard(const verify::Original& original, const std::filesystem::path& ort,
             verify::Policy::Search search, AccuracyGuard* accuracy)
    : accuracy_(accuracy),
      reference_{"the original", original.model, original.samples.inputs(), original.head,
                 original.nms},
      policy_{.ort = ort,
              .tolerance = original.tolerance.value_or(verify::kLowPrecisionTolerance),
              .lowPrecision = true,
              .search = search} {
  auto [first, others] = plansFor(original.samples);
  std::tie(search_, rest_) = std::pair(std::move(first), std::move(others));
}

verify::Verdict Guard::compare(const graph::Model& version, const verify::RunPlan& plan, Way way) {
  verify::Policy policy = policy_;
  if (way == Way::kAsWritten) {
    policy.tolerance *= 0.95;
    policy.search = verify::Policy::Search::kOptimised;
  }
  verify::Side candidate{"the model in a lower precision", version,
                         reference_.inputs.after(version), reference_.head, reference_.nms};
  verify::Verdict verdict = verify::compare(reference_, candidate, plan, policy);
  if (verdict.blocked ||
      (verdict.mismatch && verdict.mismatch->kind != verify::Mismatch::Kind::kResult)) {
    verify::requireAgreement(verdict, reference_, candidate);
  }
  return verdict;
}

verify::Verdict Guard::measure(const graph::Model& version, Way way) {
  if (accuracy_ == nullptr) return compare(version, search_, way);
  verify::Verdict verdict = compare(version, firstRuns(search_, 1), way);
  verdict.mismatch.reset();
  if (!accuracy_->holds(version)) verdict.mismatch.emplace();
  return verdict;
}

double Guard::errorOf(const graph::Model& version, size_t runs) {
  return compare(version, firstRuns(search_, runs), Way::kSearch).error;
}

bool Guard::passesTheRest(const graph::Model& version, Way way) {
  if (rest_.runs.empty() || accuracy_ != nullptr) return true;
  const verify::Verdict verdict = compare(version, rest_, way);
  if (!verdict.mismatch) return true;
  const auto failed = rest_.runs.begin() + static_cast<int64_t>(verdict.mismatch->run);
  search_.runs.insert(search_.runs.begin(), std::move(*failed));
  rest_.runs.erase(failed);
  return false;
}

std::vector<runtime::Tensors> searchFeeds(const passes::Samples& samples) {
  std::vector<runtime::Tensors> feeds;
  const std::array plans = plansFor(samples);
  for (const verify::Run& run : plans[0].runs) {
    feeds.push_back(passes::joinFeeds(run.make(), samples.inputs()));
  }
  return feeds;
}

}  // namespace graft::precision
