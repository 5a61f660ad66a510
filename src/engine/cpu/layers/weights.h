// A layer's weights as the file has them, with the scales and biases that are folded into them.
#pragma once

#include "engine/cpu/plan/view.h"

namespace graft::engine::cpu {

/// A scale and a shift for each channel.
struct Affine {
  std::vector<float> scale;
  std::vector<float> shift;
};

/// From BatchNormalization's scale, bias, mean and variance.
Affine affineOfNorm(const Node& node, const std::array<const Constant*, 4>& inputs);

struct FilterShape {
  /// The weights as [groups, outputs, height, width, inputs], with the channels of one group.
  View view;
  /// Of the layer's output, at least; and its axis of channels, counted from the end.
  int64_t rank;
  int64_t channelAxis;
  bool transposed = false;

  int64_t groups() const { return view.dims[0]; }
  int64_t inputs() const { return groups() * view.dims[4]; }
  int64_t outputs() const { return groups() * view.dims[1]; }
  Dims taps() const { return view.dims.part(2, 4); }
  /// Of a convolution: one size for each of its axes.
  Dims ownTaps() const { return taps().part(4 - rank, 2); }
};

class Weights {
 public:
  Weights(Constant numbers, const FilterShape& shape);

  const FilterShape& shape() const { return shape_; }
  const std::vector<float>& bias() const { return affine_.shift; }

  /// Each output channel is to be scaled and shifted. One number stands for all.
  void fold(std::span<const float> scale, std::span<const float> shift);

  /// For some of the input channels of a layer without groups.
  Weights part(int64_t first, int64_t count, bool withBias) const;
  /// The same for some of its output channels.
  Weights outputs(int64_t first, int64_t count) const;

  /// Whether they were dequantised from 8 bits, with one scale for each output, and no sum of their
  /// products with 8-bit inputs leaves int32. Then the integers are in the order of allLines().
  bool hasIntegers() const;
  std::vector<int16_t> integers() const;
  std::vector<float> integerScales() const;

  /// An output channel's weights for one tap.
  void writeLine(int64_t output, int64_t tap, float* to) const;
  /// As [outputs, taps, inputs of a group].
  std::vector<float> allLines() const;

 private:
  float stepOf(int64_t output) const;

  Constant numbers_;
  FilterShape shape_;
  Affine affine_;
};

}  // namespace graft::engine::cpu
