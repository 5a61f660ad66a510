// What a kernel is built from.
#pragma once

#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graft/op/tensor.h"

namespace graft::op {

/// What the model file says of the node that a kernel is built for.
class Attributes {
 public:
  Attributes(const OrtApi& api, const OrtKernelInfo* info, Device device = Device::kCpu)
      : api_(api), info_(info), device_(device) {}

  /// Where the kernel will run, and where constant inputs lie.
  Device device() const { return device_; }

  /// T is int64_t, float, bool, std::string, or a vector of int64_t or float. Exporters mix up
  /// INT and FLOAT, so a single number is read from either. An empty list counts as absent.
  template <class T>
  std::optional<T> find(const char* name) const {
    if constexpr (std::is_same_v<T, std::string>) {
      auto value = list<std::string>(name, api_.KernelInfoGetAttribute_string);
      if (value && !value->empty()) value->pop_back();  // ORT counts the terminator
      return value;
    } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
      return list<T>(name, api_.KernelInfoGetAttributeArray_int64);
    } else if constexpr (std::is_same_v<T, std::vector<float>>) {
      return list<T>(name, api_.KernelInfoGetAttributeArray_float);
    } else {
      return number<T>(name);
    }
  }

  template <class T>
  T get(const char* name, T fallback) const {
    return find<T>(name).value_or(std::move(fallback));
  }

  template <class T>
  T require(const char* name) const {
    auto value = find<T>(name);
    if (!value) fail("the attribute '", name, "' is missing or of another type");
    return *std::move(value);
  }

  /// The rank that the file declares for an output; 0 if it declares none.
  size_t declaredOutputRank(size_t index) const {
    OrtTypeInfo* type = nullptr;
    if (!detail::succeeded(api_, api_.KernelInfo_GetOutputTypeInfo(info_, index, &type))) return 0;
    const std::unique_ptr<OrtTypeInfo, decltype(api_.ReleaseTypeInfo)> owner(type,
                                                                             api_.ReleaseTypeInfo);
    const OrtTensorTypeAndShapeInfo* tensor = nullptr;
    detail::check(api_, api_.CastTypeInfoToTensorInfo(type, &tensor));
    size_t rank = 0;
    if (tensor != nullptr) detail::check(api_, api_.GetDimensionsCount(tensor, &rank));
    return rank;
  }

  /// The input with this number, if it is the same in every run. T must be its element type.
  template <class T>
  std::optional<Tensor<const T>> constantInput(size_t index) const {
    int constant = 0;
    const OrtValue* value = nullptr;
    const bool found = detail::succeeded(
        api_, api_.KernelInfoGetConstantInput_tensor(info_, index, &constant, &value));
    if (!found || constant == 0 || value == nullptr) return std::nullopt;
    return detail::tensorOf<T>(api_, value);
  }

 private:
  template <class T>
  std::optional<T> number(const char* name) const {
    int64_t whole = 0;
    if (detail::succeeded(api_, api_.KernelInfoGetAttribute_int64(info_, name, &whole))) {
      return static_cast<T>(whole);
    }
    float real = 0;
    if (!detail::succeeded(api_, api_.KernelInfoGetAttribute_float(info_, name, &real))) {
      if (find<std::string>(name) || find<std::vector<float>>(name) ||
          find<std::vector<int64_t>>(name)) {
        fail("the attribute '", name, "' must be a single number");
      }
      return std::nullopt;
    }
    if (std::is_integral_v<T> && !(std::trunc(real) == real && std::abs(real) < 0x1p62F)) {
      fail("the attribute '", name, "' is ", real, "; expected a whole number");
    }
    return static_cast<T>(real);
  }

  template <class List, class Reader>
  std::optional<List> list(const char* name, Reader read) const {
    size_t size = 0;
    // ORT gives an attribute of another type as an empty list.
    if (!detail::succeeded(api_, read(info_, name, nullptr, &size)) || size == 0) {
      return std::nullopt;
    }
    List values(size, 0);
    detail::check(api_, read(info_, name, values.data(), &size));
    return values;
  }

  const OrtApi& api_;
  const OrtKernelInfo* info_;
  Device device_;
};

}  // namespace graft::op
