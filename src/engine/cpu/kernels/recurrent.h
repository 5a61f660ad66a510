// The time steps of LSTM and GRU. The input's GEMM has been done for all steps at once.
#pragma once

#include "engine/cpu/kernels/packed_weights.h"
#include "engine/cpu/kernels/threads.h"

namespace graft::engine::cpu {

struct Recurrence {
  enum class Cell : uint8_t {
    kLstm,
    kGru,                   ///< resets the state before its GEMM
    kGruLinearBeforeReset,  ///< resets the GEMM's result, as PyTorch does
  };

  Cell cell;
  /// Whether the first direction goes backwards. A second one always does.
  bool reversed;
  /// For each direction: R of all gates; but for a GRU, of the update and reset gates.
  PackedWeights gates;
  /// For each direction of a GRU: R of the hidden gate, and its bias, padded to whole vectors.
  PackedWeights hidden;
  Floats hiddenBias;
};

struct RecurrentTensors {
  /// [steps,batch,directions,hidden]
  const Tensor& outputs;
  /// [1 or 2,directions,batch,hidden]: the last hidden state, and an LSTM's cell state.
  const Tensor& finalStates;
  /// [steps,batch,directions,gates * hidden]: X times W, plus the biases. The gates are in ONNX's
  /// order.
  const Tensor& projected;
  const Tensor& initialStates;
  /// [batch], as int64.
  const Tensor& lengths;
};

/// The last axis of each tensor is dense. Throws for a length beyond the steps.
void recur(const Recurrence& recurrence, const RecurrentTensors& tensors, const Threads& threads);

}  // namespace graft::engine::cpu
