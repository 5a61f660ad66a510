// Checks, and float16 handling, that the op families share.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graft/op.h"
#include "ops/common/half.h"
#include "ops/common/maths.h"
#include "ops/gpu/call.h"
#include "support/portable.h"

namespace graft::ops {

/// The most elements of an output.
inline constexpr int64_t kMaxElements = int64_t{1} << 32;

/// The ops in the domain ai.graft call it first.
void checkFormatVersion(const op::Attributes& attributes);
op::AttributeNote formatVersionNote();

/// Returns `value`, which the attribute `name` has.
int64_t checkedRange(const char* name, int64_t value, int64_t low, int64_t high);
float checkedFinite(const char* name, float value);
/// The place of a STRING attribute's value among `choices`. Without `fallback` it is required.
int checkedChoice(const op::Attributes& attributes, const char* name,
                  std::initializer_list<std::string_view> choices, const char* fallback = nullptr);

/// Returns `shape`, which the output `name` is about to get.
op::Shape checkedOutput(std::string_view name, op::Shape shape);
/// The pixels of one plane of a map [B,C,...], which must not be empty.
int32_t checkedPixels(std::string_view name, const op::Shape& shape);

/// The output "Y" has the shape of the input "X", which is [B,C,H,W].
inline void inferSameMap(op::Inference& in) {
  in.set("Y", {in.dim("X", 0), in.dim("X", 1), in.dim("X", 2), in.dim("X", 3)});
}

/// An int32 or int64 input.
struct Integers {
  Integers() = default;
  Integers(const op::Call& call, std::string_view name);
  Integers(const op::Call& call, std::string_view name, const op::Shape& expected);

  op::Shape shape;
  /// For the CPU; empty in a call that the GPU serves.
  std::vector<int64_t> values;
  gpu::Array array;
};

/// data() is float32 for the CPU, and null in a call that the GPU serves.
template <class T>
struct FloatTensor : op::Tensor<T> {
  gpu::Array array;
};

/// Lets one kernel serve float32 and float16. For the CPU it widens inputs, and narrows outputs in
/// finish(); a GPU takes them as they are.
class Floats {
 public:
  /// The type of the input `model` is that of all.
  Floats(op::Call& call, std::string_view model) : call_(call), half_(call.inputIs<Half>(model)) {}

  FloatTensor<const float> input(std::string_view name);
  FloatTensor<const float> input(std::string_view name, const op::Shape& expected);
  /// All tensors of a variadic input.
  std::vector<FloatTensor<const float>> inputs(std::string_view name);
  /// Without widening it.
  op::Shape shapeOf(std::string_view name) const;
  FloatTensor<float> output(std::string_view name, const op::Shape& shape);
  void finish() const;

 private:
  struct Pending {
    const float* from;
    op::Tensor<Half> to;
  };

  FloatTensor<const float> take(const op::Tensor<const float>& tensor) const;
  FloatTensor<const float> take(const op::Tensor<const Half>& tensor);

  op::Call& call_;
  bool half_;
  std::vector<op::Scratch<float>> buffers_;
  std::vector<Pending> pending_;
};

/// Calls body(first, count) over [0, total) on ORT's threads, in ranges of `grain`.
template <class Body>
void parallelRanges(const op::Call& call, int64_t total, int64_t grain, const Body& body) {
  grain = std::max<int64_t>(grain, 1);
  call.parallelFor((total + grain - 1) / grain, [&](int64_t task) {
    body(task * grain, std::min(grain, total - task * grain));
  });
}

/// How many items of `cost` elements each make a task that is worth a thread.
inline int64_t grainFor(int64_t cost) {
  return 1 + (int64_t{1} << 16) / std::max<int64_t>(cost, 1);
}

}  // namespace graft::ops
