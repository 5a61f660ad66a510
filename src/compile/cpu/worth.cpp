#include "compile/cpu/worth.h"

#include <algorithm>

#include "compile/cpu/marker.h"
#include "graph/cost.h"
#include "ops/common/maths.h"

namespace graft::compiler {
namespace {

using graph::Node;
using graph::Value;

// These count numbers at the usual shapes, and come from benchmarks/random_layers.py. Smaller edges
// stay in the cache. Larger maps inside a group do not in ONNX Runtime, where the engine's
// depth-first fusion never stores them whole.
constexpr double kCheapEdges = 1e5;
constexpr double kLargeMap = 2e6;
constexpr double kMinWork = 256;  // multiply-adds for each number at the edges

// The channels of a block in ONNX Runtime's NCHWc layout. It has 8 without AVX-512.
constexpr int64_t kBlock = 16;

bool isBlockedLayer(const Node& node, const Shape& weights) {
  const int64_t groups = node.intAttribute("group", 1);
  if (groups == 1) return weights[1] % kBlock == 0 && !gainsFromWinograd(node, weights);
  if (weights[0] == groups && weights[1] == 1) return groups % kBlock == 0;
  return weights[1] % kBlock == 0 && weights[0] % (groups * kBlock) == 0;
}

// Whether ONNX Runtime runs it on whole blocks of channels, or within a layer that does. It then
// needs no more time than the engine.
bool isBlocked(const Node& node, const ValueInfo& info) {
  const auto imagesOf = [&](size_t input) -> const Shape* {
    const Shape* shape = info.example().find(node.input(input));
    return shape != nullptr && shape->size() == 4 ? shape : nullptr;
  };
  const Shape* x = imagesOf(0);
  if (x == nullptr || info.type(node.input(0)) != ElementType::kFloat) return false;
  if (node.is("Conv")) return imagesOf(1) != nullptr && isBlockedLayer(node, *imagesOf(1));
  if (node.is("Add")) return imagesOf(1) != nullptr && *imagesOf(1) == *x;
  if (node.isAnyOf({"MaxPool", "AveragePool", "GlobalAveragePool", "BatchNormalization"})) {
    return (*x)[1] % kBlock == 0;
  }
  return node.is("Relu");
}

// The multiply-adds that ONNX Runtime could do in the time of a blocked node. It fills a layer's
// outputs up to a whole block, and is slow on depthwise windows beyond 7x7.
double workOf(const Node& node, const ValueInfo& info) {
  const double products = graph::flopsOf(node, info.example()).value_or(0) / 2;
  if (!node.is("Conv") || products == 0) return products;
  const Shape& weights = info.example().of(node.input(1));
  if (weights[1] == 1) return weights[2] * weights[3] > 49 ? 3 * products : products;
  const int64_t filled = ops::roundUp(weights[0], kBlock);
  return products * static_cast<double>(filled) / static_cast<double>(weights[0]);
}

// What enters the group or leaves it, without constants.
ValueSet edgesOf(CpuWorth::Group group, const ValueInfo& info) {
  const NodeSet members(group.begin(), group.end());
  const auto isOutside = [&](const graph::Use& use) { return !members.contains(use.node); };
  ValueSet edges;
  for (const Node* node : group) {
    for (const Value* input : node->dependencies()) {
      if (!info.isConstant(*input) && !members.contains(input->producer())) edges.insert(input);
    }
    const Value& output = node->output();
    if (output.isOutput() || std::ranges::any_of(output.uses(), isOutside)) edges.insert(&output);
  }
  return edges;
}

}  // namespace

CpuWorth::CpuWorth(const ValueInfo& info, const PartitionOptions& options)
    : info_(info), options_(options) {
  const std::vector<Node*> nodes = info.model().graph().nodes();
  hasLayers_ = std::ranges::any_of(nodes, isLayer);
}

Refusal CpuWorth::judge(Group group) const {
  if (hasLayers_ && std::ranges::none_of(group, isLayer)) {
    return {
        "its group has no convolution or product, and ONNX Runtime fuses it better with its "
        "neighbours"};
  }
  if (hasLayers_ && options_.smallest > 1 && isTooLight(group)) {
    return {"its group does too little work to repay the copies at an engine's edges",
            "take it anyway with --min-subgraph-size 1"};
  }
  return {};
}

// The engine's copies to and from channels-last take longer than those to and from blocks.
bool CpuWorth::isTooLight(Group group) const {
  double work = 0;
  double largest = 0;
  for (const Node* node : group) {
    if (!isBlocked(*node, info_) || (options_.bf16 && gainsFromBf16(*node, info_))) return false;
    largest = std::max(largest, static_cast<double>(info_.usualCount(node->output())));
    work += workOf(*node, info_);
  }
  double edges = 0;
  for (const Value* edge : edgesOf(group, info_)) {
    edges += static_cast<double>(info_.usualCount(*edge));
  }
  return edges >= kCheapEdges && work < kMinWork * edges && largest <= std::max(edges, kLargeMap);
}

}  // namespace graft::compiler
