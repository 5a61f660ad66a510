// What TensorRT's parser asks of a node beyond its op and types: the families of conditions, and
// the checks that they share.
#pragma once

#include <algorithm>

#include "compile/tensorrt/support.h"

namespace graft::compiler::conditions {

using enum ElementType;
using graph::Node;
using graph::Value;
using Ints = std::vector<int64_t>;
using Table = std::vector<Condition>;
using Test = std::function<bool(const Node&, const ValueInfo&)>;

inline constexpr bool kMisread = true;
inline constexpr const char* kMakeConstant = "export it as a constant";

void addWindows(Table& table);
void addSampling(Table& table);
void addOperands(Table& table);
void addLayout(Table& table);
void addArithmetic(Table& table);
void addSelection(Table& table);
void addLayers(Table& table);
void addLoops(Table& table);

std::string textOf(const Node& node, const char* key, const char* fallback = "");
/// Empty if the node lacks the attribute.
Ints intsOf(const Node& node, const char* key);
/// Nothing unless the input is stored in the model.
std::optional<std::vector<float>> floatsOf(const Node& node, size_t input);
/// Counted from the front.
inline int64_t axisOf(int64_t axis, int64_t rank) { return axis < 0 ? axis + rank : axis; }
bool hasFixedShape(const Value& value, const ValueInfo& info);
/// Whether it is given, and may hold anything but zeros.
bool isNonZero(const Value* value);

Test differs(const char* key, int64_t usual);
Test textDiffers(const char* key, const char* usual);
/// An unknown rank passes: it is that of a value inside a nested graph.
Test rankOutside(int64_t min, int64_t max);
Test hasType(ElementType type);
/// The input is given, and is no initializer or Constant.
Test notStored(size_t input);
/// The input is given, and is not computed from constants alone.
Test notFolded(size_t input);

/// The ops by which ONNX defines the node.
Rewrite asFunction();

}  // namespace graft::compiler::conditions
