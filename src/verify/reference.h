#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "passes/batch/dynamic_batch.h"
#include "verify/samples.h"

namespace graft::verify {

/// What a model gives for a batch of samples, also if it cannot take that batch.
class Reference {
 public:
  using Runner = std::function<runtime::Tensors(const runtime::Tensors& feeds)>;

  /// With `batch`, the model runs at `size` only, and the results of the images are put together as
  /// that says. Without, it gets the batch as it is.
  Reference(Runner runner, int64_t size, const passes::BatchResult* batch);

  runtime::Tensors expected(const Samples& samples, std::span<const size_t> indices);
  /// Drops the results kept for later batches. Call it before the samples change.
  void forget() { groups_.clear(); }

 private:
  runtime::Tensors run(const Samples& samples, std::span<const size_t> indices) const;

  Runner runner_;
  size_t size_;
  const passes::BatchResult* batch_;
  std::map<size_t, runtime::Tensors> groups_;  // by first sample
};

}  // namespace graft::verify
