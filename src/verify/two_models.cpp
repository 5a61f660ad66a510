#include "verify/two_models.h"

#include <algorithm>

#include "detect/plugins/plugin.h"
#include "detect/tail.h"
#include "passes/engines.h"
#include "passes/feeds.h"
#include "passes/half/half.h"
#include "passes/opset.h"
#include "verify/pairing.h"

namespace graft::verify {
namespace {

using load::LoadedModel;
using Models = std::array<LoadedModel, 2>;

Names inputNames(const passes::Inputs& inputs) {
  Names names;
  std::ranges::transform(inputs.all(), std::back_inserter(names), &passes::Input::name);
  return names;
}

bool isFinal(const std::optional<detect::Head>& head) { return head && head->isFinal(); }

// Each model takes the axes of the tensors that it has.
void shareBatchAxes(Models& models, const BatchAxesOption& asked) {
  for (const auto& [name, axis] : asked) {
    const bool inSecond = models[1].model.graph().find(name) != nullptr;
    if (inSecond) models[1].evidence.batchAxes[name] = axis;
    if (!inSecond || models[0].model.graph().find(name) != nullptr) {
      models[0].evidence.batchAxes[name] = axis;
    }
  }
}

class FileComparison {
 public:
  FileComparison(Models& models, const FileOptions& options) : models_(models), options_(options) {
    for (LoadedModel& one : models) {
      // Their profiles need not hold the sizes that are tried here.
      if (passes::needsTensorRt(one.model)) {
        passes::expandEngines(one.model);
        unchecked_ = {"TensorRT itself; the subgraphs of the engines ran as plain ONNX"};
      }
      passes::inlineFunctions(one.model);
      one.changed();
    }
    shareBatchAxes(models, options.batchAxes);
    matchInputs();
    mendRowCounts();
    for (size_t i = 0; i < 2; ++i) heads_[i] = models[i].outputHeadIfAny();
  }

  FileVerdict run() {
    Policy policy = Policy::between(models_[0].model, models_[1].model, models_[0].session.ort,
                                    options_.tolerance);
    policy.derived = false;
    const passes::Samples samples = findSamples();
    const std::optional<size_t> audited = alignHeads();
    const size_t c = audited.value_or(rankOf(0) > rankOf(1) ? 0 : 1);
    const RunPlan plan = planFor(samples, models_[1 - c], models_[c], policy);
    Side reference = sideOf(1 - c, audited.has_value());
    Side candidate = sideOf(c, false);
    const Verdict verdict = compare(reference, candidate, plan, policy);
    if (verdict.blocked || (!verdict.ran() && !verdict.mismatch)) {
      throw Error(verdict.obstacle.value());
    }
    if (verdict.mismatch && verdict.mismatch->kind == Mismatch::Kind::kDoesNotLoad) {
      throw badInput("{}", verdict.mismatch->fault)
          .found(verdict.mismatch->found)
          .hint("`graft inspect` may show why");
    }
    FileVerdict result{verdict};
    std::ranges::copy(unchecked_, std::back_inserter(result.report.unchecked));
    if (const auto& at = verdict.mismatch) {
      result.difference =
          at->fault.empty()
              ? fmt::format("{}, '{}' is {} in {}, and {} in {}", at->where, at->value, at->found,
                            candidate.title, at->expected, reference.title)
              : at->sentence() + (at->found.empty() ? "" : ": " + at->found);
    }
    return result;
  }

 private:
  // The one that fixes more sizes leads: the user's arrays suit it, and have the names of its
  // inputs.
  void matchInputs() {
    const std::array declared = {models_[0].declaredInputs(), models_[1].declaredInputs()};
    lead_ = declared[0].hasOpenSize() && !declared[1].hasOpenSize() ? 1 : 0;
    LoadedModel& lead = models_[lead_];
    LoadedModel& other = models_[1 - lead_];
    const std::optional<Pairs> pairs =
        pairUp(inputNames(declared[lead_]), inputNames(declared[1 - lead_]));
    const auto fits = [&](const Pair& pair) {
      const auto open = [](const passes::Input& input) {
        Shape shape = input.declared;
        if (input.batchAxis) shape[*input.batchAxis] = kDynamic;
        return shape;
      };
      return std::ranges::equal(
          open(*declared[lead_].find(pair.reference)),
          open(*declared[1 - lead_].find(pair.candidate)),
          [](int64_t a, int64_t b) { return a == b || a == kDynamic || b == kDynamic; });
    };
    if (!pairs || declared[0].all().size() != declared[1].all().size() ||
        !std::ranges::all_of(*pairs, fits)) {
      std::array<Names, 2> lists;
      for (size_t i = 0; i < 2; ++i) {
        for (const passes::Input& input : declared[i].all()) {
          lists[i].push_back(fmt::format("'{}' {}", input.name, describe(input.declared)));
        }
      }
      throw badInput("the two models take different inputs")
          .found(fmt::format("{}; and {}", fmt::join(lists[0], ", "), fmt::join(lists[1], ", ")));
    }
    if (!lead.settings.head.imageSize) lead.settings.head.imageSize = other.settings.head.imageSize;
    lead.evidence.samples = passes::readSampleFiles(options_.samples);
    other.settings.head.imageSize = lead.inputs().imageSize();
    for (const auto& [own, theirs] : *pairs) {
      const passes::Input& input = *lead.inputs().find(own);
      other.evidence.shapes[theirs] = input.shape;
      sources_[theirs] = own;
    }
    passes::Inputs adopted = other.declaredInputs();
    for (const auto& [own, theirs] : *pairs) {
      adopted.setContents(theirs, lead.inputs().find(own)->contents);
    }
    other.assumeInputs(std::move(adopted));
  }

