#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "cli/commands.h"
#include "graft/bench.h"

namespace graft::cli {
namespace {

struct BenchArguments {
  std::vector<std::filesystem::path> models;
  BenchOptions options;
  std::string size;
  size_t top = 10;
  bool noProfile = false;
};

void printProfile(const ModelTiming& timing, size_t top) {
  struct Kind {
    ModelTiming::Node sum;
    int64_t count = 0;
  };
  std::vector<Kind> kinds;
  for (const ModelTiming::Node& node : timing.nodes) {
    auto kind = std::ranges::find(kinds, node.op, [](const Kind& k) { return k.sum.op; });
    if (kind == kinds.end()) kind = kinds.insert(kind, {{.op = node.op}});
    kind->sum.median += node.median;
    kind->sum.share += node.share;
    kind->sum.name = counted(++kind->count, "node");
  }
  std::ranges::stable_sort(kinds, std::greater(), [](const Kind& k) { return k.sum.median; });
  const auto print = [](const ModelTiming::Node& row) {
    printLine(fmt::format("  {:10.3f} ms {:5.1f}%  {:<22} {}", row.median, 100 * row.share, row.op,
                          row.name));
  };
  printLine("");
  printLine(fmt::format("{}, by op:", timing.model.string()));
  for (size_t i = 0; i < std::min(top, kinds.size()); ++i) print(kinds[i].sum);
  printLine("and by node:");
  for (size_t i = 0; i < std::min(top, timing.nodes.size()); ++i) print(timing.nodes[i]);
}

void printText(const BenchReport& report, size_t top) {
  printLine(fmt::format("{} of each model in ONNX Runtime {}, in milliseconds",
                        counted(report.runs, "run"), report.ortVersion));
  printLine(fmt::format("  {:>10} {:>10} {:>10} {:>8}  model", "median", "10%", "90%", "speed-up"));
  for (const ModelTiming& timing : report.models) {
    printLine(fmt::format("  {:10.3f} {:10.3f} {:10.3f} {:7.2f}x  {}", timing.median, timing.p10,
                          timing.p90, timing.speedup, timing.model.string()));
  }
  printTensors("input", report.models[0].inputs);
  for (const ModelTiming& timing : report.models) {
    if (!timing.nodes.empty()) printProfile(timing, top);
  }
}

}  // namespace

Action addBench(CLI::App& command) {
  const auto arguments = std::make_shared<BenchArguments>();
  BenchOptions& options = arguments->options;
  command.description("Time models in turns, and show where each spends its time");
  command.footer("Example:\n  graft bench rtdetr.onnx fused.onnx --threads 1 --sample photos/");
  addPathsOption(command, "models", arguments->models,
                 "ONNX files or Paddle models; the first is the baseline")
      ->required()
      ->type_name("FILE");
  command.add_option("--runs", options.runs,
                     "Timed runs of each model (default: about three seconds, and at least 10)");
  command.add_option("--warmup", options.warmUp, "Runs before those (default: 3)");
  command.add_option("--threads", options.threads, "Threads for inference (default: one per core)");
  command.add_option("--batch", options.batch, "Images in a run (default: the model's, or 1)");
  command.add_option("--imgsz", arguments->size, "The input size, where the model leaves it open")
      ->type_name("HxW");
  addPathsOption(command, "--sample", options.samples, "Pictures, folders or NumPy files to run on")
      ->type_name("FILE");
  addPreprocessOption(command, options.preprocess, "How the samples are prepared");
  addBatchAxisOption(command, options.batchAxes);
  command.add_option("--top", arguments->top, "Rows of each profile to print (default: 10)");
  command.add_flag("--no-profile", arguments->noProfile, "Do not time the nodes");
  addProviderOption(command, options.provider);
  return [arguments](const Common& common) {
    BenchOptions& asked = arguments->options;
    asked.ort = common.ort;
    asked.profile = !arguments->noProfile;
    if (!arguments->size.empty()) parseSize(arguments->size, asked.imageHeight, asked.imageWidth);
    const BenchReport report = bench(arguments->models, asked);
    printWarnings(report.warnings);
    return printReport(common, toJson(report), [&] { printText(report, arguments->top); });
  };
}

}  // namespace graft::cli
