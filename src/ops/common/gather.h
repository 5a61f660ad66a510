// The inner loops of resample().
#pragma once

#include "ops/common/resample.h"

namespace graft::ops {

/// Writes kBlock floats for each point, from a PackedBlock of that width.
void gatherBlock(const float* block, const Piece& piece, const Taps& taps, Reduction reduction,
                 float* pixels);

/// Writes every channel of the piece.
void gatherPlanes(Planes<const float> map, const Piece& piece, const Taps& taps,
                  Reduction reduction, int64_t outStride);

}  // namespace graft::ops
