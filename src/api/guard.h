// The search that the guards of float16 and bfloat16 share: which nodes must stay in float32.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "verify/half_check.h"
#include "verify/samples.h"

namespace graft::api {

/// Nodes go by any numbers that the caller likes.
using Places = std::span<const size_t>;

struct Narrowing {
  /// The nodes that could be narrow, in the graph's order.
  Places places;
  /// They are measured in at most this many stretches.
  size_t stretches;
  double tolerance;
  /// The relative error with these nodes alone narrow, and what it costs to give them up.
  std::function<double(Places)> errorOf;
  std::function<double(Places)> costOf;
  /// With all but these nodes narrow.
  std::function<verify::HalfCheck::Result(Places)> measureWithout;
};

struct Kept {
  std::vector<size_t> places;
  verify::HalfCheck::Result result;
};

/// Gives up the stretches with the largest errors for their cost, as few as will do. Nothing if no
/// stretch can stay narrow.
std::optional<Kept> keepSensitive(const Narrowing& narrowing);

/// All the user's samples or as many as is quick, and generated ones up to `least`.
std::vector<runtime::Tensors> batchesOf(const verify::Samples& samples, size_t least = 3);

}  // namespace graft::api
