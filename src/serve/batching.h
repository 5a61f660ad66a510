// What a server asks of a model whose requests it joins and parts on the first axis.
#pragma once

#include <optional>
#include <string>

#include "graph/model.h"
#include "passes/measure.h"

namespace graft::serve {

/// Why requests cannot be joined for this model, which has an open batch and no engines.
std::optional<std::string> whyNotBatchable(const graph::Model& model,
                                           const passes::MeasuredShapes& measurement);

}  // namespace graft::serve
