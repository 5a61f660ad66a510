// The findings of inspect(). docs/inspect.md lists them.
#include <algorithm>

#include "compile/tensorrt/legalise.h"
#include "compile/tensorrt/obstacles.h"
#include "detect/names.h"
#include "detect/plugins/wiring.h"
#include "detect/quantised_head.h"
#include "inspect/inspection.h"
#include "passes/batch/dynamic_batch.h"
#include "passes/engines.h"
#include "passes/opset.h"
#include "passes/probe.h"
#include "passes/repair.h"
#include "verify/batch_check.h"

namespace graft::inspection {
namespace {

using Severity = Finding::Severity;

class Examination {
 public:
  Examination(load::LoadedModel& loaded, InspectReport& report)
      : loaded_(loaded), model_(loaded.model), report_(report) {}

  void run() {
    for (const std::string& warning : loaded_.origin.warnings) {
      add({{"paddle-import", Severity::kWarning, warning, kNoRemedy}});
    }
    passes::expandEngines(model_);
    passes::inlineFunctions(model_);
    add(passes::repairFile(model_));
    add(detect::mendPluginDeclarations(model_, /*shapes=*/true));
    checkWeights();
    checkRemovedPlugins();
    bool plainInputs = false;
    try {
      for (Finding& fault :
           loaded_.origin.isPaddle ? std::vector<Finding>() : loaded_.mendOpenSize()) {
        add({std::move(fault)});
      }
      plainInputs = !loaded_.inputs().hasOpenSize();
      const bool whole = checkWiring();
      describeCost(model_, loaded_.measurement(), report_);
      checkRuns();
      checkCandidates();
      if (loaded_.textRole() == passes::TextRole::kNone) checkHead(whole);
      add(loaded_.mendRowCounts());
      checkBatch();
      checkTensorRt();
    } catch (const Error& error) {
      const std::string why = error.message() + (error.found().empty() ? "" : ": " + error.found());
      if (plainInputs) return add({{"does-not-run", Severity::kError, why, kNoRemedy}});
      add({{"not-examined", Severity::kNote, "the inputs had to be guessed, and " + why,
            kNoRemedy}});
    }
  }

 private:
  void add(const std::vector<Finding>& findings) {
    report_.findings.insert(report_.findings.end(), findings.begin(), findings.end());
  }

  void checkWeights() {
    const size_t listed = model_.graph().inputs().size() - model_.graph().feeds().size();
    if (listed == 0 || model_.irVersion() < 4) return;
    add({{"weights-as-inputs", Severity::kNote,
          fmt::format(
              "{} weights are also listed as inputs, so runtimes cannot fold them, and the usual "
              "float16 converters break the file",
              listed),
          "--fp16"}});
  }

  void checkRemovedPlugins() {
    for (const detect::Plugin& plugin : detect::findPlugins(model_)) {
      if (plugin.type != detect::Plugin::Type::kBatched &&
          plugin.type != detect::Plugin::Type::kIndices) {
        continue;
      }
      const bool feedsOutputs =
          plugin.type == detect::Plugin::Type::kBatched &&
          (loaded_.settings.nms ||
           std::ranges::all_of(plugin.node->outputs(), [](const graph::Value* v) {
             return v == nullptr || v->uses().empty();
           }));
      add({{"removed-plugin", Severity::kWarning,
            fmt::format("TensorRT 11 no longer has the plugin {}", plugin.node->op()),
            feedsOutputs ? "--nms trt-efficient" : "--lower"}});
    }
  }

  // Returns false if the plugin had to come off, so that the rest can be examined.
  bool checkWiring() {
    const std::vector<detect::Plugin> plugins = detect::findPlugins(model_);
    if (plugins.size() != 1 || loaded_.settings.nms) return true;
    const detect::Wiring wiring =
        detect::examineWiring(model_, plugins[0], loaded_.inputs(), {}, loaded_.session);
    add(wiring.findings);
    if (wiring.doubt) add({*wiring.doubt});
    if (!wiring.broken) return true;
    Warnings ignored;
    loaded_.settings.head =
        detect::detachPlugin(model_, plugins[0], wiring, loaded_.inputs(), ignored);
    loaded_.changed();
    return false;
  }

  void checkRuns() {
    std::vector<std::string> names;
    passes::Probe probe(model_);
    for (const graph::Declaration& output : model_.graph().outputs()) {
      if (loaded_.measurement().shapes.at(*output.value).isTensor) {
        names.push_back(probe.add("Shape", {output.value->name()}));
      }
    }
    const runtime::Tensors feeds = loaded_.inputs().example(loaded_.inputs().batch());
    if (!names.empty()) probe.run({&feeds, 1}, names, loaded_.session);
  }

