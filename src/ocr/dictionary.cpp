#include "ocr/dictionary.h"

#include <ranges>

#include "load/preprocess/picture_config.h"
#include "support/files.h"

namespace graft::ocr {
namespace {

// Nothing is trimmed, since a space is a character.
detect::Names entriesIn(std::string_view text) {
  const char separator = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  detect::Names entries;
  for (const auto part : std::views::split(text, separator)) {
    std::string& entry = entries.emplace_back(part.begin(), part.end());
    if (entry.ends_with('\r')) entry.pop_back();
  }
  while (!entries.empty() && entries.back().empty()) entries.pop_back();
  return entries;
}

// A list that lacks a line would shift every later character, so the count alone must not decide
// whether the blank and the space are in it.
std::optional<detect::Names> completed(detect::Names entries, int64_t classes) {
  if (entries.empty()) return std::nullopt;
  if (entries[0] == "blank") {
    entries[0].clear();
  } else {
    entries.insert(entries.begin(), "");
    if (std::ssize(entries) < classes || entries.back() != " ") entries.emplace_back(" ");
  }
  return std::ssize(entries) == classes ? std::optional(std::move(entries)) : std::nullopt;
}

detect::Names fitted(const detect::Names& entries, int64_t classes, const std::string& source) {
  detect::Names filled = entries;
  std::erase(filled, "");
  // PaddleOCR gives an empty line a class of its own.
  for (const detect::Names& reading : {filled, entries}) {
    if (auto characters = completed(reading, classes)) return *std::move(characters);
  }
  throw badInput("{} is not this recogniser's dictionary", source)
      .found(fmt::format("{} characters", filled.size()))
      .expected(
          fmt::format("{}, for its {} classes less the blank and the space", classes - 2, classes))
      .hint(
          "give --dict the file that it was trained with; if it was trained without a space, put "
          "a line with the word blank above the characters");
}

}  // namespace

detect::Names charactersOf(const graph::Model& model, const std::filesystem::path& file,
                           int64_t classes) {
  constexpr uint64_t kLargestDictionary = 16 << 20;
  if (extensionOf(file) == ".yml" || extensionOf(file) == ".yaml") {
    Warnings ignored;
    return fitted(load::readPictureConfig(file, {kDynamic, kDynamic}, ignored).names, classes,
                  file.string());
  }
  if (!file.empty()) {
    return fitted(entriesIn(readText(file, kLargestDictionary)), classes, file.string());
  }
  if (const auto text = model.metadata("character")) {
    return fitted(entriesIn(*text), classes, "its metadata entry 'character'");
  }
  if (const auto names = model.metadata(detect::kNamesKey)) {
    return fitted(detect::parseNames(*names), classes, "its list of names");
  }
  throw badInput("the recogniser has no dictionary")
      .expected(fmt::format("a file of {} characters, one on each line", classes - 2))
      .hint("give it with --dict; PaddleOCR keeps its own in ppocr/utils/");
}

}  // namespace graft::ocr
