// The int8 convolution kernels. They take int8 as uint8, with its top bit flipped.
#pragma once

#include <vector>

#include "engine/cpu/kernels/int8/config.h"
#include "engine/cpu/kernels/int8/requantise.h"

namespace graft::engine::cpu {

struct Int8Convolution {
  /// With dense channels; or, for a dense layer of up to kMaxPlanes inputs, with dense rows.
  Images in;
  Window window;
  /// Each input channel's zero point, as uint8.
  const uint8_t* padding;
  /// What each output's sum starts from. There is room for 16 more.
  const int32_t* initial;
  OutputStage stage;
  /// A row for each pixel.
  StageOutput out;
  /// Weights of a later layer, which the dense kernel prefetches.
  std::span<const std::byte> laterWeights;
};

inline constexpr int64_t kMaxPlanes = 4;

/// The weights of a layer as integers, less their zero points.
struct IntegerWeights {
  /// As [groups, outputs, height, width, inputs], with the channels of one group.
  Dims dims;
  std::vector<int16_t> numbers;

  int64_t outputs() const { return dims[0] * dims[1]; }
  std::span<const int16_t> of(int64_t output) const {
    const int64_t length = dims.part(2, 5).count();
    return std::span(numbers).subspan(output * length, length);
  }
  bool fitsInt8() const;
};

/// The GEMM convolution. Its K goes by filter row, and within that by runs of inputs that follow
/// each other in memory: the whole row, or with a dilation each tap.
class Int8Dense {
 public:
  /// Of the window, the taps and dilations count.
  Int8Dense(const IntegerWeights& weights, const Window& window, Int8Config config);

  const Int8Config& config() const { return config_; }
  std::span<const std::byte> bytes() const {
    return {packed_.data(), static_cast<size_t>(packed_.size())};
  }
  void run(const Int8Convolution& c, const Threads& threads) const;

 private:
  struct Panel {
    /// Within a bundle.
    int64_t column;
    int64_t vectors;
  };
  class Task;

  void pack(const IntegerWeights& weights);
  int64_t steps() const { return height_ * runs_ * runSteps_; }
  int64_t bundleBytes() const { return 4 * steps() * roundUp(outputs_, config_.lanes); }

  Int8Config config_;
  /// Small groups are bundled into one block-diagonal GEMM. The next two count for one bundle.
  int64_t bundles_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t height_;
  /// Of one filter row.
  int64_t runs_;
  int64_t runSteps_;
  int64_t pixelBytes_;
  std::vector<Panel> panels_;
  AlignedBytes packed_;
  /// What each output's weights have lost to fit int8, and the bytes of a run that hold inputs.
  /// Both are empty if they fit as they are.
  std::vector<int32_t> shifts_;
  std::vector<uint8_t> masks_;
  /// What each output's sum loses by Int8Config::inputOffset(); empty if that is 0.
  std::vector<int32_t> compensation_;
};

/// For one input and one output in each group. A lane sums several taps of a filter row at once.
class Int8Depthwise {
 public:
  Int8Depthwise(const IntegerWeights& weights, const Window& window, Int8Config config);

  const Int8Config& config() const { return config_; }
  void run(const Int8Convolution& c, const Threads& threads) const;

 private:
  Int8Config config_;
  int64_t tapsPerWord_;
  /// Of one filter row.
  int64_t words_;
  /// By strip of channels, filter row and word.
  AlignedBytes packed_;
  /// What each output's sum loses by Int8Config::inputOffset(), for whole strips.
  std::vector<int32_t> compensation_;
};

}  // namespace graft::engine::cpu
