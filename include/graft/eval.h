// Measures the accuracy of models on labelled pictures. docs/accuracy.md explains each option.
#pragma once

#include <functional>

#include "graft/error.h"
#include "graft/eval_report.h"
#include "graft/provider.h"
#include "graft/text_line.h"

namespace graft {

struct EvalOptions {
  /// Empty for the validation set.
  std::string split;
  /// The folder of the pictures of COCO or VOC labels; empty to search near those.
  std::filesystem::path images;
  /// A name, a file, or "auto"; empty for what each model says.
  std::string preprocess;

  /// The models' class names, in place of those that they store: a file, or a list with commas.
  std::string names;
  /// Only these classes of the data are scored; empty for all.
  std::vector<std::string> classes;
  /// "name" or "number"; empty to take whichever the two lists of classes settle.
  std::string pairBy;

  /// These replace the settings of any NMS in a model.
  float confidence = 0.001F;
  float iou = 0.7F;
  int64_t maxDetections = 300;
  bool multiLabel = false;

  /// An .html file to write; may be empty.
  std::filesystem::path reportFile;
  /// Pictures per run of a model with a dynamic batch; 0 for 1.
  int batch = 0;
  /// Each takes its own pictures; 0 for one per core.
  int threads = 0;
  /// ONNX Runtime's library or folder; empty for ONNXRUNTIME_DIR or the default one.
  std::filesystem::path ort;
  std::optional<Provider> provider;
  /// Called from the calling thread, with the pictures that are done and their total. What it
  /// throws ends the evaluation.
  std::function<void(size_t done, size_t total)> progress;
};

/// Each of `models` is a model or a file of COCO results. `data` is a data.yaml, a file of COCO
/// annotations, or a folder. Throws Error rather than give a score that bad data has lowered.
EvalReport evaluate(const std::vector<std::filesystem::path>& models,
                    const std::filesystem::path& data, const EvalOptions& options = {});

/// Scores OCR. `data` is a folder with ICDAR's labels, or a label file of PaddleOCR. A detector
/// alone gets the metrics of boxes, and a recogniser alone reads the labelled boxes. Of the
/// options, `images`, `threads`, `ort`, `provider` and `progress` apply.
EvalReport evaluateOcr(const OcrModels& models, const std::filesystem::path& data,
                       const EvalOptions& options = {});

}  // namespace graft
