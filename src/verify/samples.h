// Inputs to verify on. They all differ: copies of one image would hide a mix-up within the batch.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "image/letterbox.h"
#include "passes/inputs.h"
#include "runtime/session.h"

namespace graft::verify {

/// The `count` numbers from `first` on.
std::vector<size_t> indicesFrom(size_t first, size_t count);

class Samples {
 public:
  struct Batch {
    std::shared_ptr<const Samples> group;
    std::vector<size_t> indices;

    runtime::Tensors feeds() const { return group->batch(indices); }
  };

  /// The user's files come first: pictures, folders of them, or NumPy files.
  Samples(passes::Inputs inputs, const image::Preprocess& preprocess,
          std::span<const std::filesystem::path> files);

  const passes::Inputs& inputs() const { return inputs_; }
  size_t givenCount() const { return given_.size(); }

  /// Generated noise then goes from 0 to `top`, not to 1.
  void widenNoise(float top) { noiseTop_ = top; }

  /// The same pictures at other sizes of the open dimensions.
  Samples resized() const;

  /// Samples share a batch if their arrays have equal shapes, and equal contents where they have no
  /// batch axis. The first group also has the pictures, and may be empty.
  std::vector<Samples> groups() const;
  /// All the given samples, group by group. Generated ones fill each group's last batch, and join
  /// the first group until there are `least` samples in all.
  std::vector<Batch> batches(size_t size, size_t least = 0) const;

  /// A batch of one group's samples. Past the given ones they are generated, the same on every
  /// call.
  runtime::Tensors batch(std::span<const size_t> indices) const;
  /// Pictures and noise of these shapes, which need not share a batch size.
  runtime::Tensors shaped(const graph::InputShapes& shapes) const;

 private:
  /// A picture, or arrays.
  struct Given {
    std::filesystem::path picture;
    runtime::Tensors arrays;
  };

  bool shareABatch(const runtime::Tensors& a, const runtime::Tensors& b) const;
  runtime::Tensors sample(size_t index) const;
  Tensor generated(const passes::Input& input, const Shape& shape, size_t index) const;

  passes::Inputs inputs_;
  image::Preprocess preprocess_;
  std::vector<Given> given_;
  float noiseTop_ = 1;
};

}  // namespace graft::verify
