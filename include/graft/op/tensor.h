// The memory that a kernel works on.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "graft/op/base.h"

namespace graft::op {

/// A dense row-major tensor that ORT owns, valid during one call.
template <class T>
class Tensor {
 public:
  Tensor(T* data, Shape shape) : data_(data), shape_(std::move(shape)) {}

  T* data() const { return data_; }
  const Shape& shape() const { return shape_; }
  size_t rank() const { return shape_.size(); }
  int64_t dim(size_t axis) const { return shape_.at(axis); }
  int64_t size() const {
    if (std::ranges::count(shape_, 0) > 0) return 0;
    int64_t count = 1;
    for (const int64_t dim : shape_) count *= dim;
    return count;
  }

 private:
  T* data_;
  Shape shape_;
};

namespace detail {

inline Shape shapeOf(const OrtApi& api, const OrtTensorTypeAndShapeInfo* info) {
  size_t rank = 0;
  check(api, api.GetDimensionsCount(info, &rank));
  Shape shape(rank);
  if (rank > 0) check(api, api.GetDimensions(info, shape.data(), rank));
  return shape;
}

template <class T>
T* dataOf(const OrtApi& api, const OrtValue* value) {
  void* data = nullptr;
  check(api, api.GetTensorMutableData(const_cast<OrtValue*>(value), &data));
  return static_cast<T*>(data);
}

template <class T>
Tensor<const T> tensorOf(const OrtApi& api, const OrtValue* value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  check(api, api.GetTensorTypeAndShape(value, &info));
  const std::unique_ptr<OrtTensorTypeAndShapeInfo, decltype(api.ReleaseTensorTypeAndShapeInfo)>
      owner(info, api.ReleaseTensorTypeAndShapeInfo);
  return {dataOf<T>(api, value), shapeOf(api, info)};
}

struct ScratchDeleter {
  const OrtApi* api = nullptr;
  OrtAllocator* allocator = nullptr;

  void operator()(void* data) const {
    allocator->Free(allocator, data);
    api->ReleaseAllocator(allocator);
  }
};

}  // namespace detail

/// Uninitialised elements from the session's allocator, aligned to 64 bytes.
template <class T>
using Scratch = std::unique_ptr<T, detail::ScratchDeleter>;

}  // namespace graft::op
