// Puts the parts of a diagnosis together.
#pragma once

#include "graft/doctor.h"

namespace graft::doctor {

DoctorReport examine(const DoctorOptions& options);

}  // namespace graft::doctor
