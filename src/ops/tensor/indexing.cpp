// MMDeploy's GatherTopk and GridPriorsTRT.
#include <array>

#include "ops/common/contract.h"
#include "ops/tensor/gpu.h"
#include "ops/tensor/tensor_ops.h"

namespace graft::ops::tensor {
namespace {

template <class T>
class GatherTopk : public gpu::AnyDevice {
 public:
  explicit GatherTopk(const op::Attributes& /*attributes*/) {}

  void operator()(op::Call& call) const {
    const auto data = call.input<T>("data");
    const Integers indices(call, "indices");
    const size_t rank = indices.shape.size();
    if (rank == 0 || rank > data.rank() ||
        !std::equal(indices.shape.begin(), indices.shape.end() - 1, data.shape().begin())) {
      op::fail("the input 'indices' has the shape ", indices.shape,
               "; but for its last axis, expected the start of ", data.shape());
    }
    const int64_t rows = data.dim(rank - 1);
    for (const int64_t index : indices.values) {
      if (index < -rows || index >= rows) {
        op::fail("the input 'indices' has ", index, "; the axis has ", rows, " rows");
      }
    }
    op::Shape shape = data.shape();
    const int64_t picks = shape[rank - 1] = indices.shape.back();
    const auto y = call.output<T>("Y", checkedOutput("Y", shape));
    if (y.size() == 0) return;
    int64_t total = 1;
    for (const int64_t dim : indices.shape) total *= dim;
    const int64_t size = y.size() / total;
    if (gpu::serves(call)) {
      return gpu::launch(
          call, GatherJob{data.data(), indices.array, y.data(), total / picks, rows, picks, size});
    }
    parallelRanges(call, total, grainFor(size), [&](int64_t first, int64_t count) {
      for (int64_t i = first; i < first + count; ++i) {
        const int64_t row = indices.values[i] + (indices.values[i] < 0 ? rows : 0);
        std::copy_n(data.data() + (i / picks * rows + row) * size, size, y.data() + i * size);
      }
    });
  }
};

template <class Index>
class GridPriors : public gpu::AnyDevice {
 public:
  explicit GridPriors(const op::Attributes& attributes)
      : down_(checkedFinite("stride_h", attributes.get("stride_h", 1.0F))),
        across_(checkedFinite("stride_w", attributes.get("stride_w", 1.0F))) {}

  void operator()(op::Call& call) const {
    Floats floats(call, "anchors");
    const auto anchors = floats.input("anchors", {op::kAny, 4});
    const int64_t height = call.input<Index>("rows", {op::kAny}).dim(0);
    const int64_t width = call.input<Index>("columns", {op::kAny}).dim(0);
    const int64_t count = anchors.dim(0);
    checkedOutput("Y", {height, width, count, 4});
    const auto y = floats.output("Y", {height * width * count, 4});
    if (y.size() == 0) return;
    if (gpu::serves(call)) {
      return gpu::launch(call,
                         PriorsJob{anchors.array, y.array, height, width, count, down_, across_});
    }
    parallelRanges(call, height, grainFor(width * count * 4), [&](int64_t first, int64_t rows) {
      float* out = y.data() + first * width * count * 4;
      for (int64_t row = first; row < first + rows; ++row) {
        for (int64_t column = 0; column < width; ++column) {
          const std::array shift = {static_cast<float>(column) * across_,
                                    static_cast<float>(row) * down_};
          for (int64_t i = 0; i < count * 4; i += 4, out += 4) {
            const float* box = anchors.data() + i;
            const std::array moved = {box[0] + shift[0], box[1] + shift[1], box[2] + shift[0],
                                      box[3] + shift[1]};
            std::ranges::copy(moved, out);
          }
        }
      }
    });
    floats.finish();
  }

 private:
  float down_;
  float across_;
};

// No inference: the rank may be unknown, and then ORT would take no type either.
template <class T, class Index>
void addGather(op::Registry& registry) {
  registry.add<GatherTopk<T>>(
      {"mmdeploy"}, "GatherTopk",
      {{op::port<T>("data", "[…,N,r…]"), op::port<Index>("indices", "[…,K]")},
       {op::port<T>("Y", "[…,K,r…]")},
       nullptr,
       "Takes K of the N rows in each batch. A negative index counts from the end."});
}

void inferPriors(op::Inference& in) {
  int64_t count = 1;
  for (const char* input : {"anchors", "rows", "columns"}) {
    const int64_t size = in.dim(input, 0).size;
    count = count < 0 || size < 0 ? op::kAny : checkedProduct(count, size).value_or(op::kAny);
  }
  in.set("Y", {{count}, {4}});
}

template <class T, class Index>
void addPriors(op::Registry& registry) {
  registry.add<GridPriors<Index>>(
      {"mmdeploy"}, "GridPriorsTRT",
      {{op::port<T>("anchors", "[A,4]"), op::port<Index>("rows", "[H]"),
        op::port<Index>("columns", "[W]")},
       {op::port<T>("Y", "[H·W·A,4]")},
       inferPriors,
       "Moves the anchors to each cell of a grid. Only the lengths of `rows` and `columns` count.",
       {{"stride_h", "1", "From one row to the next"},
        {"stride_w", "1", "From one column to the next"}}});
}

template <class Index>
void addFor(op::Registry& registry) {
  addGather<float, Index>(registry);
  addGather<Half, Index>(registry);
  addGather<int32_t, Index>(registry);
  addGather<int64_t, Index>(registry);
  addPriors<float, Index>(registry);
  addPriors<Half, Index>(registry);
}

}  // namespace

void addIndexing(op::Registry& registry) {
  addFor<int64_t>(registry);
  addFor<int32_t>(registry);
}

}  // namespace graft::ops::tensor
