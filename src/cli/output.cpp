// What the commands share in printing.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "cli/commands.h"
#include "graft/error.h"
#include "support/text.h"

namespace graft::cli {

// To a console of Windows, fmt writes UTF-16, so the code page does not matter.
void printVerbatim(const std::string& text) try {
  fmt::print(stdout, "{}\n", text);
  if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category());
} catch (const std::system_error&) {
  throw Error("cannot write to standard output");
}

void printLine(const std::string& line) { printVerbatim(printable(line)); }

void printError(std::string_view text) {
  std::string lines;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find("\n  ");
    lines += printable(text.substr(0, end)) + '\n';
  }
  fmt::print(stderr, "error: {}", lines);
}

void printJson(const Json& json) { printVerbatim(report::toLine(json)); }

int printReport(const Common& common, const Json& json, const std::function<void()>& printText) {
  if (common.json) {
    printJson(json);
  } else {
    printText();
  }
  return kDone;
}

void printWarnings(std::span<const std::string> warnings) {
  for (const std::string& warning : warnings) {
    fmt::print(stderr, "warning: {}\n", printable(warning));
  }
}

std::string describeFrame(const std::filesystem::path& file, std::optional<int64_t> frame) {
  return file.string() + (frame ? fmt::format(", frame {}", *frame) : "");
}

int printSummary(const RunSummary& summary, const char* noun, const DrawOptions& draw) {
  const auto count = [](size_t n, const char* what) {
    return counted(static_cast<int64_t>(n), what);
  };
  if (summary.images > 0) {
    const auto each = [&](double seconds) {
      return 1000 * seconds / static_cast<double>(summary.images);
    };
    fmt::print(stderr,
               "{} in {}, {:.2f} s: {:.1f} images/s\n"
               "Per image, overlapping: {:.1f} ms decoding, {:.1f} ms inference{}\n",
               count(summary.detections, noun), count(summary.images, "image"), summary.seconds,
               static_cast<double>(summary.images) / summary.seconds, each(summary.prepareSeconds),
               each(summary.inferSeconds),
               draw.folder.empty()
                   ? ""
                   : fmt::format(", {:.1f} ms drawing into {}", each(summary.drawSeconds),
                                 printable(draw.folder.string())));
  }
  if (summary.failures > 0) fmt::print(stderr, "{} failed\n", count(summary.failures, "file"));
  return summary.failures == 0 ? kDone : kBadInput;
}

void printField(std::string_view label, std::string_view text) {
  printLine(fmt::format("  {:<12}{}", label, text));
}

void printTensors(std::string_view label, std::span<const TensorInfo> tensors) {
  for (const TensorInfo& info : tensors) {
    printField(label,
               fmt::format("{} {} [{}]", info.name, info.type, fmt::join(info.dimensions, ",")));
  }
}

std::string counted(int64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1 || plural.empty()) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  }
  return fmt::format("{} {}", count, plural);
}

std::string describeHead(const std::string& head, Task task, int64_t classes) {
  std::string text = head;
  if (task != Task::kDetect && task != Task::kClassify) text += fmt::format(", {}", nameOf(task));
  return classes > 0 ? text + ", " + counted(classes, "class", "classes") : text;
}

void printFindings(std::span<const Finding> findings) {
  if (findings.empty()) printVerbatim("\nNothing wrong was found.");
  for (const Finding& finding : findings) {
    printLine("");
    printLine(fmt::format("{}: {} [{}]", report::severityName(finding.severity), finding.message,
                          finding.id));
    if (!finding.command.empty()) printLine("  " + finding.command);
  }
}

void printRewritten(std::span<const std::string> phrases) {
  if (phrases.empty()) return;
  const std::string more =
      phrases.size() > 1 ? fmt::format(" and {} more", phrases.size() - 1) : "";
  printField("rewritten", fmt::format("{}{}, for TensorRT", phrases[0], more));
}

void printHalf(const Fp16Report& report) {
  const std::string error = report.error
                                ? fmt::format("; largest error {:.2g}% of the range, in '{}'",
                                              100 * *report.error, report.worstTensor)
                                : "";
  printField("float16", counted(report.nodes, "node") + error);
  for (const Fp16Report::Kept& group : report.kept) {
    printField("float32", fmt::format("{}, from {}: {}", counted(std::ssize(group.nodes), "node"),
                                      group.nodes[0], group.reason));
  }
}

void printInt8(const Int8Report& report) {
  printField("int8", fmt::format("{}, with {:.1f}% of the layers' FLOPs; calibrated on {}",
                                 counted(report.layers, "layer"), 100 * report.share,
                                 counted(report.calibrationSamples, "sample")));
  constexpr size_t kNamed = 8;
  for (size_t i = 0; i < std::min(report.kept.size(), kNamed); ++i) {
    printField(i == 0 ? "float32" : "", report.kept[i]);
  }
  if (report.kept.size() > kNamed) {
    printField("", fmt::format("and {} more", report.kept.size() - kNamed));
  }
  if (!report.kept.empty() && report.unguardedDrop) {
    printField("", fmt::format("without the guard, the loss is {:.3f}", *report.unguardedDrop));
  }
  if (report.speedup) {
    printField("gain",
               fmt::format("{:.1f} times as fast as in float32, on this CPU", *report.speedup));
  }
}

void printAccuracy(const AccuracyReport& report) {
  printField(
      "accuracy",
      report.before && report.after
          ? fmt::format("{} goes from {:.3f} to {:.3f} on {}; {} may be lost", report.metric,
                        *report.before, *report.after, counted(report.samples, "labelled picture"),
                        report.maxDrop)
          : fmt::format("{} loses about {:.3f}, estimated on {} without labels; {} may be lost",
                        report.metric, report.drop, counted(report.samples, "sample"),
                        report.maxDrop));
}

void printVerdicts(std::span<const OutputVerdict> outputs) {
  const auto agrees = [](const OutputVerdict& one) { return one.verdict == Agreement::kAgrees; };
  const bool all = std::ranges::all_of(outputs, agrees);
  for (const auto& [name, verdict, note] : outputs) {
    // Those that are not shown are listed as not checked.
    if (verdict == Agreement::kNotShown || (all && note.empty())) continue;
    printField(report::verdictName(verdict),
               fmt::format("'{}'{}{}", name, note.empty() ? "" : ": ", note));
  }
}

void printVerification(const Verification& check, std::string_view more) {
  if (check.done) {
    const bool whole =
        std::ranges::count(check.outputs, Agreement::kNotShown, &OutputVerdict::verdict) == 0;
    printField(whole ? "verified" : "in part",
               fmt::format("{}at batch {}: largest difference {:.2g}{}", whole ? "" : "compared ",
                           fmt::join(check.batchSizes, ", "), check.largestDifference, more));
  }
  printVerdicts(check.outputs);
  for (const std::string& gap : check.unchecked) printField("not checked", gap);
}

}  // namespace graft::cli
