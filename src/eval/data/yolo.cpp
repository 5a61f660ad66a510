// Ultralytics' data.yaml, and the label file that goes with each picture.
#include <algorithm>
#include <map>
#include <set>

#include "eval/data/yolo_labels.h"
#include "image/folders.h"
#include "support/files.h"
#include "support/paths.h"
#include "support/text.h"
#include "support/yaml.h"

namespace graft::eval {
namespace {

namespace fs = std::filesystem;

// The folder with "labels" in the place of its last "images"; nothing if there is no such folder.
std::optional<fs::path> labelFolderFor(const fs::path& pictures) {
  fs::path below;
  for (fs::path at = normalPath(absolutePath(pictures / "x")).parent_path(); at.has_relative_path();
       at = at.parent_path()) {
    const std::string name = lowerCase(at.filename().string());
    if (name == "images" || name == "jpegimages") {
      const auto labels = entryNamed(at.parent_path(), {"labels"});
      if (!labels) return std::nullopt;
      const fs::path found = below.empty() ? *labels : *labels / below;
      return pictures.has_root_path() ? found : found.lexically_proximate(fs::current_path());
    }
    below = below.empty() ? at.filename() : at.filename() / below;
  }
  return std::nullopt;
}

// Finds a picture's label file in the labels folder, or else beside it.
class LabelFiles {
 public:
  std::optional<fs::path> find(const fs::path& picture) {
    const fs::path folder = picture.parent_path();
    const auto [entry, isNew] = byFolder_.try_emplace(folder);
    if (isNew) {
      const std::optional<fs::path> labels = labelFolderFor(folder);
      if (labels) index(*labels, entry->second);
      if (entry->second.empty()) index(folder, entry->second);
    }
    const auto found = entry->second.find(picture.stem().string());
    if (found == entry->second.end()) return std::nullopt;
    found->second.used = true;
    return found->second.path;
  }

  void reportUnused(Warnings& warnings) const {
    Flaws unused;
    for (const auto& [folder, files] : byFolder_) {
      for (const auto& [stem, file] : files) {
        if (file.used || stem == "classes" || stem == "labels") continue;
        unused.add([path = file.path] { return path; });
      }
    }
    unused.report("label files without a picture of the same name", warnings);
  }

 private:
  struct File {
    std::string path;
    bool used = false;
  };
  using ByStem = std::map<std::string, File>;

  static void index(const fs::path& folder, ByStem& files) {
    for (const fs::path& file : entriesOf(folder)) {
      if (extensionOf(file) == ".txt") files[file.stem().string()] = {file.string()};
    }
  }

