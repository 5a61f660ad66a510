// What an engine does for inputs of certain shapes: a list of kernels, and where their tensors lie.
// A plan does not change, so any number of runs may share it.
#pragma once

#include <string>
#include <vector>

#include "engine/cpu/kernels/batches.h"
#include "engine/cpu/kernels/chain.h"
#include "engine/cpu/plan/view.h"

namespace graft::engine::cpu {

struct Work {
  /// For the profile.
  std::string method;
  /// Two for each multiply-add of the direct way.
  double flops = 0;
  Kernel kernel;
  /// Whether it may be run on equal parts of its tensors' first axes, one part at a time.
  bool divisible = true;
  /// Whether its output may be the same memory as an input that lies alike.
  bool inPlace = false;
  /// Whether it may be given any rows of its tensors as matrices, and then write over an input.
  bool byRows = false;
  /// Of a dense layer. And, if its kernel can, where it looks for the weights to fetch for later
  /// layers.
  std::span<const float> weights;
  std::shared_ptr<std::span<const float>> ahead;
  /// Of a layer that may become part of a chain.
  std::optional<Link> link;
  /// Of a product of two tensors: its epilogue.
  std::optional<Epilogue> product;
};

struct Plan {
  static constexpr size_t kMostTensors = 7;

  struct Buffer {
    enum class Place : uint8_t { kArena, kLane, kInput, kOutput, kConstant };

    Place place = Place::kArena;
    /// The offset in the arena or in each lane, or the number of the input, the output or the
    /// constant.
    int64_t at = 0;
    int64_t size = 0;
  };

  struct Step {
    /// Null for a copy at the engine's edge.
    const Node* node;
    Work work;
    /// The first is what it writes.
    std::vector<View> views;
  };

  struct Output {
    Dims dims;
    /// Set if no kernel writes it.
    std::optional<Constant> known;
  };

  /// The memory of one run.
  struct Memory {
    float* arena;
    std::span<float* const> inputs;
    std::span<float* const> outputs;
  };

  /// Steps that follow each other. With several parts, all of them run on one part of the batch
  /// before the next, so that what they hand on stays in the cache. Lanes do so side by side.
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
  bool isWorthATeam() const { return steps.size() > 2 && arenaFloats >= 1 << 15; }

  /// Adds each step's time to `seconds`, unless that is empty.
  void run(const Memory& memory, const Threads& threads, std::span<double> seconds) const;

  std::vector<Step> steps;
  std::vector<Buffer> buffers;
  std::vector<Constant> constants;
  std::vector<Output> outputs;
  std::vector<Stage> stages;
  int64_t lanes = 1;
  int64_t laneFloats = 0;
  /// The lanes are at its end.
  int64_t arenaFloats = 0;
};

}  // namespace graft::engine::cpu
