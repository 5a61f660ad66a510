// MMDeploy's TRTInstanceNormalization.
#include "ops/common/contract.h"
#include "ops/tensor/gpu.h"
#include "ops/tensor/moments.h"
#include "ops/tensor/tensor_ops.h"
#include "support/simd.h"

namespace graft::ops::tensor {
namespace {

template <class Parameter>
class InstanceNorm : public gpu::AnyDevice {
 public:
  explicit InstanceNorm(const op::Attributes& attributes)
      : epsilon_(checkedFinite("epsilon", attributes.get("epsilon", 1e-5F))) {}

  void operator()(op::Call& call) const {
    Floats floats(call, "X");
    const auto x = floats.input("X");
    if (x.rank() < 3) op::fail("the input 'X' has the shape ", x.shape(), "; expected [B,C,L,...]");
    const int64_t channels = x.dim(1);
    const Parameter* scales = call.input<Parameter>("scale", {channels}).data();
    const Parameter* biases = call.input<Parameter>("bias", {channels}).data();
    const auto y = floats.output("Y", x.shape());
    if (y.size() == 0) return;
    const int64_t planes = x.dim(0) * channels;
    const int64_t size = x.size() / planes;
    if (gpu::serves(call)) {
      return gpu::launch(
          call, NormJob{x.array, scales, biases, y.array, planes, channels, size, epsilon_});
    }
    parallelRanges(call, planes, grainFor(size), [&](int64_t first, int64_t count) {
      for (int64_t plane = first; plane < first + count; ++plane) {
        const float* from = x.data() + plane * size;
        float* to = y.data() + plane * size;
        const Moments moments = momentsOf(from, size);
        const float scale =
            static_cast<float>(scales[plane % channels]) / std::sqrt(moments.variance + epsilon_);
        const auto bias = static_cast<float>(biases[plane % channels]);
        simd::forEach(size, [=](int64_t i) { to[i] = (from[i] - moments.mean) * scale + bias; });
      }
    });
    floats.finish();
  }

 private:
  float epsilon_;
};

// No inference: the rank may be unknown, and then ORT would take no type either.
template <class T, class Parameter>
void addFor(op::Registry& registry) {
  registry.add<InstanceNorm<Parameter>>(
      {"mmdeploy"}, "TRTInstanceNormalization",
      {{op::port<T>("X", "[B,C,L,…]"), op::port<Parameter>("scale", "[C]"),
        op::port<Parameter>("bias", "[C]")},
       {op::port<T>("Y", "[B,C,L,…]")},
       nullptr,
       "The standard `InstanceNormalization`. MMDeploy writes it for GroupNorm.",
       {{"epsilon", "1e-5", "Added to the variance"}}});
}

}  // namespace

void addInstanceNorm(op::Registry& registry) {
  addFor<float, float>(registry);
  addFor<Half, Half>(registry);
  addFor<Half, float>(registry);
}

}  // namespace graft::ops::tensor