  std::map<fs::path, ByStem> byFolder_;
};

struct YoloSource {
  /// Folders of pictures, or text files that list them.
  std::vector<fs::path> places;
  fs::path root;
  detect::Names names;
  int64_t classes = 0;
  int64_t keypoints = 0;
  int64_t numbersEach = 0;
};

void addListed(const fs::path& list, const fs::path& root, Dataset& dataset) {
  dataset.files.push_back(list.string());
  const std::string text = readText(list, kLargestLabelFile);
  size_t number = 0;
  for (const std::string_view line : linesOf(text)) {
    ++number;
    if (line.empty() || line.starts_with('#')) continue;
    const fs::path name = portablePath(std::string(line));
    const std::array choices = {list.parent_path() / name, root / name, name};
    const auto* found = std::ranges::find_if(choices, [](const fs::path& path) {
      std::error_code ignored;
      return fs::exists(path, ignored);
    });
    if (found == choices.end()) {
      throw badInput("{}, line {}: there is no picture {}", list.string(), number, line);
    }
    dataset.pictures.push_back({normalPath(*found).string()});
  }
}

Dataset readYolo(const YoloSource& source, Dataset dataset) {
  dataset.format = "yolo";
  dataset.fractions = true;
  bool wholeFolders = true;
  for (const fs::path& place : source.places) {
    if (std::error_code ignored; !fs::is_directory(place, ignored)) {
      addListed(place, source.root, dataset);
      wholeFolders = false;
      continue;
    }
    for (const std::string& name : image::picturesBelow(place, {}, &dataset.warnings)) {
      dataset.pictures.push_back({normalPath(place / name).string()});
    }
  }
  std::ranges::sort(dataset.pictures, {}, &Picture::file);
  dataset.pictures.erase(std::ranges::unique(dataset.pictures, {}, &Picture::file).begin(),
                         dataset.pictures.end());

  LabelFiles files;
  YoloLabels labels(source.classes, source.keypoints, source.numbersEach);
  int64_t classes = source.classes;
  const size_t before = dataset.files.size();
  for (Picture& picture : dataset.pictures) {
    const std::optional<fs::path> file = files.find(picture.file);
    if (!file) continue;
    dataset.files.push_back(file->string());
    picture.labels = labels.read(*file);
    for (const Object& label : picture.labels) {
      classes = std::max<int64_t>(classes, label.classIndex + 1);
    }
  }
  if (dataset.files.size() == before) {
    throw badInput("no picture in {} has a label file", source.places.at(0).string())
        .expected("labels/NAME.txt for images/NAME.jpg, or NAME.txt beside the picture");
  }
  labels.report(dataset.warnings);
  if (wholeFolders) files.reportUnused(dataset.warnings);
  for (int64_t i = 0; i < classes; ++i) {
    dataset.classes.push_back({source.names.empty() ? std::to_string(i) : source.names[i]});
  }
  return dataset;
}

// `path` often names the place where the data once was, so the file's own folder is tried too.
// Roboflow writes "../valid/images" for a folder beside the file.
fs::path resolvePlace(const std::string& text, const fs::path& file, const fs::path& stated) {
  const fs::path name = portablePath(text);
  const fs::path folder = file.parent_path();
  std::vector<fs::path> choices = {folder / stated / name};
  if (!stated.empty()) {
    choices.insert(choices.end(),
                   {stated / name, folder / name, folder / "datasets" / stated / name});
  }
  if (name.generic_string().starts_with("../")) choices.push_back(folder / name.string().substr(3));
  for (const fs::path& choice : choices) {
    if (std::error_code ignored; fs::exists(choice, ignored)) return choice;
  }
  throw badInput("{} names the pictures {}, and there is no {}", file.string(), text,
                 normalPath(choices[0]).string())
      .hint("set `path` in it to the data set's folder; Graft downloads nothing");
}

void readYamlClasses(const YAML::Node& root, const fs::path& file, YoloSource& source) {
  if (!yaml::at(root, {"names"}).IsNull()) source.names = detect::readNames(file.string(), 0);
  const YAML::Node count = yaml::at(root, {"nc"});
  source.classes = count.IsNull() ? std::ssize(source.names) : count.as<int64_t>();
  if (source.classes < 0 || source.classes > 1 << 20 ||
      (!source.names.empty() && source.classes != std::ssize(source.names))) {
    throw YAML::Exception(count.Mark(), fmt::format("nc is {}, and there are {} names",
                                                    source.classes, source.names.size()));
  }
  const YAML::Node shape = yaml::at(root, {"kpt_shape"});
  if (shape.IsNull()) return;
  const auto sizes = yaml::itemsOf<int>(shape);
  if (sizes.size() != 2 || sizes[0] < 1 || sizes[1] < 2 || sizes[1] > 3) {
    throw YAML::Exception(shape.Mark(), "kpt_shape is not a number of points, and 2 or 3");
  }
  source.keypoints = sizes[0];
  source.numbersEach = sizes[1];
}

}  // namespace

Dataset readDataYaml(const fs::path& file, const DataOptions& options) {
  YoloSource source{.keypoints = options.keypoints};
  Dataset dataset{.files = {file.string()}};
  try {
    const YAML::Node root = YAML::Load(readText(file, kLargestLabelFile));
    const YAML::Node path = yaml::at(root, {"path"});
    const fs::path stated = portablePath(path.IsNull() ? "" : path.as<std::string>());
    source.root = file.parent_path() / stated;
    for (const std::string& split : splitNames(options)) {
      if (!source.places.empty()) break;
      for (const auto& text : yaml::itemsOf<std::string>(yaml::at(root, {split.c_str()}))) {
        source.places.push_back(resolvePlace(text, file, stated));
      }
    }
    if (source.places.empty()) {
      throw badInput("{} has no entry '{}' with pictures", file.string(), splitNames(options)[0])
          .hint("--split chooses another, like test or train");
    }
    readYamlClasses(root, file, source);
    dataset.sigmas = yaml::itemsOf<double>(yaml::at(root, {"kpt_oks_sigmas"}));
  } catch (const YAML::Exception& error) {
    throw badInput("{}{}: {}", file.string(),
                   error.mark.is_null() ? "" : fmt::format(", line {}", error.mark.line + 1),
                   error.msg);
  }
  if (source.classes == 0) source.classes = options.classes;
  return readYolo(source, std::move(dataset));
}

Dataset readYoloFolder(const fs::path& pictures, const DataOptions& options) {
  Dataset dataset;
  YoloSource source{.places = {pictures}, .keypoints = options.keypoints};
  const fs::path labels = labelFolderFor(pictures).value_or(pictures);
  std::vector folders = {labels, parentOf(labels), pictures};
  if (lowerCase(absolutePath(labels).parent_path().filename().string()) == "labels") {
    folders.push_back(parentOf(parentOf(labels)));
  }
  source.names = listedClasses(folders, dataset);
  source.classes = source.names.empty() ? options.classes : std::ssize(source.names);
  return readYolo(source, std::move(dataset));
}

}  // namespace graft::eval
