#pragma once

#include "graft/detector.h"
#include "predict/predictor.h"

namespace graft::api {

/// Checks the options, and reads the model. With `nms`, those rules replace the model's own.
predict::Predictor openPredictor(const std::filesystem::path& file, const DetectorOptions& options,
                                 const std::optional<detect::NmsRules>& nms = {}, bool raw = false);

/// Throws unless `threads` can be a value of --threads.
void checkThreads(int threads);

/// At least one of the two is set.
struct OpenDetector {
  const predict::Predictor& main() const { return decoder ? *decoder : raw.value(); }
  /// Throws why there is none.
  const predict::Predictor& requireDecoder() const;

  std::optional<predict::Predictor> decoder;
  std::optional<predict::Predictor> raw;
  std::optional<Error> refusal;
};

}  // namespace graft::api

namespace graft {

struct Detector::State : api::OpenDetector {};

}  // namespace graft
