#include "runtime/library.h"

#include <onnxruntime_c_api.h>

#include <array>
#include <cstdlib>
#include <map>
#include <mutex>

#include "runtime/messages.h"
#include "runtime/sdk.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::runtime {
namespace fs = std::filesystem;
namespace {

constexpr uint32_t kApiVersion = 17;

// ORT's messages hold the path and signature of the C++ function that failed. Users need neither.
std::string withoutSourceLocation(std::string message) {
  for (const char* suffix : {".cc:", ".h:"}) {
    const size_t at = message.find(suffix);
    if (at == std::string::npos) continue;
    const size_t begin = message.rfind(' ', at) + 1;  // npos + 1 is 0
    size_t end = message.find('(', at);
    if (end == std::string::npos) continue;
    int depth = 0;
    do {
      depth += static_cast<int>(message[end] == '(') - static_cast<int>(message[end] == ')');
    } while (++end < message.size() && depth > 0);
    if (depth == 0 && end + 1 < message.size()) message.erase(begin, end + 1 - begin);
  }
  message.erase(message.find_last_not_of(" \n") + 1);
  return message;
}

// Of a library that does not load, ORT returns only that, and logs the cause. This is no string,
// since MinGW frees a thread's variables before it runs their destructors.
thread_local std::array<char, 2048> loggedCause{};

void ORT_API_CALL noteCause(void* /*parameter*/, OrtLoggingLevel /*level*/,
                            const char* /*category*/, const char* /*id*/, const char* place,
                            const char* message) {
  const std::string_view text = message;
  // An engine's own errors are those that it has got over, and nothing else reports them.
  if (std::string_view(place).starts_with("graft_engine")) {
    std::fprintf(stderr, "warning: %s\n", printable(withoutSourceLocation(message)).c_str());
  }
  for (const char* start : {"Failed to load library", "LoadLibrary failed", "Error loading"}) {
    if (const size_t at = text.find(start); at != std::string::npos) {
      loggedCause.at(text.copy(loggedCause.data(), loggedCause.size() - 1, at)) = '\0';
    }
  }
}

// From 1.29, ORT starts an uploader and reports the process before DisableTelemetryEvents can be
// called. Only this variable prevents that.
void disableTelemetry() {
  constexpr const char* kVariable = "ORT_DISABLE_TELEMETRY";
  if (environmentValue(kVariable) == "1") return;  // a write could race with the host's threads
#ifdef _WIN32
  _putenv_s(kVariable, "1");
#else
  setenv(kVariable, "1", /*replace=*/1);
#endif
}

Library open(const fs::path& file) {
  if ((extensionOf(file) == ".dll") != kOnWindows) {
    throw badInput("{} is for another operating system", file.string())
        .hint("`graft doctor --ort PATH` can check it from here");
  }
  disableTelemetry();
  const SharedLibrary loaded(file);
  if (!loaded) {
    throw badInput("ONNX Runtime cannot be loaded: {}", loaded.error())
        .hint("name another with --ort PATH or ONNXRUNTIME_DIR; `graft doctor` says what it needs");
  }
  auto* entry = loaded.find<decltype(OrtGetApiBase)>("OrtGetApiBase");
  if (entry == nullptr) {
    throw badInput("{} is not ONNX Runtime: it lacks OrtGetApiBase", file.string());
  }

  Library library{loaded, entry()->GetApi(kApiVersion), nullptr, entry()->GetVersionString()};
  if (library.api == nullptr) {
    throw badInput("{} is too old", file.string()).found(library.version).expected("1.17 or later");
  }
  if (OrtStatus* status = library.api->CreateEnvWithCustomLogger(
          noteCause, nullptr, ORT_LOGGING_LEVEL_ERROR, "graft", &library.environment)) {
    const std::string cause = library.api->GetErrorMessage(status);
    library.api->ReleaseStatus(status);
    throw badInput("ONNX Runtime {} does not start: {}", library.version, cause);
  }
  library.api->ReleaseStatus(library.api->DisableTelemetryEvents(library.environment));
  return library;
}

}  // namespace

const Library& loadLibrary(const fs::path& where) {
  static std::mutex mutex;
  static auto& loaded = *new std::map<fs::path, Library>;  // outlives sessions in static objects
  const fs::path file = findOrt(where);
  const std::scoped_lock lock(mutex);
  const auto found = loaded.find(file);
  return found != loaded.end() ? found->second : loaded.emplace(file, open(file)).first->second;
}

void check(const Library& library, OrtStatus* status) {
  if (status == nullptr) return;
  std::string message = withoutSourceLocation(library.api->GetErrorMessage(status));
  library.api->ReleaseStatus(status);
  const std::string cause = withoutSourceLocation(loggedCause.data());
  loggedCause[0] = '\0';
  if (message.find(cause) == std::string::npos) message += ": " + cause;
  Error error = badInput("ONNX Runtime {} says: {}", library.version, message);
  const auto known = messagesIn(message);
  if (known.empty()) throw std::move(error);
  throw std::move(error).hint(fmt::format("{}; {}", known[0]->cause, known[0]->fix));
}

}  // namespace graft::runtime
