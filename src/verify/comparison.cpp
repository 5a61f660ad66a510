#include "verify/comparison.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <random>

#include "passes/engines.h"

namespace graft::verify {
namespace {

using graph::Trait;

// The CPU engine sums in another order and form than ORT.
constexpr double kReordered = 1e-4;
// Other roundings in every layer move a result by up to so many times what nudged inputs do.
constexpr double kNoiseFactor = 20;

// Each float moves by one step in its last digit.
Batch nudged(Batch batch) {
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): a verdict must repeat
  for (runtime::Tensors& sample : batch.samples) {
    for (auto& [name, tensor] : sample) {
      if (tensor.type() != ElementType::kFloat) continue;
      std::vector<float> values(tensor.values<float>().begin(), tensor.values<float>().end());
      for (float& value : values) {
        if (std::isnormal(value)) value = std::nextafter(value, random() % 2 == 0 ? 0 : 2 * value);
      }
      tensor = Tensor::of<float>(tensor.shape(), values);
    }
  }
  return batch;
}

const graph::Declaration* outputNamed(const graph::Model& model, const std::string& name) {
  const auto outputs = model.graph().outputs();
  const auto found =
      std::ranges::find(outputs, model.graph().find(name), &graph::Declaration::value);
  return found == outputs.end() ? nullptr : &*found;
}

// ORT's Sigmoid is a sum with 0.5, so near 0 it gives only multiples of 6e-8, and misses by a few.
double resolutionOf(const graph::Value* value) {
  const graph::Node* node = value == nullptr ? nullptr : value->producer();
  while (node != nullptr && (node->has(Trait::kView) || node->isAnyOf({"Identity", "Transpose"}))) {
    node = node->input(0).producer();
  }
  return node != nullptr && node->is("Sigmoid") ? 3e-7 : 0;
}

bool haveOneForm(const Side& reference, const Side& candidate) {
  const auto form = [](const Side& side, const std::string& name) {
    const graph::Declaration* output = outputNamed(side.model, name);
    Shape shape = output->shape().value_or(Shape{});
    if (!shape.empty()) shape[0] = kDynamic;
    return std::pair(isFloating(output->type()), shape);
  };
  const Names& sources = reference.head.value().sources;
  return sources == candidate.head.value().sources &&
         std::ranges::all_of(sources, [&](const std::string& name) {
           return form(reference, name) == form(candidate, name);
         });
}

}  // namespace

Comparison::Comparison(Side& reference, Side& candidate, const Policy& policy, Attempt attempt)
    : reference_(reference),
      candidate_(candidate),
      policy_(policy),
      attempt_(std::move(attempt)),
      choices_(reference.model),
      reorders_(passes::hasNativeEngine(reference.model) ||
                passes::hasNativeEngine(candidate.model)),
      board_(policy) {
  pairOutputs();
  // Few inputs reach every branch of a choice, so what it reads is compared too. In a lower
  // precision, the share of changed elements stands for that where the choice is a step.
  const bool steps = attempt_.looksInside || !policy.lowPrecision;
  const Trait traits = Trait::kSelects | (steps ? Trait::kRounds : Trait::kNone);
  if (&reference != &candidate || attempt_.looksInside) {
    Pairs before = choices_.hasAny() ? choices_.before(innerValues(), traits) : Pairs();
    if (policy.stopsAtChoices && choices_.hasAny()) {
      before = before + choices_.beforeSelected(innerValues());
    }
    // What follows another choice may differ with that, and a pair by place is a guess.
    std::erase_if(before, [&](const Pair& pair) {
      return choices_.followsDecision(pair.reference) ||
             (!attempt_.looksInside && pair.reference != pair.candidate);
    });
    inner_ = inner_ + before;
  }
}

void Comparison::pairOutputs() {
  const Names theirs = graph::namesOf(candidate_.model.graph().outputs());
  const Names ours = graph::namesOf(reference_.model.graph().outputs());
  matches_ = reference_.givesDetections() && candidate_.givesDetections();
  sameForm_ = matches_ && (policy_.derived || haveOneForm(reference_, candidate_));
  if (reference_.head && !reference_.head->isFinal() && candidate_.givesDetections()) {
    audit_.emplace(reference_, candidate_);
    inner_ = {{reference_.head->tensor, reference_.head->tensor}};
  }
  if (audit_ || (matches_ && !sameForm_)) {
    const Pair prototypes{reference_.head.value().extras.prototypes,
                          candidate_.head.value().extras.prototypes};
    if (!prototypes.reference.empty() && !prototypes.candidate.empty()) outputs_ = {prototypes};
  } else if (const std::optional<Pairs> pairs = pairUp(ours, theirs)) {
    outputs_ = *pairs;
  } else {
    board_.fail(theirs, fmt::format("their outputs do not correspond: {}; and {}",
                                    fmt::join(ours, ", "), fmt::join(theirs, ", ")));
  }
}

