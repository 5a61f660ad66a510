// Shapes as far as they are known while a model loads.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graft/op/signature.h"
#include "graft/op/tensor.h"

namespace graft::op {

/// A size, or a symbol that stands for one, or neither.
struct Dim {
  int64_t size = kAny;
  std::string symbol{};
};

/// What Signature::infer reads and writes. Nothing here fails for a wrong model: the kernel has
/// the better message.
class Inference {
 public:
  Inference(const OrtApi& api, OrtShapeInferContext* context, const Signature& signature)
      : api_(api), context_(context), signature_(signature) {}

  /// Empty if the rank is unknown.
  std::vector<Dim> dims(std::string_view input) const {
    const auto* info = inputInfo(detail::indexOf(signature_.inputs, input));
    if (info == nullptr) return {};
    const Shape shape = detail::shapeOf(api_, info);
    if (shape.empty()) return {};
    std::vector<const char*> symbols(shape.size());
    detail::check(api_, api_.GetSymbolicDimensions(info, symbols.data(), symbols.size()));
    std::vector<Dim> result;
    result.reserve(shape.size());
    for (size_t i = 0; i < shape.size(); ++i) {
      result.push_back({shape[i], symbols[i] == nullptr ? "" : symbols[i]});
    }
    return result;
  }

  Dim dim(std::string_view input, size_t axis) const {
    const std::vector<Dim> all = dims(input);
    return axis < all.size() ? all[axis] : Dim{};
  }

  /// The size that an INT attribute gives.
  Dim size(const char* attribute, int64_t fallback = kAny) const {
    const OrtOpAttr* found = find(attribute);
    if (found == nullptr) return {fallback};
    int64_t value = 0;
    size_t bytes = 0;
    const bool read = detail::succeeded(
        api_, api_.ReadOpAttr(found, ORT_OP_ATTR_INT, &value, sizeof(value), &bytes));
    return {read ? value : kAny};
  }

  /// A FLOATS attribute of exactly this length; otherwise empty.
  std::vector<float> floats(const char* attribute, size_t count) const {
    const OrtOpAttr* found = find(attribute);
    std::vector<float> values(count);
    const size_t wanted = count * sizeof(float);
    size_t bytes = 0;
    const bool read =
        found != nullptr && detail::succeeded(api_, api_.ReadOpAttr(found, ORT_OP_ATTR_FLOATS,
                                                                    values.data(), wanted, &bytes));
    if (!read || bytes != wanted) values.clear();
    return values;
  }

  /// An empty `shape` says nothing. Nor does that of an optional output: ORT does not tell whether
  /// the node has it, and writes out of bounds if not.
  void set(std::string_view output, std::vector<Dim> shape) {
    const size_t index = detail::indexOf(signature_.outputs, output);
    if (shape.empty() || signature_.outputs[index].optional) return;
    Shape sizes;
    std::vector<const char*> symbols;
    for (Dim& dim : shape) {
      // ORT would take -1 for a size, and it takes equal symbols for equal sizes.
      static std::atomic<uint64_t> next = 0;
      if (dim.size < 0 && dim.symbol.empty()) dim.symbol = "unknown_size_" + std::to_string(next++);
      sizes.push_back(std::max(dim.size, kAny));
      symbols.push_back(dim.size < 0 ? dim.symbol.c_str() : "");
    }
    OrtTensorTypeAndShapeInfo* info = nullptr;
    detail::check(api_, api_.CreateTensorTypeAndShapeInfo(&info));
    const std::unique_ptr<OrtTensorTypeAndShapeInfo, decltype(api_.ReleaseTensorTypeAndShapeInfo)>
        owner(info, api_.ReleaseTensorTypeAndShapeInfo);
    detail::check(api_, api_.SetTensorElementType(info, signature_.outputs[index].type));
    detail::check(api_, api_.SetDimensions(info, sizes.data(), sizes.size()));
    detail::check(api_, api_.SetSymbolicDimensions(info, symbols.data(), symbols.size()));
    detail::check(api_, api_.ShapeInferContext_SetOutputTypeShape(context_, index, info));
  }

  /// Whether the node's inputs have the types of the signature.
  bool fits() const {
    for (size_t i = 0; i < signature_.inputs.size(); ++i) {
      ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
      if (const auto* info = inputInfo(i)) {
        detail::check(api_, api_.GetTensorElementType(info, &type));
      }
      if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED && type != signature_.inputs[i].type) {
        return false;
      }
    }
    return true;
  }

 private:
  const OrtTensorTypeAndShapeInfo* inputInfo(size_t index) const {
    size_t count = 0;
    detail::check(api_, api_.ShapeInferContext_GetInputCount(context_, &count));
    OrtTensorTypeAndShapeInfo* info = nullptr;  // the context owns it
    if (index < count) {
      detail::check(api_, api_.ShapeInferContext_GetInputTypeShape(context_, index, &info));
    }
    return info;
  }

  const OrtOpAttr* find(const char* name) const {
    const OrtOpAttr* found = nullptr;
    const bool present =
        detail::succeeded(api_, api_.ShapeInferContext_GetAttribute(context_, name, &found));
    return present ? found : nullptr;
  }

  const OrtApi& api_;
  OrtShapeInferContext* context_;
  const Signature& signature_;
};

}  // namespace graft::op
