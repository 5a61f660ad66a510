// Each command adds its options to the parser and returns what to do once they are parsed.
#pragma once

#include <CLI/CLI.hpp>
#include <array>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "report/json.h"

namespace graft::cli {

using report::Json;
using report::toJson;

inline constexpr int kDone = 0;
inline constexpr int kCheckFailed = 1;
inline constexpr int kBadInput = 2;

/// The options that every command has.
struct Common {
  bool json = false;
  std::filesystem::path ort;
};

/// Returns the exit status.
using Action = std::function<int(const Common&)>;

Action addConvert(CLI::App& command);
Action addCompile(CLI::App& command);
Action addRun(CLI::App& command);
Action addOcr(CLI::App& command);
Action addEval(CLI::App& command);
Action addInspect(CLI::App& command);
Action addVerify(CLI::App& command);
Action addBench(CLI::App& command);
Action addDoctor(CLI::App& command);
Action addNewOp(CLI::App& command);
Action addExportTriton(CLI::App& command);
/// It completes an option's value by its type name: FILE, PATH, DIR, or choices like "a|b".
Action addCompletion(CLI::App& command);

void addModelArgument(CLI::App& command, const std::string& name, std::filesystem::path& model);
/// It expands wildcards where the shell does not.
CLI::Option* addPathsOption(CLI::App& command, const std::string& name,
                            std::vector<std::filesystem::path>& paths, const std::string& help);
void addBatchAxisOption(CLI::App& command, BatchAxesOption& axes);
void addPreprocessOption(CLI::App& command, std::string& preprocess, const std::string& help);
void addProviderOption(CLI::App& command, std::optional<Provider>& provider);
void addDrawOptions(CLI::App& command, DrawOptions& draw, const std::string& help);
void addOcrModelOptions(CLI::App& command, OcrModels& models);
/// "384x640", or one number for both.
std::array<int64_t, 2> parsePair(std::string_view text, const char* option, const char* expected);
/// One value of --shape.
void addShape(std::string_view text, std::map<std::string, MinOptMax>& shapes);
/// The value of --imgsz.
void parseSize(std::string_view text, int64_t& height, int64_t& width);

/// One line on standard output. Throws if that cannot be written. Names and paths may hold
/// anything, so control characters are escaped, line breaks too.
void printLine(const std::string& line);
/// The same without escaping, for text that holds nothing from outside.
void printVerbatim(const std::string& text);
/// On standard error. Only a line break before an indented line is kept.
void printError(std::string_view text);
void printJson(const Json& json);
/// The JSON or the text, as the user has asked. Returns kDone.
int printReport(const Common& common, const Json& json, const std::function<void()>& printText);
void printWarnings(std::span<const std::string> warnings);
/// On standard error. `noun` is what was found. Returns the exit status.
int printSummary(const RunSummary& summary, const char* noun, const DrawOptions& draw);
/// An indented line of a report.
void printField(std::string_view label, std::string_view text);
void printTensors(std::string_view label, std::span<const TensorInfo> tensors);
void printFindings(std::span<const Finding> findings);
/// The first, and the number of the rest.
void printRewritten(std::span<const std::string> phrases);
void printHalf(const Fp16Report& report);
void printInt8(const Int8Report& report);
void printAccuracy(const AccuracyReport& report);
void addAccuracyOptions(CLI::App& command, AccuracyOptions& options);
/// The outputs that agree but for near-ties, or that differ.
void printVerdicts(std::span<const OutputVerdict> outputs);
/// `more` goes on the line that says what was verified.
void printVerification(const Verification& check, std::string_view more = {});

/// Like "3 nodes"; `plural` is needed where an "s" does not make it.
std::string counted(int64_t count, std::string_view noun, std::string_view plural = {});
/// Like "street.mp4, frame 7".
std::string describeFrame(const std::filesystem::path& file, std::optional<int64_t> frame);
/// Like "yolov8, segment, 80 classes".
std::string describeHead(const std::string& head, Task task, int64_t classes);

}  // namespace graft::cli
