// ORT's C API, with exceptions and owners.
#pragma once

#include <memory>

#include "graft/op/base.h"

namespace graft::engine {

using op::fail;
using op::Shape;
using op::detail::check;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// Calls a function of the API whose last argument receives a new object.
template <class T, class Create, class... Arguments>
Owned<T> create(const OrtApi& api, void (*release)(T*), Create make, Arguments... arguments) {
  T* made = nullptr;
  check(api, make(arguments..., &made));
  return {made, release};
}

struct TensorType {
  ONNXTensorElementDataType element{};
  Shape shape;

  TensorType(const OrtApi& api, const OrtTensorTypeAndShapeInfo* info) {
    size_t rank = 0;
    check(api, api.GetTensorElementType(info, &element));
    check(api, api.GetDimensionsCount(info, &rank));
    shape.resize(rank);
    if (rank > 0) check(api, api.GetDimensions(info, shape.data(), rank));
  }

  TensorType(const OrtApi& api, const OrtValue* value)
      : TensorType(api,
                   create(api, api.ReleaseTensorTypeAndShapeInfo, api.GetTensorTypeAndShape, value)
                       .get()) {}
};

template <class T = void>
T* dataOf(const OrtApi& api, const OrtValue* value) {
  void* data = nullptr;
  check(api, api.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  return static_cast<T*>(data);
}

}  // namespace graft::engine
