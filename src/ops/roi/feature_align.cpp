// MMCVRotatedFeatureAlign: each pixel gains the features at the centre and corners of its box.
#include "ops/roi/contract.h"
#include "ops/roi/roi_ops.h"

namespace graft::ops::roi {
namespace {

class FeatureAlign {
 public:
  explicit FeatureAlign(const op::Attributes& attributes)
      : scale_(checkedFinite("spatial_scale", attributes.require<float>("spatial_scale"))),
        points_(attributes.require<int64_t>("points")) {
    if (points_ != 1 && points_ != 5) {
      op::fail("the attribute 'points' is ", points_, "; expected 1 or 5");
    }
  }

  void operator()(op::Call& call) const {
    const auto x = call.input<float>("X", {op::kAny, op::kAny, op::kAny, op::kAny});
    const auto boxes = call.input<float>("boxes", {x.dim(0), x.dim(2), x.dim(3), 5});
    const auto y = call.output<float>("Y", x.shape());
    if (y.size() == 0) return;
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
  }

 private:
  void setBox(const float* box, int32_t height, int32_t width, const Taps& taps, int64_t at) const {
    const float angle = points_ > 1 ? -box[4] : 0;
    const Region frame{{}, {}, box[0] * scale_, box[1] * scale_, std::cos(angle), std::sin(angle)};
    taps.setBilinear(at, edgeBorder(frame.originY, height), edgeBorder(frame.originX, width), width,
                     1);
    for (int64_t corner = 1; corner < points_; ++corner) {
      const float u = box[2] * scale_ * (corner % 2 == 0 ? 0.5F : -0.5F);
      const float v = box[3] * scale_ * (corner > 2 ? 0.5F : -0.5F);
      taps.from(4 * corner)
          .setBilinear(at, edgeBorder(frame.row(v, u), height),
                       edgeBorder(frame.column(v, u), width), width, 1);
    }
  }

  float scale_;
  int64_t points_;
};

}  // namespace

void addFeatureAlign(op::Registry& registry) {
  registry.add<FeatureAlign>(
      {"mmcv"}, "MMCVRotatedFeatureAlign",
      {{op::port<float>("X", "[B,C,H,W]"), op::port<float>("boxes", "[B,H,W,5]")},
       {op::port<float>("Y", "[B,C,H,W]")},
       [](op::Inference& in) { in.set("Y", in.dims("X")); },
       "Adds to each pixel the bilinear samples at points of its box: cy, cx, w, h, angle.",
       {{"spatial_scale", "", "From the coordinates of a box to pixels of the map"},
        {"points", "", "1 for the centre, or 5 for the corners too"}}});
}

}  // namespace graft::ops::roi
