#include "paddle/import.h"

#include <algorithm>
#include <fstream>

#include "image/letterbox.h"
#include "paddle/check.h"
#include "paddle/legacy/open_size.h"
#include "paddle/legacy/upgrade.h"
#include "paddle/read/folder.h"
#include "paddle/read/graph_file.h"
#include "paddle/read/weight_file.h"
#include "paddle/translate.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::paddle {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestGraph = uint64_t{1} << 28;
constexpr uint64_t kLargestConfig = uint64_t{1} << 24;

// What a clone or a browser leaves in the place of a file.
void refuseStandIn(const fs::path& file, std::string_view start) {
  if (start.starts_with("version https://git-lfs")) {
    throw badInput("{} is a Git LFS pointer, not the file itself", file.string())
        .hint("fetch the real file with `git lfs pull`");
  }
  if (trim(start).starts_with('<')) {
    throw badInput("{} is an HTML or XML page", file.string())
        .hint("download the file itself, not the page that shows it");
  }
}

std::string readTextPart(const fs::path& file, uint64_t limit) {
  std::string bytes = readFile(file, limit);
  refuseStandIn(file, bytes);
  if (bytes.starts_with('{')) return bytes;
  try {
    return textOf(bytes);
  } catch (const Error& error) {
    throw badInput("{} cannot be read: {}", file.string(), error.message());
  }
}

Program readProgram(const ModelFiles& files) {
  const std::string name = files.graph.string();
  if (!files.isLegacy) return parseProgram(readTextPart(files.graph, kLargestGraph), name);
  const std::string bytes = readFile(files.graph, kLargestGraph);
  if (!bytes.starts_with('\n')) refuseStandIn(files.graph, bytes);
  return legacy::upgrade(legacy::parseProgramDesc(bytes, name), name);
}

Weights readWeightFile(const fs::path& file, const DeclaredWeights& declared, uint64_t& bytes) {
  const uint64_t size = sizeOfFile(file);
  std::ifstream stream(file, std::ios::binary);
  std::string start(std::min<uint64_t>(size, 64), '\0');
  if (!stream.read(start.data(), std::ssize(start)).seekg(0)) {
    throw badInput("cannot read {}", file.string());
  }
  refuseStandIn(file, start);
  bytes += size;
  return readWeights(stream, size, declared, file.string());
}

// `read` gets their files.
Weights weightsOf(const Program& program, const ModelFiles& files, std::vector<fs::path>& read,
                  uint64_t& bytes) {
  const DeclaredWeights declared = storedWeights(program);
  const auto requireThere = [&](const fs::path& file, const char* hint) {
    std::error_code code;
    if (fs::exists(read.emplace_back(file), code)) return true;
    if (declared.empty()) return false;
    throw badInput("{} is missing, and the graph has {} weights", file.string(), declared.size())
        .hint(hint);
  };
  if (!files.weights.empty()) {
    return requireThere(files.weights, "put the weight file beside the graph, under the same name")
               ? readWeightFile(files.weights, declared, bytes)
               : Weights();
  }
  Weights weights;
  for (const auto& weight : declared) {
    const fs::path file = fileOfWeight(files.graph, weight.first);
    requireThere(file, "put a file for each weight beside the graph, or all of them in __params__");
    weights.merge(readWeightFile(file, {weight}, bytes));
  }
  return weights;
}

// Holds inference.yml against the graph, which wins.
class Reconciler {
 public:
  Reconciler(Imported& imported, std::string file)
      : graph_(imported.model.graph()),
        config_(imported.config),
        warnings_(imported.warnings),
        file_(std::move(file)) {}

  void run() {
    ranges();
    imageSize();
    if (config_.scoredLabels) countLabels();
  }

 private:
  void overrule(const std::string& what) {
    warnings_.push_back(fmt::format("{} {}; the graph counts", file_, what));
  }

  // False if the range is of no use.
  bool fit(passes::ShapeRange& range, const Shape& shape, const std::string& name) {
    const passes::ShapeRange given = range;
    const bool ranked =
        std::ranges::all_of(range.shapes, [&](const Shape& s) { return s.size() == shape.size(); });
    for (size_t axis = 0; ranked && axis < shape.size(); ++axis) {
      for (Shape& one : range.shapes) one[axis] = shape[axis] >= 0 ? shape[axis] : one[axis];
    }
    const bool usable = ranked && range.isOrdered();
    if (!usable || range.shapes != given.shapes) {
      overrule(fmt::format("gives the input '{}' of the shape {} the range {} to {}", name,
                           describe(shape), describe(given.shapes[0]), describe(given.shapes[2])));
    }
    for (size_t i = 0; usable && i < range.values.size(); ++i) {
      if (std::ssize(given.values[i]) != elementCount(range.shapes[i])) range.values = {};
    }
    return usable;
  }

