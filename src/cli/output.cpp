// What the commands share in printing.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <cstdio>

#include "cli/commands.h"
#include "graft/error.h"

namespace graft::cli {

void printLine(const std::string& line) {
  if (std::fputs((line + "\n").c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw Error("cannot write to standard output");
  }
}

void printJson(const Json& json) {
  printLine(json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

int printReport(const Common& common, const Json& json, const std::function<void()>& printText) {
  if (common.json) {
    printJson(json);
  } else {
    printText();
  }
  return kDone;
}

void printWarnings(std::span<const std::string> warnings) {
  for (const std::string& warning : warnings) fmt::print(stderr, "warning: {}\n", warning);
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

bool parseWhole(std::string_view text, int64_t& value) {
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value);
  return result.ec == std::errc() && result.ptr == text.data() + text.size();
}

std::array<int64_t, 2> parsePair(std::string_view text, const char* option, const char* expected) {
  const size_t cross = text.find_first_of("x,");
  std::array<int64_t, 2> pair{};
  if (!parseWhole(text.substr(0, cross), pair[0]) || pair[0] == 0 ||
      !parseWhole(cross == std::string_view::npos ? text : text.substr(cross + 1), pair[1])) {
    throw Error(fmt::format("{} is '{}'", option, text)).expected(expected);
  }
  return pair;
}

void parseSize(std::string_view text, int64_t& height, int64_t& width) {
  const auto size = parsePair(text, "--imgsz", "a size like 640, or height and width like 384x640");
  height = size[0];
  width = size[1];
}

Json textOrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json toJson(std::span<const TensorInfo> tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    Json shape = Json::array();
    for (const std::string& dimension : tensor.dimensions) {
      int64_t size = 0;
      shape.push_back(parseWhole(dimension, size) ? Json(size) : Json(dimension));
    }
    list.push_back({{"name", tensor.name}, {"type", tensor.type}, {"shape", shape}});
  }
  return list;
}

std::string_view severityName(Finding::Severity severity) {
  constexpr std::array<std::string_view, 3> kNames = {"error", "warning", "note"};
  return kNames.at(static_cast<size_t>(severity));
}

Json toJson(std::span<const Finding> findings) {
  Json list = Json::array();
  for (const Finding& finding : findings) {
    list.push_back({{"id", finding.id},
                    {"severity", severityName(finding.severity)},
                    {"message", finding.message},
                    {"command", textOrNull(finding.command)}});
  }
  return list;
}

Json toJson(const std::optional<Fp16Report>& report) {
  if (!report) return {};
  Json kept = Json::array();
  for (const Fp16Report::Kept& group : report->kept) {
    kept.push_back({{"reason", group.reason}, {"nodes", group.nodes}});
  }
  return {{"nodes", report->nodes},
          {"kept", kept},
          {"error", report->error ? Json(*report->error) : Json()},
          {"worst_tensor", textOrNull(report->worstTensor)}};
}

Json toJson(const Verification& check) {
  return {{"done", check.done},
          {"batch_sizes", check.batchSizes},
          {"largest_difference", check.largestDifference},
          {"detections", check.detections},
          {"unchecked", check.unchecked}};
}

void printFindings(std::span<const Finding> findings) {
  if (findings.empty()) printLine("\nNothing wrong was found.");
  for (const Finding& finding : findings) {
    printLine(
        fmt::format("\n{}: {} [{}]", severityName(finding.severity), finding.message, finding.id));
    if (!finding.command.empty()) printLine("  " + finding.command);
  }
}

void addProviderOption(CLI::App& command, std::optional<Provider>& provider) {
  command
      .add_option_function<std::string>(
          "--provider", [&](const std::string& name) { provider = providerNamed(name); },
          "cpu, cuda, tensorrt, rocm or migraphx; it is an error if that does not load")
      ->type_name("NAME");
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

void printVerification(const Verification& check, std::string_view more) {
  if (check.done) {
    printField("verified",
               fmt::format("at batch {}: largest difference {:.2g}{}",
                           fmt::join(check.batchSizes, ", "), check.largestDifference, more));
  }
  for (const std::string& gap : check.unchecked) printField("not checked", gap);
}

}  // namespace graft::cli
