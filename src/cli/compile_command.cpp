#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>

#include "cli/commands.h"
#include "graft/compile.h"
#include "support/progress.h"
#include "support/text.h"

namespace graft::cli {
namespace {

struct CompileArguments {
  std::filesystem::path model;
  std::filesystem::path output;
  CompileOptions options;
  std::vector<std::string> shapes;
  bool noVerify = false;
};

void printEngine(const CompileReport& report, const CompileReport::Engine& engine) {
  const double flops = report.flops > 0 ? 100 * engine.flops / report.flops : 0;
  printField(
      engine.name,
      fmt::format("{} ({:.1f}%), {:.1f}% of the FLOPs", counted(engine.nodes, "node"),
                  100.0 * static_cast<double>(engine.nodes) / static_cast<double>(report.nodes),
                  flops));
  for (const CompileReport::Input& input : engine.inputs) {
    const std::optional<MinOptMax>& range = input.values ? input.values : input.shapes;
    if (!range || (*range)[0] == (*range)[2]) continue;
    printField("", fmt::format("'{}' {}from [{}] to [{}]", input.name, input.values ? "holds " : "",
                               fmt::join((*range)[0], ","), fmt::join((*range)[2], ",")));
  }
}

void printFallbacks(const CompileReport& report) {
  constexpr size_t kNamed = 3;
  for (const auto& group : byReason(report)) {
    double flops = 0;
    for (const CompileReport::Fallback* one : group) flops += one->flops;
    printField("fall-back",
               fmt::format("{}, {:.1f}% of the FLOPs: {}", counted(std::ssize(group), "node"),
                           report.flops > 0 ? 100 * flops / report.flops : 0, group[0]->reason));
    for (const CompileReport::Fallback* one :
         std::span(group).first(std::min(kNamed, group.size()))) {
      const std::string layer = one->layer.empty() ? "" : " in " + one->layer;
      printField("", one->paddleOp.empty()
                         ? fmt::format("{} '{}'", one->op, one->node)
                         : fmt::format("{} of {}{}", one->op, one->paddleOp, layer));
    }
    if (group.size() > kNamed) printField("", fmt::format("and {} more", group.size() - kNamed));
    if (!group[0]->remedy.empty()) printField("", "remedy: " + group[0]->remedy);
  }
}

void printBf16(const Bf16Report& report, double flops) {
  printField("bfloat16",
             fmt::format("{}, with {:.1f}% of the FLOPs; largest error {:.2g}% of the range{}",
                         counted(report.layers, "layer"),
                         flops > 0 ? 100 * report.flops / flops : 0, 100 * report.error,
                         report.worstTensor.empty() ? "" : ", in '" + report.worstTensor + "'"));
  if (!report.kept.empty()) {
    printField("float32", fmt::format("{}, from {}; without the guard the error is {:.2g}%",
                                      counted(std::ssize(report.kept), "layer"), report.kept[0],
                                      100 * report.unguardedError));
  }
  if (report.layers == 0) return;
  printField("gain",
             report.speedup
                 ? fmt::format("{:.2f} times as fast as in float32, on this CPU", *report.speedup)
                 : "not measured: this CPU has no bfloat16, so the error comes from an emulation");
}

void printText(const CompileReport& report, const CompileArguments& arguments) {
  const std::string what =
      fmt::format("{} for {}", counted(std::ssize(report.engines), "engine"), report.target);
  printLine(arguments.options.dryRun
                ? fmt::format("{} would have {}", arguments.model.string(), what)
                : fmt::format("Wrote {} in {:.2f} s, with {}", arguments.output.string(),
                              report.seconds, what));
  for (const CompileReport::Engine& engine : report.engines) printEngine(report, engine);
  for (const std::string& work : report.uncounted) printField("uncounted", work);
  printRewritten(report.rewritten);
  printFallbacks(report);
  if (report.fp16) printHalf(*report.fp16);
  if (report.bf16) printBf16(*report.bf16, report.flops);
  if (report.int8) printInt8(*report.int8);
  if (report.accuracy) printAccuracy(*report.accuracy);
  printVerification(report.verification);
}

}  // namespace

Action addCompile(CLI::App& command) {
  const auto arguments = std::make_shared<CompileArguments>();
  CompileOptions& options = arguments->options;
  command.description("Hand the parts of a model that a target takes to its engine");
  command.footer(
      "Example:\n  graft compile model.onnx -o out.onnx --target tensorrt-10 --shape "
      "x=1x3x320x320,4x3x640x640,8x3x960x960");
  addModelArgument(command, "model", arguments->model);
  command.add_option("-o,--output", arguments->output, "The file to write")->type_name("FILE");
  command.add_option("--target", options.target, "What runs the engines (default: cpu)")
      ->type_name("cpu|tensorrt-8.6|tensorrt-10|tensorrt-11");
  command
      .add_option("--shape", arguments->shapes, "The least, usual and largest shape of an input")
      ->type_name("NAME=MIN,OPT,MAX")
      ->allow_extra_args(false);
  addPathsOption(command, "--sample", options.samples,
                 "Pictures to calibrate and verify on, or NumPy files, which also give shapes")
      ->type_name("FILE");
  addPreprocessOption(command, options.preprocess, "The pre-processing to store");
  addBatchAxisOption(command, options.batchAxes);
  command
      .add_option("--precision", options.precision,
                  "int8 and bf16 need --sample; bf16 is for the CPU (default: fp32)")
      ->type_name("fp32|fp16|bf16|int8");
  command.add_option("--keep-fp32", options.keepFp32, "Nodes or op types that stay in float32")
      ->type_name("NAME")
      ->delimiter(',');
  command.add_option(
      "--tolerance", options.tolerance,
      "The error that fp16 or bf16 may have, as a fraction of the range (default: 0.02)");
  addAccuracyOptions(command, options.accuracy);
  command.add_option("--min-subgraph-size", options.minSubgraphSize,
                     "The fewest nodes of an engine; 1 also takes light groups (default: 3)");
  command
      .add_option("--disable-op", options.disabledOps,
                  "ONNX or Paddle op types that stay with ONNX Runtime")
      ->type_name("TYPE")
      ->delimiter(',');
  command.add_option("--workspace", options.workspace,
                     "TensorRT's workspace in MiB (default: no limit)");
  command.add_flag("--dry-run", options.dryRun, "Only say what would go where, and why");
  command
      .add_option("--report", options.reportFile, "Draw the partition into an .html or .svg file")
      ->type_name("FILE");
  command
      .add_option("--export-dir", options.exportFolder,
                  "Write each subgraph here, with its trtexec command")
      ->type_name("DIR");
  command.add_flag("--no-verify", arguments->noVerify, "Write the model without comparing it");

  return [arguments](const Common& common) {
    CompileOptions chosen = arguments->options;
    chosen.verify = !arguments->noVerify;
    chosen.ort = common.ort;
    for (const std::string& shape : arguments->shapes) addShape(shape, chosen.shapes);
    ProgressBar progress;
    chosen.accuracy.progress = [&](size_t done, size_t total) { progress.show(done, total); };
    const CompileReport report = compile(arguments->model, arguments->output, chosen);
    progress.erase();
    printWarnings(report.warnings);
    return printReport(common, toJson(report, arguments->output, chosen),
                       [&] { printText(report, *arguments); });
  };
}

}  // namespace graft::cli
