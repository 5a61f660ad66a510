#include "image/folders.h"

#include <algorithm>
#include <array>

#include "support/error.h"
#include "support/files.h"

namespace graft::image {
namespace fs = std::filesystem;

std::vector<std::string> picturesBelow(const fs::path& folder, const fs::path& except) {
  constexpr std::array kExtensions = {".png", ".jpg", ".jpeg", ".jpe",  ".jfif", ".webp", ".bmp",
                                      ".gif", ".tif", ".tiff", ".heic", ".heif", ".avif"};
  std::vector<std::string> names;
  std::error_code code;
  std::error_code ignored;
  for (fs::recursive_directory_iterator at(folder, code), end; !code && at != end;
       at.increment(code)) {
    const bool hidden = at->path().filename().string().starts_with('.');
    if (at->is_directory(ignored)) {
      if (hidden || fs::equivalent(at->path(), except, ignored)) at.disable_recursion_pending();
    } else if (!hidden && std::ranges::count(kExtensions, extensionOf(at->path())) > 0) {
      names.push_back(at->path().lexically_relative(folder).string());
    }
  }
  if (code) throw badInput("cannot list all of {}: {}", folder.string(), code.message());
  if (names.empty()) throw badInput("there is no JPEG or PNG file in {}", folder.string());
  std::ranges::sort(names);
  return names;
}

}  // namespace graft::image
