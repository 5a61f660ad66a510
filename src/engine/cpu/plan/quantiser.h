// The quantisers that a node has taken in.
#pragma once

#include <optional>
#include <vector>

#include "engine/cpu/kernels/int8/requantise.h"

namespace graft::engine::cpu {

/// The constant parameters of a QuantizeLinear or a DequantizeLinear.
struct Quantiser {
  /// uint8 or int8.
  ElementType type;
  /// Both have one number, or one for each index along the axis.
  std::vector<float> scale;
  std::vector<float> zero;
  int64_t axis = 0;

  bool isPerTensor() const { return scale.size() == 1; }
  bool hasOneScale() const { return std::ranges::count(scale, scale[0]) == std::ssize(scale); }
  Scaling scaling() const { return {scale, zero, type == kInt8}; }
  bool operator==(const Quantiser&) const = default;
};

/// Which of a node's tensors are 8-bit.
struct QuantisedEnds {
  std::optional<Quantiser> input;
  /// In place of that: a layer's inputs 1 and 2 are the scale and the zero point of its input 0.
  bool isDynamic = false;
  std::optional<Quantiser> residual;
  std::optional<Quantiser> output;
  /// What becomes of each byte of the output; or empty.
  std::vector<uint8_t> table;

  bool takesBytes() const { return input || isDynamic; }
  OutputStage stageWith(const Epilogue& epilogue) const {
    const auto of = [](const std::optional<Quantiser>& q) { return q ? q->scaling() : Scaling(); };
    return {of(input), epilogue, of(residual), of(output), table};
  }
  bool operator==(const QuantisedEnds&) const = default;
};

}  // namespace graft::engine::cpu
