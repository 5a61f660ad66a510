// Times models against each other. docs/commands.md has the method.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graft/batch_axes.h"
#include "graft/error.h"
#include "graft/provider.h"
#include "graft/tensor_info.h"

namespace graft {

struct BenchOptions {
  /// Timed runs of each model; 0 for as many as take about three seconds, and at least 10.
  int64_t runs = 0;
  int64_t warmUp = 3;
  /// 0 lets ORT choose.
  int threads = 0;
  /// 0 for each model's own, or 1 where that is open.
  int64_t batch = 0;
  /// The input size, where a model leaves it open; 0 for the default.
  int64_t imageHeight = 0;
  int64_t imageWidth = 0;
  /// Times each node too, in runs of its own.
  bool profile = true;
  /// Pictures or NumPy files, which take turns. Without any, inputs are generated.
  std::vector<std::filesystem::path> samples;
  /// ONNX Runtime's library or folder; empty for ONNXRUNTIME_DIR or the default one.
  std::filesystem::path ort;
  /// Without one, it runs on the CPU, but for the engines that were compiled for TensorRT.
  std::optional<Provider> provider{};
  BatchAxesOption batchAxes{};
  /// How pictures are prepared, as in ConvertOptions; empty for what the model says.
  std::string preprocess{};
};

/// All times are milliseconds per run.
struct ModelTiming {
  struct Node {
    std::string name;
    std::string op;
    double median = 0;
    /// Of the sum over all nodes.
    double share = 0;
  };

  std::filesystem::path model;
  /// As they were fed.
  std::vector<TensorInfo> inputs;
  double median = 0;
  /// The spread: a tenth of the runs were faster than the first, and a tenth slower than the
  /// second.
  double p10 = 0;
  double p90 = 0;
  double fastest = 0;
  /// The first model's median over this one's.
  double speedup = 1;
  /// Those that ORT runs after its optimisations, slowest first.
  std::vector<Node> nodes;
};

struct BenchReport {
  std::string ortVersion;
  int64_t runs = 0;
  std::vector<ModelTiming> models;
  std::vector<std::string> warnings;
};

BenchReport bench(const std::vector<std::filesystem::path>& models,
                  const BenchOptions& options = {});

}  // namespace graft
