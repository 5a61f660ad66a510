#include "load/source.h"

#include "detect/names.h"
#include "detect/settings.h"
#include "graph/onnx_file.h"
#include "paddle/import.h"
#include "paddle/read/folder.h"
#include "passes/fold_affine.h"
#include "support/files.h"

namespace graft::load {
namespace {

void store(const paddle::Config& config, graph::Model& model) {
  if (!config.labels.empty()) {
    model.setMetadata(detect::kNamesKey, detect::formatNames(config.labels));
  }
  if (config.preprocess || config.imageSize || config.textBoxes) {
    detect::writeSettings(model, {.preprocess = config.preprocess,
                                  .head = {.imageSize = config.imageSize},
                                  .textBoxes = config.textBoxes});
  }
  if (!config.ranges.empty()) passes::writeShapeRanges(model, config.ranges);
}

}  // namespace

graph::Model readSource(const std::filesystem::path& path, const ImportOptions& options,
                        Origin& origin) {
  if (!paddle::isPaddlePath(path)) {
    origin = {.bytes = sizeOfFile(path), .files = {path}};
    return graph::readModel(path, &origin.files);
  }
  paddle::Imported imported = paddle::importModel(path, options.keepDeformConv);
  origin = {.isPaddle = true,
            .bytes = imported.bytes,
            .files = imported.files,
            .warnings = std::move(imported.warnings)};
  if (imported.config.preprocess) origin.preprocessFile = imported.files.back();
  store(imported.config, imported.model);
  if (options.keepUnfolded) origin.unfolded.emplace(imported.model.toProto());
  if (!passes::foldAffine(imported.model)) origin.unfolded.reset();
  return std::move(imported.model);
}

}  // namespace graft::load
