// What to do about the libraries that a component lacks.
#pragma once

#include "doctor/needs.h"

namespace graft::doctor {

/// The major version of CUDA that it was built for; -1 if it needs none.
int cudaOf(const Needs& needs);

/// One finding for all that are off the path, and one for each product that is not installed.
std::vector<Finding> remediesFor(const std::string& component, const Needs& needs, bool windows);

}  // namespace graft::doctor
