#include "engine/cpu/kernels/attention.h"

#include "engine/cpu/kernels/loop_nest.h"

namespace graft::engine::cpu {
namespace {

// A block of scores is up to this many queries by this many keys.
constexpr int64_t kMaxQueries = 16 * kMR;
constexpr int64_t kMaxKeys = 256;

class BlockedAttention {
 public:
  BlockedAttention(const Attention& attention, std::span<const Tensor> tensors)
      : attention_(attention),
        tensors_(tensors),
        keys_(PackedB::shaped(*attention.scores.config, tensors[2].dims[-2], tensors[2].dims[-1])),
        values_(
            PackedB::shaped(*attention.values.config, tensors[3].dims[-2], tensors[3].dims[-1])),
        width_(attention.softmax
                   ? roundUp(ceilDiv(keys_.n, ceilDiv(keys_.n, kMaxKeys)), keys_.config->nr)
                   : keys_.n),
        // An odd number of cache lines, so that the rows fall into different cache sets.
        pitch_((ceilDiv(std::min(width_, keys_.n), kLineFloats) | 1) * kLineFloats),
        height_(
            std::clamp(cpuProfile().l2Floats() / 8 / pitch_ / kMR * kMR, 4 * kMR, kMaxQueries)) {}

  void run(const Threads& threads) const {
    const int64_t blocks = ceilDiv(tensors_[1].dims[-2], height_);
    forRowBlocks(tensors_[1], blocks, (keys_.bytes() + values_.bytes()) / 4, threads,
                 [&](const RowBlock& block) { runBlock(block); });
  }

 private:
  // The memory of one thread.
  struct Buffers {
    PackedB keys;
    PackedB values;
    Rows scores;
    /// Null unless the second GEMM is bfloat16.
    Matrix<BFloat16> probabilities;
    Rows sums;
  };

  Buffers buffers() const {
    const int64_t sumPitch = roundUp(values_.n, kLineFloats);
    const bool rounds = values_.config->a == kBf16;
    const std::array sizes = {keys_.bytes(), values_.bytes(), 4 * height_ * pitch_,
                              rounds ? 2 * height_ * pitch_ : 0, 4 * height_ * sumPitch};
    std::array<int64_t, sizes.size() + 1> at{};
    for (size_t i = 0; i < sizes.size(); ++i) at[i + 1] = at[i] + roundUp(sizes[i], kLineBytes);
    auto* memory = scratch<std::byte>(Slot::kFused, at.back());
    return {keys_.at(memory),
            values_.at(memory + at[1]),
            {reinterpret_cast<float*>(memory + at[2]), pitch_},
            {rounds ? reinterpret_cast<BFloat16*>(memory + at[3]) : nullptr, pitch_},
            {reinterpret_cast<float*>(memory + at[4]), sumPitch}};
  }

  void runBlock(const RowBlock& block) const {
    const Buffers own = buffers();
    if (block.startsMatrix) {
      own.keys.pack(block.matrixOf(tensors_[2]), tensors_[2].dims[-2]);
      own.values.pack(block.matrixOf(tensors_[3]), keys_.n);
    }
    const ops::Operand queries = block.asA(tensors_[1], *keys_.config);
    const std::optional<Attention::Softmax>& softmax = attention_.softmax;
    std::array<SoftmaxState, kMaxQueries> states{};
    int64_t end = keys_.n;
    if (softmax && softmax->causalOffset) {
      end = std::clamp<int64_t>(block.first + block.count + *softmax->causalOffset, 1, end);
    }
    for (int64_t first = 0; first < end; first += width_) {
      const int64_t count = std::min(width_, end - first);
      const PackedB keys = own.keys.part(first, width_);
      gemm({.m = block.count,
            .kc = keys.k,
            .b = keys,
            .activation = attention_.scores.fused(),
            .c = own.scores},
           queries);
      applyEpilogue(attention_.scores.epilogue, own.scores, {}, own.scores, block.count, count);
      for (const Attention::Stage& stage : attention_.stages) {
        runStage(stage, block, {own.scores.data, kFloat32, {block.count, count}, {pitch_, 1}},
                 first);
      }
      if (softmax) {
        applySoftmax(*softmax, block, own, {first, count}, states.data());
      } else if (own.probabilities.data != nullptr) {
        toBf16(ops::Operand::of(own.scores.data, pitch_), own.probabilities, block.count, count,
               roundUp(count, 2));
      }
      addValues(block, own, first, count);
    }
    if (softmax) {
      finishSoftmax(states.data(), softmax->zeroRows, own.sums, block.count, values_.n);
    }
    applyEpilogue({{.alpha = attention_.values.scale}}, own.sums, {}, own.sums, block.count,
                  values_.n);
    block.store(attention_.values.epilogue, own.sums, tensors_[0]);
  }

  void runStage(const Attention::Stage& stage, const RowBlock& block, const Tensor& scores,
                int64_t firstKey) const {
    std::array<Tensor, LoopNest::kMaxTensors> own;
    for (size_t i = 0; i < stage.tensors.size(); ++i) {
      own[i] = scores;
      if (stage.tensors[i] == Attention::kScores) continue;
      const Tensor& other = tensors_[stage.tensors[i]];
      const Dims strides = {other.strides[-2], other.strides[-1]};
      own[i] = {other.at(block.offsetIn(other) + firstKey * strides[1]), other.type, scores.dims,
                strides};
    }
    stage.kernel(std::span(own).first(stage.tensors.size()), Threads());
  }

  void applySoftmax(const Attention::Softmax& softmax, const RowBlock& block, const Buffers& own,
                    std::array<int64_t, 2> keys, SoftmaxState* states) const {
    const auto [first, count] = keys;
    SoftmaxBlock scores{.scores = own.scores,
                        .rows = block.count,
                        .length = count,
                        .rounded = own.probabilities,
                        .sums = first == 0 ? Rows() : own.sums,
                        .sumLength = values_.n};
    if (softmax.mask) {
      const Tensor& mask = tensors_[*softmax.mask];
      scores.mask = {mask.floats() + block.offsetIn(mask) + first, mask.strides[-2]};
    }
    if (softmax.causalOffset) scores.visible = block.first + *softmax.causalOffset + 1 - first;
    updateSoftmax(scores, states);
  }

  void addValues(const RowBlock& block, const Buffers& own, int64_t first, int64_t count) const {
    gemm({.m = block.count,
          .kc = roundUp(count, values_.config->kr),
          .b = own.values,
          .bOffset = first,
          .residual = first == 0 ? Rows() : own.sums,
          .c = own.sums},
         own.probabilities.data == nullptr ? ops::Operand::of(own.scores.data, pitch_)
                                           : ops::Operand{own.probabilities.data, kBf16, pitch_});
  }

  const Attention& attention_;
  std::span<const Tensor> tensors_;
  // Their shapes.
  PackedB keys_;
  PackedB values_;
  // Of a block of scores.
  int64_t width_;
  int64_t pitch_;
  int64_t height_;
};

}  // namespace

void attend(const Attention& attention, std::span<const Tensor> tensors, const Threads& threads) {
  BlockedAttention(attention, tensors).run(threads);
}

}  // namespace graft::engine::cpu
