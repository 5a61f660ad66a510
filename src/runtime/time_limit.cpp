#include "runtime/time_limit.h"

#include <onnxruntime_c_api.h>

#include <chrono>

#include "runtime/library.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::runtime {
namespace {

constexpr const char* kVariable = "GRAFT_TRIAL_SECONDS";

double secondsFor(uint64_t bytes) {
  constexpr double kMinSeconds = 20;
  constexpr double kMaxSeconds = 600;
  constexpr int64_t kOneWeek = int64_t{7} * 24 * 3600;
  const std::string text = environmentValue(kVariable);
  if (text.empty()) return std::min(kMinSeconds + static_cast<double>(bytes >> 20), kMaxSeconds);
  int64_t seconds = 0;
  if (!parseInteger(text, seconds) || seconds < 1 || seconds > kOneWeek) {
    throw TimeLimitExceeded(
        badInput("{} is '{}'", kVariable, text).expected(fmt::format("1 to {}", kOneWeek)));
  }
  return static_cast<double>(seconds);
}

}  // namespace

TimeLimit::TimeLimit(const Library& library, uint64_t bytes) : seconds_(secondsFor(bytes)) {
  OrtRunOptions* raw = nullptr;
  runtime::check(library, library.api->CreateRunOptions(&raw));
  options_.reset(raw, library.api->ReleaseRunOptions);
  watch_ = std::jthread([this, &api = *library.api](const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    never_.wait_for(lock, stop, std::chrono::duration<double>(seconds_), [] { return false; });
    exceeded_ = !stop.stop_requested();
    if (exceeded_) api.ReleaseStatus(api.RunOptionsSetTerminate(options_.get()));
  });
}

void TimeLimit::check() {
  const std::scoped_lock lock(mutex_);
  if (!exceeded_) return;
  throw TimeLimitExceeded(
      badInput("the model has a Loop, and one run did not end within the limit of {} seconds",
               seconds_)
          .hint(fmt::format("if its inputs decide when the Loop ends, give some with --sample; if "
                            "it only needs longer, set {}",
                            kVariable)));
}

}  // namespace graft::runtime
