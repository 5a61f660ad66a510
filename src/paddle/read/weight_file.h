// A weight file, such as NAME.pdiparams: a run of tensors with no names, which only the graph
// explains.
#pragma once

#include <cstdint>
#include <istream>
#include <string>

#include "paddle/program.h"

namespace graft::paddle {

/// By name, which is their order in a file, with their declared types.
using DeclaredWeights = std::map<std::string, const Type*>;

DeclaredWeights storedWeights(const Program& program);

/// Throws unless the `size` bytes are exactly those weights. `file` names them in errors.
Weights readWeights(std::istream& stream, uint64_t size, const DeclaredWeights& types,
                    const std::string& file);

}  // namespace graft::paddle
