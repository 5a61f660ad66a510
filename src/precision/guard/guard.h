// Judges versions of a model in float16 or bfloat16: by a tolerance, or by the task if that is
// asked.
#pragma once

#include <vector>

#include "precision/guard/accuracy_guard.h"
#include "verify/conversion.h"

namespace graft::precision {

/// Compares versions of a model with the original, on the samples that verification will use.
class Guard {
 public:
  /// As the constructor says; or as the file will run, with some room for the edits that follow.
  enum class Way : uint8_t { kSearch, kAsWritten };

  /// `accuracy` may be null. Otherwise it decides what passes, and a tensor's error only ranks.
  Guard(const verify::Original& original, const std::filesystem::path& ort,
        verify::Policy::Search search, AccuracyGuard* accuracy);

  /// The largest error that may pass.
  double tolerance() const { return accuracy_ != nullptr ? INFINITY : policy_.tolerance; }
  AccuracyGuard* accuracy() const { return accuracy_; }

  /// On the samples of the search.
  verify::Verdict measure(const graph::Model& version, Way way = Way::kSearch);
  /// On the first few.
  double errorOf(const graph::Model& version, size_t runs);
  /// The search uses the first 64 samples. This tries the others, and adds one that fails to those.
  /// Returns whether the version passes.
  bool passesTheRest(const graph::Model& version, Way way = Way::kSearch);

 private:
  verify::Verdict compare(const graph::Model& version, const verify::RunPlan& plan, Way way);

  AccuracyGuard* accuracy_;
  verify::Side reference_;
  verify::Policy policy_;
  verify::RunPlan search_;
  verify::RunPlan rest_;
};

/// The inputs of the search's runs, with all the user's samples or as many as is quick.
std::vector<runtime::Tensors> searchFeeds(const passes::Samples& samples);

}  // namespace graft::precision
