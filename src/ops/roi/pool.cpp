#include "ops/roi/pool.h"

#include <array>
#include <tuple>

#include "ops/common/contract.h"
#include "ops/roi/separable.h"
#include "support/simd.h"

namespace graft::ops::roi {
namespace {

// Regions that follow each other then read much the same pixels.
void sortByPlace(Pooling& job) {
  constexpr float kBand = 32;
  const auto place = [&](const Roi& roi) {
    const Region& region = roi.region;
    const float v = region.y.binStart(job.height / 2);
    const float u = region.x.binStart(job.width / 2);
    const auto band = static_cast<int32_t>(confine(region.row(v, u) / kBand, 0, 1e6F));
    const float column = confine(region.column(v, u), 0, 1e8F);
    return std::tuple(roi.map, band, band % 2 == 0 ? column : -column, roi.number);
  };
  std::vector<decltype(place(job.rois[0]))> places(job.rois.size());
  std::ranges::transform(job.rois, places.begin(), place);
  std::ranges::sort(places);
  const std::vector<Roi> rois = job.rois;
  std::ranges::transform(places, job.rois.begin(), [&](auto at) { return rois[std::get<3>(at)]; });
}

void fillTaps(const Pooling& job, bool average, const Piece& piece, const Taps& all) {
  const Roi& roi = job.rois[piece.item];
  const Region region = roi.region;
  const int64_t points = piece.points;
  if (region.samples() == 0) {
    for (int64_t at = 0; at < 4 * points; ++at) all.set(at, kOutside, 0);
    return;
  }
  std::array<float, Piece::kMaxPoints> tops;
  std::array<float, Piece::kMaxPoints> lefts;
  auto row = static_cast<int32_t>(piece.first / job.width);
  auto column = static_cast<int32_t>(piece.first % job.width);
  for (int64_t point = 0; point < points; ++point) {
    tops[point] = region.y.binStart(row);
    lefts[point] = region.x.binStart(column);
    column = column + 1 < job.width ? column + 1 : 0;
    row += column == 0 ? 1 : 0;
  }
  const int32_t height = job.heightOf(roi);
  const int32_t width = job.widthOf(roi);
  const float share = average ? 1 / static_cast<float>(region.samples()) : 1;
  for (int64_t sample = 0; sample < region.samples(); ++sample) {
    const float down = region.y.offsetOf(static_cast<int32_t>(sample / region.x.samples));
    const float across = region.x.offsetOf(static_cast<int32_t>(sample % region.x.samples));
    const Taps taps = all.from(4 * sample);
    simd::forEach(points, [=, tops = tops.data(), lefts = lefts.data()](int64_t point) {
      const float v = tops[point] + down;
      const float u = lefts[point] + across;
      taps.setBilinear(point, edgeBorder(region.row(v, u), height),
                       edgeBorder(region.column(v, u), width), width, share);
    });
  }
}

// Each sample is visited here, on the map or not, so their number needs a limit.
void poolSamples(const op::Call& call, const Pooling& job, Reduction reduction) {
  std::vector<Piece> pieces;
  pieces.reserve(job.rois.size());
  for (int64_t item = 0; item < std::ssize(job.rois); ++item) {
    const Roi& roi = job.rois[item];
    const int64_t samples = std::max<int64_t>(roi.region.samples(), 1);
    const int64_t limit = sampleLimit(job.maps[roi.map].stride);
    if (samples > limit / job.points()) {
      op::fail("RoI ", roi.number, " needs ", samples, " samples in each of ", job.points(),
               " bins; the limit for its map is ", limit, " in all");
    }
    addPieces({roi.map, job.points(), 4 * samples, job.outOf(roi), item, 0}, pieces);
  }
  const auto fill = [&](const Piece& piece, const Taps& taps) {
    fillTaps(job, reduction == Reduction::kSum, piece, taps);
  };
  resample(call, {job.maps, pieces, job.points(), fill, reduction});
}

}  // namespace

void Pooling::addMaps(std::string_view name, const op::Tensor<const float>& tensor) {
  const int64_t pixels = checkedPixels(name, tensor.shape());
  for (int64_t image = 0; image < tensor.dim(0); ++image) {
    maps.push_back({tensor.data() + image * tensor.dim(1) * pixels, tensor.dim(1), pixels});
    widths.push_back(static_cast<int32_t>(tensor.dim(3)));
  }
}

void pool(const op::Call& call, Pooling& job, Reduction reduction, bool rotated) {
  sortByPlace(job);
  if (reduction == Reduction::kSum && !rotated) return averageUpright(call, job);
  poolSamples(call, job, reduction);
}

}  // namespace graft::ops::roi
