// Running extremes along an axis: MMCV's cummax, cummin and MMCVCornerPool.
#include "ops/common/contract.h"
#include "ops/common/maths.h"
#include "ops/tensor/tensor_ops.h"
#include "support/simd.h"

namespace graft::ops::tensor {
namespace {

// As in PyTorch, the later of equals wins, and NaN wins over any number.
template <bool kLargest>
GRAFT_HOST_DEVICE bool replaces(float value, float best) {
  const int better = kLargest ? value >= best : value <= best;
  return (better | static_cast<int>(value != value)) != 0;
}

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
      const bool better = replaces<kLargest>(x[at], best);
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
        const bool better = replaces<kLargest>(value, best);
        y[at + k] = better ? value : best;
        if constexpr (kIndexed) {
          const int64_t index = indices[at + k - step];
          indices[at + k] = better ? i : index;
        }
      });
    }
  }
};

template <bool kLargest>
class Cumulative {
 public:
  explicit Cumulative(const op::Attributes& attributes)
      : dim_(attributes.require<int64_t>("dim")) {}

  void operator()(op::Call& call) const {
    const auto x = call.input<float>("X");
    const op::Shape shape = x.rank() == 0 ? op::Shape{1} : x.shape();
    const int64_t rank = std::ssize(shape);
    const int64_t axis = (checkedRange("dim", dim_, -rank, rank - 1) + rank) % rank;
    float* values = call.output<float>("values", x.shape()).data();
    int64_t* indices = call.output<int64_t>("indices", x.shape()).data();
    if (x.size() == 0) return;
    int64_t inner = 1;
    for (const int64_t size : std::span(shape).subspan(axis + 1)) inner *= size;
    Scan<kLargest, true>{x.data(), values, indices, shape[axis], inner, false}.run(call, x.size());
  }

 private:
  int64_t dim_;
};

class CornerPool {
 public:
  explicit CornerPool(const op::Attributes& attributes)
      : mode_(checkedRange("mode", attributes.require<int64_t>("mode"), 0, 3)) {}

  void operator()(op::Call& call) const {
    const auto x = call.input<float>("X", {op::kAny, op::kAny, op::kAny, op::kAny});
    float* y = call.output<float>("Y", x.shape()).data();
    if (x.size() == 0) return;
    const bool down = mode_ < 2;
    Scan<true, false>{x.data(),      y, nullptr, x.dim(down ? 2 : 3), down ? x.dim(3) : 1,
                      mode_ % 2 == 0}
        .run(call, x.size());
  }

 private:
  int64_t mode_;
};

}  // namespace

void addRunningExtremes(op::Registry& registry) {
  registry.add<CornerPool>(
      {"mmcv"}, "MMCVCornerPool",
      {{op::port<float>("X", "[B,C,H,W]")},
       {op::port<float>("Y", "[B,C,H,W]")},
       [](op::Inference& in) { in.set("Y", in.dims("X")); },
       "The largest of each pixel and all those to one side of it.",
       {{"mode", "",
         "Those below (0, top), above (1, bottom), right (2, left) or left (3, right)"}}});
  op::Signature signature{{op::port<float>("X")},
                          {op::port<float>("values"), op::port<int64_t>("indices")},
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

}  // namespace graft::ops::tensor
