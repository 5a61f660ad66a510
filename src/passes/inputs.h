// What a model must be fed: each input's batch axis, a size for every open dimension, and values.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graft/batch_axes.h"
#include "graph/shapes.h"
#include "image/preprocess.h"
#include "runtime/session.h"
#include "support/error.h"
#include "support/numpy_files.h"

namespace graft::passes {

using ImageSize = image::Size;

/// How an input's values are made where the user's samples run out.
struct Contents {
  enum class Source : uint8_t {
    kNoise,
    kShiftedSample,  ///< one of the user's, rotated along its longest axis
    kSample,
  };

  Source source = Source::kNoise;
  /// Of the noise. Every other sample leaves out the part below 0.
  float low = 0;
  float high = 1;
  bool integers = false;

  /// Whether nothing is known but that it takes floats up to 1.
  bool isPlainNoise() const { return !integers && high == 1; }
  Tensor noise(ElementType type, const Shape& shape, size_t sample, size_t seed) const;
};

struct Input {
  std::string name;
  /// That of the tensors which are fed: see runtime::carrierOf().
  ElementType type;
  ElementType declaredType;
  Shape declared;
  /// `declared` with its open dimensions filled in; an open batch is 1.
  Shape shape;
  /// Nothing if all the samples of a batch share it.
  std::optional<size_t> batchAxis;
  /// Whether it holds the numbers of images, as RoIs do. Only 0 is always valid there.
  bool namesImages = false;
  Contents contents;

  bool batched() const { return batchAxis.has_value(); }
  /// Whether a dimension other than the batch is open.
  bool hasOpenSize() const;
  Shape shapeFor(int64_t batch) const;
};

/// A --sample. It is a picture or a folder if it has no arrays.
struct SampleFile {
  std::filesystem::path path;
  std::vector<NamedTensor> arrays;
};

/// What the user and the metadata say of the inputs. Each part may be empty.
struct InputEvidence {
  /// For an open height and width: the size to use, or else the one to try first.
  std::optional<ImageSize> imageSize;
  std::optional<ImageSize> suggestedSize;
  BatchAxesOption batchAxes;
  /// For the open sizes of these inputs.
  graph::InputShapes shapes;
  std::vector<SampleFile> samples;
  /// Off if no result will be looked at, so that no run is spent on finding valid values.
  bool needsValues = true;
  /// Set if the arrays of each file are also run as they are. They then need not split into
  /// samples.
  bool runsWholeFiles = false;
};

class Inputs {
 public:
  /// Reads the graph and the evidence, and runs nothing; discoverInputs() goes on from here. Throws
  /// for an input that no tensor can stand for, and for evidence that does not fit.
  explicit Inputs(const graph::Model& model, const InputEvidence& evidence = {});

  /// The same for the model after an edit, with all that has been learnt.
  Inputs after(const graph::Model& edited) const;

  const std::vector<Input>& all() const { return inputs_; }
  /// Null if there is none.
  const Input* find(const std::string& name) const;
  /// The first input that is a batch of pictures, or null.
  const Input* image() const;
  std::optional<ImageSize> imageSize() const;

  /// The batch size of the export: 1 if it is open.
  int64_t batch() const { return batch_; }
  bool hasOpenBatch() const { return openBatch_; }
  /// Whether the user, a name or a layer shows the batch axis. Otherwise it is the usual first one.
  bool knowsBatchAxis() const { return knowsBatchAxis_; }
  /// Throws, with the option that settles it, if the evidence allows two readings of a batch axis.
  void requireClearBatch() const;
  bool runsWholeFiles() const { return runsWholeFiles_; }
  /// Where the user wants the batch in an output.
  std::optional<size_t> outputAxis(const std::string& name) const;

  bool hasOpenSize() const;
  graph::InputShapes shapes(int64_t batch) const;
  /// The same inputs with their open sizes from `shapes`, where that has them.
  Inputs withShapes(const graph::InputShapes& shapes) const;
  /// The same with this open height and width, and `length` for any other open size.
  Inputs withSizes(ImageSize size, int64_t length) const;
  /// The same inputs at other open sizes at which the model runs; as they are, if none is known.
  Inputs resized() const { return withShapes(otherShapes_); }
  bool hasOtherSize() const { return !otherShapes_.empty(); }
  /// Set if the model has run at these sizes, and failed at all others that were tried.
  bool hasOneSize() const { return oneSize_; }

  void setContents(const std::string& name, const Contents& contents);
  void setOtherSizes(graph::InputShapes shapes, bool allFailed);

  /// One batch to learn shapes from: the user's first array, or else ones where those are valid.
  runtime::Tensors example(int64_t batch) const;

 private:
  void findBatch(const graph::Model& model, const InputEvidence& evidence);

  std::vector<Input> inputs_;
  int64_t batch_ = 1;
  bool openBatch_ = false;
  bool knowsBatchAxis_ = false;
  std::optional<Error> doubt_;
  BatchAxesOption outputAxes_;
  graph::InputShapes otherShapes_;
  bool oneSize_ = false;
  bool runsWholeFiles_ = false;
  runtime::Tensors example_;
};

}  // namespace graft::passes
