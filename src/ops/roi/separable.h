// The average over upright regions. Its weights are a product of one list for the rows and one for
// the columns, in which a pixel stands once however many samples touch it.
#pragma once

#include "ops/roi/pool.h"

namespace graft::ops::roi {

/// The regions of one map must stand together.
void averageUpright(const op::Call& call, const Pooling& job);

}  // namespace graft::ops::roi
