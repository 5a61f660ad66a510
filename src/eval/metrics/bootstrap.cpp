#include "eval/metrics/bootstrap.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "support/quantile.h"
#include "support/worker_pool.h"

namespace graft::eval {

Resamples resample(const Tally& tally, size_t threads) {
  return resample(tally.pictures(), threads,
                  [&](std::span<const uint32_t> weights) { return tally.headline(weights); });
}

Resamples resample(size_t pictures, size_t threads,
                   const std::function<std::array<double, 2>(std::span<const uint32_t>)>& metrics) {
  constexpr uint32_t kResamples = 1000;
  const auto draw = [&](uint32_t seed) {
    std::mt19937 random(seed);
    std::vector<uint32_t> weights(pictures);
    // Not a standard distribution, which differs between libraries.
    for (size_t i = 0; i < weights.size(); ++i) {
      ++weights[uint64_t{random()} * weights.size() >> 32];
    }
    return metrics(weights);
  };
  WorkerPool pool(threads);
  std::vector<std::future<std::array<double, 2>>> pending;
  pending.reserve(kResamples);
  for (uint32_t seed = 0; seed < kResamples; ++seed) {
    pending.push_back(pool.submit([&draw, seed] { return draw(seed); }));
  }
  Resamples resamples;
  for (auto& one : pending) resamples.push_back(one.get());
  return resamples;
}

Interval differenceInterval(const Resamples& baseline, const Resamples& other, size_t metric) {
  std::vector<double> differences;
  for (size_t i = 0; i < baseline.size(); ++i) {
    const double difference = other[i][metric] - baseline[i][metric];
    if (!std::isnan(difference)) differences.push_back(difference);  // a draw may have no label
  }
  if (differences.empty()) return {-1, 1};
  return {quantile(differences, 0.025), quantile(differences, 0.975)};
}

}  // namespace graft::eval
