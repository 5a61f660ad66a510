// Runs a model before and after a change, and holds the two against each other.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graft/verification.h"
#include "graph/model.h"
#include "passes/batch/dynamic_batch.h"
#include "verify/samples.h"

namespace graft::verify {

/// One run of both models.
struct Trial {
  const runtime::Tensors& feeds;
  /// The original's compared values.
  const runtime::Tensors& expected;
  /// The result's outputs.
  const runtime::Tensors& actual;
  int64_t batch;
  /// By how much the two may differ, if by more than rounding; otherwise 0.
  double tolerance;
};

struct Comparison {
  const onnx::ModelProto& original;
  const graph::Model& result;
  /// Values that both models have and that must agree; they need not be outputs.
  std::vector<std::string> compared;
  /// Further outputs of the result, for `inspect`.
  std::vector<std::string> inspected;
  /// Set if the result takes another batch size, and each image must get what it gets in the
  /// original.
  const passes::BatchResult* batch = nullptr;
  /// That size.
  int64_t batchSize = kDynamic;
  /// May throw to fail the check.
  std::function<void(const Trial&)> inspect;
};

/// Throws an Error of the kind kCheckFailed, which names the first node that differs.
Verification compareModels(const Comparison& comparison, const Samples& samples,
                           const runtime::SessionOptions& options);

}  // namespace graft::verify
