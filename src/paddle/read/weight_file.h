// The weight file, NAME.pdiparams: a run of tensors with no names, which only the graph explains.
#pragma once

#include <cstdint>
#include <istream>
#include <string>

#include "paddle/program.h"

namespace graft::paddle {

/// The weights that the file must hold, in its order, with their declared types.
std::map<std::string, const Type*> storedWeights(const Program& program);

/// Throws unless the `size` bytes are exactly those weights. `file` names them in errors.
Weights readWeights(std::istream& stream, uint64_t size, const Program& program,
                    const std::string& file);

}  // namespace graft::paddle
