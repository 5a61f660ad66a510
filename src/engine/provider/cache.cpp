#include "engine/provider/cache.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <random>
#include <vector>

#include "engine/ort.h"
#include "engine/paths.h"
#include "engine/provider/digest.h"
#include "support/engine_format.h"

namespace graft::engine {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCopyPrefix = "copy-";

void makeFolder(const fs::path& folder) {
  std::error_code code;
  fs::create_directories(folder, code);
  if (!code) return;
  fail("the cache folder ", toUtf8(folder), " cannot be made (", code.message(), "); set ",
       engine_format::kCacheEntry, " or GRAFT_ENGINE_CACHE to another folder, or to none");
}

// The user may delete the cache at any time, so a missing file or folder is an empty one.
std::vector<fs::path> filesIn(const fs::path& folder) {
  std::error_code code;
  return {fs::directory_iterator(folder, code), fs::directory_iterator()};
}

std::string contentsOf(const fs::path& file) {
  std::error_code code;
  const uintmax_t size = fs::file_size(file, code);
  std::string bytes(code ? 0 : size, '\0');
  std::ifstream stream(file, std::ios::binary);
  return stream.read(bytes.data(), std::ssize(bytes)) ? std::move(bytes) : "";
}

bool store(const fs::path& file, std::string_view bytes, fs::file_time_type time) {
  std::ofstream stream(file, std::ios::binary);
  stream.write(bytes.data(), std::ssize(bytes));
  stream.close();
  std::error_code code;
  fs::last_write_time(file, time, code);
  return !stream.fail() && !code;
}

// For each file its name, its size and its bytes, the first two on lines; then the digest of all.
bool unpack(const fs::path& archive, const fs::path& folder, fs::file_time_type time) {
  const std::string bytes = contentsOf(archive);
  if (bytes.size() <= Digest::kDigits) return false;
  std::string_view rest(bytes.data(), bytes.size() - Digest::kDigits);
  if (!bytes.ends_with(Digest().add(rest).text())) return false;
  const auto take = [&](size_t count, size_t skipped) {
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(std::min(rest.size(), taken.size() + skipped));
    return taken;
  };
  while (!rest.empty()) {
    const fs::path file = folder / pathFromUtf8(take(rest.find('\n'), 1)).filename();
    const std::string_view digits = take(rest.find('\n'), 1);
    size_t size = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), size);
    if (std::error_code code; !store(file, take(size, 0), time)) fs::remove(file, code);
  }
  return true;
}

bool packIfChanged(const fs::path& folder, const fs::path& archive, fs::file_time_type time) {
  std::error_code code;
  const std::vector<fs::path> files = filesIn(folder);
  const auto isNew = [&](const fs::path& file) { return fs::last_write_time(file, code) > time; };
  if (std::ranges::none_of(files, isNew)) return true;
  std::string bytes;
  for (const fs::path& file : files) {
    const std::string contents = contentsOf(file);
    if (contents.empty()) return false;  // ORT does not notice a full disk
    bytes += toUtf8(file.filename()) + '\n' + std::to_string(contents.size()) + '\n';
    bytes += contents;
    fs::last_write_time(file, time, code);
  }
  bytes += Digest().add(bytes).text();
  const fs::path packed = fs::path(folder) += ".packed";
  if (!store(packed, bytes, fs::file_time_type::clock::now())) return false;
  fs::rename(packed, archive, code);
  return !code;
}

}  // namespace

fs::path makeCacheEntry(const std::string& root, const std::string& key) {
  fs::path entry = absolutePath(pathFromUtf8(root)) / "tensorrt" / key;
  makeFolder(entry);
  return entry;
}

CacheCopy::CacheCopy(const fs::path& entry)
    : entry_(entry),
      shared_(std::chrono::floor<std::chrono::hours>(fs::file_time_type::clock::now()) -
              std::chrono::hours(1)) {
  makeFolder(entry);
  loading_.emplace(entry / "lock", /*wait=*/true);
  for (const fs::path& other : filesIn(entry)) {
    const bool abandoned = toUtf8(other.filename()).starts_with(kCopyPrefix) &&
                           FileLock(other / "lock", /*wait=*/false);
    if (std::error_code code; abandoned) fs::remove_all(other, code);
  }
  // ORT keeps the path after the folder is gone, so no later copy may get this name.
  std::random_device random;
  folder_ =
      entry / (std::string(kCopyPrefix) + std::to_string(random()) + std::to_string(random()));
  makeFolder(engines());
  makeFolder(timings());
  inUse_.emplace(folder_ / "lock", /*wait=*/false);
}

CacheCopy::~CacheCopy() {
  inUse_.reset();
  std::error_code code;
  fs::remove_all(folder_, code);
}

bool CacheCopy::restore() const {
  const bool timed = unpack(entry_.parent_path() / "timings", timings(), shared_);
  return unpack(entry_ / "engines", engines(), shared_) || timed;
}

bool CacheCopy::publish() {
  const bool written = packIfChanged(engines(), entry_ / "engines", shared_) &&
                       packIfChanged(timings(), entry_.parent_path() / "timings", shared_);
  loading_.reset();
  return written;
}

}  // namespace graft::engine
