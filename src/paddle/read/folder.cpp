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

bool isStem(const fs::path& path) {
  return !isThere(path) && extensionOf(path) != ".onnx" && isThere(fs::path(path) += ".json");
}

// For a file of Paddle's that is no graph of Paddle 3.
void refuseOthers(const fs::path& path) {
  const std::string extension = extensionOf(path);
  if (extension == ".pdmodel" || path.filename() == "__model__") {
    throw badInput("{} is in the legacy format of Paddle 2 and older, which Graft does not read",
                   path.string())
        .hint("export the model again with Paddle 3, which writes a .json file");
  }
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
    if (extensionOf(file) != ".json") return 0;
    if (isThere(withExtension(file, ".pdiparams"))) return 3;
    return file.stem() == "inference" || file.stem() == "model" ? 2 : 1;
  };
  int best = 0;
  for (const fs::path& file : files) best = std::max(best, likelihood(file));
  if (best <= 1) std::ranges::for_each(files, refuseOthers);
  if (best == 0) {
    throw badInput("{} is a folder with no Paddle model in it", folder.string())
        .expected("a graph such as inference.json")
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
  if (isStem(path)) return fs::path(path) += ".json";
  sizeOfFile(path);
  refuseOthers(path);
  if (extensionOf(path) != ".pdiparams") return path;
  if (const fs::path legacy = withExtension(path, ".pdmodel");
      isThere(legacy) && !isThere(withExtension(path, ".json"))) {
    refuseOthers(legacy);
  }
  return withExtension(path, ".json");
}

}  // namespace

bool isPaddlePath(const fs::path& path) {
  const std::string extension = extensionOf(extensionOf(path) == ".gz" ? path.stem() : path);
  return isFolder(path) || isStem(path) || path.filename() == "__model__" || extension == ".json" ||
         extension == ".pdiparams" || extension == ".pdmodel" || extension == ".pdparams";
}

ModelFiles findFiles(const fs::path& path) {
  ModelFiles files{.graph = graphFor(path)};
  files.weights = withExtension(files.graph, ".pdiparams");
  const fs::path folder = files.graph.parent_path();
  for (const fs::path& config : {withExtension(files.graph, ".yml"), folder / "inference.yml",
                                 folder / "infer_cfg.yml", folder / "deploy.yaml"}) {
    if (files.config.empty() && isThere(config)) files.config = config;
  }
  return files;
}

}  // namespace graft::paddle
