// The statistics of a channels-last map, for group and instance normalisation. They take one pass
// over the map, so that a second one can apply them together with an activation.
#pragma once

#include <span>

#include "engine/cpu/kernels/tensor.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

/// Into how many runs the pixels are cut. Each is read twice, from the cache.
int64_t momentRuns(int64_t channels, int64_t pixels);

/// From [N,C,pixels] to [N,runs,2,C]: each run's means, and its sums of squares about those.
void momentsOfRuns(const Tensor& out, const Tensor& in, const Threads& threads);

struct GroupNorm {
  int64_t pixels;
  int64_t groups;
  float epsilon;
  /// For each channel, applied after the normalisation.
  std::span<const float> scale;
  std::span<const float> shift;
};

/// From those moments to [N,2,C]: the scale and the shift that normalise each channel.
void affineOfMoments(const GroupNorm& n, const Tensor& out, const Tensor& moments,
                     const Threads& threads);

}  // namespace graft::engine::cpu
