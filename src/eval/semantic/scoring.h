// The mean IoU of semantic segmentation.
#pragma once

#include "eval/scoring.h"
#include "eval/semantic/masks.h"
#include "graft/eval_report.h"

namespace graft::eval {

/// Fills in the report, which has an entry for each model. Throws, with the file, for a mask that
/// does not fit its picture or a model.
void scoreClassMaps(std::span<const MaskedPicture> data,
                    std::span<const std::shared_ptr<const predict::Predictor>> models,
                    const Workers& workers, EvalReport& report);

}  // namespace graft::eval
