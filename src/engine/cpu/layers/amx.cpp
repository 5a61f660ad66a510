// Layers in bfloat16 on AMX tiles.
#include "engine/cpu/kernels/amx_gemm.h"
#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {
namespace {

class Amx final : public Method {
 public:
  Amx(const Weights& weights, const KernelOptions& options)
      : shape_(weights.shape()), emulated_(options.bf16 != KernelOptions::Bf16::kAmx) {
    const int64_t taps = shape_.taps().count();
    const int64_t length = roundUp(shape_.inputs(), kAmxK);
    const int64_t k = taps * length;
    strips_ = PackedWeights(options.gemmConfig(), ceilDiv(shape_.outputs(), kAmxRows), k, kAmxRows);
    bias_ = Floats(strips_.count * kAmxRows);
    std::ranges::copy(weights.bias(), bias_.data());
    const Floats columns(kAmxRows * k);
    for (int64_t strip = 0; strip < strips_.count; ++strip) {
      const int64_t count = std::min(kAmxRows, shape_.outputs() - strip * kAmxRows) * taps;
      for (int64_t i = 0; i < count; ++i) {
        weights.writeLine(strip * kAmxRows + i / taps, i % taps, columns.data() + i * length);
      }
      // The results of the columns beyond the last are dropped.
      strips_[strip].pack(ops::Operand::of(columns.data(), 1, k), k);
    }
  }

  void add(Planner& p, Layer layer) const override {
    layer.add(p,
              {.method = "AMX, bfloat16",
               .flops = layer.flopsWith(shape_.inputs()),
               .bf16Tensors = 0b11,
               .weights = strips_.all()},
              bias_, [this](const Convolution& c, const Threads& threads) {
                convolveAmx(c, strips_, shape_.outputs(), emulated_, threads);
              });
  }

 private:
  FilterShape shape_;
  bool emulated_;
  PackedWeights strips_;
  Floats bias_;
};

}  // namespace

std::unique_ptr<Method> makeAmx(const Weights& weights, const KernelOptions& options) {
  return std::make_unique<Amx>(weights, options);
}

}  // namespace graft::engine::cpu
