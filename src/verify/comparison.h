// One attempt of compare(): all the runs, with ORT set up in one way.
#pragma once

#include "verify/decision_points.h"
#include "verify/detections.h"
#include "verify/handover.h"
#include "verify/scoreboard.h"

namespace graft::verify {

struct Attempt {
  runtime::SessionOptions options;
  /// A float may be off by 20 times what the reference moves when its inputs change in their last
  /// digit.
  bool calibrates = false;
  /// What the choices read is compared in any case, because the outputs have shown nothing.
  bool looksInside = false;
};

class Comparison {
 public:
  Comparison(Side& reference, Side& candidate, const Policy& policy, Attempt attempt);

  Verdict run(const RunPlan& plan);
  /// Names the first node that differs, for the mismatch that run() has found.
  void locate(const RunPlan& plan, Mismatch& mismatch);

  /// Whether an output has shown nothing, and values before its choices could.
  bool couldLookInside(const Verdict& verdict);
  /// Whether a difference was too large for rounding, in a value where nothing amplifies that.
  bool foundGrossError() const { return gross_; }

 private:
  using Differences = std::map<std::string, Difference>;  // by the candidate's name
  using Rerun = std::function<Pieces(const Batch&)>;

  /// A run of the candidate that is under way.
  struct Started {
    size_t index;
    const Run& run;
    std::shared_ptr<const Batch> batch;
    std::future<Pieces> written;
    std::future<Pieces> opened;  // with the inner values, if those are compared
  };

  /// What the two models gave for a batch.
  struct Outcome {
    const Batch& batch;
    Pieces expected;
    Pieces actual;
    Rerun rerun;  // of the reference
  };

  void pairOutputs();
  const Pairs& innerValues();
  bool isDetection(const std::string& candidateName) const;
  std::optional<passes::BatchAxis> hintFor(const Pair& pair) const;
  bool isList(const Pair& pair) const;
  Runner& referenceRunner(const Pairs& inner);
  Runner& candidateRunner(const Pairs& inner);

  bool load();
  Started start(const RunPlan& plan, size_t index);
  bool judge(Started started);
  void skip(const Run& run, const Error& error);
  Differences differencesIn(const Outcome& outcome, const Pairs& pairs) const;
  void record(const Pair& pair, const Difference& difference);
  void judgeOutputs(const Outcome& outcome);
  void judgeCounts(const Outcome& outcome);
  void judgeNms(const Outcome& written, const Pieces& opened);
  std::optional<Differences> withSameChoices(const Batch& batch);
  std::optional<Differences> handOver(Handover& handover, const Batch& batch);

  Side& reference_;
  Side& candidate_;
  const Policy& policy_;
  Attempt attempt_;
  DecisionPoints choices_;
  bool reorders_;
  Scoreboard board_;
  std::optional<Pairs> innerValues_;
  /// The outputs that are compared place by place, and the inner values that always are.
  Pairs outputs_;
  Pairs inner_;
  /// Both give detections; and they lay them out alike.
  bool matches_ = false;
  bool sameForm_ = false;
  std::optional<NmsAudit> audit_;
  std::list<Handover> handovers_;
  bool gross_ = false;
};

}  // namespace graft::verify
