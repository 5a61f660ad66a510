// Two models that need not share names, types or a batch size, and where they part.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "passes/measure.h"
#include "verify/difference.h"
#include "verify/reference.h"

namespace graft::verify {

using Names = std::vector<std::string>;

struct Side {
  /// For messages.
  std::string title;
  const graph::Model& model;
  const passes::Survey& survey;
  /// For each of its inputs, the name of the sample to feed it.
  std::map<std::string, std::string> sources;
  /// Where its values have the batch; needed if it has to run a batch in parts.
  passes::BatchResult batch;

  /// Returns these values for one batch of the size that the model takes.
  Reference::Runner open(const Names& names, const runtime::SessionOptions& options) const;
  /// The same for a batch of `size`, in parts if the model's batch is fixed at another.
  Reference reference(const Names& names, size_t size,
                      const runtime::SessionOptions& options) const;
};

/// Values of two models that should be equal, in the first one's order.
struct Pairs {
  Names first;
  Names second;
};

/// Floating-point values before any choice between candidates. They pair up by name, or where few
/// names are shared, by their place among the nodes of one op.
Pairs innerPairs(const Side& first, const Side& second);

/// Those from which no other pair is computed.
Pairs lastOf(const Pairs& pairs, const Side& first);

}  // namespace graft::verify
