#include "engine/settings.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "engine/paths.h"
#include "support/engine_format.h"
#include "support/shared_library.h"

namespace graft::engine {
namespace {

std::string usualCache() {
  const std::string caches = environmentVariable(kOnWindows ? "LOCALAPPDATA" : "XDG_CACHE_HOME");
  if (!caches.empty()) return caches + "/graft";
  const std::string home = environmentVariable("HOME");
  return home.empty() ? "" : home + "/.cache/graft";
}

int numberOf(std::string_view version) {
  int major = 0;
  int minor = 0;
  const char* end = version.data() + version.size();
  if (const char* dot = std::from_chars(version.data(), end, major).ptr; dot != end) {
    std::from_chars(dot + 1, end, minor);
  }
  return 100 * major + minor;
}

}  // namespace

std::string configEntry(const OrtApi& api, const OrtSessionOptions* options, const char* key) {
  int present = 0;
  check(api, api.HasSessionConfigEntry(options, key, &present));
  if (present == 0) return "";
  size_t size = 0;
  check(api, api.GetSessionConfigEntry(options, key, nullptr, &size));
  std::string value(size, '\0');
  check(api, api.GetSessionConfigEntry(options, key, value.data(), &size));
  value.pop_back();  // ORT counts the terminator
  return value;
}

Settings Settings::of(const OrtApi& api, const OrtSessionOptions* options,
                      std::string_view version) {
  namespace format = engine_format;
  const auto chosen = [&](const char* key, const char* name) {
    const std::string entry = configEntry(api, options, key);
    return entry.empty() ? environmentVariable(name) : entry;
  };
  const auto oneOf = [&](const char* key, const char* name,
                         std::span<const std::string_view> choices) {
    std::string given = chosen(key, name);
    if (given.empty() || std::ranges::count(choices, given) > 0) return given;
    std::string list;
    for (const std::string_view& choice : choices) {
      list.append(list.empty() ? "" : (&choice == &choices.back() ? " or " : ", ")).append(choice);
    }
    fail(key, " is '", given, "'; expected ", list);
  };
  constexpr std::array<std::string_view, 2> kProviders = {"cpu", "target"};
  Settings settings{
      .onCpu = oneOf(format::kProviderEntry, "GRAFT_ENGINE_PROVIDER", kProviders) == "cpu",
      .cacheFolder = chosen(format::kCacheEntry, "GRAFT_ENGINE_CACHE"),
      .optimise = configEntry(api, options, format::kOptimiseEntry) != "0",
      .maySpin = configEntry(api, options, "session.intra_op.allow_spinning") != "0",
      .quantPrecision = configEntry(api, options, kQuantPrecisionEntry),
      .convolution = oneOf(format::kConvolutionEntry, "GRAFT_ENGINE_CONVOLUTION", kConvolutions),
      .bf16 = oneOf(format::kBf16Entry, "GRAFT_ENGINE_BF16", kBf16Modes),
      .int8 = oneOf(format::kInt8Entry, "GRAFT_ENGINE_INT8", kInt8Modes),
      .profile = chosen(format::kProfileEntry, "GRAFT_ENGINE_PROFILE"),
      .hostVersion = numberOf(version)};
  if (settings.cacheFolder.empty()) settings.cacheFolder = usualCache();
  if (settings.cacheFolder == "none") settings.cacheFolder.clear();
  if (const std::string threads = chosen(format::kThreadsEntry, "GRAFT_ENGINE_THREADS");
      !threads.empty()) {
    const char* end = threads.data() + threads.size();
    if (std::from_chars(threads.data(), end, settings.threads).ptr != end || settings.threads < 0) {
      fail(format::kThreadsEntry, " is '", threads, "'; expected a number");
    }
  }
  return settings;
}

}  // namespace graft::engine
