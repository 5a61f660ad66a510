// MMDeploy's ScaledDotProductAttentionTRT.
#include "ops/attention/attention_ops.h"
#include "ops/attention/gpu.h"
#include "ops/attention/softmax.h"
#include "ops/common/contract.h"
#include "ops/gemm/gemm.h"

namespace graft::ops::attention {
namespace {

constexpr int64_t kTile = 8 * kMR;
constexpr int64_t kTilesPerTask = 8;

// One image and head. `mask` may be null.
struct Head {
  const float *q, *k, *v, *mask;
  float *y, *p;
  int64_t keys, depth;

  void attend(const op::Call& call, int64_t begin, int64_t end) const {
    PackedB packedKeys = PackedB::shaped(gemmConfig(), depth, keys);
    PackedB packedValues = PackedB::shaped(gemmConfig(), keys, depth);
    const auto packed = call.scratch<std::byte>(packedKeys.bytes() + packedValues.bytes());
    packedKeys.data = packed.get();
    packedValues.data = packed.get() + packedKeys.bytes();
    packedKeys.pack(Operand::of(k, 1, depth), depth);
    packedValues.pack(Operand::of(v, depth), keys);
    const auto scores = call.scratch<float>(kTile * keys);
    const float scale = 1 / std::sqrt(static_cast<float>(std::max<int64_t>(depth, 1)));
    for (int64_t first = begin; first < end; first += kTile) {
      const int64_t rows = std::min(kTile, end - first);
      gemm({.m = rows, .kc = depth, .b = packedKeys, .c = {scores.get(), keys}},
           Operand::of(q + first * depth, depth));
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t at = (first + row) * keys;
        softmax(scores.get() + row * keys, scale, mask == nullptr ? nullptr : mask + at, keys,
                p + at);
      }
      gemm({.m = rows, .kc = keys, .b = packedValues, .c = {y + first * depth, depth}},
           Operand::of(p + first * keys, keys));
    }
  }
};

class DotProductAttention : public gpu::AnyDevice {
 public:
  explicit DotProductAttention(const op::Attributes& /*attributes*/) {}

  void operator()(op::Call& call) const {
    Floats floats(call, "q");
    const auto q = floats.input("q", {op::kAny, op::kAny, op::kAny});
    const int64_t queries = q.dim(1);
    const int64_t depth = q.dim(2);
    const auto k = floats.input("k", {q.dim(0), op::kAny, depth});
    const auto v = floats.input("v", k.shape());
    const int64_t keys = k.dim(1);
    const op::Shape shape = checkedOutput("P", {q.dim(0), queries, keys});
    FloatTensor<const float> mask{{nullptr, {}}, {}};
    int64_t maskStride = 0;
    if (call.hasInput("mask")) {
      mask = floats.input("mask");
      if (mask.shape() == shape) {
        maskStride = queries * keys;
      } else if (mask.shape() != op::Shape{queries, keys} &&
                 mask.shape() != op::Shape{1, queries, keys}) {
        op::fail("the input 'mask' has the shape ", mask.shape(), "; expected ",
                 op::Shape{queries, keys}, ", with a batch of 1 or ", q.dim(0), " or without");
      }
    }
    const auto y = floats.output("Y", q.shape());
    const auto p = floats.output("P", shape);
    if (y.size() == 0 && p.size() == 0) return;
    if (gpu::serves(call)) {
      return gpu::launch(call, DotProductJob{q.array, k.array, v.array, mask.array, y.array,
                                             p.array, q.dim(0), queries, keys, depth, maskStride});
    }
    const int64_t tasks = ceilDiv(queries, kTile * kTilesPerTask);
    call.parallelFor(q.dim(0) * tasks, [&](int64_t task) {
      const int64_t b = task / tasks;
      const int64_t begin = task % tasks * kTile * kTilesPerTask;
      const Head head{q.data() + b * queries * depth,
                      k.data() + b * keys * depth,
                      v.data() + b * keys * depth,
                      mask.data() + b * maskStride,
                      y.data() + b * queries * depth,
                      p.data() + b * queries * keys,
                      keys,
                      depth};
      head.attend(call, begin, std::min(queries, begin + kTile * kTilesPerTask));
    });
    floats.finish();
  }
};

template <class T>
void addFor(op::Registry& registry) {
  registry.add<DotProductAttention>(
      {"mmdeploy"}, "ScaledDotProductAttentionTRT",
      {{op::port<T>("q", "[B,T,E]"), op::port<T>("k", "[B,S,E]"), op::port<T>("v", "[B,S,E]"),
        op::optionalPort<T>("mask", "[T,S] or [B or 1,T,S]")},
       {op::port<T>("Y", "[B,T,E]"), op::port<T>("P", "[B,T,S]")},
       [](op::Inference& in) {
         in.set("Y", {in.dim("q", 0), in.dim("q", 1), in.dim("q", 2)});
         in.set("P", {in.dim("q", 0), in.dim("q", 1), in.dim("k", 1)});
       },
       "P = softmax(q·kᵀ/√E + mask), and Y = P·v. B includes the heads."});
}

}  // namespace

void addDotProductAttention(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::attention
