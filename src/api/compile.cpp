#include "graft/compile.h"

#include <algorithm>

#include "api/draw_partition.h"
#include "api/open_reader.h"
#include "api/outputs.h"
#include "compile/assemble.h"
#include "compile/cpu/pooled_token.h"
#include "compile/tensorrt/legalise.h"
#include "compile/tensorrt/trtexec.h"
#include "compile/trials.h"
#include "detect/plugins/plugin.h"
#include "detect/quantised_head.h"
#include "detect/threshold.h"
#include "graph/cost.h"
#include "graph/onnx_file.h"
#include "image/folders.h"
#include "passes/batch/unloop.h"
#include "passes/engines.h"
#include "passes/feeds.h"
#include "passes/opset.h"
#include "passes/ort_ops/lower.h"
#include "passes/quantised/qdq_form.h"
#include "passes/repair.h"
#include "precision/bf16.h"
#include "precision/half.h"
#include "precision/int8/quantise.h"
#include "runtime/library.h"
#include "runtime/time_limit.h"
#include "support/files.h"
#include "support/stopwatch.h"
#include "verify/difference.h"
#include "verify/paddle_import.h"

namespace graft {
namespace {

namespace fs = std::filesystem;
using compiler::Boundary;
using verify::Coverage;

constexpr int64_t kMebibyte = 1 << 20;

void checkOptions(const CompileOptions& options, const fs::path& output) {
  const compiler::Target& target = compiler::targetNamed(options.target);
  if (options.precision != "fp32" && options.precision != "fp16" && options.precision != "int8" &&
      (options.precision != "bf16" || !target.isCpu())) {
    throw badInput("--precision is '{}'", options.precision)
        .expected("fp32, fp16 or int8, or bf16 for the target cpu");
  }
  if (options.precision == "bf16" && options.samples.empty()) {
    throw badInput(
        "--precision bf16 needs real inputs, on which it finds the layers that must stay in "
        "float32")
        .hint("give pictures or NumPy files with --sample");
  }
  if (options.precision == "fp32" && (!options.keepFp32.empty() || options.tolerance)) {
    throw badInput("--keep-fp32 and --tolerance need a --precision below fp32");
  }
  if (options.precision == "fp32" && options.accuracy.isAsked()) {
    throw badInput("--data and --max-drop need a --precision below fp32");
  }
  if (options.precision == "int8" && options.tolerance) {
    throw badInput("--tolerance does not apply to int8")
        .hint("--max-drop limits what the task loses");
  }
  precision::checkAccuracyOptions(options.accuracy, options.tolerance);
  if (options.minSubgraphSize < 1) {
    throw badInput("--min-subgraph-size is {}", options.minSubgraphSize).expected("1 or more");
  }
  if (options.workspace < 0 || options.workspace > INT64_MAX / kMebibyte) {
    throw badInput("--workspace is {}", options.workspace).expected("a number of MiB");
  }
  if (output.empty() && !options.dryRun) {
    throw badInput("there is no file to write").hint("give -o OUT, or --dry-run");
  }
  const std::string kind = extensionOf(options.reportFile);
  if (!options.reportFile.empty() && kind != ".html" && kind != ".htm" && kind != ".svg") {
    throw badInput("--report is {}", options.reportFile.string()).expected("an .html or .svg file");
  }
}

void writeText(const fs::path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

CompileReport::Input describeInput(const compiler::ValueInfo& info, const Boundary& boundary,
                                   size_t index, std::string name) {
  CompileReport::Input input{std::move(name), nameOf(info.type(*boundary.inputs[index]))};
  if (boundary.profile.empty()) return input;
  const passes::ShapeRange& range = boundary.profile[index];
  input.shapes = range.shapes;
  if (!range.values[0].empty()) input.values = range.integerValues();
  return input;
}

class Compilation {
 public:
  Compilation(const fs::path& file, const CompileOptions& options)
      : file_(file),
        options_(options),
        target_(compiler::targetNamed(options.target)),
        verifies_(options.verify && !options.dryRun),
        loaded_(file, {.ort = options.ort}, {.keepUnfolded = verifies_}),
        report_{.target = options.target, .precision = options.precision} {}

  CompileReport run(const fs::path& output) {
    api::checkOutputPaths(loaded_.origin, output, options_);
    image::warnOfSkippedFiles(options_.samples, loaded_.origin.warnings);
    prepare();
    const passes::ShapeRanges ranges = findRanges();
    const passes::Samples samples = findSamples();
    const compiler::Trials trials =
        compiler::trialsFor(samples, ranges, !options_.shapes.empty(), trialFiles());
    lowerOrtOps(samples, trials);
    std::optional<precision::AccuracyGuard> accuracy = lowerToInt8(samples, trials[0]);
    if (isLowPrecision() && options_.accuracy.isAsked() && !options_.dryRun) {
      accuracy.emplace(loaded_, samples, options_.accuracy, /*calibrates=*/false);
    }
    precision::AccuracyGuard* byTask = accuracy && isLowPrecision() ? &*accuracy : nullptr;
    std::optional<verify::Original> original;
    if (verifies_ || guardsBf16() || byTask != nullptr) original.emplace(loaded_, samples, head_);
    if (original && isLowPrecision()) {
      original->tolerance = options_.tolerance.value_or(verify::kLowPrecisionTolerance);
    }
    if (options_.precision == "fp16" && precision::takesHalf(loaded_.model, report_.warnings)) {
      report_.fp16 =
          precision::convertToHalf(loaded_, samples, {.keep = options_.keepFp32}, false,
                                   original ? &*original : nullptr, byTask, report_.warnings);
    }
    // The engines must be right before a tolerance can hide their faults.
    std::optional<verify::Original> narrowed;
    if (verifies_ && isLowPrecision()) narrowed.emplace(loaded_, samples, head_);
    const compiler::ValueInfo info = legalise(trials[0]);
    const compiler::Partition partition = partitionOf(info, loaded_);
    std::vector<Boundary> boundaries = compiler::boundariesOf(loaded_.model, partition);
    if (!target_.isCpu()) compiler::collectProfiles(info, trials, boundaries, loaded_.session);
    describe(info, partition, boundaries);

    std::optional<graph::Model> compiled;
    if (!options_.dryRun || !options_.exportFolder.empty()) {
      const precision::Assemble assemble = [&](const compiler::NodeSet& bf16) {
        graph::Model model = compiler::assemble(
            info, partition, boundaries,
            {options_.target, options_.precision, options_.workspace * kMebibyte, bf16});
        if (!target_.isCpu() || !options_.shapes.empty()) {
          passes::writeShapeRanges(model, compiler::rangesOf(trials));
        }
        return model;
      };
      compiled = assemble({});
      if (narrowed) {
        check(*narrowed, *compiled, trials,
              byTask != nullptr ? Coverage::kBoth : Coverage::kTrials);
      }
      narrowed.reset();
      if (guardsBf16()) {
        Bf16Report& bf16 = report_.bf16.emplace();
        compiled = precision::narrowEngines(original.value(), info, partition, options_.keepFp32,
                                            options_.ort, assemble, byTask, bf16);
        if (bf16.layers == 0) {
          report_.warnings.emplace_back("no layer uses bfloat16, so the model runs in float32");
        }
      }
      if (verifies_ && byTask == nullptr) {
        check(original.value(), *compiled, trials,
              isLowPrecision() ? Coverage::kSamples : Coverage::kBoth);
      }
      if (!options_.exportFolder.empty()) exportEngines(*compiled);
    }
    finishReport(accuracy, partition);
    if (compiled && !options_.dryRun) graph::writeModel(compiled->release(), output);
    return std::move(report_);
  }

 private:
  bool isLowPrecision() const {
    return options_.precision == "fp16" || options_.precision == "bf16";
  }
  bool guardsBf16() const { return options_.precision == "bf16" && !options_.dryRun; }

  void finishReport(std::optional<precision::AccuracyGuard>& accuracy,
                    const compiler::Partition& partition) {
    if (accuracy && !options_.dryRun) {
      report_.accuracy = accuracy->accepted();
      if (!accuracy->measures()) {
        report_.verification.unchecked.emplace_back(precision::kUnguardedNote);
      }
    }
    if (!options_.reportFile.empty()) {
      writeText(options_.reportFile,
                api::drawPartition(report_, partition, file_.string(),
                                   extensionOf(options_.reportFile) == ".svg"));
    }
  }

  // A model that is compiled already is compiled anew.
  void prepare() {
    graph::Model& model = loaded_.model;
    loaded_.choosePreprocess(options_.preprocess);
    loaded_.takeEvidence(options_.samples, options_.batchAxes);
    api::takeTextSamples(loaded_, options_.accuracy,
                         options_.precision == "int8" || options_.accuracy.isAsked());
    loaded_.evidence.needsValues = verifies_ || options_.precision != "fp32";
    loaded_.evidence.runsWholeFiles =
        options_.precision == "fp32";  // as trials; a guard takes single samples
    report_.warnings = loaded_.origin.warnings;
    Warnings& unchecked = report_.verification.unchecked;
    if (loaded_.origin.isPaddle && verifies_) {
      unchecked = {verify::checkImport(loaded_, report_.warnings)
                       .unchecked[0]};  // the trials are better inputs
    }
    passes::expandEngines(model);
    passes::inlineFunctions(model);
    Warnings& warnings = report_.warnings;
    for (const Finding& fault : passes::repairFile(model)) {
      if (fault.severity != Finding::Severity::kError) continue;
      warnings.push_back(fault.message + "; that is repaired");
    }
    if (const std::optional<Finding> ruin = detect::findRuinedScores(model)) {
      warnings.push_back(ruin->message + "; `graft inspect` gives the command that mends it");
    }
    detect::mendPluginDeclarations(model, /*shapes=*/true);
    graph::Rewriter(model, "").unlistWeights();
    loaded_.changed();
    if (!verifies_ && !options_.dryRun) {
      unchecked = {"anything, because verification was turned off"};
    }
  }

  // A lower precision takes stacks of samples. Those are no batches to run, unless they give
  // TensorRT the range of an open one.
  std::vector<passes::SampleFile> trialFiles() {
    std::vector<passes::SampleFile> files = loaded_.evidence.samples;
    const passes::Inputs inputs = loaded_.declaredInputs();
    if (options_.precision == "fp32" || (inputs.hasOpenBatch() && !target_.isCpu())) return files;
    for (passes::SampleFile& file : files) {
      if (file.arrays.empty()) continue;
      const runtime::Tensors first = passes::splitFeeds(file, inputs).at(0);
      file.arrays.clear();
      for (const auto& [name, tensor] :
           passes::joinFeeds(std::vector(inputs.batch(), first), inputs)) {
        file.arrays.push_back({name, tensor});
      }
    }
    return files;
  }

  // Their usual shapes are those that the model is examined at.
  passes::ShapeRanges findRanges() {
    const auto find = [&](bool required) {
      return compiler::findRanges(loaded_.model, loaded_.declaredInputs(), options_.shapes,
                                  trialFiles(), required);
    };
    const passes::ShapeRanges ranges = find(false);
    for (const auto& [name, range] : ranges) loaded_.evidence.shapes[name] = range.shapes[1];
    if (ranges.empty() && !loaded_.origin.isPaddle) {
      for (const Finding& fault : loaded_.mendOpenSize()) {
        report_.warnings.push_back(fault.message + "; that size is declared");
      }
    }
    return target_.isCpu() ? ranges : find(true);
  }

  passes::Samples findSamples() {
    if (loaded_.evidence.needsValues) {
      head_ = loaded_.outputHeadIfAny();
      loaded_.requirePreprocess(head_ ? &*head_ : nullptr);
    }
    if (options_.precision == "fp16" && options_.samples.empty()) {
      report_.verification.unchecked.emplace_back(
          "float16's ranges on real inputs; --sample gives some");
    }
    return loaded_.samples(head_ ? &*head_ : nullptr);
  }

  void lowerOrtOps(const passes::Samples& samples, const compiler::Trials& trials) {
    if (!passes::hasOrtOps(loaded_.model)) return;
    std::optional<verify::Original> saved;
    if (verifies_) saved.emplace(loaded_, samples, head_);
    const auto measure = [&] {
      return passes::measureShapes(loaded_.model, trials[0].shapes, trials[0].feeds,
                                   loaded_.session);
    };
    if (passes::lowerOrtOps(loaded_.model, measure, report_.warnings).empty()) return;
    loaded_.changed();
    if (saved) check(*saved, loaded_.model, trials, Coverage::kBoth);
  }

  // From here on, the quantised model is what the engines are held against.
  std::optional<precision::AccuracyGuard> lowerToInt8(const passes::Samples& samples,
                                                      const compiler::Trial& usual) {
    precision::QuantiseOptions how{
        target_.isCpu() ? precision::Scheme::kPerChannel : precision::Scheme::kSymmetric,
        options_.keepFp32, options_.accuracy};
    if (options_.precision != "int8" ||
        !precision::needsQuantising(loaded_.model, how.scheme, samples.givenCount() > 0,
                                    report_.warnings)) {
      return std::nullopt;
    }
    if (options_.dryRun) how.accuracy.maxDrop = 1;
    if (target_.isCpu()) {
      how.deploy = [&](graph::Model version) {
        load::LoadedModel loaded(loaded_, std::move(version));
        const compiler::ValueInfo info(
            loaded.model,
            passes::measureShapes(loaded.model, usual.shapes, usual.feeds, loaded.session));
        const compiler::Partition partition = partitionOf(info, loaded);
        return compiler::assemble(info, partition, compiler::boundariesOf(loaded.model, partition),
                                  {options_.target, options_.precision});
      };
    }
    precision::AccuracyGuard guard(loaded_, samples, how.accuracy, /*calibrates=*/true);
    report_.int8 = precision::quantise(loaded_, samples, how, guard);
    return guard;
  }

  graph::ShapeTable example(const compiler::Trial& usual) {
    if (const passes::MeasuredShapes* known = loaded_.measurementIfAny();
        known != nullptr && options_.samples.empty() &&
        known->inputs.shapes(known->inputs.batch()) == usual.shapes) {
      return known->shapes;
    }
    try {
      return passes::measureShapes(loaded_.model, usual.shapes, usual.feeds, loaded_.session);
    } catch (const Error& error) {
      if (!std::exchange(failsToRun_, true)) {
        report_.warnings.push_back(
            fmt::format("the model does not run at {}, so only inference tells its shapes: {}",
                        usual.name, error.found()));
      }
      return graph::inferShapes(loaded_.model, usual.shapes);
    }
  }

  compiler::ValueInfo legalise(const compiler::Trial& usual) {
    if (target_.isCpu()) {
      if (auto flat = passes::withScalesPerImage(loaded_.model, loaded_.declaredInputs(),
                                                 loaded_.session)) {
        loaded_.model = *std::move(flat);
        loaded_.changed();
      }
      if (passes::lowerToQdq(loaded_.model)) loaded_.changed();
      compiler::ValueInfo info(loaded_.model, example(usual));
      if (!compiler::computeOnlyPooledTokens(loaded_.model, info)) return info;
      loaded_.changed();
      return {loaded_.model, example(usual)};
    }
    compiler::Legalised result = compiler::legalise(
        loaded_.model, {.version = target_.tensorRt,
                        .measure =
                            [&](bool changed) {
                              if (changed) loaded_.changed();
                              return example(usual);
                            },
                        .feeds = usual.feeds,
                        .session = loaded_.session,
                        .isExempt =
                            [&](const graph::Node& node) {
                              return std::ranges::any_of(options_.disabledOps, [&](const auto& op) {
                                return compiler::isNamedBy(node, op);
                              });
                            }});
    report_.rewritten = std::move(result.rewritten);
    return std::move(result.info);
  }

  // A TensorRT engine takes its thresholds, since leaving the GPU for them would cost too much.
  compiler::NodeSet findThresholds(load::LoadedModel& loaded) const {
    if (!target_.isCpu() || !detect::mayHaveThresholdNodes(loaded.model)) return {};
    const std::optional<detect::Head> head =
        loaded.evidence.needsValues ? head_ : loaded.outputHeadIfAny();
    const auto nodes = detect::findThresholdNodes(loaded.model, head.value_or(detect::Head{}));
    return {nodes.begin(), nodes.end()};
  }

  compiler::Partition partitionOf(const compiler::ValueInfo& info,
                                  load::LoadedModel& loaded) const {
    return compiler::partition(info, target_,
                               {static_cast<size_t>(options_.minSubgraphSize), options_.disabledOps,
                                options_.precision == "bf16", findThresholds(loaded)});
  }

  std::string commandFor(const compiler::Partition& partition, const Boundary& boundary,
                         size_t number) const {
    return compiler::trtexecCommand(
        {.version = target_.tensorRt,
         .name = compiler::engineName(number),
         .inputs = compiler::inputNamesOf(boundary, loaded_.model),
         .profile = boundary.profile,
         .hasHalf = partition.hasHalf[number],
         .isQuantised = std::ranges::any_of(
             boundary.nodes,
             [&](size_t i) { return partition.nodes[i]->holds(graph::Trait::kQdq); }),
         .workspace = options_.workspace});
  }

  void describe(const compiler::ValueInfo& info, const compiler::Partition& partition,
                std::span<const Boundary> boundaries) {
    for (const Boundary& boundary : boundaries) {
      CompileReport::Engine engine{.name = compiler::engineName(report_.engines.size())};
      for (std::string& name : compiler::inputNamesOf(boundary, info.model())) {
        engine.inputs.push_back(
            describeInput(info, boundary, engine.inputs.size(), std::move(name)));
      }
      for (const graph::Value* output : boundary.outputs) engine.outputs.push_back(output->name());
      if (!target_.isCpu()) {
        engine.command = commandFor(partition, boundary, report_.engines.size());
      }
      report_.engines.push_back(std::move(engine));
    }
    report_.nodes = std::ssize(partition.nodes);
    graph::CostCounter counter(info.model(), info.example());
    for (size_t i = 0; i < partition.nodes.size(); ++i) {
      const graph::Node& node = *partition.nodes[i];
      const double flops = counter.count(node).flops();
      report_.flops += flops;
      if (partition.engineOf[i] == compiler::kFallback) {
        const auto& [reason, remedy] = partition.refusals[i];
        const auto [op, layer] = compiler::paddleOriginOf(node);
        report_.fallbacks.push_back({node.name().empty() ? node.describe() : node.name(), node.op(),
                                     reason, remedy, op, layer, flops});
        continue;
      }
      CompileReport::Engine& engine = report_.engines[partition.engineOf[i]];
      ++engine.nodes;
      ++engine.ops[node.op()];
      engine.flops += flops;
    }
    report_.uncounted = counter.uncounted();
    for (const std::string& op : partition.unusedOptions) {
      report_.warnings.push_back(
          fmt::format("--disable-op names {}, which the model does not have", op));
    }
    if (boundaries.empty()) report_.warnings.emplace_back("no node went into an engine");
  }

  void check(const verify::Original& original, const graph::Model& compiled,
             const compiler::Trials& trials, Coverage coverage) {
    verify::append(report_.verification,
                   verify::checkCompiled(original, compiled, trials, coverage, options_.ort));
  }

  void exportEngines(const graph::Model& compiled) const {
    std::string script =
        "#!/bin/sh\n# Builds each subgraph with TensorRT.\nset -e\ncd \"$(dirname \"$0\")\"\n";
    for (const graph::Node* node : passes::findEngines(compiled)) {
      graph::writeModel(passes::subgraphOf(*node).release(),
                        options_.exportFolder / (fs::path(node->name()).filename() += ".onnx"));
    }
    for (const CompileReport::Engine& engine : report_.engines) script += engine.command + "\n";
    if (!target_.isCpu()) writeText(options_.exportFolder / "build.sh", script);
  }

  const fs::path& file_;
  const CompileOptions& options_;
  const compiler::Target& target_;
  bool verifies_;
  bool failsToRun_ = false;
  load::LoadedModel loaded_;
  std::optional<detect::Head> head_;
  CompileReport report_;
};

}  // namespace

std::vector<std::vector<const CompileReport::Fallback*>> byReason(const CompileReport& report) {
  std::map<std::string_view, size_t> places;
  std::vector<std::vector<const CompileReport::Fallback*>> groups;
  for (const CompileReport::Fallback& fallback : report.fallbacks) {
    const auto [entry, isNew] = places.try_emplace(fallback.reason, groups.size());
    (isNew ? groups.emplace_back() : groups[entry->second]).push_back(&fallback);
  }
  std::ranges::stable_sort(groups, std::greater(), [](const auto& group) {
    double flops = 0;
    for (const CompileReport::Fallback* one : group) flops += one->flops;
    return std::pair(flops, group.size());
  });
  return groups;
}

CompileReport compile(const fs::path& model, const fs::path& output,
                      const CompileOptions& options) try {
  const Stopwatch watch;
  checkOptions(options, output);
  runtime::loadLibrary(options.ort);
  CompileReport report = Compilation(model, options).run(output);
  report.seconds = watch.seconds();
  return report;
} catch (const runtime::TimeLimitExceeded& exceeded) {
  throw Error(exceeded.error);
}

}  // namespace graft
