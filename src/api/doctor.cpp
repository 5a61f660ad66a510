#include "graft/doctor.h"

#include <algorithm>
#include <array>

#include "doctor/examination.h"
#include "runtime/messages.h"
#include "support/error.h"

namespace graft {

std::string_view nameOf(NeededLibrary::State state) {
  constexpr std::array<std::string_view, 5> kStates = {"found", "off-path", "other-version",
                                                       "missing", "not-checked"};
  return kStates.at(static_cast<size_t>(state));
}

bool DoctorReport::ok() const {
  return std::ranges::count(findings, Finding::Severity::kError, &Finding::severity) == 0;
}

DoctorReport diagnose(const DoctorOptions& options) { return doctor::examine(options); }

std::vector<Finding> explain(std::string_view log) {
  std::vector<Finding> findings;
  for (const runtime::KnownMessage* message : runtime::messagesIn(log)) {
    findings.push_back({message->id, Finding::Severity::kError,
                        fmt::format("{}; {}", message->cause, message->fix), ""});
  }
  return findings;
}

}  // namespace graft
