// Convolutions in oneDNN, on ORT's threads, between dense channels-last tensors.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/cpu/kernels/tensor.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu::onednn {

/// For one shape. Several threads may run it at once.
class Convolution {
 public:
  virtual ~Convolution() = default;

  /// The implementation that oneDNN chose.
  virtual std::string method() const = 0;
  virtual void run(const float* in, float* out, const Threads& threads) const = 0;
};

class Weights {
 public:
  /// `dims` is [groups, outputs, height, width, inputs], each of one group.
  Weights(const Dims& dims, std::vector<float> weights, std::vector<float> bias, bool transposed);
  ~Weights();

  /// It refers to these weights, which are packed once for each layout that oneDNN asks for.
  std::shared_ptr<const Convolution> prepare(const Dims& images, const Window& window,
                                             int64_t threads) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace graft::engine::cpu::onednn
