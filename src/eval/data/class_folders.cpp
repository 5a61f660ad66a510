// A folder for each class, as torchvision's ImageFolder reads them.
#include <algorithm>

#include "eval/class_names.h"
#include "eval/data/readers.h"
#include "image/folders.h"

namespace graft::eval {
namespace {

namespace fs = std::filesystem;

detect::Names foldersIn(const fs::path& folder) {
  detect::Names names;
  for (const fs::path& entry : entriesOf(folder)) {
    if (std::error_code ignored; fs::is_directory(entry, ignored)) {
      names.push_back(entry.filename().string());
    }
  }
  return names;
}

// The place of each folder in a list of all classes. Empty unless each has one of its own.
std::vector<int32_t> placesIn(const detect::Names& listed, const detect::Names& folders) {
  std::vector<int32_t> places = matchNames(folders, listed);
  if (std::ranges::count(places, kUnpaired) > 0) places.clear();
  return places;
}

}  // namespace

Dataset readClassFolders(const fs::path& folder) {
  const detect::Names folders = foldersIn(folder);
  if (folders.empty()) {
    throw badInput("{} holds no labelled pictures", folder.string())
        .expected("a data.yaml, COCO or VOC labels, or a folder of pictures for each class");
  }
  Dataset dataset{.format = "folders"};
  detect::Names names = listedClasses(std::array{folder, parentOf(folder)}, dataset);
  std::vector<int32_t> places = placesIn(names, folders);
  if (places.empty()) {
    if (!names.empty()) {
      dataset.warnings.push_back(fmt::format(
          "{} does not list every class folder, so it is ignored", dataset.files.back()));
    }
    // The training set may have classes that this one lacks, and it gave them their numbers.
    const auto training = entryNamed(parentOf(folder), {"train"});
    names = training ? foldersIn(*training) : folders;
    if (!std::ranges::includes(names, folders)) names = folders;
    for (const std::string& name : folders) {
      places.push_back(static_cast<int32_t>(std::ranges::lower_bound(names, name) - names.begin()));
    }
    dataset.order = ClassOrder::kAlphabetical;
  }
  for (const std::string& name : names) dataset.classes.push_back({name});

  for (size_t i = 0; i < folders.size(); ++i) {
    const fs::path pictures = folder / folders[i];
    if (entriesOf(pictures).empty()) continue;
    for (const std::string& name : image::picturesBelow(pictures, {}, &dataset.warnings)) {
      dataset.pictures.push_back({(pictures / name).string(), {{.classIndex = places[i]}}});
    }
  }
  return dataset;
}

}  // namespace graft::eval
