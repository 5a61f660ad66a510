// Puts the parts of a diagnosis together.
#pragma once

#include "graft/doctor_types.h"

namespace graft::doctor {

DoctorReport examine(const DoctorOptions& options);

}  // namespace graft::doctor
