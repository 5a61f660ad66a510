// Between ONNX's messages and host tensors and shapes.
#pragma once

#include <onnx/onnx_pb.h>

#include <functional>
#include <optional>

#include "support/tensor.h"

namespace graft::graph {

/// Nothing for a type that Tensor cannot hold. The message must have passed checkSize.
std::optional<Tensor> tensorFrom(const onnx::TensorProto& proto);
/// The same, where possible as a read-only view of the message.
std::optional<Tensor> viewOf(const onnx::TensorProto& proto);
onnx::TensorProto protoFrom(const Tensor& tensor);

/// Nothing if even the rank is unknown. Symbols and negative sizes become kDynamic.
std::optional<Shape> shapeFrom(const onnx::TypeProto& type);

/// The length that raw data must have; nothing for strings and unknown types.
std::optional<uint64_t> rawSize(const onnx::TensorProto& proto);

/// Throws unless the message holds as many elements as its shape says.
void checkSize(const onnx::TensorProto& proto);

/// Visits initializers and attribute values: sparse ones, and in nested graphs and functions too.
void forEachTensor(onnx::ModelProto& model, const std::function<void(onnx::TensorProto&)>& visit);

}  // namespace graft::graph
