// MMCVRotatedFeatureAlign: each pixel gains the features at the centre and corners of its box.
#include "ops/roi/contract.h"
#include "ops/roi/roi_ops.h"

namespace graft::ops::roi {
namespace {

class FeatureAlign : public gpu::AnyDevice {
 public:
  explicit FeatureAlign(const op::Attributes& attributes)
      : scale_(checkedFinite("spatial_scale", attributes.require<float>("spatial_scale"))),
        points_(attributes.require<int64_t>("points")) {
    if (points_ != 1 && points_ != 5) {
      op::fail("the attribute 'points' is ", points_, "; expected 1 or 5");
    }
  }

  void operator()(op::Call& call) const {
    Floats floats(call, "X");
    const auto x = floats.input("X", {op::kAny, op::kAny, op::kAny, op::kAny});
    const auto boxes = floats.input("boxes", {x.dim(0), x.dim(2), x.dim(3), 5});
    const auto y = floats.output("Y", x.shape());
    if (y.size() == 0) return;
    if (gpu::serves(call)) {
      return gpu::launch(call, FeatureJob{gpuMap("X", x, scale_), boxes.array, points_, x.dim(0),
                                          x.dim(1), y.array});
    }
    const int64_t pixels = checkedPixels("X", x.shape());
    std::vector<Planes<const float>> maps;
    std::vector<Piece> pieces;
    for (int64_t image = 0; image < x.dim(0); ++image) {
      const int64_t start = image * x.dim(1) * pixels;
      addPieces({maps.size(), pixels, 1 + 4 * points_, y.data() + start, image, 0}, pieces);
      maps.push_back({x.data() + start, x.dim(1), pixels});
    }
    const auto fill = [&](const Piece& piece, const Taps& taps) {
      for (int64_t point = 0; point < piece.points; ++point) {
        const int64_t pixel = piece.first + point;
        taps.set(point, static_cast<int32_t>(pixel), 1);
        setBox(boxes.data() + (piece.item * pixels + pixel) * 5, static_cast<int32_t>(x.dim(2)),
               static_cast<int32_t>(x.dim(3)), taps.from(1), point);
      }
    };
    resample(call, {maps, pieces, pixels, fill});
    floats.finish();
  }

 private:
  void setBox(const float* box, int32_t height, int32_t width, const Taps& taps, int64_t at) const {
    forEachBoxPoint(box, scale_, points_, [&](int64_t number, float row, float column) {
      taps.from(4 * number)
          .setBilinear(at, edgeBorder(row, height), edgeBorder(column, width), width, 1);
    });
  }

  float scale_;
  int64_t points_;
};

template <class T>
void addFor(op::Registry& registry) {
  registry.add<FeatureAlign>(
      {"mmcv"}, "MMCVRotatedFeatureAlign",
      {{op::port<T>("X", "[B,C,H,W]"), op::port<T>("boxes", "[B,H,W,5]")},
       {op::port<T>("Y", "[B,C,H,W]")},
       inferSameMap,
       "Adds to each pixel the bilinear samples at points of its box: cy, cx, w, h, angle.",
       {{"spatial_scale", "", "From the coordinates of a box to pixels of the map"},
        {"points", "", "1 for the centre, or 5 for the corners too"}}});
}

}  // namespace

void addFeatureAlign(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::roi
