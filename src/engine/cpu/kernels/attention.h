// Attention in blocks of queries and keys, with an online softmax: the whole matrix of scores never
// exists, so memory grows linearly with the tokens.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/cpu/kernels/batched_matmul.h"
#include "engine/cpu/kernels/online_softmax.h"

namespace graft::engine::cpu {

/// It gets the tensors of its step.
using Kernel = std::function<void(std::span<const Tensor>, const Threads&)>;

struct Attention {
  /// Stands for the scores among a stage's tensors.
  static constexpr size_t kScores = SIZE_MAX;

  /// Another kernel that works on the scores.
  struct Stage {
    Kernel kernel;
    /// Indices among the tensors of attend(). Those have the scores' last two sizes.
    std::vector<size_t> tensors;
  };

  struct Softmax {
    /// The index of a float32 tensor that is added first. Its last axis is dense.
    std::optional<size_t> mask;
    /// If set, query i sees only the keys up to i plus this.
    std::optional<int64_t> causalOffset;
    ZeroRows zeroRows = ZeroRows::kNone;
  };

  /// Q times the transposed K.
  MatMul scores;
  /// With a softmax these are element-wise. Without one they get whole rows.
  std::vector<Stage> stages;
  std::optional<Softmax> softmax;
  /// The probabilities times V.
  MatMul values;
};

/// The tensors are the output, Q, the transposed K, V, and those of the stages and the mask. The
/// first four are as for batchedMatMul().
void attend(const Attention& attention, std::span<const Tensor> tensors, const Threads& threads);

}  // namespace graft::engine::cpu
