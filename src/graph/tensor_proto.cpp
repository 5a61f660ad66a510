#include "graph/tensor_proto.h"

#include <cstring>

#include "support/error.h"

namespace graft::graph {
namespace {

using Proto = onnx::TensorProto;
using Visitor = std::function<void(Proto&)>;

int bitsPerElement(int32_t type) {
  switch (type) {
    case Proto::COMPLEX128:
      return 128;
    case Proto::COMPLEX64:
      return 64;
    case Proto::BFLOAT16:
      return 16;
    case Proto::FLOAT8E4M3FN:
    case Proto::FLOAT8E4M3FNUZ:
    case Proto::FLOAT8E5M2:
    case Proto::FLOAT8E5M2FNUZ:
      return 8;
    case Proto::UINT4:
    case Proto::INT4:
    case Proto::FLOAT4E2M1:
      return 4;
    default:
      return static_cast<int>(sizeOf(static_cast<ElementType>(type))) * 8;
  }
}

// Calls visit with the repeated field in which a tensor without raw data keeps its elements.
template <class Visit>
void withTypedField(const Proto& proto, const Visit& visit) {
  switch (proto.data_type()) {
    case Proto::FLOAT:
      return visit(proto.float_data());
    case Proto::DOUBLE:
      return visit(proto.double_data());
    case Proto::INT64:
      return visit(proto.int64_data());
    case Proto::UINT32:
    case Proto::UINT64:
      return visit(proto.uint64_data());
    default:
      return visit(proto.int32_data());
  }
}

Shape shapeOf(const Proto& proto) { return {proto.dims().begin(), proto.dims().end()}; }

void visitSparse(onnx::SparseTensorProto& sparse, const Visitor& visit) {
  if (sparse.has_values()) visit(*sparse.mutable_values());
  if (sparse.has_indices()) visit(*sparse.mutable_indices());
}

void visitGraph(onnx::GraphProto& graph, const Visitor& visit);

void visitAttribute(onnx::AttributeProto& attribute, const Visitor& visit) {
  if (attribute.has_t()) visit(*attribute.mutable_t());
  if (attribute.has_g()) visitGraph(*attribute.mutable_g(), visit);
  if (attribute.has_sparse_tensor()) visitSparse(*attribute.mutable_sparse_tensor(), visit);
  for (auto& tensor : *attribute.mutable_tensors()) visit(tensor);
  for (auto& graph : *attribute.mutable_graphs()) visitGraph(graph, visit);
  for (auto& sparse : *attribute.mutable_sparse_tensors()) visitSparse(sparse, visit);
}

void visitNodes(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, const Visitor& visit) {
  for (auto& node : nodes) {
    for (auto& attribute : *node.mutable_attribute()) visitAttribute(attribute, visit);
  }
}

void visitGraph(onnx::GraphProto& graph, const Visitor& visit) {
  for (auto& tensor : *graph.mutable_initializer()) visit(tensor);
  for (auto& sparse : *graph.mutable_sparse_initializer()) visitSparse(sparse, visit);
  visitNodes(*graph.mutable_node(), visit);
}

}  // namespace

std::optional<Tensor> tensorFrom(const Proto& proto) {
  const auto type = static_cast<ElementType>(proto.data_type());
  const size_t size = sizeOf(type);
  if (size == 0) return std::nullopt;
  checkSize(proto);
  Tensor tensor(type, shapeOf(proto));
  std::byte* out = tensor.bytes().data();
  if (proto.has_raw_data()) {
    std::memcpy(out, proto.raw_data().data(), proto.raw_data().size());
    return tensor;
  }
  withTypedField(proto, [&](const auto& field) {
    // Narrow types are stored widened; on a little-endian machine their bytes come first.
    for (int i = 0; i < field.size(); ++i) std::memcpy(out + i * size, field.data() + i, size);
  });
  return tensor;
}

std::optional<Tensor> viewOf(const Proto& proto) {
  constexpr size_t kAlignedFrom = 64;  // a short string lies inside its object
  const auto type = static_cast<ElementType>(proto.data_type());
  const void* data = nullptr;
  if (proto.raw_data().size() >= kAlignedFrom) data = proto.raw_data().data();
  if (!proto.has_raw_data() && type == ElementType::kFloat && proto.float_data_size() > 0) {
    data = proto.float_data().data();
  }
  if (data == nullptr || sizeOf(type) == 0) return tensorFrom(proto);
  checkSize(proto);
  auto* bytes = static_cast<std::byte*>(const_cast<void*>(data));
  return Tensor(type, shapeOf(proto), {std::shared_ptr<std::byte>(), bytes});
}

Proto protoFrom(const Tensor& tensor) {
  Proto proto;
  proto.set_data_type(static_cast<int32_t>(tensor.type()));
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  proto.set_raw_data(reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size());
  return proto;
}

std::optional<Shape> shapeFrom(const onnx::TypeProto& type) {
  if (!type.tensor_type().has_shape()) return std::nullopt;
  Shape shape;
  for (const auto& dim : type.tensor_type().shape().dim()) {
    shape.push_back(dim.has_dim_value() ? std::max(dim.dim_value(), kDynamic) : kDynamic);
  }
  return shape;
}

std::optional<uint64_t> rawSize(const Proto& proto) {
  const int bits = bitsPerElement(proto.data_type());
  if (bits == 0) return std::nullopt;
  Shape withBits = shapeOf(proto);
  withBits.push_back(bits);
  try {
    return (static_cast<uint64_t>(elementCount(withBits)) + 7) / 8;
  } catch (const Error&) {
    throw badInput("the tensor '{}' has the impossible shape [{}]", proto.name(),
                   fmt::join(proto.dims(), ","));
  }
}

void checkSize(const Proto& proto) {
  const std::optional<uint64_t> expected = rawSize(proto);
  if (!expected) return;
  uint64_t found = proto.raw_data().size();
  if (!proto.has_raw_data()) {
    const size_t size = sizeOf(static_cast<ElementType>(proto.data_type()));
    if (size == 0) return;
    withTypedField(proto, [&](const auto& field) { found = field.size() * size; });
  }
  if (found != *expected) {
    throw badInput("the tensor '{}' holds {} bytes, but its shape {} needs {}", proto.name(), found,
                   describe(shapeOf(proto)), *expected);
  }
}

void forEachTensor(onnx::ModelProto& model, const Visitor& visit) {
  if (model.has_graph()) visitGraph(*model.mutable_graph(), visit);
  for (auto& function : *model.mutable_functions()) {
    visitNodes(*function.mutable_node(), visit);
    for (auto& attribute : *function.mutable_attribute_proto()) visitAttribute(attribute, visit);
  }
  for (auto& training : *model.mutable_training_info()) {
    if (training.has_initialization()) visitGraph(*training.mutable_initialization(), visit);
    if (training.has_algorithm()) visitGraph(*training.mutable_algorithm(), visit);
  }
}

}  // namespace graft::graph
