// Dense layers, by the indirect GEMM or by Winograd's algorithm.
#include <mutex>

#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {
namespace {

using Algorithm = KernelOptions::Algorithm;
using Bf16 = KernelOptions::Bf16;

class Dense final : public Method {
 public:
  Dense(const Weights& weights, const KernelOptions& options);

  void add(Planner& p, Layer layer) const override;

 private:
  bool prefersWinograd(const Dims& images, const Window& window) const;
  bool takesWinograd(const Dims& images, const Window& window) const;
  void addIndirectGemm(Planner& p, Layer layer) const;
  PackedWeights pack(const Weights& weights, const GemmConfig& config) const;
  const PackedWeights& fallbackWeights(int64_t stride) const;

  FilterShape shape_;
  KernelOptions options_;
  /// The groups in each GEMM.
  int64_t joined_;
  Floats bias_;
  /// Each is empty unless it is needed.
  PackedWeights bf16Weights_;
  mutable PackedWeights f32Weights_;
  mutable PackedWeights winograd_;
  mutable PackedWeights restored_;
  mutable bool usedDirectly_ = false;
  mutable std::mutex mutex_;
};

// Groups with fewer outputs than a vector has lanes are computed several at a time.
int64_t groupsToJoin(int64_t groups, int64_t outputs) {
  int64_t count = std::clamp<int64_t>(vectorFloats() / outputs, 1, groups);
  while (groups % count != 0) --count;
  return count;
}

Dense::Dense(const Weights& weights, const KernelOptions& options)
    : shape_(weights.shape()),
      options_(options),
      joined_(groupsToJoin(shape_.groups(), shape_.outputs() / shape_.groups())) {
  if (options_.bf16 == Bf16::kNone || (shape_.taps().count() == 9 && !options_.forceBf16)) {
    f32Weights_ = pack(weights, gemmConfig());
  }
  if (options_.bf16 != Bf16::kNone) bf16Weights_ = pack(weights, options_.gemmConfig());
  const int64_t n = joined_ * shape_.view.dims[1];
  const int64_t padded = roundUp(n, vectorFloats());
  bias_ = Floats(shape_.outputs() / n * padded);
  for (int64_t i = 0; i < shape_.outputs(); ++i) {
    bias_.data()[i / n * padded + i % n] = weights.bias()[i];
  }
}

// In groups that are joined, an output has weights of 0 for the inputs of the others.
PackedWeights Dense::pack(const Weights& weights, const GemmConfig& config) const {
  const int64_t taps = shape_.taps().count();
  const int64_t channels = roundUp(joined_ * shape_.view.dims[4], config.kr);
  const int64_t k = taps * channels;
  const int64_t n = joined_ * shape_.view.dims[1];
  PackedWeights packed(config, shape_.groups() / joined_, k, n);
  const Floats panel(config.nr * k);
  for (int64_t group = 0; group < packed.count; ++group) {
    for (int64_t first = 0; first < n; first += config.nr) {
      if (joined_ > 1) std::fill_n(panel.data(), panel.size(), 0.0F);
      for (int64_t column = first; column < std::min(first + config.nr, n); ++column) {
        float* to = panel.data() + (column - first) * k +
                    column / shape_.view.dims[1] * shape_.view.dims[4];
        for (int64_t tap = 0; tap < taps; ++tap) {
          weights.writeLine(group * n + column, tap, to + tap * channels);
        }
      }
      packed[group].part(first, config.nr).pack(ops::Operand::of(panel.data(), 1, k), k);
    }
  }
  return packed;
}

// The share of the taps along one axis that the indirect GEMM computes: it skips a tap if all rows
// of a tile are padding there. An output stands for `pixels` consecutive rows of M.
double shareOfTaps(const WindowAxis& along, int64_t size, int64_t pixels) {
  const int64_t all = along.outputs * pixels;
  int64_t computed = 0;
  for (int64_t tap = 0; tap < along.taps; ++tap) {
    const auto [low, high] = along.outputsWithin(tap, size);
    if (low < high) computed += std::min((high - low) * pixels + kMR - 1, all);
  }
  return static_cast<double>(computed) / static_cast<double>(all * along.taps);
}

// By an estimate of the cycles, so that a model gives the same numbers in every process.
bool Dense::prefersWinograd(const Dims& images, const Window& window) const {
  if (!suitsWinograd(window) || shape_.groups() > 1 || f32Weights_.count == 0 ||
      options_.algorithm == Algorithm::kDirect) {
    return false;
  }
  if (options_.algorithm == Algorithm::kWinograd) return true;
  if (window.x.stride > 1 && !cpuProfile().gainsByStridedWinograd) return false;
  const auto lanes = static_cast<double>(vectorFloats());
  const auto in = static_cast<double>(shape_.inputs());
  const auto out = static_cast<double>(roundUp(shape_.outputs(), vectorFloats()));
  const auto points = static_cast<double>(winogradPoints(window.x.stride));
  const auto tiles =
      static_cast<double>(images[0] * winogradTiles(window.y) * winogradTiles(window.x));
  // A core does two vector FMAs per cycle, and loses a few cycles at each end of a segment.
  const auto cyclesFor = [&](double depth, double pieces) {
    return (depth + 5 * pieces) * out / (2 * lanes);
  };
  const double gemmCycles = cyclesFor(in, 1);
  const double direct = static_cast<double>(images[0] * window.pixels()) *
                        shareOfTaps(window.y, images[2], window.x.outputs) *
                        shareOfTaps(window.x, images[3], 1) *
                        cyclesFor(bf16Weights_.count > 0 ? 4.5 * in : 9 * in,
                                  shape_.inputs() <= kMaxJoinedBytes / 4 ? 3 : 9);
  const double allGemms = std::max(tiles, 4.0) * points * gemmCycles;
  const double transforms = 5.5 * tiles * points * (std::ceil(in / lanes) + out / lanes);
  // Reading the weights from DRAM takes about as long as 16 tiles, and mostly overlaps them.
  const double fetching = 16 * 36 * gemmCycles;
  const double cycles =
      std::max(allGemms, fetching) + std::min(allGemms, fetching) / 4 + transforms;
  return cycles + fetching / 2 < direct;  // a slight gain is not worth four times the memory
}

// The GEMM's weights are freed if no batch size would use them.
bool Dense::takesWinograd(const Dims& images, const Window& window) const {
  const std::scoped_lock lock(mutex_);
  if (winograd_.count > 0 && f32Weights_.count == 0) return true;
  if (!prefersWinograd(images, window)) {
    usedDirectly_ = true;
    return false;
  }
  if (winograd_.count == 0) {
    winograd_ = winogradWeights(f32Weights_[0], window.x.stride);
    const Dims one = {1, images[1], images[2], images[3]};
    if (options_.fixedImages && !usedDirectly_ && prefersWinograd(one, window)) f32Weights_ = {};
  }
  return true;
}

// With an even number of channels.
View roundedImages(Planner& p, const View& x) {
  const View out =
      p.fresh({x.dims[0], roundUp(x.dims[1], 2), x.dims[2], x.dims[3]}, channelsLastOrder(), kBf16);
  p.add({.method = "to bfloat16",
         .kernel =
             [](std::span<const Tensor> t, const Threads& threads) {
               const ops::Operand from{t[1].data, t[1].type, t[1].strides[0]};
               const int64_t length = t[1].dims[1];
               threads.split(t[0].dims[0], length / 4 + 1, [&](int64_t first, int64_t last) {
                 toBf16(from.from(first, 0), rowsOf<BFloat16>(t[0]).from(first, 0), last - first,
                        length, t[0].dims[1]);
               });
             },
         .takesAnyType = true,
         .bf16Tensors = 0b10,
         .onlyRounds = true},
        {matrixOf(p, out, channelsLastOrder()), matrixOf(p, x, channelsLastOrder())});
  return out;
}

void Dense::addIndirectGemm(Planner& p, Layer layer) const {
  const bool bf16 = bf16Weights_.count > 0;
  const PackedWeights& weights = bf16 ? bf16Weights_ : f32Weights_;
  if (bf16 && !roundsItsInput(layer.window)) layer.x = roundedImages(p, layer.x);
  const auto later = std::make_shared<std::span<const std::byte>>();
  layer.add(p,
            {.method = bf16 ? "GEMM, bfloat16" : "GEMM",
             .flops = layer.flopsWith(shape_.view.dims[4]),
             .takesAnyType = true,
             .inPlace = layer.epilogue.residual == Epilogue::Residual::kBefore,
             .bf16Tensors = static_cast<uint8_t>(bf16 && shape_.inputs() % 2 == 0 ? 0b11 : 0b01),
             .weights = weights.all(),
             .laterWeights = later},
            bias_, [later, &weights](Convolution c, const Threads& threads) {
              c.laterWeights = *later;
              convolveIndirectGemm(c, weights, threads);
            });
}

// For inputs that Winograd's kernel declines. Freed weights are restored from the transformed ones.
const PackedWeights& Dense::fallbackWeights(int64_t stride) const {
  const std::scoped_lock lock(mutex_);
  if (f32Weights_.count > 0) return f32Weights_;
  if (restored_.count == 0) restored_ = directWeights(winograd_, stride);
  return restored_;
}

void Dense::add(Planner& p, Layer layer) const {
  if (!takesWinograd(layer.x.dims, layer.window)) {
    return addIndirectGemm(p, layer);
  }
  p.add({.method = "Winograd",
         .flops = layer.flopsWith(shape_.view.dims[4]),
         .kernel =
             [this, layer](std::span<const Tensor> t, const Threads& threads) {
               const Convolution c = layer.convolutionOf(t, bias_);
               if (convolveByWinograd(c, winograd_, threads)) return;
               convolveIndirectGemm(c, fallbackWeights(c.window.x.stride), threads);
             },
         .weights = winograd_.all()},
        layer.views());
}

}  // namespace

std::unique_ptr<Method> makeDense(const Weights& weights, const KernelOptions& options) {
  return std::make_unique<Dense>(weights, options);
}

}  // namespace graft::engine::cpu
