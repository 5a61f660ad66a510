// The report of an evaluation as one HTML file. It has no script, and loads nothing.
#pragma once

#include "eval/contender.h"
#include "graft/eval_report.h"

namespace graft::eval {

/// The contenders have scored all pictures in their order. It runs a few of them again, to draw
/// them.
std::string renderPage(const EvalReport& report, const Dataset& dataset,
                       std::span<const Contender> contenders);

/// Its parts. Each returns HTML.
std::string renderCurves(std::span<const Contender> contenders);
std::string renderClassCurve(std::span<const Contender> contenders, size_t classIndex);
std::string renderExamples(const Dataset& dataset, std::span<const Contender> contenders);

/// The CSS class that gives a contender its colour, and its name with that colour before it.
std::string styleOf(size_t contender);
std::string legendOf(std::span<const Contender> contenders, size_t index);

}  // namespace graft::eval
