// COCO's annotation files.
#include <algorithm>

#include "eval/data/coco_json.h"
#include "eval/data/readers.h"
#include "support/paths.h"

namespace graft::eval {
namespace {

namespace fs = std::filesystem;

Picture readCocoImage(simdjson::ondemand::object fields) {
  Picture picture;
  bool hasId = false;
  for (auto field : fields) {
    const std::string_view key = field.escaped_key();
    simdjson::ondemand::value value = field.value();
    if (value.type() == simdjson::ondemand::json_type::null) continue;
    if (key == "id") {
      picture.id = cocoIdOf(value);
      hasId = true;
    } else if (key == "file_name") {
      picture.file = portablePath(std::string(value.get_string().value())).string();
    } else if (key == "width" || key == "height") {
      (key == "width" ? picture.width : picture.height) =
          static_cast<int>(std::clamp<int64_t>(cocoIntegerOf(value), 0, INT32_MAX));
    }
  }
  if (!hasId) throw badInput("'id' is missing");
  if (picture.width == 0 || picture.height == 0) picture.width = picture.height = 0;
  return picture;
}

DataClass readCocoCategory(simdjson::ondemand::object fields) {
  std::optional<int64_t> id;
  std::string name;
  for (auto field : fields) {
    const std::string_view key = field.escaped_key();
    if (key == "id") id = cocoIntegerOf(field.value());
    if (key == "name") name = describe(cocoIdOf(field.value()));
  }
  if (!id) throw badInput("'id' is missing");
  return {name.empty() ? std::to_string(*id) : name, *id};
}

// Sorts by id, as pycocotools does: that order breaks ties between scores.
template <class Item, class Id>
void sortById(std::vector<Item>& items, Id Item::* id, const char* plural, const fs::path& file) {
  if (items.empty()) {
    throw badInput("{} lists no {}", file.string(), plural)
        .expected("COCO annotations, with 'images', 'categories' and 'annotations'");
  }
  std::ranges::stable_sort(items, {}, id);
  if (const auto twice = std::ranges::adjacent_find(items, {}, id); twice != items.end()) {
    throw badInput("{} gives two {} the id {}", file.string(), plural,
                   describe(CocoId{(*twice).*id}));
  }
}

struct PlacedEntry {
  CocoEntry entry;
  CocoFile::Place place;
};

// Read as left, top, width and height, two corners give a box that is too large.
class CornerCheck {
 public:
  void add(const Box& box, const Picture& picture, const CocoFile::Place& place) {
    couldBe_ = couldBe_ && picture.width > 0 && box[2] >= box[0] && box[3] >= box[1] &&
               box[2] <= picture.width + 1 && box[3] <= picture.height + 1;
    if (!first_ &&
        (box[0] + box[2] > 1.2 * picture.width || box[1] + box[3] > 1.2 * picture.height)) {
      first_ = place;
    }
  }

  void report(const CocoFile& file) const {
    if (!couldBe_ || !first_) return;
    throw badInput("{}: the box runs far out of its picture, and all boxes look like two corners",
                   file.describe(*first_))
        .expected("left, top, width and height");
  }

