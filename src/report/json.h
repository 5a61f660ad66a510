// The API's reports as JSON, for the command line and for Python. docs/commands.md has the fields.
#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "graft/graft.h"

namespace graft::report {

using Json = nlohmann::ordered_json;

Json toJson(const Error& error);
Json toJson(std::span<const Finding> findings);
Json toJson(const ConvertReport& report, const std::filesystem::path& output,
            const ConvertOptions& options);
Json toJson(const CompileReport& report, const std::filesystem::path& output,
            const CompileOptions& options);
Json toJson(const InspectReport& report, const std::filesystem::path& model);
Json toJson(const VerifyReport& report);
Json toJson(const BenchReport& report);
Json toJson(const EvalReport& report);
Json toJson(const DoctorReport& report);
Json toJson(const FileResult& result, Task task);
Json toJson(const OcrResult& result);
Json toJson(const TritonReport& report);

/// All control characters are escaped. A byte that is not UTF-8, as in some file names, becomes
/// \udc80 to \udcff, which is how Python spells it in a path.
std::string toLine(const Json& json);

std::string_view severityName(Finding::Severity severity);
std::string_view verdictName(Agreement verdict);

}  // namespace graft::report
