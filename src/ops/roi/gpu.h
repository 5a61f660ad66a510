// The RoIAlign family's work for a GPU.
#pragma once

#include <span>

#include "ops/gpu/queue.h"
#include "ops/roi/region.h"

namespace graft::ops::roi {

struct GpuMap {
  /// [batch, channels, height, width]
  gpu::Array data;
  int32_t height, width;
  float scale;
};

/// A RoI that the CPU would refuse, for its image or its number of samples, gives NaN.
struct PoolJob {
  Rules rules;
  Reduction reduction;
  bool rotated;
  std::span<const GpuMap> maps;
  /// A row begins with its image, unless there are `images`.
  gpu::Array rois, images;
  int64_t count, batch, channels;
  gpu::Array y;
  Pyramid pyramid{};
};

struct FeatureJob {
  GpuMap map;
  gpu::Array boxes;
  int64_t points, batch, channels;
  gpu::Array y;
};

}  // namespace graft::ops::roi
