// Tells the format of a data set from its files.
#include <algorithm>

#include "eval/data/readers.h"
#include "image/folders.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::eval {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> filesOfKind(const fs::path& folder, std::vector<std::string> extensions) {
  std::vector<fs::path> files = entriesOf(folder);
  std::erase_if(files, [&](const fs::path& file) {
    return std::ranges::count(extensions, extensionOf(file)) == 0;
  });
  return files;
}

std::optional<fs::path> theOnly(const std::vector<fs::path>& files, const fs::path& folder) {
  if (files.size() <= 1) return files.empty() ? std::nullopt : std::optional(files[0]);
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const fs::path& file : files) names.push_back(file.filename().string());
  throw badInput("{} holds several sets of labels: {}", folder.string(), fmt::join(names, ", "))
      .hint("give one of these files to --data");
}

bool mentions(const fs::path& file, std::string_view word) {
  return readText(file, uint64_t{1} << 31).find(word) != std::string::npos;
}

std::optional<fs::path> dataYamlIn(const fs::path& folder) {
  if (auto usual = entryNamed(folder, {"data.yaml", "data.yml"})) return usual;
  std::vector<fs::path> files = filesOfKind(folder, {".yaml", ".yml"});
  std::erase_if(files, [](const fs::path& file) { return !mentions(file, "names:"); });
  return theOnly(files, folder);
}

std::optional<fs::path> cocoFileIn(const fs::path& folder, const DataOptions& options) {
  std::vector<fs::path> files = filesOfKind(folder, {".json"});
  const auto named = [](std::string word) {
    return [word = std::move(word)](const fs::path& file) {
      return lowerCase(file.filename().string()).find(word) != std::string::npos;
    };
  };
  for (const auto& wanted :
       {named(splitNames(options)[0]), named(options.keypoints > 0 ? "keypoints" : "instances")}) {
    if (std::ranges::any_of(files, wanted)) std::erase_if(files, std::not_fn(wanted));
  }
  std::erase_if(files, [](const fs::path& file) { return !mentions(file, "\"annotations\""); });
  if (files.size() == 1 && !options.split.empty() && !named(options.split)(files[0])) {
    throw badInput("--split is '{}', and the only labels are {}", options.split, files[0].string());
  }
  return theOnly(files, folder);
}

// Nothing if the folder has neither labels nor pictures of its own.
std::optional<Dataset> readLabelledFolder(const fs::path& folder, const DataOptions& options) {
  if (const auto file = dataYamlIn(folder)) return readDataYaml(*file, options);
  for (const fs::path& place : {folder, entryNamed(folder, {"annotations"}).value_or(folder)}) {
    if (const auto file = cocoFileIn(place, options)) return readCoco(*file, options);
    if (!filesOfKind(place, {".xml"}).empty()) return readVoc(place, options);
  }
  if (const auto pictures = entryNamed(folder, {"images"})) {
    const auto split = entryNamed(*pictures, splitNames(options));
    if (split || options.split.empty()) return readYoloFolder(split.value_or(*pictures), options);
  }
  if (options.split.empty() && std::ranges::any_of(entriesOf(folder), image::isPictureName)) {
    return readYoloFolder(folder, options);
  }
  return std::nullopt;
}

Dataset readFolder(const fs::path& folder, DataOptions options) {
  if (auto dataset = readLabelledFolder(folder, options)) return *std::move(dataset);
  std::optional<fs::path> split = entryNamed(folder, splitNames(options));
  if (!split && options.split.empty() && entryNamed(folder, {"train"})) {
    split = entryNamed(folder, {"test"});
  }
  if (!split && !options.split.empty()) {
    throw badInput("--split is '{}', and {} has no such folder", options.split, folder.string());
  }
  if (!split) return readClassFolders(folder);
  options.split.clear();
  auto dataset = readLabelledFolder(*split, options);
  return dataset ? *std::move(dataset) : readClassFolders(*split);
}

}  // namespace

Dataset readDataset(const fs::path& path, const DataOptions& options) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) return readFolder(path, options);
  sizeOfFile(path);
  const std::string extension = extensionOf(path);
  if (extension == ".yaml" || extension == ".yml") return readDataYaml(path, options);
  if (extension == ".json" && options.split.empty()) return readCoco(path, options);
  if (extension == ".json") {
    throw badInput("--split does not apply to a COCO file, which is one split");
  }
  throw badInput("{} is no data set that Graft reads", path.string())
      .expected(
          "a data.yaml, a COCO .json file, or a folder with those, with VOC's XML files or with a "
          "folder for each class");
}

}  // namespace graft::eval
