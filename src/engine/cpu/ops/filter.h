// The weights of a layer, and the choice of the kernel that applies them.
#pragma once

#include <mutex>

#include "engine/cpu/kernels/convolve.h"
#include "engine/cpu/onednn/convolution.h"
#include "engine/cpu/plan/planner.h"

namespace graft::engine::cpu {

/// A factor and a term for each channel.
struct Affine {
  std::vector<float> scale;
  std::vector<float> shift;
};

/// From BatchNormalization's scale, bias, mean and variance.
Affine affineOfNorm(const Node& node, const std::array<const Constant*, 4>& inputs);

/// What the user has chosen, and what the CPU has.
struct Choices {
  enum class Algorithm : uint8_t { kAuto, kDirect, kWinograd, kOneDnn };
  enum class Bf16 : uint8_t { kNone, kEmulated, kVectors, kTiles };

  Algorithm algorithm = Algorithm::kAuto;
  Bf16 bf16 = Bf16::kNone;
  /// Also where Winograd in float32 would be faster.
  bool forceBf16 = false;
  /// Only the batch size can change.
  bool fixedImages = false;
  /// As in Settings.
  int hostVersion = 0;
};

class Filter {
 public:
  struct Form {
    /// Looks at the weights as [groups, outputs, height, width, inputs], each of one group.
    View view;
    /// Of the layer's output, at least; and its axis of channels, counted from the end.
    int64_t rank;
    int64_t channelAxis;
    bool transposed = false;
  };

  Filter(Constant weights, const Form& form);

  int64_t groups() const { return form_.view.dims[0]; }
  int64_t inputs() const { return groups() * form_.view.dims[4]; }
  int64_t outputs() const { return groups() * form_.view.dims[1]; }
  Dims taps() const { return form_.view.dims.part(2, 4); }
  const Form& form() const { return form_; }

  /// Before pack(): each output channel is to be scaled and shifted. One number stands for all.
  void fold(std::span<const float> scale, std::span<const float> shift);
  /// Chooses the kernel, brings the weights into its form, and lets go of the original ones.
  void pack(const Node& node, const Choices& choices);

  /// Adds the layer with its node's epilogue. `x` has dense channels, and the output has `dims`.
  View apply(Planner& p, const View& x, const Window& window, const Dims& dims,
             const Dims& order) const;

 private:
  enum class Route : uint8_t { kDense, kDepthwise, kPatches, kOneDnn };

  Route routeFor(const Node& node) const;
  void writeLine(int64_t output, int64_t tap, float* to) const;
  std::vector<float> allLines() const;
  void packDense();
  bool prefersWinograd(int64_t images, const Window& window) const;
  bool takesWinograd(int64_t images, const Window& window) const;
  Work denseWork(Planner& p, View& x, const Window& window, const Epilogue& epilogue) const;
  void addLayer(Planner& p, View x, Window window, std::vector<View> rows,
                const Epilogue& epilogue) const;
  void addPatches(Planner& p, const View& x, const View& out, const Epilogue& epilogue) const;
  void addOneDnn(Planner& p, View x, const Window& window, std::vector<View> rows,
                 const Epilogue& epilogue) const;

  std::optional<Constant> weights_;
  Form form_;
  Affine affine_;
  Choices choices_;
  Route route_ = Route::kDense;
  Floats bias_;
  /// Each is empty unless the route needs it.
  Matrices halves_;
  Floats depthwise_;
  std::unique_ptr<onednn::Weights> library_;
  mutable std::mutex mutex_;
  mutable bool usedDirectly_ = false;
  mutable Matrices floats_;
  mutable Matrices winograd_;
};

}  // namespace graft::engine::cpu
