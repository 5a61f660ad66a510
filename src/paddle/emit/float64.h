// ONNX Runtime has some ops only for float32. In float64, they are spelled with those that it has.
#pragma once

#include <string>

#include "paddle/emit/symbolic_value.h"

namespace graft::paddle {

/// The result of such an op. Throws if it has no such form.
SymbolicValue inFloat64(const std::string& op, const SymbolicValues& inputs,
                        const Settings& settings);

}  // namespace graft::paddle
