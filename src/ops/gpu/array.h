// A tensor's elements, whose type is known only at run time.
#pragma once

#include <cstdint>

#include "graft/half.h"

namespace graft::ops::gpu {

/// All threads take the same branch on the type, so one kernel serves every signature at next to
/// no cost. Inner loops use byType() instead.
class Array {
 public:
  Array() = default;

  GRAFT_HOST_DEVICE Array(const float* data) : Array(data, Type::kFloat) {}
  GRAFT_HOST_DEVICE Array(const Half* data) : Array(data, Type::kHalf) {}
  GRAFT_HOST_DEVICE Array(const int32_t* data) : Array(data, Type::kInt32) {}
  GRAFT_HOST_DEVICE Array(const int64_t* data) : Array(data, Type::kInt64) {}

  GRAFT_HOST_DEVICE explicit operator bool() const { return data_ != nullptr; }
  GRAFT_HOST_DEVICE bool isHalf() const { return type_ == Type::kHalf; }
  GRAFT_HOST_DEVICE bool isWhole() const { return type_ >= Type::kInt32; }

  GRAFT_HOST_DEVICE int64_t elementSize() const {
    if (type_ == Type::kInt64) return 8;
    return isHalf() ? 2 : 4;
  }

  template <class T>
  GRAFT_HOST_DEVICE T* as() const {
    return static_cast<T*>(data_);
  }

  GRAFT_HOST_DEVICE Array operator+(int64_t offset) const {
    return {data_ == nullptr ? nullptr : as<char>() + offset * elementSize(), type_};
  }

  /// Of float32 or float16.
  GRAFT_HOST_DEVICE float operator[](int64_t i) const {
    return isHalf() ? static_cast<float>(as<Half>()[i]) : as<float>()[i];
  }

  GRAFT_HOST_DEVICE void set(int64_t i, float value) const {
    if (isHalf()) {
      as<Half>()[i] = Half(value);
    } else {
      as<float>()[i] = value;
    }
  }

  /// Of int32 or int64.
  GRAFT_HOST_DEVICE int64_t whole(int64_t i) const {
    return type_ == Type::kInt32 ? as<int32_t>()[i] : as<int64_t>()[i];
  }

  /// Of any type.
  GRAFT_HOST_DEVICE void setInteger(int64_t i, int64_t value) const {
    if (type_ == Type::kInt64) {
      as<int64_t>()[i] = value;
    } else if (type_ == Type::kInt32) {
      as<int32_t>()[i] = static_cast<int32_t>(value);
    } else {
      set(i, static_cast<float>(value));
    }
  }

  /// Calls body(float{}) or body(Half{}).
  template <class Body>
  void byType(const Body& body) const {
    if (isHalf()) return body(Half{});
    body(float{});
  }

 private:
  enum class Type : uint8_t { kFloat, kHalf, kInt32, kInt64 };

  GRAFT_HOST_DEVICE Array(const void* data, Type type)
      : data_(const_cast<void*>(data)), type_(type) {}

  void* data_ = nullptr;
  Type type_ = Type::kFloat;
};

}  // namespace graft::ops::gpu