const Pairs& Comparison::innerValues() {
  if (!innerValues_) innerValues_ = innerPairs(reference_.model, candidate_.model, policy_.derived);
  return *innerValues_;
}

bool Comparison::isDetection(const std::string& candidateName) const {
  return (matches_ || audit_) &&
         std::ranges::count(candidate_.head.value().sources, candidateName) > 0;
}

std::optional<passes::BatchAxis> Comparison::hintFor(const Pair& pair) const {
  const auto found = policy_.axes.find(pair.reference);
  return found == policy_.axes.end() ? std::nullopt : std::optional(found->second);
}

bool Comparison::isList(const Pair& pair) const {
  const graph::Declaration* output = outputNamed(candidate_.model, pair.candidate);
  if (output == nullptr) return !hintFor(pair);  // nothing is declared of an inner tensor
  return std::ranges::any_of(
      output->proto.type().tensor_type().shape().dim(),
      [&](const auto& dim) { return dim.dim_param() == pair.candidate + passes::kRowsSuffix; });
}

Runner& Comparison::referenceRunner(const Pairs& inner) {
  return reference_.runner(referenceNames(inner), attempt_.options);
}

Runner& Comparison::candidateRunner(const Pairs& inner) {
  return candidate_.runner(candidateNames(inner), attempt_.options);
}

Verdict Comparison::run(const RunPlan& plan) {
  // The candidate loads and runs on other threads while this one works on the reference.
  constexpr size_t kAhead = 3;
  if (!board_.hasFailed() && load()) {
    std::deque<Started> pending;
    for (size_t next = 0; next < plan.runs.size() || !pending.empty(); pending.pop_front()) {
      while (next < plan.runs.size() &&
             (pending.empty() || (pending.size() < kAhead && plan.runs[next].repeats))) {
        pending.push_back(start(plan, next++));
      }
      if (!judge(std::move(pending.front()))) break;
    }
  }
  Names outputs = graph::namesOf(candidate_.model.graph().outputs());
  Names detections;
  std::ranges::copy_if(outputs, std::back_inserter(detections),
                       [&](const std::string& name) { return isDetection(name); });
  if (audit_ && !board_.hasFailed() && policy_.search == Policy::Search::kNone) {
    if (auto fault = audit_->auditCrowds(attempt_.options)) board_.fail(detections, *fault);
    board_.addDetections(audit_->detections(), 0);
  }
  for (const std::string& name : detections) {
    if (audit_ ? !board_.hasShown(inner_[0].candidate) : board_.detections() == 0) {
      board_.declare(name, Agreement::kNotShown,
                     audit_ ? "the head that NMS reads shows nothing; --sample gives real inputs"
                            : "the inputs gave no detections; give photos with --sample");
    } else if (!sameForm_) {
      board_.declare(name, Agreement::kAgrees);
    }
  }
  Warnings unchecked = plan.unchecked;
  for (const std::string& name : graph::namesOf(reference_.model.graph().outputs())) {
    if (audit_ || (matches_ && !sameForm_) ||
        std::ranges::count(outputs_, name, &Pair::reference) > 0) {
      continue;
    }
    unchecked.push_back(fmt::format("the output '{}': only {} has it", name, reference_.title));
  }
  return board_.conclude(outputs, candidateNames(inner_), unchecked);
}

bool Comparison::load() {
  const Names outputs = graph::namesOf(candidate_.model.graph().outputs());
  for (const std::string& name : outputs) {
    if (std::ranges::count(outputs_, name, &Pair::candidate) > 0 || isDetection(name)) continue;
    board_.declare(name, Agreement::kNotShown, fmt::format("only {} has it", candidate_.title));
  }
  const Runner& opened = candidateRunner(inner_);
  const Runner& written = policy_.search == Policy::Search::kNone ? candidateRunner({}) : opened;
  if (const std::optional<Error> error = referenceRunner(inner_).loadError()) {
    board_.obstruct(badInput("{} does not load, so nothing can be verified", reference_.title)
                        .found(error->message())
                        .hint("`graft inspect` may show why; --ort names another ONNX Runtime"),
                    /*blocks=*/true);
    return false;
  }
  const std::optional<Error> error = written.loadError();
  if (error) {
    board_.fail(outputs, Mismatch::Kind::kDoesNotLoad, candidate_.title + " does not load", *error);
  }
  return !error;
}

