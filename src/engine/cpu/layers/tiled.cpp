// Layers in AMX's tiles.
#include "engine/cpu/kernels/tiles.h"
#include "engine/cpu/layers/method.h"

namespace graft::engine::cpu {
namespace {

class Tiled final : public Method {
 public:
  Tiled(const Weights& weights, bool emulated) : form_(weights.form()), emulated_(emulated) {
    const int64_t taps = form_.taps().count();
    const int64_t channels = form_.inputs();
    const int64_t length = roundUp(ceilDiv(channels, 2), kTileSide);
    strips_ = Matrices(ceilDiv(form_.outputs(), kTileSide), taps * length, kTileSide);
    bias_ = Floats(strips_.count * kTileSide);
    std::ranges::copy(weights.bias(), bias_.data());
    const Floats lines(kTileSide * taps * channels);
    const Floats pairs(kTileSide * strips_.depth);
    for (int64_t strip = 0; strip < strips_.count; ++strip) {
      const int64_t count = std::min(kTileSide, form_.outputs() - strip * kTileSide) * taps;
      for (int64_t i = 0; i < count; ++i) {
        weights.writeLine(strip * kTileSide + i / taps, i % taps, lines.data() + i * channels);
      }
      narrow({lines.data(), channels}, {pairs.data(), length}, count, channels, length);
      strips_[strip].pack(pairs.data(), 1, strips_.depth);  // columns beyond the last are dropped
    }
  }

  void add(Planner& p, Layer layer) const override {
    layer.add(p,
              {.method = "tiles, bfloat16",
               .flops = layer.flopsWith(form_.inputs()),
               .weights = strips_.all()},
              bias_, [this](const Convolution& c, const Threads& threads) {
                convolveInTiles(c, strips_, form_.outputs(), emulated_, threads);
              });
  }

 private:
  Form form_;
  bool emulated_;
  Matrices strips_;
  Floats bias_;
};

}  // namespace

std::unique_ptr<Method> makeTiled(const Weights& weights, bool emulated) {
  return std::make_unique<Tiled>(weights, emulated);
}

}  // namespace graft::engine::cpu
