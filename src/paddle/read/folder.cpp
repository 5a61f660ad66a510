#include "paddle/read/folder.h"

#include <algorithm>
#include <vector>

#include "support/error.h"
#include "support/files.h"

namespace graft::paddle {
namespace {

namespace fs = std::filesystem;

fs::path withExtension(fs::path path, const char* extension) {
  return path.replace_extension(extension);
}

bool isThere(const fs::path& path) {
  std::error_code code;
  return fs::exists(fs::symlink_status(path, code));
}

bool isFolder(const fs::path& path) {
  std::error_code code;
  return fs::is_directory(path, code);
}

// Empty unless the path is the common stem of a model's files.
fs::path graphOfStem(const fs::path& path) {
  if (isThere(path) || extensionOf(path) == ".onnx") return {};
  for (const char* extension : {".json", ".pdmodel"}) {
    if (fs::path graph = fs::path(path) += extension; isThere(graph)) return graph;
  }
  return {};
}

// Paddle 1 names its graph __model__, or as its user likes: PaddleOCR has "model" and "params".
bool isFirstFormat(const fs::path& file) {
  return file.filename() == "__model__" ||
         (file.filename() == "model" && !isFolder(file) && isThere(file.parent_path() / "params"));
}

bool isLegacy(const fs::path& file) {
  return extensionOf(file) == ".pdmodel" || isFirstFormat(file);
}

// For a file of Paddle's that is no graph.
void refuseOthers(const fs::path& path) {
  const std::string extension = extensionOf(path);
  if (extension == ".pdparams") {
    throw badInput("{} is a training checkpoint, which holds no graph", path.string())
        .hint("export the model for inference, for example with paddle.jit.save");
  }
  if (extension == ".gz" && extensionOf(path.stem()) == ".json") {
    throw badInput("{} is compressed with gzip", path.string()).hint("unpack it first");
  }
}

fs::path graphIn(const fs::path& folder) {
  std::error_code code;
  std::vector<fs::path> files;
  for (fs::directory_iterator entry(folder, code), end; !code && entry != end;
       entry.increment(code)) {
    if (!entry->path().filename().string().starts_with('.')) files.push_back(entry->path());
  }
  if (code) throw badInput("cannot read {}: {}", folder.string(), code.message());
  std::ranges::sort(files);

  // A download from a model hub has other JSON files beside the graph.
  const auto likelihood = [](const fs::path& file) {
    const bool hasWeights = isThere(withExtension(file, ".pdiparams"));
    if (isLegacy(file)) return hasWeights ? 4 : 3;
    if (extensionOf(file) != ".json") return 0;
    if (hasWeights) return 5;
    return file.stem() == "inference" || file.stem() == "model" ? 2 : 1;
  };
  int best = 0;
  for (const fs::path& file : files) best = std::max(best, likelihood(file));
  if (best <= 1) std::ranges::for_each(files, refuseOthers);
  if (best == 0) {
    throw badInput("{} is a folder with no Paddle model in it", folder.string())
        .expected("a graph such as inference.json, inference.pdmodel or __model__")
        .hint("for an ONNX model, name the file");
  }
  std::vector<std::string> names;
  for (const fs::path& file : files) {
    if (likelihood(file) == best) names.push_back(file.filename().string());
  }
  if (names.size() > 1) {
    throw badInput("{} holds several models: {}", folder.string(), fmt::join(names, ", "))
        .hint("name one of these files");
  }
  return folder / names[0];
}

fs::path graphFor(const fs::path& path) {
  if (isFolder(path)) return graphIn(path);
  if (fs::path graph = graphOfStem(path); !graph.empty()) return graph;
  sizeOfFile(path);
  refuseOthers(path);
  if (extensionOf(path) != ".pdiparams") return path;
  const fs::path current = withExtension(path, ".json");
  const fs::path legacy = withExtension(path, ".pdmodel");
  return isThere(legacy) && !isThere(current) ? legacy : current;
}

}  // namespace

bool isPaddlePath(const fs::path& path) {
  const std::string extension = extensionOf(extensionOf(path) == ".gz" ? path.stem() : path);
  return isFolder(path) || !graphOfStem(path).empty() || isLegacy(path) || extension == ".json" ||
         extension == ".pdiparams" || extension == ".pdparams";
}

ModelFiles findFiles(const fs::path& path) {
  ModelFiles files{.graph = graphFor(path)};
  files.isLegacy = isLegacy(files.graph);
  const fs::path folder = files.graph.parent_path();
  if (!isFirstFormat(files.graph)) files.weights = withExtension(files.graph, ".pdiparams");
  for (const char* name : {"__params__", "params"}) {
    if (files.weights.empty() && isThere(folder / name)) files.weights = folder / name;
  }
  for (const fs::path& config : {withExtension(files.graph, ".yml"), folder / "inference.yml",
                                 folder / "infer_cfg.yml", folder / "deploy.yaml"}) {
    if (files.config.empty() && isThere(config)) files.config = config;
  }
  return files;
}

fs::path fileOfWeight(const fs::path& graph, const std::string& name) {
  const std::optional<fs::path> file = fileBeside(graph, name);
  if (!file) throw badInput("the weight '{}' would be stored outside the model's folder", name);
  return *file;
}

}  // namespace graft::paddle
