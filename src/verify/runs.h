// The inputs on which two models are compared. Every command plans them alike, so that what one
// accepts, another does too.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "passes/batch/dynamic_batch.h"
#include "passes/samples.h"

namespace graft::verify {

/// One run of both models.
struct Run {
  /// For messages, like "on a batch of 3".
  std::string name;
  int64_t batch = 1;
  /// Makes the samples of the batch, which may be large; or one set of inputs to feed as it is.
  std::function<std::vector<runtime::Tensors>()> make;
  /// Equal samples have equal numbers, in all the runs of a plan. It may be empty.
  std::vector<size_t> ids;
  /// It has the user's samples and no others.
  bool given = false;
  /// An earlier run has had all its samples.
  bool repeats = false;
};

struct RunPlan {
  std::vector<Run> runs;
  /// What no run can reach.
  Warnings unchecked;
};

struct RunSettings {
  /// The batch of the runs, or with `anyBatch` the one that they must exceed.
  int64_t batch = 1;
  bool anyBatch = false;
  bool otherSize = true;
  /// Batches are filled up with the samples that there are. A lower precision is accepted on those,
  /// and another sample could fail it.
  bool noNewSamples = false;
};

/// All the user's samples, and at least three; and two of them at a second size.
RunPlan planRuns(const passes::Samples& samples, const RunSettings& settings);

/// A batch of three different samples, of which the last stands in the last place alone.
Run largeBatch(const passes::Samples& samples, int64_t size);

/// Adds a batch past those bounds that memory allows. The others are listed as unchecked, unless
/// they are `mended`.
void goBeyond(RunPlan& plan, const passes::Samples& samples,
              std::span<const passes::BatchBound> bounds, bool mended);

/// Inputs that are fed as they are.
Run wholeRun(std::string name, int64_t batch, std::function<runtime::Tensors()> feeds);

/// The same runs, with each batch that comes as one piece cut into its samples.
RunPlan bySamples(RunPlan plan, const passes::Inputs& inputs);

}  // namespace graft::verify
