// Pools regions of maps: the kernel behind every RoIAlign op.
#pragma once

#include <span>
#include <vector>

#include "ops/common/resample.h"
#include "ops/roi/region.h"

namespace graft::ops::roi {

struct Roi {
  Region region;
  size_t map;
  /// Its place in the output.
  int64_t number;
};

struct Pooling {
  std::vector<Planes<const float>> maps;
  std::vector<int32_t> widths;
  std::vector<Roi> rois;
  int32_t height;
  int32_t width;
  /// [rois, channels, height, width]
  float* out;

  /// Adds each image of a tensor [B,C,H,W] as a map.
  void addMaps(std::string_view name, const op::Tensor<const float>& tensor);

  int64_t channels() const { return maps[0].channels; }
  int64_t points() const { return int64_t{height} * width; }
  int32_t widthOf(const Roi& roi) const { return widths[roi.map]; }
  int32_t heightOf(const Roi& roi) const {
    return static_cast<int32_t>(maps[roi.map].stride / widths[roi.map]);
  }
  float* outOf(const Roi& roi) const { return out + roi.number * channels() * points(); }
};

/// kSum stands for the average.
void pool(const op::Call& call, Pooling& job, Reduction reduction, bool rotated);

}  // namespace graft::ops::roi
