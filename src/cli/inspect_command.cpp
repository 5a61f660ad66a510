#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>

#include "cli/commands.h"
#include "graft/inspect.h"

namespace graft::cli {
namespace {

// Like "3.16 M".
std::string scaled(double value) {
  for (const char* prefix : {"", "k", "M", "G"}) {
    if (value < 999.5) return fmt::format("{:.3g} {}", value, prefix);
    value /= 1000;
  }
  return fmt::format("{:.3g} T", value);
}

void printText(const InspectReport& report, const std::filesystem::path& model) {
  printLine(model.string());
  if (!report.producer.empty()) printField("made by", report.producer);
  std::vector<std::string> opsets;
  opsets.reserve(report.opsets.size());
  for (const auto& [domain, version] : report.opsets) {
    opsets.push_back(fmt::format("{} {}", domain, version));
  }
  printField("opsets", fmt::format("{}", fmt::join(opsets, ", ")));
  printTensors("input", report.inputs);
  printTensors("output", report.outputs);
  if (!report.head.empty()) {
    printField("head", describeHead(report.head, report.task, report.classes));
  }
  if (!report.textRole.empty()) {
    printField("text", fmt::format("a {}; give it to `graft ocr` as {}", report.textRole,
                                   report.textRole == "detector" ? "--det" : "--rec"));
  }
  if (!report.nms.empty()) printField("NMS", report.nms);
  for (const CustomOp& op : report.customOps) {
    printField("custom op", fmt::format("{}{}{}, {}", op.domain, op.domain.empty() ? "" : "::",
                                        op.op, counted(op.count, "node")));
  }
  printField("size", fmt::format("{}B, {}, {}parameters", scaled(static_cast<double>(report.bytes)),
                                 counted(report.nodes, "node"),
                                 scaled(static_cast<double>(report.parameters)) +
                                     (report.parameters < 1000 ? "" : " ")));
  if (report.flops) {
    printField("cost", fmt::format("{}FLOPs per image in products, and {}FLOPs in other ops",
                                   scaled(*report.flops), scaled(report.otherFlops.value_or(0))));
  }
  for (const std::string& work : report.uncounted) printField("uncounted", work);
  printFindings(report.findings);
}

}  // namespace

Action addInspect(CLI::App& command) {
  const auto model = std::make_shared<std::filesystem::path>();
  command.description("Show what a model is, what is wrong with it, and the command that mends it");
  command.footer("Example:\n  graft inspect det.onnx");
  addModelArgument(command, "model", *model);
  return [model](const Common& common) {
    const InspectReport report = inspect(*model, {.ort = common.ort});
    return printReport(common, toJson(report, *model), [&] { printText(report, *model); });
  };
}

}  // namespace graft::cli