Comparison::Started Comparison::start(const RunPlan& plan, size_t index) {
  const Run& run = plan.runs[index];
  Started started{index, run, std::make_shared<const Batch>(Batch{run.make(), run.ids})};
  const auto launch = [&](const Runner& runner) {
    return std::async(std::launch::async, [&runner, batch = started.batch] {
      return runner.run(*batch, Grouping::kTogether);
    });
  };
  const Runner& opened = candidateRunner(inner_);
  const Runner& written = policy_.search == Policy::Search::kNone ? candidateRunner({}) : opened;
  started.written = launch(written);
  if (&opened != &written && (!run.repeats || policy_.tolerance > 0)) {
    started.opened = launch(opened);
  }
  return started;
}

// Returns whether another run is worth trying.
bool Comparison::judge(Started started) {
  board_.beginRun(started.index, started.run);
  const Names outputs = graph::namesOf(candidate_.model.graph().outputs());
  Runner& runner = referenceRunner(inner_);
  Outcome outcome{.batch = *started.batch,
                  .rerun = [&](const Batch& batch) { return runner.run(batch, policy_.grouping); }};
  // A model that is held against itself runs once.
  const bool alone = &reference_ == &candidate_ && policy_.grouping == Grouping::kTogether;
  std::optional<Error> ours;
  std::optional<Error> theirs;
  Pieces opened;
  try {
    if (!alone) outcome.expected = runner.recall(outcome.batch, policy_.grouping);
  } catch (const Error& error) {
    ours = error;
  }
  try {
    outcome.actual = started.written.get();
    opened = started.opened.valid() ? started.opened.get() : outcome.actual;
    if (alone) outcome.expected = opened;
  } catch (const Error& error) {
    (alone ? ours : theirs) = error;
  }
  // A model that fails on a batch that it declares does not agree with one that runs it.
  if (ours && (theirs || policy_.derived)) {
    skip(started.run, *ours);
    return true;
  }
  if (ours || theirs) {
    board_.fail(
        outputs, Mismatch::Kind::kDoesNotRun,
        fmt::format("{} does not run {}", (ours ? reference_ : candidate_).title, started.run.name),
        (ours ? ours : theirs).value());
    return false;
  }
  if (!inner_.empty() && opened[0].values.contains(inner_.back().candidate)) {
    const Differences inside =
        differencesIn({outcome.batch, outcome.expected, opened, outcome.rerun}, inner_);
    for (const Pair& pair : inner_) {
      // A right model may lay it out in another way, as with copies of each image.
      if (inside.at(pair.candidate).otherShape && !audit_) continue;
      for (const Piece& piece : outcome.expected) {
        board_.observe(pair.candidate, piece.values.at(pair.reference), true);
      }
      record(pair, inside.at(pair.candidate));
    }
  }
  judgeOutputs(outcome);
  judgeCounts(outcome);
  if (audit_ && !board_.hasFailed()) judgeNms(outcome, opened);
  board_.endRun(started.run);
  return true;
}

void Comparison::skip(const Run& run, const Error& error) {
  const bool onlyDeclared =
      reference_.inputs.hasOpenBatch() && run.batch > 1 && policy_.grouping == Grouping::kTogether;
  board_.obstruct(
      badInput("{} does not run {}, so that cannot be verified", reference_.title, run.name)
          .found(error.message())
          .hint(onlyDeclared ? "if its batch is dynamic in name only, add --dynamic-batch"
                             : "give inputs that suit it with --sample"),
      run.given && !onlyDeclared,
      fmt::format("a run {}, where {} fails: {}", run.name, reference_.title, error.message()));
}

Comparison::Differences Comparison::differencesIn(const Outcome& outcome,
                                                  const Pairs& pairs) const {
  Differences all;
  std::optional<Pieces> again;
  for (const Pair& pair : pairs) {
    const runtime::Parts& actual = outcome.actual[0].values.at(pair.candidate);
    const auto joined = [&](const Pieces& pieces) {
      return joinPieces(pieces, pair.reference, actual, hintFor(pair), isList(pair));
    };
    const runtime::Parts expected = joined(outcome.expected);
    Bounds bounds{.rounding = policy_.tolerance == 0, .ofRange = policy_.tolerance};
    bounds.resolution = resolutionOf(reference_.model.graph().find(pair.reference));
    if (bounds.rounding && reorders_) bounds.ofRange = kReordered;
    if (policy_.lowPrecision && choices_.isDiscrete(pair.reference)) bounds.ofRange = 0;
    Difference& difference = all[pair.candidate] = compareParts(actual, expected, bounds);
    const bool gross = policy_.tolerance == 0 && difference.relative > kLowPrecisionTolerance &&
                       !difference.otherShape && !choices_.followsChoice(pair.reference);
    if (difference.agrees() || (!attempt_.calibrates && !gross)) continue;
    if (!again) again = outcome.rerun(nudged(outcome.batch));
    const double noise = kNoiseFactor * compareParts(joined(*again), expected, {}).relative;
    if (attempt_.calibrates) {
      bounds.ofRange = std::clamp(noise, kReordered, kLowPrecisionTolerance);
      difference = compareParts(actual, expected, bounds);
    }
    difference.amplified = std::isfinite(noise) && difference.relative <= noise;
  }
  return all;
}

