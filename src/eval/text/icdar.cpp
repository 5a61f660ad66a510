// ICDAR's labels: a file for each picture, with a line of corners and text for each box.
#include <absl/strings/str_replace.h>

#include "eval/data/readers.h"
#include "eval/text/labels.h"
#include "image/folders.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::eval {
namespace {

std::string withoutQuotes(std::string_view field) {
  field = trim(field);
  if (field.size() < 2 || field.front() != '"' || field.back() != '"') return std::string(field);
  return absl::StrReplaceAll(std::string(field.substr(1, field.size() - 2)),
                             {{"\"\"", "\""}, {"\\\"", "\""}});
}

// Takes up to `limit` numbers off the front. The text that is left may hold separators itself.
std::vector<double> takeNumbers(std::string_view& row, size_t limit) {
  const size_t first = row.find_first_of(",;\t ");
  const size_t mark = row.find_first_not_of(' ', first);
  const bool isSpaced = mark == std::string_view::npos || !std::strchr(",;\t", row[mark]);
  const char separator = isSpaced ? ' ' : row[mark];
  std::vector<double> numbers;
  while (numbers.size() < limit && !row.empty()) {
    const size_t end = std::min(row.find(separator), row.size());
    const std::optional<double> number = parseNumber(withoutQuotes(row.substr(0, end)));
    if (!number) break;
    numbers.push_back(*number);
    row = trim(row.substr(std::min(end + 1, row.size())));
  }
  return numbers;
}

std::vector<TextLabel> readIcdarFile(const std::filesystem::path& file) {
  constexpr size_t kMaxTitles = 2;
  const std::string text = readText(file, kLargestLabelFile);
  std::vector<TextLabel> labels;
  size_t titles = 0;
  size_t count = 0;  // 8 numbers as in 2015, or 4 as in 2013: the first row tells
  for (size_t line = 0; std::string_view row : linesOf(text)) {
    const std::string place = fmt::format("{}, line {}", file.string(), ++line);
    if (row.find_first_not_of(",;\t \"") == std::string_view::npos) continue;
    if (std::string_view copy = row; count == 0) {
      const size_t found = takeNumbers(copy, 8).size();
      if (found < 2 && titles++ < kMaxTitles) continue;
      count = found == 4 || found == 5 ? 4 : 8;
    }
    const std::vector<double> n = takeNumbers(row, count);
    if (n.size() < count) {
      throw badInput("{}: the row has {} numbers before its text", place, n.size())
          .expected(count == 8 ? "x1,y1,x2,y2,x3,y3,x4,y4,text" : "left,top,right,bottom,text");
    }
    TextLabel& label = labels.emplace_back(TextLabel{.text = withoutQuotes(row), .place = place});
    label.ignored = label.text == "###";
    if (count == 4) label.polygon = {{n[0], n[1]}, {n[2], n[1]}, {n[2], n[3]}, {n[0], n[3]}};
    for (size_t i = 0; count == 8 && i < count; i += 2) label.polygon.push_back({n[i], n[i + 1]});
  }
  if (labels.empty() && titles > 0) {
    throw badInput("{} has no row of corners", file.string())
        .expected("x1,y1,x2,y2,x3,y3,x4,y4,text");
  }
  return labels;
}

// By the picture's name, in lower case.
using IcdarFiles = std::multimap<std::string, std::filesystem::path>;

void findIcdarFiles(const std::filesystem::path& folder, int depth, IcdarFiles& files) {
  for (const std::filesystem::path& entry : entriesOf(folder)) {
    if (std::error_code ignored; std::filesystem::is_directory(entry, ignored)) {
      if (depth > 0) findIcdarFiles(entry, depth - 1, files);
    } else if (extensionOf(entry) == ".txt" || extensionOf(entry) == ".csv") {
      const std::string name = lowerCase(entry.stem().string());
      files.emplace(name.starts_with("gt_") ? name.substr(3) : name, entry);
    }
  }
}

// Of several with its name, the one beside the picture is meant.
std::optional<std::filesystem::path> icdarFileOf(const std::filesystem::path& picture,
                                                 const IcdarFiles& files) {
  std::vector<std::filesystem::path> all;
  std::vector<std::filesystem::path> beside;
  for (auto [at, end] = files.equal_range(lowerCase(picture.stem().string())); at != end; ++at) {
    all.push_back(at->second);
    if (parentOf(at->second) == parentOf(picture)) beside.push_back(at->second);
  }
  if (all.empty()) return std::nullopt;
  if (all.size() == 1 || beside.size() == 1) return all.size() == 1 ? all[0] : beside[0];
  throw badInput("both {} and {} may be the labels of {}", all[0].string(), all[1].string(),
                 picture.string())
      .hint("give --data the folder of the labels, and --images that of the pictures");
}

}  // namespace

TextDataset readIcdar(const std::filesystem::path& folder, const std::filesystem::path& images) {
  constexpr int kMaxDepth = 8;
  TextDataset dataset{.format = "icdar"};
  IcdarFiles files;
  findIcdarFiles(folder, kMaxDepth, files);
  const std::filesystem::path& root = images.empty() ? folder : images;
  std::map<std::filesystem::path, std::filesystem::path> owners;
  Flaws unlabelled;
  for (const std::string& name : image::picturesBelow(root, {}, &dataset.warnings)) {
    TextPicture& picture = dataset.pictures.emplace_back(root / name);
    const std::optional<std::filesystem::path> file = icdarFileOf(picture.file, files);
    if (!file) {
      unlabelled.add([&] { return picture.file.string(); });
      continue;
    }
    if (const auto [owner, isNew] = owners.emplace(*file, picture.file); !isNew) {
      throw badInput("{} may be the labels of {} or of {}", file->string(), owner->second.string(),
                     picture.file.string());
    }
    picture.labels = readIcdarFile(*file);
  }
  Flaws orphans;
  for (const auto& entry : files) {
    if (!owners.contains(entry.second)) orphans.add([&] { return entry.second.string(); });
  }
  unlabelled.report("pictures without a label file, which count as having no text",
                    dataset.warnings);
  orphans.report("label files without a picture", dataset.warnings);
  return dataset;
}

}  // namespace graft::eval