  void ranges() {
    passes::ShapeRanges given = std::exchange(config_.ranges, {});
    const auto feeds = graph_.feeds();
    for (const graph::Declaration* feed : feeds) {
      const std::string& name = feed->value->name();
      auto entry = feeds.size() == 1 && given.size() == 1 ? given.extract(given.begin())
                                                          : given.extract(name);
      if (entry && fit(entry.mapped(), feed->shape().value_or(Shape{}), name)) {
        config_.ranges[name] = entry.mapped();
      }
    }
    for (const auto& [name, range] : given) {
      overrule(fmt::format("has a range for '{}', which is no input", name));
    }

    // An input that is open only in its batch goes with the others.
    const auto batched = std::ranges::find_if(feeds, [&](const graph::Declaration* feed) {
      const Shape shape = feed->shape().value_or(Shape{});
      return config_.ranges.contains(feed->value->name()) && !shape.empty() && shape[0] < 0;
    });
    if (batched == feeds.end()) return;
    const passes::ShapeRange model = config_.ranges.at((*batched)->value->name());
    for (const graph::Declaration* feed : feeds) {
      const Shape shape = feed->shape().value_or(Shape{});
      if (std::ranges::count(shape, kDynamic) != 1 || shape[0] != kDynamic) continue;
      passes::ShapeRange range{{shape, shape, shape}};
      for (size_t i = 0; i < range.shapes.size(); ++i) range.shapes[i][0] = model.shapes[i][0];
      config_.ranges.emplace(feed->value->name(), range);
    }
  }

  void imageSize() {
    std::optional<passes::ImageSize>& size = config_.imageSize;
    const bool followsPicture = config_.preprocess && config_.preprocess->multiple > 0;
    for (const graph::Declaration* feed : graph_.feeds()) {
      const Shape shape = feed->shape().value_or(Shape{});
      if (!size || !image::colourAxis(shape)) continue;
      const size_t first = image::heightAxis(shape);
      const passes::ImageSize actual{shape[first] > 0 ? shape[first] : size->height,
                                     shape[first + 1] > 0 ? shape[first + 1] : size->width};
      if (actual != *size && !followsPicture) {
        overrule(fmt::format("resizes pictures to {}x{}, and the input is {}", size->height,
                             size->width, describe(shape)));
      }
      size = actual;
      return;
    }
  }

  // A recogniser may have been trained without the space.
  void countLabels() {
    std::vector<std::string>& labels = config_.labels;
    const auto counted = [&](int64_t count) {
      return std::ranges::any_of(graph_.outputs(), [&](const graph::Declaration& output) {
        const Shape shape = output.shape().value_or(Shape{});
        return !shape.empty() && shape.back() == count;
      });
    };
    if (counted(std::ssize(labels))) return;
    if (labels.back() == " " && counted(std::ssize(labels) - 1)) return labels.pop_back();
    overrule(fmt::format("has {} labels, and no output has as many classes, so they are left out",
                         labels.size()));
    labels.clear();
  }

  const graph::Graph& graph_;
  Config& config_;
  Warnings& warnings_;
  std::string file_;
};

}  // namespace

Imported importModel(const fs::path& path, bool keepDeformConv) {
  const ModelFiles files = findFiles(path);
  const std::string name = files.graph.string();
  const Program program = readProgram(files);
  checkProgram(program, name);
  uint64_t bytes = sizeOfFile(files.graph);
  std::vector<fs::path> read = {files.graph};
  const Weights weights = weightsOf(program, files, read, bytes);
  read.push_back(files.config);
  Warnings warnings;
  graph::Model model = translate(program, weights, name, keepDeformConv, warnings);
  std::optional<passes::ImageSize> declaredSize;
  if (files.isLegacy) {
    declaredSize = legacy::openPictureSize(model, program, weights, keepDeformConv);
  }
  Imported imported{std::move(model), {}, std::move(read), bytes, std::move(warnings)};
  if (!files.config.empty()) {
    imported.config = parseConfig(readTextPart(files.config, kLargestConfig), files.config.string(),
                                  imported.warnings);
    Reconciler(imported, files.config.filename().string()).run();
  }
  if (!imported.config.imageSize) imported.config.imageSize = declaredSize;
  return imported;
}

}  // namespace graft::paddle