// An inner value that differs spoils the outputs that are not compared place by place.
void Comparison::record(const Pair& pair, const Difference& difference) {
  if (difference.agrees()) return board_.measure(pair.candidate, difference);
  Names spoilt = graph::namesOf(candidate_.model.graph().outputs());
  if (std::ranges::count(spoilt, pair.candidate) > 0) spoilt = {pair.candidate};
  std::erase_if(spoilt, [&](const std::string& name) {
    const auto own = std::ranges::find(outputs_, name, &Pair::candidate);
    return name != pair.candidate && own != outputs_.end() &&
           !choices_.followsChoice(own->reference);
  });
  gross_ |= difference.relative > kLowPrecisionTolerance && !difference.amplified &&
            !choices_.followsChoice(pair.reference);
  board_.fail(spoilt, pair.candidate, difference);
}

void Comparison::judgeOutputs(const Outcome& outcome) {
  detect::Matching matching;
  if (matches_) {
    matching = matchDetections(reference_, outcome.expected, candidate_, outcome.actual,
                               policy_.tolerance);
    board_.addDetections(matching.pairs, matching.ties);
    if (matching.fault && !sameForm_) board_.fail(candidate_.head.value().sources, *matching.fault);
  }
  const Differences direct = differencesIn(outcome, outputs_);
  std::optional<std::optional<Differences>> handed;
  for (const Pair& pair : outputs_) {
    const auto& [ours, name] = pair;
    for (const Piece& piece : outcome.expected) {
      board_.observe(name, piece.values.at(ours), choices_.dependsOnInputs(ours));
    }
    const Difference& difference = direct.at(name);
    // Within a tolerance, a class number may be off by one in its place.
    const bool unmatched =
        isDetection(name) && matching.fault && (policy_.tolerance > 0 || !difference.agrees());
    if (difference.agrees() && !unmatched) {
      board_.measure(name, difference);
    } else if (choices_.isRandom(ours)) {
      board_.declare(name, Agreement::kNotShown, "it is random");
    } else if (policy_.stopsAtChoices && !inner_.empty() && choices_.followsSelection(ours)) {
      board_.declare(name, Agreement::kNotShown, "it follows a choice between candidates");
    } else if (!isDetection(name) || unmatched || (matching.ties == 0 && !matching.reordered)) {
      if (!handed && choices_.followsChoice(ours)) handed = withSameChoices(outcome.batch);
      if (choices_.followsChoice(ours) && handed && *handed && (*handed)->at(name).agrees()) {
        const bool rows =
            isDetection(name) || (choices_.followsSelection(ours) &&
                                  !(policy_.lowPrecision && choices_.isDiscrete(ours)));
        board_.measure(name, (*handed)->at(name));
        board_.addTie(name, difference, rows ? Scoreboard::Tie::kRows : Scoreboard::Tie::kElements);
      } else if (unmatched) {
        board_.fail({name}, *matching.fault);
      } else {
        record(pair, difference);
      }
    }
  }
}

// The outputs that a dynamic batch adds, with the number of each sample's rows in a list.
void Comparison::judgeCounts(const Outcome& outcome) {
  for (const auto& [name, counts] : outcome.actual[0].values) {
    const auto isItsList = [&, &own = name](const Pair& pair) {
      return own.starts_with(pair.candidate + "_count") && isList(pair);
    };
    const auto list = std::ranges::find_if(outputs_, isItsList);
    if (list == outputs_.end() || std::ranges::count(outputs_, name, &Pair::candidate) > 0 ||
        outcome.expected[0].places.size() != 1) {
      continue;
    }
    const Tensor& rows = outcome.actual[0].values.at(list->candidate).at(0);
    const size_t axis = findBatchAxis(outcome.expected, list->reference, rows, hintFor(*list), true)
                            .value_or(passes::BatchAxis{})
                            .axis;
    std::vector<int64_t> sizes;
    for (const Piece& piece : outcome.expected) {
      sizes.push_back(piece.values.at(list->reference).at(0).shape().at(axis));
    }
    const Difference difference =
        compareParts(counts, {Tensor::of({std::ssize(sizes)}, sizes)}, {});
    const bool tied = choices_.followsChoice(list->reference) &&
                      rows.shape().at(axis) != std::reduce(sizes.begin(), sizes.end());
    if (!difference.agrees() && !tied) board_.fail({name}, name, difference);
    board_.declare(name, Agreement::kAgrees);
  }
}

