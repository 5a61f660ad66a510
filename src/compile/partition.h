// Which nodes of the main graph go into which engine, and why the others do not.
#pragma once

#include <string>
#include <vector>

#include "compile/target.h"

namespace graft::compiler {

inline constexpr size_t kFallback = SIZE_MAX;

struct PartitionOptions {
  /// In nodes, without those that only make constants. With 1, the CPU engine also gets the
  /// groups that are too light for it to gain.
  size_t smallest = 3;
  /// ONNX op types, or Paddle ops.
  std::vector<std::string> disabled;
  /// Whether the CPU engine's layers may use bfloat16.
  bool bf16 = false;
  /// Score thresholds, which `--conf` could not lower inside an engine.
  NodeSet thresholds;
};

struct Partition {
  /// These have an entry for each node, in the graph's order.
  std::vector<graph::Node*> nodes;
  /// An engine's number, or kFallback. Engines are numbered in the order in which they run.
  std::vector<size_t> engineOf;
  std::vector<Refusal> refusals;
  /// A fall-back runs after this many engines at the earliest.
  std::vector<size_t> stages;
  size_t engines = 0;
  /// For each TensorRT engine, whether it has float16 layers.
  std::vector<bool> hasHalf;
  /// Small constants, those that the CPU engine packs, and what the target can compute from them.
  /// Each engine gets a copy.
  ValueSet portable;
  /// The disabled ops that no node has.
  std::vector<std::string> unusedOptions;
};

Partition partition(const ValueInfo& info, const Target& target, const PartitionOptions& options);

/// For a node that was imported from Paddle, as its name tells. Otherwise both are empty.
struct PaddleOrigin {
  std::string op;
  std::string layer;
};
PaddleOrigin paddleOriginOf(const graph::Node& node);

/// Whether `op`, an entry of PartitionOptions::disabled, names the node.
bool isNamedBy(const graph::Node& node, const std::string& op);

}  // namespace graft::compiler
