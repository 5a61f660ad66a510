// The search for the nodes that must keep a higher precision.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace graft::precision {

/// Nodes go by any numbers that the caller likes.
using Places = std::span<const size_t>;

struct Narrowing {
  /// The nodes that could be narrow, in the graph's order.
  Places places;
  /// They are measured in at most this many stretches.
  size_t stretches;
  /// A stretch with a larger error than this cannot stay narrow.
  double tolerance;
  /// The relative error with these nodes alone narrow, and what it costs to give them up.
  std::function<double(Places)> errorOf;
  std::function<double(Places)> costOf;
  /// With all but these nodes narrow.
  std::function<bool(Places)> passesWithout;
};

/// Gives up the stretches with the largest errors for their cost, as few as will do: those of the
/// last trial that passed. Nothing if no stretch can stay narrow.
std::optional<std::vector<size_t>> keepSensitive(const Narrowing& narrowing);

std::vector<size_t> without(Places all, Places some);

}  // namespace graft::precision
