// Running extremes along an axis: MMCV's cummax, cummin and MMCVCornerPool.
#include "ops/common/contract.h"
#include "ops/tensor/gpu.h"
#include "ops/tensor/tensor_ops.h"
#include "support/simd.h"

namespace graft::ops::tensor {
namespace {

// A tensor as [outer, length, inner].
template <bool kLargest, bool kIndexed>
struct Scan {
  const float* x;
  float* y;
  int64_t* indices;
  int64_t length;
  int64_t inner;
  bool backwards;

  void run(const op::Call& call, int64_t size) const {
    const int64_t slab = length * inner;
    parallelRanges(call, size / slab, grainFor(slab), [&](int64_t first, int64_t count) {
      for (int64_t outer = first; outer < first + count; ++outer) {
        const int64_t start = outer * slab + (backwards ? slab - inner : 0);
        inner == 1 ? alongRow(start) : acrossRows(start);
      }
    });
  }

  void alongRow(int64_t at) const {
    float best = x[at];
    int64_t index = 0;
    for (int64_t i = 0; i < length; ++i, at += backwards ? -1 : 1) {
      const bool better = replaces(kLargest, x[at], best);
      y[at] = best = better ? x[at] : best;
      if constexpr (kIndexed) indices[at] = index = better ? i : index;
    }
  }

  void acrossRows(int64_t at) const {
    std::copy_n(x + at, inner, y + at);
    if constexpr (kIndexed) std::fill_n(indices + at, inner, 0);
    const int64_t step = backwards ? -inner : inner;
    for (int64_t i = 1; i < length; ++i) {
      at += step;
      simd::forEach(inner, [=, *this](int64_t k) {
        const float value = x[at + k];
        const float best = y[at + k - step];
        const bool better = replaces(kLargest, value, best);
        y[at + k] = better ? value : best;
        if constexpr (kIndexed) {
          const int64_t index = indices[at + k - step];
          indices[at + k] = better ? i : index;
        }
      });
    }
  }
};

// Fills the output `name`, and `indices`.
template <bool kLargest, bool kIndexed>
void scanAxis(op::Call& call, Floats& floats, const FloatTensor<const float>& x, const char* name,
              int64_t* indices, size_t axis, bool backwards) {
  const auto y = floats.output(name, x.shape());
  if (x.size() == 0) return;
  const int64_t length = x.rank() == 0 ? 1 : x.dim(axis);
  int64_t inner = 1;
  for (size_t later = axis + 1; later < x.rank(); ++later) inner *= x.dim(later);
  if (gpu::serves(call)) {
    return gpu::launch(call, ExtremesJob{x.array, y.array, indices, x.size() / length / inner,
                                         length, inner, kLargest, backwards});
  }
  Scan<kLargest, kIndexed>{x.data(), y.data(), indices, length, inner, backwards}.run(call,
                                                                                      x.size());
  floats.finish();
}

template <bool kLargest>
class Cumulative : public gpu::AnyDevice {
 public:
  explicit Cumulative(const op::Attributes& attributes)
      : dim_(attributes.require<int64_t>("dim")) {}

  void operator()(op::Call& call) const {
    Floats floats(call, "X");
    const auto x = floats.input("X");
    const int64_t rank = std::max<int64_t>(std::ssize(x.shape()), 1);
    const int64_t axis = (checkedRange("dim", dim_, -rank, rank - 1) + rank) % rank;
    int64_t* indices = call.output<int64_t>("indices", x.shape()).data();
    scanAxis<kLargest, true>(call, floats, x, "values", indices, static_cast<size_t>(axis), false);
  }

 private:
  int64_t dim_;
};

class CornerPool : public gpu::AnyDevice {
 public:
  explicit CornerPool(const op::Attributes& attributes)
      : mode_(checkedRange("mode", attributes.require<int64_t>("mode"), 0, 3)) {}

  void operator()(op::Call& call) const {
    Floats floats(call, "X");
    const auto x = floats.input("X", {op::kAny, op::kAny, op::kAny, op::kAny});
    scanAxis<true, false>(call, floats, x, "Y", nullptr, mode_ < 2 ? 2 : 3, mode_ % 2 == 0);
  }

 private:
  int64_t mode_;
};

template <class T>
void addFor(op::Registry& registry) {
  registry.add<CornerPool>(
      {"mmcv"}, "MMCVCornerPool",
      {{op::port<T>("X", "[B,C,H,W]")},
       {op::port<T>("Y", "[B,C,H,W]")},
       inferSameMap,
       "The largest of each pixel and all those to one side of it.",
       {{"mode", "",
         "Those below (0, top), above (1, bottom), right (2, left) or left (3, right)"}}});
  op::Signature signature{{op::port<T>("X")},
                          {op::port<T>("values"), op::port<int64_t>("indices")},
                          [](op::Inference& in) {
                            in.set("values", in.dims("X"));
                            in.set("indices", in.dims("X"));
                          },
                          "PyTorch's `cummax`. Of equal values the later counts.",
                          {{"dim", "", "The axis; a negative one counts from the end"}}};
  registry.add<Cumulative<true>>({"mmcv"}, "cummax", signature);
  signature.summary = "PyTorch's `cummin`. Of equal values the later counts.";
  registry.add<Cumulative<false>>({"mmcv"}, "cummin", signature);
}

}  // namespace

void addRunningExtremes(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::tensor
