#pragma once

#include "graft/detector.h"
#include "predict/predictor.h"

namespace graft::api {

/// Checks the options, and reads the model. With `nms`, those rules replace the model's own.
predict::Predictor openPredictor(const std::filesystem::path& file, const DetectorOptions& options,
                                 const std::optional<detect::NmsRules>& nms = {});

/// Throws unless `threads` can be a value of --threads.
void checkThreads(int threads);

}  // namespace graft::api

namespace graft {

struct Detector::State : predict::Predictor {};

}  // namespace graft
