// What a node of one of TensorRT's NMS plugins asks for.
#pragma once

#include <optional>
#include <vector>

#include "detect/nms_plan.h"
#include "graft/finding.h"
#include "graph/builder.h"

namespace graft::detect {

struct Plugin {
  enum class Type : uint8_t { kBatched, kEfficient, kRotated, kIndices };

  graph::Node* node;
  Type type;
  /// The plugins take every class of a box, so these are multi-label.
  NmsRules rules;
  /// Only this many candidates take part; 0 for no limit.
  int64_t perImage = 0;
  int64_t perClass = 0;
  int64_t background = -1;
  bool centres = false;
  bool logits = false;
  bool clips = false;
  /// A pixel is added to each side of the boxes, and of their intersection.
  bool widensBoxes = false;
  bool widensIntersection = false;

  graph::Value& boxes() const { return node->input(0); }
  graph::Value& scores() const { return node->input(1); }
  int64_t width() const { return type == Type::kRotated ? 5 : 4; }
};

/// Nothing for any other node.
std::optional<Plugin> readPlugin(graph::Node& node);
/// Those of the main graph.
std::vector<Plugin> findPlugins(const graph::Model& model);

/// The plugin's boxes as float32 corners [B,N,boxes of a row,width], with its anchors applied.
graph::Value* cornersOf(graph::Builder& build, const Plugin& plugin);

/// Declares the plugins' outputs with the types that they have. With `shapes`, the count also gets
/// the shape that TensorRT gives it.
std::vector<Finding> mendPluginDeclarations(graph::Model& model, bool shapes);

}  // namespace graft::detect
