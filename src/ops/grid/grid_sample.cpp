// MMDeploy's and MMCV's grid_sampler, and the standard GridSample.
#include <array>

#include "ops/common/contract.h"
#include "ops/common/resample.h"
#include "ops/grid/gpu.h"
#include "ops/grid/grid_ops.h"
#include "support/simd.h"

namespace graft::ops::grid {
namespace {

// The coordinates lie kAxes apart.
template <int64_t kAxes, Interpolation kInterpolation, Padding kPadding>
void fillAxis(Axis axis, const float* coordinates, int64_t points, const Taps& all) {
  static constexpr int32_t kTaps = tapsPerAxis(kInterpolation);
  simd::forEach(points, [=, taps = all](int64_t point) {
    const float coordinate = coordinates[point * kAxes];
#ifdef __GNUC__
#pragma GCC unroll 4
#endif
    for (int32_t number = 0; number < kTaps; ++number) {
      const Tap tap = axis.tap<kInterpolation, kPadding>(number, coordinate);
      taps.from(number).set(point, tap.index, tap.weight);
    }
  });
}

// Both axes of the commonest case at once.
template <Padding kPadding>
void fillBilinear(Axis y, Axis x, const float* coordinates, const Taps& all) {
  simd::forEach(all.stride, [=, taps = all](int64_t point) {
    const auto along = [](Axis axis, float coordinate) {
      const Tap low = axis.tap<Interpolation::kLinear, kPadding>(0, coordinate);
      const Tap high = axis.tap<Interpolation::kLinear, kPadding>(1, coordinate);
      return Linear{low.index, high.index, low.weight, high.weight};
    };
    taps.setBilinear(point, along(y, coordinates[2 * point + 1]), along(x, coordinates[2 * point]),
                     x.size, 1);
  });
}

constexpr std::array kBilinear = {fillBilinear<Padding::kZeros>, fillBilinear<Padding::kBorder>,
                                  fillBilinear<Padding::kReflection>};

using FillAxis = void (*)(Axis, const float*, int64_t, const Taps&);

template <int64_t kAxes, Interpolation kInterpolation>
constexpr std::array<FillAxis, 3> kByPadding = {
    fillAxis<kAxes, kInterpolation, Padding::kZeros>,
    fillAxis<kAxes, kInterpolation, Padding::kBorder>,
    fillAxis<kAxes, kInterpolation, Padding::kReflection>};

template <int64_t kAxes>
constexpr std::array kByInterpolation = {kByPadding<kAxes, Interpolation::kLinear>,
                                         kByPadding<kAxes, Interpolation::kNearest>,
                                         kByPadding<kAxes, Interpolation::kCubic>};

// Replaces the first `count` taps of `all` by their products with each of `along`, the taps of the
// next slower axis, whose pixels lie `step` apart.
void spread(const Taps& all, int64_t count, const Taps& along, int64_t perAxis, int32_t step) {
  for (int64_t tap = count * perAxis; tap-- > 0;) {
    simd::forEach(all.stride, [to = all.from(tap), inner = all.from(tap % count),
                               outer = along.from(tap / count), step](int64_t point) {
      to.set(point, pixelAt(outer.pixel[point], inner.pixel[point], step),
             outer.weight[point] * inner.weight[point]);
    });
  }
}

template <bool kStandard>
class GridSample : public gpu::AnyDevice {
 public:
  explicit GridSample(const op::Attributes& attributes)
      : aligned_(attributes.get("align_corners", false)) {
    if constexpr (kStandard) {
      checkFormatVersion(attributes);
      interpolation_ = checkedChoice(attributes, "mode", {"linear", "nearest", "cubic"}, "linear");
      padding_ =
          checkedChoice(attributes, "padding_mode", {"zeros", "border", "reflection"}, "zeros");
    } else {
      const auto read = [&](const char* name) {
        return checkedRange(name, attributes.get<int64_t>(name, 0), 0, 2);
      };
      interpolation_ = read("interpolation_mode");
      padding_ = read("padding_mode");
    }
  }

