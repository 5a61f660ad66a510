#pragma once

#include "passes/samples.h"

namespace graft::precision {

/// How many times as fast `after` runs on one thread of this CPU.
double speedupOf(const graph::Model& before, const graph::Model& after,
                 const passes::Samples& samples, const std::filesystem::path& ort);

}  // namespace graft::precision
