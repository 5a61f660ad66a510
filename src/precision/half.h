// Float16, with its guard.
#pragma once

#include "graft/precision.h"
#include "precision/guard/accuracy_guard.h"
#include "verify/conversion.h"

namespace graft::precision {

/// Whether the model is not float16 already. Throws if it is quantised, unless in QDQ form.
bool takesHalf(const graph::Model& model, Warnings& warnings);

/// With an `original`, it keeps in float32 what the tolerance needs, or `accuracy` unless that is
/// null, and throws if nothing helps. A model without layers is then left as it is, with a warning
/// and no report.
std::optional<Fp16Report> convertToHalf(load::LoadedModel& loaded, const passes::Samples& samples,
                                        const Fp16Options& options, bool halfOutputs,
                                        const verify::Original* original, AccuracyGuard* accuracy,
                                        Warnings& warnings);

}  // namespace graft::precision
