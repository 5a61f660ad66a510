#include "eval/data/readers.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "support/paths.h"
#include "support/text.h"

namespace graft::eval {

namespace fs = std::filesystem;

std::vector<std::string> splitNames(const DataOptions& options) {
  if (options.split.empty() || options.split == "val") return {"val", "valid", "validation"};
  return {options.split};
}

std::vector<fs::path> entriesOf(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code code;
  const fs::path listed = folder.empty() ? "." : folder;
  if (!fs::is_directory(listed, code)) return {};
  for (fs::directory_iterator at(listed, code), end; !code && at != end; at.increment(code)) {
    const std::string name = at->path().filename().string();
    if (!name.starts_with('.') && name != "__MACOSX") entries.push_back(folder / name);
  }
  if (code) throw badInput("cannot list all of {}: {}", listed.string(), code.message());
  std::ranges::sort(entries, {}, [](const fs::path& path) -> const auto& { return path.native(); });
  return entries;
}

std::optional<fs::path> entryNamed(const fs::path& folder, const std::vector<std::string>& names) {
  std::optional<std::vector<fs::path>> entries;
  for (const std::string& name : names) {
    if (std::error_code ignored; fs::exists(folder / name, ignored)) return folder / name;
    if (!entries) entries = entriesOf(folder);
    for (const fs::path& entry : *entries) {
      if (lowerCase(entry.filename().string()) == lowerCase(name)) return entry;
    }
  }
  return std::nullopt;
}

fs::path parentOf(const fs::path& folder) { return normalPath(folder / ".."); }

fs::path portablePath(std::string text) {
  std::ranges::replace(text, '\\', '/');
  return text;
}

detect::Names listedClasses(std::span<const fs::path> folders, Dataset& dataset) {
  for (const fs::path& folder : folders) {
    const auto file = entryNamed(folder, {"classes.txt", "labels.txt", "classes.names", "obj.names",
                                          "label_list.txt", "synset_words.txt", "synsets.txt"});
    if (!file) continue;
    dataset.files.push_back(file->string());
    return detect::readNames(file->string(), 0);
  }
  return {};
}

std::vector<std::string_view> linesOf(std::string_view text) {
  return splitAt(text, text.find('\n') == std::string_view::npos ? '\r' : '\n');
}

size_t lineAt(std::string_view text, size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

std::optional<double> parseNumber(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const char* begin = text.data();
  const auto [end, fault] = std::from_chars(begin, begin + text.size(), number);
  if (fault != std::errc() || end != begin + text.size() || !std::isfinite(number)) {
    return std::nullopt;
  }
  return number;
}

void PixelBoxes::report(Warnings& warnings) const {
  if (count_ > 0 && fractions_) {
    throw badInput("{}: the box is in fractions of the picture, as all others are", first_)
        .expected("pixels");
  }
  empty_.report("boxes that are empty or outside their picture, which no model can find", warnings);
}

}  // namespace graft::eval