  // The cap is reached by a crowd, or by a threshold low enough for evaluation.
  void checkCandidates() {
    constexpr float kLowThreshold = 0.05F;
    const graph::Node* nms = detect::findNms(model_);
    const std::optional<detect::NmsRules> rules = loaded_.nmsRules();
    const bool capped =
        nms != nullptr && (detect::isStandardNms(*nms) || nms->op().starts_with("Efficient"));
    const Shape* scores = capped ? loaded_.measurement().shapes.find(nms->input(1)) : nullptr;
    if (scores == nullptr || scores->size() < 3 || !rules ||
        (rules->topK > 0 && rules->topK <= detect::kEfficientPerImage)) {
      return;
    }
    const graph::Node* source = nms->input(1).producer();
    const bool bestOnly =
        loaded_.settings.nms &&
        (!rules->multiLabel || (source != nullptr && source->has(graph::Trait::kScatters)));
    const int64_t boxes = (*scores)[detect::isStandardNms(*nms) ? 2 : 1];
    const int64_t candidates = bestOnly ? boxes : (*scores)[1] * (*scores)[2];
    // At such settings, Graft's own NMS has a Loop for the candidates beyond the cap.
    const bool lifted =
        loaded_.settings.nms && detect::reachesCaps(*rules) &&
        model_.graph().findNode([](const graph::Node& n) { return n.is("Loop"); }) != nullptr;
    if (candidates <= detect::kEfficientPerImage || lifted) return;
    const bool low = rules->confidence < kLowThreshold;
    add({{"candidate-cap", low ? Severity::kWarning : Severity::kNote,
          fmt::format("TensorRT lets only the best {} of an image's {} possible candidates into "
                      "{}, and drops the rest "
                      "without a word; with a threshold of {:.3g}, {}",
                      detect::kEfficientPerImage, candidates, nms->describe(), rules->confidence,
                      low ? "more may well pass" : "only a dense scene has more"),
          detect::isStandardNms(*nms) && !loaded_.settings.nms
              ? kNoRemedy
              : fmt::format("--nms {} --top-k {}", nameOf(rules->form), detect::kTensorRtTopK)}});
  }

  void checkScores(const char* remedy) {
    if (std::optional<Finding> ruin = detect::findRuinedScores(model_)) {
      ruin->command = remedy;
      add({*ruin});
    }
  }

  void checkHead(bool whole) {
    Warnings notes;
    std::optional<detect::Head> head;
    try {
      head = loaded_.decodedHead(notes);
    } catch (const detect::AmbiguousHead& error) {
      if (loaded_.inputs().image() != nullptr) {
        add({{"ambiguous-head", Severity::kNote, error.message() + "; " + error.hint(),
              "--head NAME"}});
      }
      checkScores("--nms onnx --head NAME");
      return;
    } catch (const Error&) {
      if (detect::findNms(model_) != nullptr) checkScores("");
      return;
    }
    const std::string& stored = loaded_.settings.head.kind;
    report_.head = loaded_.settings.nms && !stored.empty() ? stored : std::string(head->kind->name);
    report_.classes = head->classes;
    report_.task = head->extras.task;
    checkScores(head->isFinal() || !whole ? "" : "--nms onnx");
    notes.clear();
    const std::optional<std::string> names = model_.metadata(detect::kNamesKey);
    detect::storedNames(names, head->classes, notes);
    if (!names) {
      add({{"no-names", Severity::kNote, "the model has no class names", "--names NAMES.txt"}});
    }
    if (!notes.empty()) {
      add({{"bad-names", Severity::kWarning, notes[0].substr(0, notes[0].find(';')),
            "--names NAMES.txt"}});
    }
  }

  void checkBatch() {
    const passes::Inputs& inputs = loaded_.inputs();
    if (std::ranges::count(report_.findings, "false-dynamic-batch", &Finding::id) > 0) return;
    const auto open = std::ranges::find_if(inputs.all(), [](const passes::Input& input) {
      return input.batchAxis && input.declared[*input.batchAxis] == kDynamic;
    });
    std::optional<std::string> fault;
    if (inputs.hasOpenBatch()) {
      fault = verify::checkBatch(model_, loaded_.samples(nullptr), kDynamic, loaded_.session).fault;
    } else if (open != inputs.all().end()) {
      fault = fmt::format("the input '{}' has an open batch, but another is fixed at {}",
                          open->name, inputs.batch());
    } else if (std::ranges::any_of(inputs.all(), &passes::Input::batched)) {
      add({{"fixed-batch", Severity::kNote, fmt::format("the batch is fixed at {}", inputs.batch()),
            "--dynamic-batch"}});
    }
    if (fault) {
      add({{"false-dynamic-batch", Severity::kError, "the batch is dynamic in name only: " + *fault,
            "--dynamic-batch"}});
    }
  }

  // The last check, as it edits the model.
  void checkTensorRt() {
    const compiler::ValueInfo asItIs(model_, loaded_.measurement().shapes);
    const std::vector<compiler::Obstacle> obstacles = compiler::obstaclesToTensorRt(asItIs);
    for (const compiler::Obstacle& obstacle : obstacles) {
      if (!obstacle.isMisread) continue;
      add({{"tensorrt-misreads", Severity::kWarning,
            fmt::format("TensorRT alone can give other results for {}. `graft compile` makes a "
                        "model that does not",
                        obstacle.describe()),
            kNoRemedy}});
    }
    if (obstacles.empty()) return;
    const passes::Inputs inputs = loaded_.inputs();
    const compiler::Legalised legal =
        compiler::legalise(model_, compiler::usualLegaliseOptions(model_, inputs, loaded_.session));
    for (const compiler::Obstacle& obstacle : compiler::obstaclesToTensorRt(legal.info)) {
      if (obstacle.isMisread || obstacle.isPlugin) continue;
      add({{"tensorrt-refuses", Severity::kNote, "TensorRT cannot take " + obstacle.describe(),
            kNoRemedy}});
    }
  }

  load::LoadedModel& loaded_;
  graph::Model& model_;
  InspectReport& report_;
};

}  // namespace

void examine(load::LoadedModel& loaded, InspectReport& report) {
  Examination(loaded, report).run();
}

}  // namespace graft::inspection
