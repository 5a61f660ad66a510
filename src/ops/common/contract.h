// Checks, and float16 handling, that the op families share.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graft/op.h"
#include "ops/common/half.h"

namespace graft::ops {

/// The most elements of an output.
inline constexpr int64_t kMaxElements = int64_t{1} << 32;
/// The longest side of a map: float32 holds every coordinate up to here.
inline constexpr int64_t kMaxSide = int64_t{1} << 24;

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

/// An int32 or int64 input.
struct Integers {
  Integers(const op::Call& call, std::string_view name);
  Integers(const op::Call& call, std::string_view name, const op::Shape& expected);

  op::Shape shape;
  std::vector<int64_t> values;
};

/// Lets one float32 kernel serve float16 too: it widens inputs, and narrows outputs in finish().
class Floats {
 public:
  /// The type of the input `model` is that of all.
  Floats(op::Call& call, std::string_view model) : call_(call), half_(call.inputIs<Half>(model)) {}

  op::Tensor<const float> input(std::string_view name);
  op::Tensor<const float> input(std::string_view name, const op::Shape& expected);
  /// Without widening it.
  op::Shape shapeOf(std::string_view name) const;
  op::Tensor<float> output(std::string_view name, const op::Shape& shape);
  void finish() const;

 private:
  struct Pending {
    const float* from;
    op::Tensor<Half> to;
  };

  op::Tensor<const float> widened(const op::Tensor<const Half>& tensor);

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
