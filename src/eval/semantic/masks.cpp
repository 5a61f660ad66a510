#include "eval/semantic/masks.h"

#include "eval/data/readers.h"
#include "image/folders.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::eval {
namespace {

// Names may hold spaces, so a row parts after the first picture's extension.
std::vector<MaskedPicture> readMaskList(const std::filesystem::path& file) {
  const std::string text = readText(file, kLargestLabelFile);
  std::vector<MaskedPicture> pairs;
  for (size_t line = 0; const std::string_view row : linesOf(text)) {
    ++line;
    if (row.empty()) continue;
    size_t end = row.find_first_of(" \t,;");
    while (end != std::string_view::npos && !image::isPictureName(row.substr(0, end))) {
      end = row.find_first_of(" \t,;", end + 1);
    }
    if (end == std::string_view::npos && line == 1) continue;  // a title
    if (end == std::string_view::npos) {
      throw badInput("{}, line {}: expected a picture and its mask", file.string(), line);
    }
    const auto beside = [&](std::string_view name) {
      return parentOf(file) / portablePath(std::string(trim(name)));
    };
    pairs.push_back({beside(row.substr(0, end)), beside(row.substr(end + 1))});
  }
  return pairs;
}

// Pascal VOC lists the names of each split.
std::optional<std::set<std::string>> listedStems(const std::filesystem::path& root,
                                                 const DataOptions& options) {
  const auto list = entryNamed(root / "ImageSets/Segmentation", {splitNames(options)[0] + ".txt"});
  if (!list) return std::nullopt;
  const std::string text = readText(*list, kLargestLabelFile);
  std::set<std::string> stems;
  for (const std::string_view row : linesOf(text)) stems.insert(lowerCase(row));
  return stems;
}

std::vector<MaskedPicture> pairMasks(const std::filesystem::path& pictures,
                                     const std::filesystem::path& masks,
                                     const std::optional<std::set<std::string>>& listed,
                                     Warnings& warnings) {
  const auto stemOf = [](std::filesystem::path name) {
    return lowerCase(name.replace_extension().string());
  };
  std::map<std::string, std::filesystem::path> byStem;
  for (const std::string& name : image::picturesBelow(pictures)) {
    if (listed && !listed->contains(stemOf(name))) continue;
    if (const auto [other, isNew] = byStem.emplace(stemOf(name), pictures / name); !isNew) {
      throw badInput("{} and {} would share one mask", other->second.string(), name);
    }
  }
  std::vector<MaskedPicture> pairs;
  for (const std::string& name : image::picturesBelow(masks)) {
    if (listed && !listed->contains(stemOf(name))) continue;
    auto entry = byStem.extract(stemOf(name));
    if (entry.empty()) {
      throw badInput("{} has no picture of its own in {}", (masks / name).string(),
                     pictures.string());
    }
    pairs.push_back({std::move(entry.mapped()), masks / name});
  }
  Flaws unlabelled;
  for (const auto& entry : byStem) unlabelled.add([&] { return entry.second.string(); });
  unlabelled.report("pictures without a mask, which are left out", warnings);
  return pairs;
}

}  // namespace

std::vector<MaskedPicture> findMasks(const std::filesystem::path& path, const DataOptions& options,
                                     Warnings& warnings) {
  if (extensionOf(path) == ".txt") return readMaskList(path);
  if (const auto list = entryNamed(
          path, {splitNames(options)[0] + ".txt", splitNames(options)[0] + "_list.txt"})) {
    return readMaskList(*list);
  }
  bool hasSplit = false;
  const auto inSplit = [&](const std::filesystem::path& folder) {
    const std::optional<std::filesystem::path> part = entryNamed(folder, splitNames(options));
    hasSplit = hasSplit || part.has_value();
    return part.value_or(folder);
  };
  const std::filesystem::path root = inSplit(path);
  const auto pictures = options.images.empty()
                            ? entryNamed(root, {"images", "JPEGImages", "img_dir", "imgs"})
                            : options.images;
  auto masks = entryNamed(root, {"masks", "SegmentationClass", "annotations", "ann_dir", "labels"});
  if (!masks && !options.images.empty()) masks = root;
  if (!pictures || !masks) {
    throw badInput("{} has no masks for semantic segmentation", path.string())
        .expected("folders images/ and masks/ with equal file names, or a list of both");
  }
  const auto listed = listedStems(root, options);
  std::vector<MaskedPicture> pairs =
      pairMasks(inSplit(*pictures), inSplit(*masks), listed, warnings);
  if (!options.split.empty() && !hasSplit && !listed) {
    throw badInput("--split is '{}', and {} has no such part", options.split, path.string());
  }
  return pairs;
}

}  // namespace graft::eval
