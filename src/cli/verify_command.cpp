#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>

#include "cli/commands.h"
#include "graft/verify.h"

namespace graft::cli {
namespace {

struct VerifyArguments {
  std::filesystem::path first;
  std::filesystem::path second;
  VerifyOptions options;
};

void printText(const VerifyReport& report) {
  if (!report.difference.empty()) {
    printLine("The models differ: " + report.difference);
    if (!report.node.empty()) printField("first at", report.node);
  } else if (!report.agree) {
    printLine("Nothing was shown: on these inputs, no output could have differed");
  } else {
    printLine(fmt::format("The models agree at batch {}", fmt::join(report.batchSizes, ", ")));
    if (report.detections + report.ties == 0) {
      printField("difference", fmt::format("at most {:.2g}", report.largestDifference));
    } else {
      printField("detections", fmt::format("{} in both, and {} in one that near-ties explain",
                                           report.detections, report.ties));
    }
  }
  printVerdicts(report.outputs);
  if (!report.difference.empty()) return;
  for (const std::string& gap : report.unchecked) printField("not checked", gap);
}

}  // namespace

Action addVerify(CLI::App& command) {
  const auto arguments = std::make_shared<VerifyArguments>();
  command.description("Say whether two models agree, and name the first node where they part");
  command.footer("Example:\n  graft verify yolov8n.onnx det.onnx --sample photos/");
  addModelArgument(command, "first", arguments->first);
  command.add_option("second", arguments->second, "Another, with the same inputs")
      ->required()
      ->type_name("FILE");
  addPathsOption(command, "--sample", arguments->options.samples,
                 "Pictures, folders or NumPy files to compare on")
      ->type_name("FILE");
  command.add_option("--tolerance", arguments->options.tolerance,
                     "The difference allowed, as a fraction of the range (default: rounding, or "
                     "0.02 with float16)");
  addPreprocessOption(command, arguments->options.preprocess, "How the samples are prepared");
  addBatchAxisOption(command, arguments->options.batchAxes);
  return [arguments](const Common& common) {
    arguments->options.ort = common.ort;
    const VerifyReport report =
        verifyModels(arguments->first, arguments->second, arguments->options);
    printReport(common, toJson(report), [&] { printText(report); });
    return report.agree ? kDone : kCheckFailed;
  };
}

}  // namespace graft::cli
