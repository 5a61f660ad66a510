// Holds each node that is about to be replaced against its replacement, alone and on inputs full of
// work. Both functions throw if they differ.
#pragma once

#include "load/loaded_model.h"
#include "passes/substitute/rule.h"

namespace graft::verify {

/// The NMS plugins.
void checkPluginLowering(load::LoadedModel& loaded);
/// The nodes that the rules accept.
void checkRules(load::LoadedModel& loaded, const passes::Rules& rules,
                const passes::ModelInfo& info);

}  // namespace graft::verify
