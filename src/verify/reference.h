#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "passes/batch/dynamic_batch.h"
#include "verify/samples.h"

namespace graft::verify {

/// What the original model gives for a batch of samples.
class Reference {
 public:
  /// With `axes`, the original runs at its own batch size only, and the results of the images are
  /// put together along those axes. Without, it gets the batch as it is.
  Reference(runtime::Session original, std::vector<std::string> names,
            const passes::BatchAxes* axes);

  runtime::Tensors expected(const Samples& samples, std::span<const size_t> indices);
  /// Drops the results kept for later batches. Call it before the samples change.
  void forget() { groups_.clear(); }

 private:
  runtime::Tensors run(const Samples& samples, std::span<const size_t> indices) const;

  runtime::Session session_;
  std::vector<std::string> names_;
  const passes::BatchAxes* axes_;
  std::map<size_t, runtime::Tensors> groups_;  // by first sample
};

}  // namespace graft::verify