void Comparison::judgeNms(const Outcome& written, const Pieces& opened) {
  const detect::Head& head = reference_.head.value();
  const Names& rows = candidate_.head.value().sources;
  const int64_t batch = std::ssize(written.actual[0].places);
  // In a lower precision, NMS can be held only against the head that it has read itself.
  const bool exact = policy_.tolerance == 0;
  const Tensor& any = written.expected[0].values.at(head.tensor).at(0);
  const int64_t boxes = any.shape().size() == 3 ? any.shape()[head.channelsFirst ? 2 : 1] : 0;
  const Tensor values =
      exact ? joinPieces(written.expected, head.tensor, {any}, passes::BatchAxis{}, false).at(0)
            : opened[0].values.at(head.tensor).at(0);
  if (values.shape() != head.shape(batch, boxes)) {
    return board_.fail(rows,
                       fmt::format("for {} images, the head '{}' of {} has the shape {}", batch,
                                   head.tensor, reference_.title, describe(values.shape())),
                       "if its batch is dynamic in name only, add --dynamic-batch");
  }
  std::optional<std::string> fault =
      audit_.value().audit((exact ? written.actual : opened)[0].values, values, written.batch);
  if (!fault && !exact) {
    fault =
        matchDetections(candidate_, opened, candidate_, written.actual, policy_.tolerance).fault;
  }
  if (fault) board_.fail(rows, *fault);
}

bool Comparison::couldLookInside(const Verdict& verdict) {
  const auto isHidden = [](const OutputVerdict& one) {
    return one.verdict == Agreement::kNotShown;
  };
  const auto isNew = [&](const Pair& pair) {
    return std::ranges::count(inner_, pair) == 0 && !choices_.followsDecision(pair.reference);
  };
  return !audit_ && !attempt_.looksInside && choices_.hasAny() &&
         std::ranges::any_of(verdict.report.outputs, isHidden) &&
         std::ranges::any_of(choices_.before(innerValues(), Trait::kSelects | Trait::kRounds),
                             isNew);
}

void Comparison::locate(const RunPlan& plan, Mismatch& mismatch) {
  if (mismatch.kind != Mismatch::Kind::kResult) return;
  const auto nodeOf = [&](const std::string& name) -> std::string {
    const graph::Value* value = candidate_.model.graph().find(name);
    if (value == nullptr || value->producer() == nullptr ||
        !passes::findEngines(candidate_.model).empty()) {
      const auto pair = std::ranges::find(innerValues(), name, &Pair::candidate);
      value = pair == innerValues().end() ? value : reference_.model.graph().find(pair->reference);
    }
    return value == nullptr || value->producer() == nullptr ? "" : value->producer()->describe();
  };
  const graph::Node* nms = detect::findNms(candidate_.model);
  if (!mismatch.value.empty()) {
    mismatch.node = nodeOf(mismatch.value);
  } else if (nms != nullptr) {
    mismatch.node = nms->describe();
  }
  if (mismatch.run >= plan.runs.size() || (mismatch.value.empty() && !matches_)) return;
  try {
    const Run& run = plan.runs[mismatch.run];
    const Batch batch{run.make(), run.ids};
    const Pairs& pairs = innerValues();
    const Rerun rerun = [&](const Batch& some) {
      return referenceRunner(pairs).run(some, policy_.grouping);
    };
    const Differences all = differencesIn(
        {batch, rerun(batch), candidateRunner(pairs).run(batch, Grouping::kTogether), rerun},
        pairs);
    for (const Pair& pair : pairs) {
      const Difference& difference = all.at(pair.candidate);
      if (difference.agrees()) continue;
      mismatch.node = nodeOf(pair.candidate);
      mismatch.foundAtNode = difference.found;
      mismatch.expectedAtNode = difference.expected;
      return;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The inner values cannot be had, so the node of the output stays.
  }
}

}  // namespace graft::verify
