#pragma once

#include "eval/contender.h"
#include "graft/eval_report.h"

namespace graft::eval {

/// Adds what the contenders have scored to their entries in the report, and the differences from
/// the first.
void summarise(const Dataset& dataset, std::span<const Contender> contenders, size_t threads,
               EvalReport& report);

}  // namespace graft::eval
