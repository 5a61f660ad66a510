// The graph file, NAME.json. It is not trusted.
#pragma once

#include <string>
#include <string_view>

#include "paddle/program.h"

namespace graft::paddle {

inline constexpr int64_t kNewestVersion = 4;

/// Every operand of the result is defined before its use. `file` names the text in errors.
Program parseProgram(std::string_view text, const std::string& file);

}  // namespace graft::paddle
