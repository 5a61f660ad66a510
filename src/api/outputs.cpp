#include "api/outputs.h"

#include <set>

#include "compile/assemble.h"
#include "compile/target.h"
#include "image/folders.h"
#include "support/files.h"
#include "support/output_guard.h"
#include "support/paths.h"
#include "support/text.h"

namespace graft::api {
namespace {

using FilePath = std::filesystem::path;

// A link to the model names it only if the model was given by that link too.
bool namesTheModel(const load::Origin& origin, const FilePath& output) {
  namespace fs = std::filesystem;
  std::error_code code;
  if (origin.isPaddle || !fs::equivalent(output, origin.files[0], code)) return false;
  const auto entry = [](const FilePath& path) {
    return realPath(absolutePath(path).parent_path()) / path.filename();
  };
  return !isLink(output) || entry(output) == entry(origin.files[0]);
}

// Adds the model and the samples, and then the new model, if there is one.
void addModels(OutputGuard& guard, const load::Origin& origin, std::span<const FilePath> samples,
               const FilePath* output) {
  for (const FilePath& sample : samples) {
    guard.addInput(sample, "a sample");
    if (std::error_code code; !std::filesystem::is_directory(sample, code)) continue;
    for (const std::string& name : image::picturesBelow(sample)) {
      guard.addInput(sample / name, "a sample");
    }
  }
  const char* role = origin.isPaddle ? "a file of the Paddle model" : "the model's external data";
  for (size_t i = origin.isPaddle ? 0 : 1; i < origin.files.size(); ++i) {
    guard.addInput(origin.files[i], role);
  }
  guard.addInput(origin.preprocessFile, "the file of the pre-processing");
  if (output == nullptr || !namesTheModel(origin, *output)) {
    guard.addInput(origin.files[0], "the model");
  }
  if (output != nullptr) guard.addOutput(*output, "-o");
  guard.addInput(origin.files[0], "the model");
}

void addGuardFiles(OutputGuard& guard, const AccuracyOptions& options) {
  guard.addInput(options.data, "the file of --data");
  guard.addInput(options.dictionary, "the file of --dict");
  guard.addInput(options.textDetector, "the model of --det");
  if (std::error_code code; std::filesystem::is_directory(options.textDetector, code)) {
    for (const char* pattern : {"*.pdmodel", "*.pdiparams", "*.json", "*.yml"}) {
      for (const FilePath& file : glob(options.textDetector, pattern)) {
        guard.addInput(file, "a file of --det");
      }
    }
  }
}

// The number of engines is not known yet, so this is each name of one that could be in the way.
std::set<FilePath> exportedNames(const CompileOptions& options, const FilePath& output) {
  std::vector<FilePath> taken = glob(options.exportFolder, "*.onnx");
  if (!options.dryRun) taken.push_back(destinationOf(output));
  if (!options.reportFile.empty()) taken.push_back(destinationOf(options.reportFile));
  std::set<FilePath> names = {compiler::engineName(0) + ".onnx"};
  for (const FilePath& path : taken) {
    const std::string stem = path.stem().string();
    if (int64_t number = 0; parseInteger(stem.substr(stem.rfind('_') + 1), number) &&
                            stem == compiler::engineName(number)) {
      names.insert(stem + ".onnx");
    }
  }
  if (!compiler::targetNamed(options.target).isCpu()) names.insert("build.sh");
  return names;
}

}  // namespace

void checkOutputPaths(const load::Origin& origin, const FilePath& output,
                      const ConvertOptions& options) {
  OutputGuard guard;
  guard.addInput(options.names, "the file of --names");
  guard.addInput(options.preprocess, "the file of --preprocess");
  guard.addInput(options.anchors, "the file of --anchors");
  guard.addInput(options.ort, "ONNX Runtime");
  addGuardFiles(guard, options.accuracy);
  addModels(guard, origin, options.samples, &output);
}

void checkOutputPaths(const load::Origin& origin, const FilePath& output,
                      const CompileOptions& options) {
  OutputGuard guard;
  guard.addInput(options.preprocess, "the file of --preprocess");
  guard.addInput(options.ort, "ONNX Runtime");
  addGuardFiles(guard, options.accuracy);
  addModels(guard, origin, options.samples, options.dryRun ? nullptr : &output);
  if (!options.reportFile.empty()) guard.addOutput(options.reportFile, "--report");
  if (options.exportFolder.empty()) return;
  for (const FilePath& name : exportedNames(options, output)) {
    guard.addOutput(options.exportFolder / name, "--export-dir");
  }
}

}  // namespace graft::api
