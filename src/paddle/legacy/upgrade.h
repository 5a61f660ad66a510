// From a program of Paddle 1 or 2 to one of Paddle 3.
#pragma once

#include "paddle/legacy/program_desc.h"

namespace graft::paddle::legacy {

/// An op that cannot be rewritten stays, with its refusal, so that checkProgram() lists them all.
/// `file` names the program in errors.
Program upgrade(const ProgramDesc& source, const std::string& file);

/// The ops that give a legacy program its structure, with what they become. They have no rule.
const std::map<std::string, std::string>& structuralOps();

}  // namespace graft::paddle::legacy
