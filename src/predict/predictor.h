// A model that is ready to run on pictures, in two steps that a pipeline can overlap.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "detect/names.h"
#include "detect/rows.h"
#include "graft/detection.h"
#include "image/letterbox.h"
#include "image/mask.h"
#include "load/loaded_model.h"
#include "predict/sessions.h"

namespace graft::predict {

/// One image as the network takes it.
struct Prepared {
  runtime::Tensors feeds;
  /// Absent for arrays, whose boxes stay in the network's pixels.
  std::optional<image::Placement> placement;
  int width = 0;
  int height = 0;
};

struct Options {
  /// 0 for the default.
  int batch = 0;
  /// Replaces the score threshold, and keeps the other settings of an NMS inside.
  std::optional<float> confidence;
  /// Replaces the NMS inside as a whole, where its candidates can be reached.
  std::optional<detect::NmsRules> nms;
  /// The last edit before the session opens. It gets the shapes of a full and of a least batch.
  std::function<void(load::LoadedModel&, std::span<const graph::InputShapes>)> finish;
  /// The side of a tile; 0 for none.
  int tile = 0;
  /// The model stays as it is and needs no head, so only rawOutputs() may be called.
  bool raw = false;
};

/// The error for outputs that the model's kind of head cannot have.
class ImpossibleResults : public Error {
 public:
  explicit ImpossibleResults(Error error) : Error(std::move(error)) {}
};

class Predictor {
 public:
  /// Takes the graph out of `loaded`.
  static Predictor open(load::LoadedModel& loaded, const Options& options);

  /// Throws, with the choices, if nothing settles the pre-processing.
  const image::Preprocess& requirePreprocess() const;
  /// In words, with its source. Empty if there is none.
  std::string describePreprocess() const;
  Prepared prepare(ImageView picture, const image::Preprocess& how) const;
  /// Takes any number of images, and runs up to `batch` of one size at a time. `seconds`, if given,
  /// gets the network's time for each.
  std::vector<std::vector<Detection>> infer(Cores cores, std::span<const Prepared> images,
                                            std::vector<double>* seconds = nullptr) const;

  /// The outputs that are tensors. A single sample is repeated to fill a fixed batch.
  std::vector<NamedTensor> rawOutputs(Cores cores, const runtime::Tensors& feeds) const;

  passes::Inputs inputs;
  std::shared_ptr<const Sessions> sessions;
  detect::Head head;
  /// Rows at or below it are dropped.
  float confidence;
  std::optional<image::Preprocess> preprocess;
  /// Where that comes from, as a phrase.
  std::string preprocessSource;
  /// Whether the input's height and width may follow the picture.
  bool takesAnySize;
  int tile;
  detect::Names names;
  size_t batch;
  Warnings warnings;
  /// Those of the model, which no output may replace.
  std::vector<std::filesystem::path> files;
  uint64_t bytes;

 private:
  std::vector<Detection> decode(detect::Rows rows, const runtime::Tensors& outputs, size_t index,
                                const Prepared& image) const;
  std::string nameOfClass(int label) const;
  image::Frame frameOf(const Prepared& image, const Tensor* prototypes) const;
  /// From the network's pixels to the picture's. `prototypes` are this image's, or null.
  Detection toDetection(const detect::Row& row, const Prepared& image,
                        const Tensor* prototypes) const;
};

}  // namespace graft::predict
