// One walk over the graph, which gives each node the first rule that applies.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "passes/batch/tracker.h"

namespace graft::passes::batch {

struct Analysis {
  /// The nodes of the original, in order.
  std::vector<graph::Node*> nodes;
  /// Those that no rule took. Their outputs are marked as a Loop would give them. In an export of
  /// several images, all that follows them is stuck too.
  std::vector<graph::Node*> stuck;
  /// Sentences on the first of those, and on the first node that would mix images as it stands.
  std::string stuckReason;
  std::optional<std::string> mixing;
};

Analysis analyse(Tracker& tracker);

}  // namespace graft::passes::batch
