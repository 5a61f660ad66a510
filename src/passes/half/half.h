// Float16: which nodes can have it, and giving it to them.
#pragma once

#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "passes/measure.h"

namespace graft::passes {

/// What becomes of a node, and why.
enum class Precision : uint8_t {
  kHalf,
  kUnconcerned,  ///< it computes nothing in float32
  kUnsupported,
  kDecoding,
  kIndices,
  kAccumulates,
  kRange,
  kAsked,
  kSensitive,
};

/// A product with learned weights. The one that takes the mean of distance bins is part of
/// decoding.
bool isLearnedLayer(const graph::Node& node, const graph::ShapeTable& types);

/// For the report, like "box decoding and what else follows the last layer".
std::string_view reasonFor(Precision precision);

/// One entry for each node of the main graph, in order.
using HalfPlan = std::vector<Precision>;

/// The largest magnitude of each float32 tensor that the main graph takes, holds or computes.
using Ranges = std::unordered_map<std::string, float>;

Ranges measureRanges(const graph::Model& model, const MeasuredShapes& measurement,
                     std::span<const runtime::Tensors> samples);

/// `kept` has names of nodes, and op types. Throws if one of them matches no node.
std::unordered_set<const graph::Node*> nodesAskedFor(const graph::Model& model,
                                                     std::span<const std::string> kept);

/// `kept` is as above. Tiny feature maps and weights may vanish without harm, which only a run
/// shows; `careful` keeps them too.
HalfPlan planHalf(const graph::Model& model, const graph::ShapeTable& types, const Ranges& ranges,
                  std::span<const std::string> kept, bool careful);

struct HalfOptions {
  bool inputs = false;
  bool outputs = false;
  /// Every tensor stays float32, but is rounded wherever it would be float16. ONNX Runtime computes
  /// most float16 nodes of a CPU in float32 without rounding, so only this shows a GPU's error.
  bool simulate = false;
};

/// Every type is then explicit in the graph. Values keep their names.
void applyHalf(graph::Model& model, const graph::ShapeTable& types, const HalfPlan& plan,
               HalfOptions options);

/// ORT from 1.24 on crashes as it loads a float16 MatMul whose operand had its first axis moved by
/// a Transpose. This puts a Reshape that changes nothing between the two. applyHalf() does so
/// itself.
void shieldProducts(graph::Model& model);

/// The float32 inputs and outputs of a node that can be float16, by index. Nothing if the op, at
/// this opset, has no such form.
struct HalfPorts {
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
};
std::optional<HalfPorts> halfPorts(const graph::Node& node, const graph::ShapeTable& types,
                                   int64_t opset);

/// Float32 takes the place of float16, but for the inputs and outputs.
void widenHalf(graph::Model& model);

/// Whether most of the model's floating-point weights are float16.
bool isHalf(const graph::Model& model);

}  // namespace graft::passes
