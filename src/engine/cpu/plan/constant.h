#pragma once

#include <memory>
#include <vector>

#include "engine/cpu/kernels/memory.h"
#include "engine/cpu/kernels/tensor.h"

namespace graft::engine::cpu {

/// The most elements that a Constant may have which is not stored in the file.
inline constexpr int64_t kMaxComputed = int64_t{1} << 26;

/// The scales of a tensor that was dequantised from 8 bits: one, or one for each index of an axis.
struct Steps {
  std::vector<float> scale;
  int64_t axis = 0;
};

/// A dense tensor whose contents are known before a run. Copies share them.
class Constant {
 public:
  Constant(const Dims& sizes, const std::vector<float>& numbers);
  static Constant ofInts(const Dims& sizes, const std::vector<int64_t>& numbers);
  /// From elements as ONNX stores them, which need no alignment. Float16 and bfloat16 are widened.
  static Constant fromBytes(ElementType element, const Dims& sizes, const void* bytes);
  /// Zeros, for a kernel to overwrite. Throws beyond kMaxComputed elements.
  static Constant toCompute(ElementType element, const Dims& sizes);

  Constant cast(ElementType to) const;

  bool isFloat() const { return type == kFloat32; }
  int64_t count() const { return dims.count(); }
  void* data() const { return bytes_->data(); }
  /// These throw unless the type is float32, or int64.
  std::span<const float> floats() const;
  std::span<const int64_t> ints() const;
  /// The one element of a float tensor.
  float scalar() const;

  ElementType type;
  Dims dims;
  /// Null unless each element is a multiple of its step.
  std::shared_ptr<const Steps> steps;

 private:
  /// `bytes` may be null, for zeros.
  Constant(ElementType element, const Dims& sizes, const void* bytes, size_t count);

  std::shared_ptr<const AlignedBytes> bytes_;
};

}  // namespace graft::engine::cpu
