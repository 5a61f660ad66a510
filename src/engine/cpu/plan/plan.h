// What an engine does for inputs of certain shapes: a list of kernel calls, and where their tensors
// are. A plan is immutable, so any number of runs may share it.
#pragma once

#include <string>
#include <vector>

#include "engine/cpu/kernels/attention.h"
#include "engine/cpu/kernels/depth_first.h"
#include "engine/cpu/plan/view.h"

namespace graft::engine::cpu {

/// A kernel with its parameters, and what the plan's passes may do with it.
struct KernelCall {
  /// What it does to a block of attention's scores, if it can take one.
  enum class OnScores : uint8_t { kNo, kElementWise, kAdd, kRowWise, kSoftmax, kSoftmaxOrZero };

  /// For the profile.
  std::string method;
  /// Two for each multiply-add, counted without Winograd's savings.
  double flops = 0;
  Kernel kernel;
  /// Otherwise all its tensors must be float32.
  bool takesAnyType = false;
  /// Whether it may be run on equal parts of its tensors' first axes, one part at a time.
  bool divisible = true;
  /// Whether its output may be the memory of an input with the same layout.
  bool inPlace = false;
  OnScores onScores = OnScores::kNo;
  /// The tensors that may be bfloat16, a bit for each: inputs that it would round anyway, and an
  /// output that it can round.
  uint8_t bf16Tensors = 0;
  /// Whether it only rounds a matrix to bfloat16.
  bool onlyRounds = false;
  /// Of a dense layer. And, if its kernel can prefetch, where it looks for later layers' weights.
  std::span<const std::byte> weights;
  std::shared_ptr<std::span<const std::byte>> laterWeights;
  /// Of a layer that can be fused depth-first.
  std::optional<FusedLayer> fusable;
  /// Of a GEMM of two activations.
  std::optional<MatMul> matMul;
};

/// Without its method and its FLOPs.
KernelCall callOf(Attention attention);

struct Plan {
  static constexpr size_t kMaxTensors = 7;

  struct Buffer {
    enum class Place : uint8_t { kArena, kLane, kInput, kOutput, kConstant };

    Place place = Place::kArena;
    /// The offset in bytes in the arena or in each lane; or the index of the input, the output or
    /// the constant.
    int64_t at = 0;
    /// In elements.
    int64_t size = 0;
    ElementType type = kFloat32;

    int64_t bytes() const { return size * bytesOf(type); }
  };

  struct Step {
    /// Null for a copy at the engine's edge.
    const Node* node;
    KernelCall call;
    /// The first is what it writes.
    std::vector<View> views;
  };

  /// The memory of one run.
  struct Memory {
    std::byte* arena;
    std::span<void* const> inputs;
    std::span<void* const> outputs;
  };

  /// Consecutive steps. With several parts, all of them run on one part of the batch before the
  /// next, so that their intermediates stay in cache. Each thread does so in a lane of its own.
  struct Stage {
    size_t first;
    size_t last;
    int64_t parts = 1;
  };

  /// Whether the view has as many elements as its buffer, and that is in the arena.
  bool fills(const View& view) const {
    const Buffer& buffer = buffers[view.buffer];
    return buffer.place == Buffer::Place::kArena && buffer.size == view.dims.count();
  }

  /// Otherwise waking the threads would cost more than it saves.
  bool isWorthATeam() const { return steps.size() > 2 && arenaBytes >= 1 << 17; }

  /// Adds each step's time to `seconds`, unless that is empty.
  void run(const Memory& memory, const Threads& threads, std::span<double> seconds) const;
  /// Runs the steps from `first` on, all of whose buffers are constants.
  void evaluate(size_t first) const;

  std::vector<Step> steps;
  std::vector<Buffer> buffers;
  std::vector<Constant> constants;
  std::vector<Dims> outputs;
  std::vector<Stage> stages;
  int64_t lanes = 1;
  int64_t laneBytes = 0;
  /// The lanes are at its end.
  int64_t arenaBytes = 0;
};

}  // namespace graft::engine::cpu
