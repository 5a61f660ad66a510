// Packs the inputs of an int8 convolution as the GEMM's A, one row of the image at a time.
#pragma once

#include "engine/cpu/kernels/int8/convolution.h"

namespace graft::engine::cpu {

struct InputPacking {
  /// The channels of one bundle, of one image, and their zero points.
  Images in;
  const uint8_t* padding;
  WindowAxis x;
  /// The outputs of a row that are wanted.
  int64_t first;
  int64_t count;
  int64_t elementBytes;
  /// As in Int8Config.
  uint8_t inputOffset;
  int64_t pixelBytes;
  int64_t runs;
  int64_t runSlots;
  /// Plane p holds slot p of each output's window row. They are this many bytes apart.
  int64_t planeBytes;
};

/// Row `y` may be one of the padding.
void packInputRow(const InputPacking& packing, int64_t y, uint8_t* to);

}  // namespace graft::engine::cpu
