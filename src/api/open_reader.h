#pragma once

#include "graft/ocr.h"
#include "graft/precision.h"
#include "ocr/reader.h"

namespace graft::api {

struct OpenReader {
  ocr::Reader reader;
  Warnings warnings;
  /// Those of the models, which no output may replace.
  std::vector<std::filesystem::path> files;
  uint64_t bytes = 0;
};

/// Checks the options, and reads those models that are named.
OpenReader openReader(const OcrModels& models, const OcrOptions& options);

/// For a recogniser: replaces the pictures among its samples by the lines in them, if --det is
/// given or the model is to be `guarded`. Throws if --det or --dict is given for any other model.
void takeTextSamples(load::LoadedModel& loaded, const AccuracyOptions& options, bool guarded);

}  // namespace graft::api
