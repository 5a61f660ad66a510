// Edits a model so that its outputs are results, at the thresholds that a caller asks for.
#pragma once

#include "predict/predictor.h"

namespace graft::predict {

/// `found` is the head that the outputs have. Returns the final one that they then have.
detect::Head makeFinal(load::LoadedModel& loaded, const detect::Head& found, const Options& options,
                       Warnings& warnings);

}  // namespace graft::predict
