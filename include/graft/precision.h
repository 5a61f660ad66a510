// The options and reports of float16, bfloat16 and int8.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace graft {

/// Guards a lower precision by the model's task. Int8 always has this guard.
struct AccuracyOptions {
  /// Labelled pictures, as `evaluate` takes them. Without any, the model's own results on the
  /// samples stand in for labels.
  std::filesystem::path data;
  /// What the metric may lose; 0.01 by default. With 1, nothing is measured.
  std::optional<double> maxDrop;
  /// Gets the samples that are done and their total, in each pass over them. It may throw.
  std::function<void(size_t, size_t)> progress;
  /// For a text recogniser: the detector that cuts the lines from the samples and from `data`; and
  /// its dictionary, if `data` is given and the model has none.
  std::filesystem::path textDetector{};
  std::filesystem::path dictionary{};

  bool isAsked() const { return !data.empty() || maxDrop.has_value(); }
};

struct AccuracyReport {
  /// Like "map50_95" or "top1"; "explained_variance" for a model without a known head.
  std::string metric;
  int64_t samples = 0;
  /// What the written model loses. Without labels, it is an estimate.
  double drop = 0;
  double maxDrop = 0;
  /// With labels: the metric of the original, and of the written model.
  std::optional<double> before;
  std::optional<double> after;
};

struct Int8Options {
  /// Names of nodes, and op types, that stay in float32.
  std::vector<std::string> keep;
};

struct Int8Report {
  /// The layers that are int8, and their share of all layers' FLOPs.
  int64_t layers = 0;
  double share = 0;
  /// Those that stay in float32 for the guard, or by request. Like "Conv '/head/Conv'".
  std::vector<std::string> kept;
  int64_t calibrationSamples = 0;
  /// The loss before the guard kept any layer. Unset without a guard.
  std::optional<double> unguardedDrop;
  /// Over the CPU engine in float32, on one thread. Unset for other targets.
  std::optional<double> speedup;
};

struct Fp16Options {
  /// The inputs and outputs become float16 too; those of NMS never do.
  bool inputsAndOutputs = false;
  /// Names of nodes, and op types, that stay in float32.
  std::vector<std::string> keep;
  /// The error that is allowed, as a fraction of each output channel's range; 0.02 by default.
  std::optional<double> tolerance;
};

struct Fp16Report {
  struct Kept {
    std::string reason;
    /// Like "Sigmoid '/head/Sigmoid'".
    std::vector<std::string> nodes;
  };

  /// The nodes that compute in float16 now, and those that stay in float32.
  int64_t nodes = 0;
  std::vector<Kept> kept;
  /// With every float16 tensor rounded, as on a GPU: the largest error as a fraction of its
  /// channel's range, and the tensor that has it. Unset without verification.
  std::optional<double> error;
  std::string worstTensor;
};

struct Bf16Report {
  /// The layers that may use bfloat16, and their FLOPs.
  int64_t layers = 0;
  double flops = 0;
  /// Those that stay in float32 for the tolerance, or by request. Like "Conv '/head/Conv'".
  std::vector<std::string> kept;
  /// On the samples: the largest error as a fraction of its channel's range, and the tensor that
  /// has it; and the error before the tolerance kept any layer.
  double error = 0;
  std::string worstTensor;
  double unguardedError = 0;
  /// Over the same engines in float32, on one thread. Unset if this CPU has no bfloat16.
  std::optional<double> speedup;
};

}  // namespace graft
