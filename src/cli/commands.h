// Each command adds its options to the parser and returns what to do once they are parsed.
#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

namespace graft::cli {

using Json = nlohmann::ordered_json;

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
Action addRun(CLI::App& command);

/// One line on standard output. Throws if that cannot be written.
void printLine(const std::string& line);
void printJson(const Json& json);
void printWarnings(std::span<const std::string> warnings);

}  // namespace graft::cli
