// MMDeploy's TRTBicubicInterpolate.
#include <array>

#include "ops/common/contract.h"
#include "ops/tensor/gpu.h"
#include "ops/tensor/tensor_ops.h"
#include "support/simd.h"

namespace graft::ops::tensor {
namespace {

// The exporter may have derived the factor from a size, and rounded it down. kAny if too large.
int64_t scaledSize(int64_t size, float factor) {
  const double scaled = std::floor(static_cast<double>(size) * factor + 1e-3);
  return size >= 0 && scaled >= 0 && scaled <= kMaxSide ? static_cast<int64_t>(scaled) : op::kAny;
}

// The four taps of each output along one axis.
struct AxisTaps {
  explicit AxisTaps(const CubicAxis& axis) : size(axis.to()), pixels(4 * size), weights(4 * size) {
    for (int64_t i = 0; i < size; ++i) {
      for (int number = 0; number < 4; ++number) {
        const CubicAxis::Tap tap = axis.tap(i, number);
        pixels[number * size + i] = tap.pixel;
        weights[number * size + i] = tap.weight;
      }
    }
  }

  int64_t size;
  std::vector<int32_t> pixels;
  std::vector<float> weights;
};

void resizeRow(const float* from, const AxisTaps& columns, float* to) {
  simd::forEach(columns.size, [=, n = columns.size, at = columns.pixels.data(),
                               weight = columns.weights.data()](int64_t i) {
    to[i] = from[at[i]] * weight[i] + from[at[n + i]] * weight[n + i] +
            from[at[2 * n + i]] * weight[2 * n + i] + from[at[3 * n + i]] * weight[3 * n + i];
  });
}

// `ring` holds the last four rows of the input, resized.
void resizePlane(const float* from, int64_t width, const AxisTaps& rows, const AxisTaps& columns,
                 float* ring, float* to) {
  std::array<int32_t, 4> held = {-1, -1, -1, -1};
  for (int64_t y = 0; y < rows.size; ++y, to += columns.size) {
    std::array<const float*, 4> lines;
    std::array<float, 4> weights;
    for (int tap = 0; tap < 4; ++tap) {
      const int32_t row = rows.pixels[tap * rows.size + y];
      float* line = ring + row % 4 * columns.size;
      if (std::exchange(held[row % 4], row) != row) resizeRow(from + row * width, columns, line);
      lines[tap] = line;
      weights[tap] = rows.weights[tap * rows.size + y];
    }
    simd::forEach(columns.size, [=](int64_t i) {
      to[i] = lines[0][i] * weights[0] + lines[1][i] * weights[1] + lines[2][i] * weights[2] +
              lines[3][i] * weights[3];
    });
  }
}

class Bicubic : public gpu::AnyDevice {
 public:
  explicit Bicubic(const op::Attributes& attributes)
      : factors_(attributes.require<std::vector<float>>("scale_factor")),
        aligned_(attributes.get("align_corners", true)) {
    if (factors_.size() != 2 || !(factors_[0] > 0 && factors_[1] > 0)) {
      op::fail("the attribute 'scale_factor' must be two positive numbers");
    }
  }

  void operator()(op::Call& call) const {
    Floats floats(call, "X");
    const auto x = floats.input("X", {op::kAny, op::kAny, op::kAny, op::kAny});
    const int64_t height = scaledSize(x.dim(2), factors_[0]);
    const int64_t width = scaledSize(x.dim(3), factors_[1]);
    if (height < 0 || width < 0) op::fail("the attribute 'scale_factor' gives a side over 2^24");
    const auto y = floats.output("Y", {x.dim(0), x.dim(1), height, width});
    if (y.size() == 0) return;
    const int64_t pixels = checkedPixels("X", x.shape());
    const int64_t planes = x.dim(0) * x.dim(1);
    const CubicAxis down(x.dim(2), height, aligned_);
    const CubicAxis across(x.dim(3), width, aligned_);
    if (gpu::serves(call)) {
      return gpu::launch(call, BicubicJob{x.array, y.array, planes, down, across});
    }
    const AxisTaps rows(down);
    const AxisTaps columns(across);
    parallelRanges(call, planes, grainFor(height * width), [&](int64_t first, int64_t count) {
      const auto ring = call.scratch<float>(4 * width);
      for (int64_t plane = first; plane < first + count; ++plane) {
        resizePlane(x.data() + plane * pixels, x.dim(3), rows, columns, ring.get(),
                    y.data() + plane * height * width);
      }
    });
    floats.finish();
  }

 private:
  std::vector<float> factors_;
  bool aligned_;
};

void infer(op::Inference& in) {
  const std::vector<float> factors = in.floats("scale_factor", 2);
  const auto side = [&](size_t axis) {
    return op::Dim{factors.empty() ? op::kAny
                                   : scaledSize(in.dim("X", 2 + axis).size, factors[axis])};
  };
  in.set("Y", {in.dim("X", 0), in.dim("X", 1), side(0), side(1)});
}

template <class T>
void addFor(op::Registry& registry) {
  registry.add<Bicubic>(
      {"mmdeploy"}, "TRTBicubicInterpolate",
      {{op::port<T>("X", "[B,C,H,W]")},
       {op::port<T>("Y", "[B,C,h,w]")},
       infer,
       "PyTorch's bicubic `interpolate` to the size floor(side · factor + 0.001).",
       {{"scale_factor", "", "Down and across"},
        {"align_corners", "1", "The centres of the outermost pixels stay in place"}}});
}

}  // namespace

void addBicubic(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::tensor