  void operator()(op::Call& call) const {
    Floats floats(call, "X");
    const auto x = floats.input("X");
    if (x.rank() != 4 && x.rank() != 5) {
      op::fail("the input 'X' has the shape ", x.shape(), "; expected [B,C,H,W] or [B,C,D,H,W]");
    }
    const int64_t axes = std::ssize(x.shape()) - 2;
    op::Shape shape(x.rank(), op::kAny);
    shape.front() = x.dim(0);
    shape.back() = axes;
    const auto grid = floats.input("grid", shape);
    shape = {x.dim(0), x.dim(1)};
    shape.insert(shape.end(), grid.shape().begin() + 1, grid.shape().end() - 1);
    const auto y = floats.output("Y", shape);
    if (y.size() == 0) return;

    const int64_t pixels = checkedPixels("X", x.shape());
    const int64_t points = y.size() / x.dim(0) / x.dim(1);
    if (gpu::serves(call)) {
      const Axis last = axisOf(x.shape(), static_cast<size_t>(axes - 1));
      return gpu::launch(call, SampleJob{static_cast<Interpolation>(interpolation_),
                                         static_cast<Padding>(padding_),
                                         {axisOf(x.shape(), 0), axisOf(x.shape(), 1), last},
                                         static_cast<int>(axes),
                                         x.array,
                                         grid.array,
                                         y.array,
                                         x.dim(0),
                                         x.dim(1),
                                         pixels,
                                         points});
    }
    const int64_t taps = perAxis() * perAxis() * (axes == 3 ? perAxis() : 1);
    std::vector<Planes<const float>> maps;
    std::vector<Piece> pieces;
    for (int64_t image = 0; image < x.dim(0); ++image) {
      addPieces({maps.size(), points, taps, y.data() + image * x.dim(1) * points, image, 0},
                pieces);
      maps.push_back({x.data() + image * x.dim(1) * pixels, x.dim(1), pixels});
    }
    const auto fill = [&](const Piece& piece, const Taps& all) {
      fillTaps(x.shape(), grid.data() + (piece.item * points + piece.first) * axes, all);
    };
    resample(call, {maps, pieces, points, fill});
    floats.finish();
  }

 private:
  int64_t perAxis() const { return tapsPerAxis(static_cast<Interpolation>(interpolation_)); }

  Axis axisOf(const op::Shape& shape, size_t axis) const {
    return {static_cast<int32_t>(shape[shape.size() - 1 - axis]), aligned_, kStandard};
  }

  void fillTaps(const op::Shape& shape, const float* coordinates, const Taps& all) const {
    if (shape.size() == 4 && perAxis() == 2) {
      return kBilinear[padding_](axisOf(shape, 1), axisOf(shape, 0), coordinates, all);
    }
    const auto& table = shape.size() == 4 ? kByInterpolation<2> : kByInterpolation<3>;
    std::array<int32_t, 4 * Piece::kMaxPoints> indices;
    std::array<float, 4 * Piece::kMaxPoints> weights;
    const Taps along{indices.data(), weights.data(), all.stride};
    int64_t count = 1;
    int32_t step = 1;
    for (size_t axis = 0; axis + 2 < shape.size(); ++axis) {
      table[interpolation_][padding_](axisOf(shape, axis), coordinates + axis, all.stride,
                                      axis == 0 ? all : along);
      if (axis > 0) spread(all, count, along, perAxis(), step);
      count *= perAxis();
      step *= axisOf(shape, axis).size;
    }
  }

  bool aligned_;
  int64_t interpolation_;
  int64_t padding_;
};

void infer(op::Inference& in) {
  std::vector<op::Dim> shape = in.dims("grid");
  if (shape.size() < 4) return;
  shape.pop_back();
  shape.insert(shape.begin() + 1, in.dim("X", 1));
  in.set("Y", shape);
}

template <class T>
void addFor(op::Registry& registry) {
  const op::AttributeNote aligned = {"align_corners", "0",
                                     "-1 and 1 are the centres of the outermost pixels"};
  op::Signature signature{
      {op::port<T>("X", "[B,C,H,W] or [B,C,D,H,W]"),
       op::port<T>("grid", "[B,h,w,2] or [B,d,h,w,3]")},
      {op::port<T>("Y", "[B,C,h,w] or [B,C,d,h,w]")},
      infer,
      "PyTorch's `grid_sample`: reads X at each x, y and perhaps z of the grid, from -1 to 1.",
      {{"interpolation_mode", "0", "0 linear, 1 nearest, 2 cubic"},
       {"padding_mode", "0", "0 zeros, 1 border, 2 reflection"},
       aligned}};
  registry.add<GridSample<false>>({"mmdeploy", "mmcv"}, "grid_sampler", signature);
  signature.summary = "The standard op of opset 20, as `--fuse` writes it.";
  signature.attributes = {{"mode", "linear", "Or `nearest`, or `cubic`"},
                          {"padding_mode", "zeros", "Or `border`, or `reflection`"},
                          aligned,
                          formatVersionNote()};
  registry.add<GridSample<true>>({"ai.graft"}, "GridSample", signature);
}

}  // namespace

void addOps(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::grid
