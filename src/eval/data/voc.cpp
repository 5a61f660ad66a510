// Pascal VOC: an XML file for each picture.
#include <algorithm>
#include <map>
#include <pugixml.hpp>
#include <set>

#include "eval/class_names.h"
#include "eval/data/readers.h"
#include "image/folders.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::eval {
namespace {

namespace fs = std::filesystem;

class VocFile {
 public:
  explicit VocFile(const fs::path& file) : file_(file), text_(readText(file, kLargestLabelFile)) {
    const pugi::xml_parse_result parsed =
        document_.load_buffer(text_.data(), text_.size(), pugi::parse_default, pugi::encoding_utf8);
    if (!parsed) {
      throw badInput("{}, line {}: {}", file.string(), lineAt(text_, parsed.offset),
                     parsed.description());
    }
    if (!root()) throw badInput("{} has no <annotation>, so it is no VOC file", file.string());
  }

  pugi::xml_node root() const { return document_.child("annotation"); }

  std::string placeOf(pugi::xml_node node) const {
    return fmt::format("{}, line {}", file_.string(), lineAt(text_, node.offset_debug()));
  }

  double number(pugi::xml_node parent, const char* name) const {
    std::string text(trim(parent.child_value(name)));
    std::ranges::replace(text, ',', '.');
    if (const std::optional<double> found = parseNumber(text)) return *found;
    const pugi::xml_node node = parent.child(name);
    throw badInput("{}: <{}> is {}", placeOf(node ? node : parent), name,
                   node ? "not a number" : "missing");
  }

 private:
  fs::path file_;
  std::string text_;
  pugi::xml_document document_;
};

class VocReader {
 public:
  explicit VocReader(Dataset& dataset) : dataset_(dataset) {}

  Picture read(const VocFile& file) {
    Picture picture;
    const pugi::xml_node size = file.root().child("size");
    if (size.child("width").text().as_int() > 0 && size.child("height").text().as_int() > 0) {
      picture.width = size.child("width").text().as_int();
      picture.height = size.child("height").text().as_int();
    }
    for (const pugi::xml_node node : file.root().children("object")) {
      const auto place = [&] { return file.placeOf(node); };
      const std::string name(trim(node.child_value("name")));
      const pugi::xml_node box = node.child("bndbox");
      if (name.empty() || !box) {
        throw badInput("{}: the object has no <name> or no <bndbox>", place());
      }
      const double left = file.number(box, "xmin");
      const double top = file.number(box, "ymin");
      const auto [entry, isNew] = indices_.try_emplace(lowerCase(name), names_.size());
      if (isNew) names_.push_back(name);
      const std::string difficult = lowerCase(trim(node.child_value("difficult")));
      picture.labels.push_back(
          {.classIndex = entry->second,
           .box = {left, top, file.number(box, "xmax") - left, file.number(box, "ymax") - top},
           .difficult = difficult == "1" || difficult == "true"});
      boxes_.add(picture.labels.back().box, picture, place);
    }
    return picture;
  }

  // The classes get the order of a list that has them all, or else the alphabet's.
  void finish(detect::Names listed) {
    boxes_.report(dataset_.warnings);
    std::vector<int32_t> places = matchNames(names_, listed);
    if (std::ranges::count(places, kUnpaired) > 0) {
      listed = names_;
      std::ranges::sort(listed);
      places = matchNames(names_, listed);
      dataset_.order = ClassOrder::kNone;
    }
    for (const std::string& name : listed) dataset_.classes.push_back({name});
    for (Picture& picture : dataset_.pictures) {
      for (Object& label : picture.labels) label.classIndex = places[label.classIndex];
    }
  }

 private:
  Dataset& dataset_;
  detect::Names names_;
  std::map<std::string, int32_t> indices_;
  PixelBoxes boxes_;
};

// The stems that ImageSets/Main lists for the split; nothing if all pictures count.
std::optional<std::set<std::string>> vocSplit(const fs::path& root, const DataOptions& options,
                                              Dataset& dataset) {
  std::vector<std::string> names = splitNames(options);
  if (options.split.empty()) names.emplace_back("test");
  for (std::string& name : names) name += ".txt";
  const fs::path sets = entryNamed(root, {"ImageSets"}).value_or(root / "ImageSets");
  const auto list = entryNamed(entryNamed(sets, {"Main"}).value_or(sets), names);
  if (!list && !options.split.empty()) {
    throw badInput("--split is '{}', and {} has no such list", options.split, sets.string());
  }
  if (!list) return std::nullopt;
  dataset.files.push_back(list->string());
  const std::string text = readText(*list, kLargestLabelFile);
  const std::vector<std::string_view> lines = linesOf(text);
  std::set<std::string> stems(lines.begin(), lines.end());
  stems.erase("");
  return stems;
}

}  // namespace

Dataset readVoc(const fs::path& folder, const DataOptions& options) {
  Dataset dataset{.format = "voc"};
  const std::vector<fs::path> entries = entriesOf(folder);
  const bool together = std::ranges::any_of(entries, image::isPictureName);
  const fs::path root = together || entryNamed(folder, {"images"}) ? folder : parentOf(folder);
  fs::path place = options.images;
  if (place.empty()) {
    place = together ? folder : entryNamed(root, {"JPEGImages", "images"}).value_or(root);
  }

  std::map<std::string, fs::path> pictures;  // those that no XML file has claimed, by their stem
  for (const fs::path& file : entriesOf(place)) {
    if (image::isPictureName(file)) pictures.emplace(file.stem().string(), file);
  }
  auto wanted = vocSplit(root, options, dataset);
  VocReader reader(dataset);
  for (const fs::path& xml : entries) {
    const std::string stem = xml.stem().string();
    if (extensionOf(xml) != ".xml" || (wanted && wanted->erase(stem) == 0)) continue;
    const VocFile file(xml);
    auto found = pictures.extract(stem);
    if (!found) {
      const std::string name(trim(file.root().child_value("filename")));
      found = pictures.extract(portablePath(name).stem().string());
    }
    if (!found) {
      throw badInput("{} has no picture for {}", place.string(), xml.string())
          .hint("--images names the folder of the pictures");
    }
    dataset.files.push_back(xml.string());
    dataset.pictures.emplace_back(reader.read(file)).file = found.mapped().string();
  }
  for (const auto& [stem, file] : pictures) {
    if (!wanted || wanted->erase(stem) > 0) dataset.pictures.push_back({file.string()});
  }
  if (wanted && !wanted->empty()) {
    throw badInput("{} lists '{}', and {} has no such picture", dataset.files[0], *wanted->begin(),
                   place.string());
  }
  std::ranges::sort(dataset.pictures, {}, &Picture::file);
  reader.finish(listedClasses(std::array{folder, root}, dataset));
  return dataset;
}

}  // namespace graft::eval
