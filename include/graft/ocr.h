// Reads the text in pictures with PP-OCR's models. docs/ocr.md explains each step.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "graft/error.h"
#include "graft/image_view.h"
#include "graft/provider.h"
#include "graft/run.h"
#include "graft/text_line.h"

namespace graft {

struct OcrOptions {
  /// Lines that score below this are left out.
  float confidence = 0.5F;
  /// A larger picture is reduced to this many pixels on its longer side to find the lines.
  int maxSide = 2000;
  /// 0 for one per core.
  int threads = 0;
  /// ONNX Runtime's library or folder; empty for ONNXRUNTIME_DIR or the default one.
  std::filesystem::path ort{};
  /// Without one, it runs on the CPU, but for the engines that were compiled for TensorRT.
  std::optional<Provider> provider{};
};

struct OcrResult {
  std::filesystem::path file;
  /// The file is number `index` (from 0) of `total`.
  size_t index = 0;
  size_t total = 0;
  std::vector<TextLine> lines;
  /// Why the file could not be read or drawn; empty if all went well.
  std::string error;
  /// In a video, from 0.
  std::optional<int64_t> frame{};
};

/// Its methods may be called from several threads at once, and throw Error.
class Ocr {
 public:
  /// On the CPU, a model that is not compiled yet is compiled for Graft's engine, in memory.
  explicit Ocr(const OcrModels& models, const OcrOptions& options = {});

  /// What had to be assumed about the models.
  const std::vector<std::string>& warnings() const;

  /// In reading order.
  std::vector<TextLine> read(ImageView picture) const;

  /// Reads pictures and videos, and the pictures in and below folders. `report` is called in their
  /// order, from the calling thread. A file that fails is reported, and the rest go on. The
  /// summary's `detections` counts the lines.
  RunSummary readFiles(std::span<const std::filesystem::path> inputs,
                       const std::function<void(const OcrResult&)>& report,
                       const DrawOptions& draw = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace graft