  // `convert` holds its result against the repaired original, too.
  void mendRowCounts() {
    for (const Finding& finding : models_[0].mendRowCounts()) {
      unchecked_.push_back("the first model as it is, which was repaired first: " +
                           finding.message);
      models_[1].mendRowCounts();
    }
  }

  // The pre-processing is that of a model which stores one, or else has a head.
  passes::Samples findSamples() {
    const size_t knowing =
        models_[1].settings.preprocess || (!models_[0].settings.preprocess && !heads_[0]) ? 1 : 0;
    LoadedModel& lead = models_[lead_];
    lead.settings.preprocess = models_[knowing].settings.preprocess;
    const std::optional<detect::Head>& head = heads_[knowing];
    lead.requirePreprocess(head ? &*head : nullptr);
    return lead.samples(head ? &*head : nullptr);
  }

  // The higher one is the candidate, which takes each batch whole.
  std::tuple<bool, int64_t, bool, bool, bool> rankOf(size_t i) const {
    LoadedModel& one = models_[i];
    return {one.inputs().hasOpenBatch(), one.inputs().batch(), passes::wasFreed(one.model),
            passes::hasNativeEngine(one.model), passes::isHalf(one.model)};
  }

  // A raw head is held against NMS. Graft's own is audited, as `convert` does, and its model is
  // returned. For any other, the raw head gets the same NMS.
  std::optional<size_t> alignHeads() {
    for (size_t i = 0; i < 2; ++i) {
      std::optional<detect::Head>& raw = heads_[1 - i];
      const std::optional<detect::NmsRules> rules = models_[i].nmsRules();
      if (!isFinal(heads_[i]) || !rules || !raw || raw->isFinal() || rules->maxDetections < 1) {
        continue;
      }
      LoadedModel& bare = models_[1 - i];
      detect::exposeHead(bare.model, bare.inputs(), *raw);
      bare.changed();
      const detect::Settings& ours = models_[i].settings;
      if (ours.nms && ours.head.kind == raw->kind->name &&
          passes::findEngines(models_[i].model).empty() &&
          ours.head.tensors == fmt::format("{}", fmt::join(raw->sources, ",")) &&
          models_[i].model.graph().find(raw->tensor) != nullptr) {
        return i;
      }
      Warnings ignored;
      detect::NmsPlan plan = detect::planNms(*rules, raw->extras, ignored);
      plan.form = NmsForm::kFused;
      if (const auto plugins = detect::findPlugins(models_[i].model);
          !ours.nms && !plugins.empty()) {
        plan.perImage = plugins[0].perImage;
      }
      plan.topK = plan.perImage;
      raw = detect::addNmsTail(bare.model, bare.inputs(), *raw, plan);
      bare.changed();
    }
    return std::nullopt;
  }

  Side sideOf(size_t i, bool isAudited) {
    LoadedModel& one = models_[i];
    const bool matters = isAudited || isFinal(heads_[i]);
    return {i == 0 ? "the first model" : "the second model",
            one.model,
            one.inputs(),
            matters ? heads_[i] : std::nullopt,
            one.nmsRules(),
            i == lead_ ? std::map<std::string, std::string>() : sources_};
  }

  static passes::BatchDiagnosis diagnose(LoadedModel& one) {
    try {
      return passes::diagnoseBatch(one.model, one.measurement());
    } catch (const Error&) {
      return {};  // the comparison will say why it does not run
    }
  }

  RunPlan planFor(const passes::Samples& samples, LoadedModel& reference, LoadedModel& candidate,
                  Policy& policy) {
    const passes::Inputs ours = reference.inputs();
    const passes::Inputs theirs = candidate.inputs();
    const bool open = theirs.hasOpenBatch();
    RunPlan plan = planRuns(samples, {.batch = open ? ours.batch() : theirs.batch(),
                                      .anyBatch = open,
                                      .otherSize = ours.hasOpenSize() && theirs.hasOpenSize(),
                                      .noNewSamples = policy.lowPrecision});
    // Graft's dynamic batch gives each sample what the original gives it alone.
    if (passes::wasFreed(candidate.model) && !passes::wasFreed(reference.model)) {
      const auto isPerImage = [](const graph::Node& node) {
        return node.is("Loop") && node.name().starts_with("graft/batch/");
      };
      policy.grouping = candidate.model.graph().findNode(isPerImage) != nullptr
                            ? Grouping::kAsCopies
                            : Grouping::kAlone;
    }
    std::vector<passes::BatchBound> bounds;
    if (open || theirs.batch() != ours.batch()) {
      const passes::BatchDiagnosis diagnosis = diagnose(reference);
      if (policy.grouping == Grouping::kTogether) bounds = diagnosis.bounds;
      policy.axes = diagnosis.axes;
      // The outputs may have had their batch moved.
      for (const std::string& name : graph::namesOf(reference.model.graph().outputs())) {
        if (!ours.hasOpenSize()) policy.axes.erase(name);
      }
    }
    if (open) {
      std::ranges::copy(diagnose(candidate).bounds, std::back_inserter(bounds));
      goBeyond(plan, samples, bounds, /*mended=*/false);
    }
    return plan;
  }

  Models& models_;
  const FileOptions& options_;
  size_t lead_ = 0;
  std::map<std::string, std::string> sources_;  // of the other's inputs
  std::array<std::optional<detect::Head>, 2> heads_;
  Warnings unchecked_;
};

}  // namespace

FileVerdict compareFiles(Models& models, const FileOptions& options) {
  return FileComparison(models, options).run();
}

}  // namespace graft::verify