 private:
  bool couldBe_ = true;
  std::optional<CocoFile::Place> first_;
};

void addAnnotations(std::vector<PlacedEntry>& entries, const CocoFile& file, Dataset& dataset) {
  PixelBoxes boxes;
  CornerCheck corners;
  for (PlacedEntry& placed : entries) {
    CocoEntry& entry = placed.entry;
    const auto place = [&] { return file.describe(placed.place); };
    const CocoId& image = entry.image.value();
    const int64_t category = entry.category.value();
    const auto picture = std::ranges::lower_bound(dataset.pictures, image, {}, &Picture::id);
    if (picture == dataset.pictures.end() || picture->id != image) {
      throw badInput("{}: no image has the id {}", place(), describe(image));
    }
    const auto found = std::ranges::lower_bound(dataset.classes, category, {}, &DataClass::id);
    if (found == dataset.classes.end() || found->id != category) {
      throw badInput("{}: the category {} is out of range: 'categories' has no such id", place(),
                     category);
    }
    boxes.add(entry.object.box, *picture, place);
    corners.add(entry.object.box, *picture, placed.place);
    entry.object.classIndex = static_cast<int32_t>(found - dataset.classes.begin());
    picture->labels.push_back(std::move(entry.object));
  }
  boxes.report(dataset.warnings);
  corners.report(file);
}

// The likeliest first: COCO itself keeps val2017/ beside annotations/instances_val2017.json.
std::vector<fs::path> pictureFolders(const fs::path& file) {
  const fs::path folder = file.parent_path();
  const std::string stem = file.stem().string();
  const std::string split = stem.substr(stem.rfind('_') + 1);
  std::vector<fs::path> folders;
  for (const fs::path& below : {fs::path(split), "images" / fs::path(split), fs::path(),
                                fs::path("images"), fs::path("data"), fs::path("JPEGImages")}) {
    folders.insert(folders.end(), {folder / below, parentOf(folder) / below});
  }
  std::ranges::stable_partition(folders, [&](const fs::path& one) { return one == folder / ""; });
  return folders;
}

void findPictures(const fs::path& file, const DataOptions& options, Dataset& dataset) {
  const auto has = [](const fs::path& folder, const fs::path& name) {
    std::error_code ignored;
    return fs::is_regular_file(folder / name, ignored);
  };
  const std::vector folders =
      options.images.empty() ? pictureFolders(file) : std::vector{options.images};
  // Some tools write the path that a picture had on the labeller's machine.
  for (const bool whole : {true, false}) {
    const auto nameOf = [&](const Picture& picture) {
      return whole ? fs::path(picture.file) : fs::path(picture.file).filename();
    };
    const auto folder = std::ranges::find_if(
        folders, [&](const fs::path& one) { return has(one, nameOf(dataset.pictures[0])); });
    if (folder == folders.end()) continue;
    for (Picture& picture : dataset.pictures) {
      const fs::path name = nameOf(picture);
      if (options.needsPictures && !has(*folder, name)) {
        throw badInput("{} lists the picture '{}', and {} has no such file", file.string(),
                       picture.file, (*folder / ".").parent_path().string());
      }
      picture.file = normalPath(*folder / name).string();
    }
    return;
  }
  if (!options.needsPictures) return;
  throw badInput("{} lists the picture '{}', which is not {}", file.string(),
                 dataset.pictures[0].file,
                 options.images.empty() ? "near it" : "in " + options.images.string())
      .hint("--images names the folder of the pictures");
}

}  // namespace

Dataset readCoco(const fs::path& file, const DataOptions& options) {
  Dataset dataset{.format = "coco", .order = ClassOrder::kById, .files = {file.string()}};
  CocoFile json(file);
  std::vector<PlacedEntry> entries;
  json.reading([&] {
    using Fields = simdjson::ondemand::object;
    if (json.document().type() != simdjson::ondemand::json_type::object) {
      throw badInput("it is a list, not COCO annotations; results go where a model does");
    }
    for (auto field : json.document().get_object()) {
      const std::string_view key = field.escaped_key();
      if (key == "images") {
        json.forEach(field.value().get_array(), "image",
                     [&](Fields one) { dataset.pictures.push_back(readCocoImage(one)); });
      } else if (key == "categories") {
        json.forEach(field.value().get_array(), "category",
                     [&](Fields one) { dataset.classes.push_back(readCocoCategory(one)); });
      } else if (key == "annotations") {
        json.forEach(field.value().get_array(), "annotation",
                     [&](Fields one) { entries.push_back({readCocoEntry(one), json.place()}); });
      }
    }
  });
  sortById(dataset.pictures, &Picture::id, "images", file);
  sortById(dataset.classes, &DataClass::id, "categories", file);
  addAnnotations(entries, json, dataset);
  findPictures(file, options, dataset);
  return dataset;
}

}  // namespace graft::eval
