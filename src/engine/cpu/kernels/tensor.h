// Tensors as the kernels see them. The sizes are in ONNX's order, and the strides say how the
// elements are laid out: channels-last, a slice and a broadcast are all a matter of strides.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>

#include "graft/op/base.h"
#include "ops/gemm/matrix.h"
#include "support/cpu_profile.h"

namespace graft::engine::cpu {

using op::fail;
using ops::ceilDiv;
using ops::firstOfPart;
using ops::kLineBytes;
using ops::kLineFloats;
using ops::Matrix;
using ops::roundUp;
using ops::Rows;

inline constexpr ElementType kFloat32 = ElementType::kFloat;
inline constexpr ElementType kBf16 = ElementType::kBfloat16;
inline constexpr ElementType kInt8 = ElementType::kInt8;
inline constexpr ElementType kUint8 = ElementType::kUint8;
inline constexpr ElementType kInt32 = ElementType::kInt32;
inline constexpr ElementType kInt64 = ElementType::kInt64;
inline constexpr ElementType kBool = ElementType::kBool;

/// Float16 and bfloat16 are storage types: arithmetic on them is float32.
inline bool isReal(ElementType type) {
  return type == kFloat32 || type == ElementType::kHalf || type == kBf16;
}
inline bool isByte(ElementType type) { return type == kInt8 || type == kUint8; }
/// Bool counts as one.
inline bool isInteger(ElementType type) {
  return isByte(type) || type == kInt32 || type == kInt64 || type == kBool;
}
inline bool isSupported(ElementType type) { return isReal(type) || isInteger(type); }
/// Throws unless it is supported.
int64_t bytesOf(ElementType type);

/// A number for each axis. It never allocates.
class Dims {
 public:
  static constexpr int64_t kMaxAxes = 8;

  Dims() = default;
  Dims(std::initializer_list<int64_t> numbers) : Dims(std::span(numbers)) {}
  explicit Dims(std::span<const int64_t> numbers) {
    for (const int64_t number : numbers) append(number);
  }

  static Dims filled(int64_t rank, int64_t number) {
    Dims dims;
    while (dims.rank() < rank) dims.append(number);
    return dims;
  }

  int64_t rank() const { return rank_; }
  const int64_t* begin() const { return numbers_.data(); }
  const int64_t* end() const { return begin() + rank_; }
  int64_t* begin() { return numbers_.data(); }
  int64_t* end() { return begin() + rank_; }
  /// A negative axis counts from the end.
  int64_t operator[](int64_t axis) const { return numbers_[place(axis)]; }
  int64_t& operator[](int64_t axis) { return numbers_[place(axis)]; }
  bool operator==(const Dims& other) const { return std::ranges::equal(*this, other); }

  /// The same axis, counted from the start. Throws if there is no such axis.
  int64_t place(int64_t axis) const {
    if (axis < -rank_ || axis >= rank_) refuse(axis);
    return axis < 0 ? axis + rank_ : axis;
  }

  void append(int64_t number) {
    if (rank_ == kMaxAxes) refuse(rank_);
    numbers_[rank_++] = number;
  }

  /// The axes from `first` up to `last`.
  Dims part(int64_t first, int64_t last) const {
    return Dims(std::span(begin() + first, begin() + last));
  }
  /// The product. Throws for a negative size, and for more than 2^40.
  int64_t count() const;
  op::Shape shape() const { return {begin(), end()}; }

 private:
  [[noreturn]] void refuse(int64_t axis) const;

  std::array<int64_t, kMaxAxes> numbers_{};
  int64_t rank_ = 0;
};

/// The axes, from the largest stride to the smallest. Those of size 1 come first.
Dims orderOf(const Dims& dims, const Dims& strides);

struct Tensor {
  void* data = nullptr;
  ElementType type = kFloat32;
  Dims dims;
  /// In elements.
  Dims strides;

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
  float* floats() const { return as<float>(); }
  /// The address of the element at this offset.
  void* at(int64_t offset) const { return as<std::byte>() + offset * bytesOf(type); }
};

/// Of a tensor with two axes, of which the second is dense.
template <class T = float>
Matrix<T> rowsOf(const Tensor& matrix) {
  return {matrix.as<T>(), matrix.strides[0]};
}

/// A tensor [N,C,H,W] whose channels are dense, unless a kernel says otherwise.
struct Images {
  explicit Images(const Tensor& t)
      : data(t.data),
        type(t.type),
        count(t.dims[0]),
        channels(t.dims[1]),
        height(t.dims[2]),
        width(t.dims[3]),
        imageStride(t.strides[0]),
        channelStride(t.strides[1]),
        rowStride(t.strides[2]),
        pixelStride(t.strides[3]) {}

  int64_t offsetOf(int64_t image, int64_t y, int64_t x) const {
    return image * imageStride + y * rowStride + x * pixelStride;
  }
  template <class T = float>
  T* at(int64_t image, int64_t y, int64_t x) const {
    return static_cast<T*>(data) + offsetOf(image, y, x);
  }
  /// For either type.
  void* addressOf(int64_t image, int64_t y, int64_t x) const {
    return static_cast<std::byte*>(data) + offsetOf(image, y, x) * bytesOf(type);
  }

  /// `outside` for a pixel of the padding.
  const float* atOr(int64_t image, int64_t y, int64_t x, const float* outside) const {
    return y >= 0 && y < height && x >= 0 && x < width ? at(image, y, x) : outside;
  }

  void* data;
  /// Float32; for the GEMM convolutions also bfloat16; for the int8 kernels 8-bit.
  ElementType type;
  int64_t count, channels, height, width;
  int64_t imageStride, channelStride, rowStride, pixelStride;
};

/// How a convolution or a pooling moves along one axis.
struct WindowAxis {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
  int64_t outputs = 0;

  int64_t reach() const { return (taps - 1) * dilation + 1; }
  int64_t input(int64_t output, int64_t tap = 0) const {
    return output * stride + tap * dilation - before;
  }

  /// The first input that the outputs [first, last) read, of `size`, and the one after the last.
  std::pair<int64_t, int64_t> inputsOf(int64_t first, int64_t last, int64_t size) const {
    const int64_t low = std::clamp<int64_t>(input(first), 0, size);
    return {low, std::clamp(input(last - 1) + reach(), low, size)};
  }

  /// The first tap that lies in [low, high), and the one after the last.
  std::pair<int64_t, int64_t> tapsWithin(int64_t output, int64_t low, int64_t high) const {
    const auto reaching = [&](int64_t place) {
      const int64_t gap = std::max<int64_t>(place - input(output), 0);
      return std::min(taps, dilation == 1 ? gap : ceilDiv(gap, dilation));
    };
    return {reaching(low), reaching(high)};
  }

  /// The first output whose `tap` lies at `place` or later. It may be past the last one.
  int64_t outputReaching(int64_t tap, int64_t place) const {
    return ceilDiv(std::max<int64_t>(place - input(0, tap), 0), stride);
  }

  /// The first output whose `tap` lies in an input of this size, and the one after the last.
  std::pair<int64_t, int64_t> outputsWithin(int64_t tap, int64_t size) const {
    return {std::min(outputs, outputReaching(tap, 0)),
            std::min(outputs, outputReaching(tap, size))};
  }
};

struct Window {
  WindowAxis y;
  WindowAxis x;

  int64_t taps() const { return y.taps * x.taps; }
  /// Of one image's output.
  int64_t pixels() const { return y.outputs * x.outputs; }
};

}  // namespace graft::engine::cpu
