// Shapes, element types and errors, for the rest of the op kit.
#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "graft/half.h"

/// Stands in front of a library's RegisterCustomOps.
#ifdef _WIN32
#define GRAFT_OP_EXPORT extern "C" __declspec(dllexport)
#else
#define GRAFT_OP_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace graft::op {

inline constexpr uint32_t kApiVersion = 17;

/// In an expected shape: a dimension of any size.
inline constexpr int64_t kAny = -1;

using Shape = std::vector<int64_t>;

namespace detail {

template <class T>
std::string text(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return std::to_string(value);
  } else if constexpr (std::is_same_v<T, Shape>) {
    std::string list;
    for (const int64_t dim : value) {
      if (!list.empty()) list += ',';
      list += dim == kAny ? "?" : std::to_string(dim);
    }
    return "[" + list + "]";
  } else {
    return std::string(value);
  }
}

}  // namespace detail

/// Stops the kernel with a message made of strings, numbers and shapes.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw std::invalid_argument((detail::text(parts) + ...));
}

namespace detail {

inline void check(const OrtApi& api, OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = api.GetErrorMessage(status);
  api.ReleaseStatus(status);
  fail(message);
}

inline bool succeeded(const OrtApi& api, OrtStatus* status) {
  if (status != nullptr) api.ReleaseStatus(status);
  return status == nullptr;
}

/// Runs `body` at the C boundary, which no exception may cross.
template <class Body>
OrtStatus* guarded(const OrtApi& api, const std::string& where, const Body& body) noexcept {
  try {
    try {
      body();
      return nullptr;
    } catch (const std::exception& error) {
      return api.CreateStatus(ORT_INVALID_ARGUMENT, (where + ": " + error.what()).c_str());
    }
  } catch (...) {
    return api.CreateStatus(ORT_FAIL, where.c_str());
  }
}

template <class T>
constexpr ONNXTensorElementDataType elementType() {
  if constexpr (std::is_same_v<T, float>) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  } else if constexpr (std::is_same_v<T, Half>) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
  } else {
    static_assert(std::is_same_v<T, uint8_t>, "use float, Half, int32_t, int64_t or uint8_t");
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8;
  }
}

}  // namespace detail

}  // namespace graft::op
