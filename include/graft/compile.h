// Hands parts of a model to an engine. docs/commands.md explains each option.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graft/convert.h"

namespace graft {

/// The least, the usual and the largest.
using MinOptMax = std::array<std::vector<int64_t>, 3>;

struct CompileOptions {
  /// "cpu", "tensorrt-8.6", "tensorrt-10" or "tensorrt-11".
  std::string target = "cpu";
  /// "fp32", "fp16", "int8", or for the CPU "bf16". The last two need `samples`.
  std::string precision = "fp32";
  /// Below fp32: names of nodes, and op types, that stay in float32; and the error that fp16 or
  /// bf16 may have.
  std::vector<std::string> keepFp32;
  std::optional<double> tolerance;
  /// By the input's name.
  std::map<std::string, MinOptMax> shapes;
  /// Pictures to verify on. NumPy files also give shapes, and the contents of shape tensors.
  std::vector<std::filesystem::path> samples;
  int64_t minSubgraphSize = 3;
  /// ONNX op types or Paddle ops that stay with ONNX Runtime.
  std::vector<std::string> disabledOps;
  /// TensorRT's limit, in MiB; 0 for none.
  int64_t workspace = 0;

  /// Writes no model, and verifies nothing.
  bool dryRun = false;
  bool verify = true;
  /// Each may be empty: a folder for the subgraphs, and an .html or .svg file for a drawing.
  std::filesystem::path exportFolder;
  std::filesystem::path reportFile;
  /// ONNX Runtime's library or folder; empty for ONNXRUNTIME_DIR or the default one.
  std::filesystem::path ort;
  BatchAxesOption batchAxes{};
  /// How pictures are prepared, as in ConvertOptions; empty for what the model says.
  std::string preprocess{};
  AccuracyOptions accuracy{};
};

struct CompileReport {
  struct Input {
    std::string name;
    std::string type;
    /// Unset if the target needs no ranges.
    std::optional<MinOptMax> shapes;
    /// Set for a shape tensor.
    std::optional<MinOptMax> values;
  };

  struct Engine {
    std::string name;
    int64_t nodes = 0;
    double flops = 0;
    /// The number of nodes of each op type.
    std::map<std::string, int64_t> ops;
    std::vector<Input> inputs;
    std::vector<std::string> outputs;
    /// For a TensorRT target: what builds the exported subgraph, in its folder.
    std::string command;
  };

  struct Fallback {
    std::string node;
    std::string op;
    std::string reason;
    /// Each of these may be empty: the rewrite that would remove the reason, and where a Paddle
    /// model has the node from.
    std::string remedy;
    std::string paddleOp;
    std::string layer;
    double flops = 0;
  };

  std::string target;
  std::string precision;
  /// Of the main graph. Each is in one engine, or one fall-back.
  int64_t nodes = 0;
  /// Of all nodes at the usual shapes, element-wise work included.
  double flops = 0;
  std::vector<Engine> engines;
  std::vector<Fallback> fallbacks;
  std::optional<Fp16Report> fp16;
  Verification verification;
  std::vector<std::string> warnings;
  double seconds = 0;
  /// Unset for a dry run.
  std::optional<Bf16Report> bf16;
  /// The work that the FLOPs leave out, as phrases.
  std::vector<std::string> uncounted;
  /// What was put into a form that TensorRT takes, as phrases.
  std::vector<std::string> rewritten;
  std::optional<Int8Report> int8;
  std::optional<AccuracyReport> accuracy;
};

/// The fall-backs of each reason, those with the most FLOPs first. They point into the report.
std::vector<std::vector<const CompileReport::Fallback*>> byReason(const CompileReport& report);

/// Throws Error, and then leaves `output` as it was. A dry run does not use `output`.
CompileReport compile(const std::filesystem::path& model, const std::filesystem::path& output,
                      const CompileOptions& options = {});

}  // namespace graft
