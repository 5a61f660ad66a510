// The algorithms for a layer. Each holds the weights in the layout that its kernel takes. Planes
// are the channels of an NCHW tensor, and pixels those of an NHWC one.
#pragma once

#include "engine/cpu/kernels/convolution.h"
#include "engine/cpu/layers/weights.h"
#include "engine/cpu/plan/planner.h"

namespace graft::engine::cpu {

/// What the user has chosen, and what the CPU has.
struct KernelOptions {
  enum class Algorithm : uint8_t { kAuto, kDirect, kWinograd, kAmx };
  enum class Bf16 : uint8_t { kNone, kEmulated, kVectors, kAmx };

  Algorithm algorithm = Algorithm::kAuto;
  Bf16 bf16 = Bf16::kNone;
  /// Also where Winograd or planes in float32 would be faster.
  bool forceBf16 = false;
  /// Int8 layers multiply operands of 16 bits.
  bool widensInt8 = false;
  /// Only the batch size can change.
  bool fixedImages = false;
  /// As in Settings.
  int hostVersion = 0;

  /// For the layers that may use bfloat16.
  const GemmConfig& gemmConfig() const {
    CpuProfile cpu = cpuProfile();
    cpu.hasBf16Dot &= bf16 != Bf16::kEmulated;
    return ops::gemmConfig(bf16 == Bf16::kNone ? kFloat32 : kBf16, cpu);
  }
};

/// One use of a layer.
struct Layer {
  /// Images with dense channels; or with dense rows, for a method that takes planes.
  View x;
  Window window;
  /// These two have a row for each pixel. Or the output is images, as planes, with no residual.
  View out;
  std::optional<View> residual;
  Epilogue epilogue;

  bool writesPlanes() const { return out.rank() == 4; }
  /// A 1x1 convolution of stride 1 sees all pixels of an image as one row.
  Layer flattened() const;
  /// Adds its step, with a kernel that can compute any rows of the output alone.
  void add(Planner& p, KernelCall call, const Floats& bias, const Convolver& convolve) const;
  /// For outputs that each take this many channels.
  double flopsWith(int64_t channels) const {
    return 2 * static_cast<double>(out.dims.count()) *
           static_cast<double>(window.taps() * channels);
  }
  /// Of its step: the output, the input, and perhaps the residual.
  std::vector<View> views() const;
  /// These two take the tensors of those views.
  Destination destinationOf(std::span<const Tensor> tensors) const;
  Convolution convolutionOf(std::span<const Tensor> tensors, const Floats& bias) const;
};

class Method {
 public:
  virtual ~Method() = default;

  /// The steps refer to this object. Several threads may call it at once.
  virtual void add(Planner& p, Layer layer) const = 0;
  virtual bool takesResidual() const { return true; }

  enum class Result : uint8_t { kNone, kPixels, kPlanes };
  /// The layout of its output for an NCHW input; kNone if it does not take that.
  virtual Result resultOfPlanes(const Window& /*window*/, bool /*leavesEngine*/) const {
    return Result::kNone;
  }
};

/// The indirect GEMM or Winograd's algorithm, whichever suits the shape.
std::unique_ptr<Method> makeDense(const Weights& weights, const KernelOptions& options);
/// Of the window, the taps, strides and dilations count.
std::unique_ptr<Method> makeTransposed(const Weights& weights, const Window& window,
                                       const KernelOptions& options);
/// These two take planes alone.
std::unique_ptr<Method> makeNchw(const Weights& weights);
std::unique_ptr<Method> makeTransposedNchw(const Weights& weights, const Window& window);
std::unique_ptr<Method> makeCol2Im(const Weights& weights, const KernelOptions& options);
bool suitsDepthwise(const FilterShape& shape);
std::unique_ptr<Method> makeDepthwise(const Weights& weights);
/// In bfloat16, for a layer without groups.
std::unique_ptr<Method> makeAmx(const Weights& weights, const KernelOptions& options);

/// Costs, in FMA lanes: of one K step of the NCHW kernel with this many outputs, and of transposing
/// an element to NCHW.
inline int64_t nchwLanes(int64_t columns) { return roundUp(columns, nchwStripChannels() / 2); }
inline constexpr int64_t kCopyLanes = 128;

/// For a layer with a few outputs and no groups: whether planes are worth a copy of its input.
/// Planes are float32, and `bf16` says whether the GEMM convolution is not.
bool repaysPlanes(const FilterShape& shape, const Window& window, bool bf16);
bool transposedRepaysPlanes(const FilterShape& shape, const Window& window);

/// With a row for each pixel; `order` ends with the axis of the channels. It may be a copy.
View matrixOf(Planner& p, const View& tensor, const Dims& order);

}  // namespace graft::engine::cpu
