// One of the three networks of OCR: it takes a batch of pictures whose size may change.
#pragma once

#include <functional>
#include <memory>

#include "load/loaded_model.h"
#include "predict/sessions.h"

namespace graft::ocr {

using predict::Cores;

/// The sizes that an axis can have.
struct Extent {
  int64_t min = 1;
  int64_t max = image::kLargestSide;

  bool isFixed() const { return min == max; }
  int64_t nearest(int64_t size) const { return std::clamp(size, min, max); }
};

struct InputLimits {
  Extent batch, height, width;
  /// Each new shape costs cuDNN a search and TensorRT a rebuild, so there should be few.
  bool wantsFewShapes = false;
};

/// The least of 1, 2, 3, 4, 6, 8, 12 and so on times `unit` that holds `size`.
int64_t bucketOf(int64_t size, int64_t unit);

/// A batch, a height and a width.
using BatchSize = std::array<int64_t, 3>;

/// May compile the model. It gets the shapes of a small run, the least one and the largest one.
using Compile = std::function<void(load::LoadedModel&, std::span<const graph::InputShapes>)>;

class Network {
 public:
  /// Throws unless the model takes one batch of pictures and has one output. `usual` serves if it
  /// stores no pre-processing. Call open() next.
  Network(load::LoadedModel& loaded, const image::Preprocess& usual);

  /// The output for one black picture of this size, or the nearest that the model takes, as
  /// float32.
  Tensor probe(const load::LoadedModel& loaded, image::Size size) const;
  void compile(load::LoadedModel& loaded, const Compile& how, std::array<BatchSize, 3> sizes);
  void open(onnx::ModelProto model, const runtime::SessionOptions& options);

  const predict::Sessions& sessions() const { return sessions_.value(); }
  const InputLimits& limits() const { return limits_; }
  const image::Preprocess& preprocess() const { return preprocess_; }

  /// Zeros, in the nearest size that the model takes.
  Tensor input(BatchSize size) const;
  BatchSize sizeOf(const Tensor& input) const;
  /// Resizes a picture to `size`, and puts it at the top left of one image of the batch.
  void place(ImageView picture, image::Size size, const Tensor& batch, int64_t index) const;
  /// The outputs in their order.
  std::vector<Tensor> run(const Tensor& batch, Cores cores) const;

 private:
  Shape shapeOf(BatchSize size) const;
  void readLimits(const load::LoadedModel& loaded);

  passes::Input input_;
  image::Preprocess preprocess_;
  InputLimits limits_;
  std::optional<predict::Sessions> sessions_;
};

}  // namespace graft::ocr
