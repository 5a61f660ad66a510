// Chooses the layers of CPU engines that may use bfloat16.
#pragma once

#include <functional>

#include "compile/partition.h"
#include "graft/precision.h"
#include "precision/guard/accuracy_guard.h"
#include "verify/conversion.h"

namespace graft::precision {

/// Makes the compiled model, with these layers in bfloat16.
using Assemble = std::function<graph::Model(const compiler::NodeSet&)>;

/// The compiled model with as much in bfloat16 as the tolerance allows on the user's samples; or as
/// `accuracy` does, unless that is null.
graph::Model narrowEngines(const verify::Original& original, const compiler::ValueInfo& info,
                           const compiler::Partition& partition, std::span<const std::string> keep,
                           const std::filesystem::path& ort, const Assemble& assemble,
                           AccuracyGuard* accuracy, Bf16Report& report);

}  // namespace graft::precision
