// --preprocess auto: the pre-processing under which a model scores best.
#pragma once

#include "eval/scoring.h"
#include "graft/eval_report.h"

namespace graft::eval {

/// Tries the presets, and the model's own pre-processing, on growing samples of the pictures, and
/// drops each as soon as it is clearly behind. `contender` has scored nothing yet, and gets the
/// best. Returns the trials, best first.
std::vector<PreprocessTrial> searchPreprocess(Contender& contender, bool hasOwn,
                                              const Dataset& dataset, const Workers& workers,
                                              Warnings& warnings);

/// The name of the trial with the model's own pre-processing.
inline constexpr std::string_view kOwnPreprocess = "its own";

}  // namespace graft::eval
