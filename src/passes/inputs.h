// What a model must be fed, with a size chosen for every dimension that it leaves open.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/model.h"
#include "graph/shapes.h"
#include "runtime/session.h"

namespace graft::passes {

struct ImageSize {
  int64_t height = 640;
  int64_t width = 640;
  bool operator==(const ImageSize&) const = default;
};

struct Input {
  std::string name;
  ElementType type;
  Shape declared;
  /// `declared` with its open dimensions filled in; an open batch is 1.
  Shape shape;
  /// Whether its first axis is the batch.
  bool batched;
  /// Whether it holds the numbers of images, as RoIs do. Only 0 is always valid there.
  bool namesImages = false;
};

class Inputs {
 public:
  /// `size` fills an open height and width. Throws for an input that is no tensor of known rank.
  /// Where the open sizes may depend on each other, `example` gives them, and shows which inputs
  /// have the batch. It may be empty.
  Inputs(const graph::Model& model, ImageSize size, graph::InputShapes example = {});

  const std::vector<Input>& all() const { return inputs_; }
  /// The first input that is a batch of pictures, or null.
  const Input* image() const;
  std::optional<ImageSize> imageSize() const;

  /// The size that fills an open height and width.
  ImageSize fillSize() const { return size_; }
  const graph::InputShapes& example() const { return example_; }

  /// The batch size of the export: 1 if it is open.
  int64_t batch() const { return batch_; }
  bool hasOpenBatch() const { return openBatch_; }
  /// Whether a dimension other than the batch is open.
  bool hasOpenSize() const;

  /// The same inputs with every open size different from what it is here.
  Inputs resized() const;
  graph::InputShapes shapes(int64_t batch) const;
  /// Inputs of those shapes that any model can run on: a 1 is a valid size, index and divisor.
  runtime::Tensors ones(int64_t batch) const;

 private:
  void fill(ImageSize size, int64_t other);
  void followExample();

  std::vector<Input> inputs_;
  ImageSize size_;
  graph::InputShapes example_;
  int64_t batch_ = 1;
  bool openBatch_ = false;
};

}  // namespace graft::passes
