#include "precision/guard/accuracy_guard.h"

namespace graft::precision {
namespace {

// Neighbouring files are often alike, so those that are held out are spread over all.
SampleSplit splitSamples(size_t count, size_t wanted) {
  constexpr size_t kMaxHeldOut = 128;
  const size_t held = std::min(wanted, kMaxHeldOut);
  SampleSplit split;
  for (size_t i = 0; i < count; ++i) {
    ((i + 1) * held / count > i * held / count ? split.heldOut : split.calibration).push_back(i);
  }
  return split;
}

}  // namespace

AccuracyGuard::AccuracyGuard(load::LoadedModel& loaded, const passes::Samples& samples,
                             const AccuracyOptions& options, bool calibrates) {
  // In a lower precision, a head may no longer show what it is.
  if (const std::optional<detect::Head> head = loaded.decodedHeadIfAny();
      head && !loaded.settings.nms) {
    loaded.settings.remember(*head);
    detect::writeSettings(loaded.model, loaded.settings);
  }
  const size_t count = samples.givenCount();
  split_ = splitSamples(count, 0);
  if (maxDropOf(options) >= 1) return;
  if (options.data.empty()) split_ = splitSamples(count, calibrates ? count / 2 : count);
  if (loaded.textRole() != passes::TextRole::kNone) {
    metric_ = textMetric(loaded, loaded.textRole(), samples, split_.heldOut, options);
  } else if (options.data.empty()) {
    metric_ = unlabelledMetric(loaded, samples, split_.heldOut, options);
  } else {
    metric_ = labelledMetric(loaded, options);
  }
}

bool AccuracyGuard::holds(const graph::Model& version) {
  if (!measures()) return true;
  last_ = metric_->measure(version);
  if (!(last_.drop <= last_.maxDrop)) return false;
  accepted_ = last_;
  return true;
}

Error AccuracyGuard::refusal(std::string_view precision, const AccuracyReport& unguarded) const {
  return checkFailed(
             "in {}, the model loses more than --max-drop {} allows, whichever layers stay in "
             "float32",
             precision, unguarded.maxDrop)
      .found(fmt::format("with all layers, a loss of {}{:.2g} in {}, on {} samples",
                         unguarded.before ? "" : "about ", unguarded.drop, unguarded.metric,
                         unguarded.samples))
      .hint(fmt::format("allow more with --max-drop, check the pre-processing, or give {}",
                        unguarded.before || split_.heldOut.empty()
                            ? "more samples like the labelled pictures"
                            : "labelled pictures with --data, which measure the loss exactly"));
}

void checkAccuracyOptions(const AccuracyOptions& options, std::optional<double> tolerance) {
  if (!(maxDropOf(options) > 0 && maxDropOf(options) <= 1)) {
    throw badInput("--max-drop is {}", maxDropOf(options))
        .expected("a number above 0 and up to 1; 0.01 is one point of mAP or top-1");
  }
  if (!(tolerance.value_or(1) > 0)) {
    throw badInput("--tolerance is {}", tolerance.value_or(0)).expected("a number above 0");
  }
  if (tolerance && options.isAsked()) {
    throw badInput(
        "--tolerance limits the error of each number, and --data and --max-drop that of the task")
        .hint("give one kind or the other");
  }
}

}  // namespace graft::precision
