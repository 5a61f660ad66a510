#include "image/folders.h"

#include <algorithm>
#include <array>
#include <map>

#include "support/error.h"
#include "support/files.h"
#include "support/paths.h"

namespace graft::image {
namespace fs = std::filesystem;
namespace {

constexpr std::array kPictures = {".png", ".jpg", ".jpeg", ".jpe",  ".jfif", ".webp", ".bmp",
                                  ".gif", ".tif", ".tiff", ".heic", ".heif", ".avif"};
// What data sets keep beside their pictures. Any other file might be a picture.
constexpr std::array kSidecars = {".txt", ".json", ".jsonl", ".xml",   ".yaml", ".yml", ".csv",
                                  ".tsv", ".md",   ".names", ".cache", ".ini",  ".db",  ".xmp"};

// Like "3 files (1 .dng, 2 .ppm)".
std::string describeCounts(const std::map<std::string, size_t>& byExtension) {
  constexpr size_t kNamed = 8;
  size_t total = 0;
  std::vector<std::string> parts;
  for (const auto& [extension, count] : byExtension) {
    total += count;
    if (parts.size() == kNamed) parts.emplace_back("and others");
    if (parts.size() > kNamed) continue;
    parts.push_back(
        fmt::format("{} {}", count, extension.empty() ? "without an extension" : extension));
  }
  return fmt::format("{} file{} ({})", total, total == 1 ? "" : "s", fmt::join(parts, ", "));
}

}  // namespace

bool isPictureName(const fs::path& file) {
  return std::ranges::count(kPictures, extensionOf(file)) > 0;
}

std::vector<std::string> picturesBelow(const fs::path& folder, const fs::path& except,
                                       Warnings* warnings) {
  std::vector<std::string> names;
  std::map<std::string, size_t> skipped;
  std::error_code code;
  std::error_code ignored;
  for (fs::recursive_directory_iterator at(folder, code), end; !code && at != end;
       at.increment(code)) {
    const bool hidden = at->path().filename().string().starts_with('.');
    if (at->is_directory(ignored)) {
      if (hidden || isLink(at->path()) || fs::equivalent(at->path(), except, ignored)) {
        at.disable_recursion_pending();
      }
    } else if (!hidden) {
      const std::string extension = extensionOf(at->path());
      if (isPictureName(at->path())) {
        names.push_back(at->path().lexically_relative(folder).string());
      } else if (std::ranges::count(kSidecars, extension) == 0) {
        ++skipped[extension];
      }
    }
  }
  if (code) throw badInput("cannot list all of {}: {}", folder.string(), code.message());
  if (names.empty()) {
    throw badInput("there is no picture in {}{}", folder.string(),
                   skipped.empty() ? "" : ", only " + describeCounts(skipped));
  }
  if (warnings != nullptr && !skipped.empty()) {
    warnings->push_back(fmt::format("skipped {} in {}: only pictures are read there",
                                    describeCounts(skipped), folder.string()));
  }
  std::ranges::sort(names);
  return names;
}

void warnOfSkippedFiles(std::span<const fs::path> paths, Warnings& warnings) {
  for (const fs::path& path : paths) {
    if (std::error_code code; fs::is_directory(path, code)) picturesBelow(path, {}, &warnings);
  }
}

}  // namespace graft::image
