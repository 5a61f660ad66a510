// How much of a difference between two models is luck in the choice of pictures.
#pragma once

#include "eval/metrics/tally.h"

namespace graft::eval {

/// A tally's two main metrics on each of many data sets, drawn from its pictures with replacement.
/// The draws depend only on the number of pictures, so those of two models are paired.
using Resamples = std::vector<std::array<double, 2>>;

Resamples resample(const Tally& tally, size_t threads);
/// The same for any two metrics, which get how often each picture counts.
Resamples resample(size_t pictures, size_t threads,
                   const std::function<std::array<double, 2>(std::span<const uint32_t>)>& metrics);

struct Interval {
  double low = 0;
  double high = 0;
};

/// The middle 95% of `other` minus `baseline`, in the first or the second metric.
Interval differenceInterval(const Resamples& baseline, const Resamples& other, size_t metric);

}  // namespace graft::eval
