#pragma once

#include <cstdint>

#include "graft/half.h"

namespace graft::ops {

void widen(const Half* from, int64_t count, float* to);
void narrow(const float* from, int64_t count, Half* to);

}  // namespace graft::ops
