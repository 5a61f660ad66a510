// The inner loops of resample().
#pragma once

#include "ops/common/resample.h"

namespace graft::ops {

/// Writes a pixel for each point, with the pitch of the block.
void gatherBlock(const PackedBlock& block, const Piece& piece, const Taps& taps,
                 Reduction reduction, float* pixels);

/// Writes every channel of the piece.
void gatherPlanes(Planes<const float> map, const Piece& piece, const Taps& taps,
                  Reduction reduction, int64_t outStride);

}  // namespace graft::ops
