// Takes labelled pictures through OCR.
#pragma once

#include "eval/scoring.h"
#include "eval/text/tally.h"
#include "graft/eval_report.h"
#include "ocr/reader.h"

namespace graft::eval {

/// The metrics that the reader's parts can have, the most important first.
std::vector<std::string> textMetricNames(const ocr::Reader& reader);

/// Without a detector, the labelled boxes are read. Fills in the metrics and the time. Throws, with
/// the file, for a picture that cannot be read or does not fit its labels.
ModelEvaluation scoreText(const TextDataset& dataset, const ocr::Reader& reader,
                          const Workers& workers);

}  // namespace graft::eval
