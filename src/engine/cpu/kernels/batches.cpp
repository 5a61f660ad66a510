#include "engine/cpu/kernels/batches.h"

#include "engine/cpu/kernels/nest.h"
#include "engine/cpu/kernels/product.h"

namespace graft::engine::cpu {
namespace {

float* matrixOf(const Tensor& tensor, int64_t index) {
  float* data = tensor.data;
  for (int64_t axis = tensor.dims.rank() - 3; axis >= 0; index /= tensor.dims[axis--]) {
    data += index % tensor.dims[axis] * tensor.strides[axis];
  }
  return data;
}

// Some rows of one matrix of a batch.
struct Block {
  int64_t matrix, first, count;
  /// Whether the task has had another matrix before, or none.
  bool fresh;

  Rows of(const Tensor& tensor) const {
    return Rows{matrixOf(tensor, matrix), tensor.strides[-2]}.from(first, 0);
  }
};

// Calls body(block) for `blocks` of each of a's matrices. A row takes about `terms` multiply-adds.
template <class Body>
void forBlocks(const Tensor& a, int64_t blocks, int64_t terms, const Threads& threads,
               const Body& body) {
  const int64_t rows = a.dims[-2];
  const int64_t matrices = a.dims.count() / (rows * a.dims[-1]);
  threads.split(matrices * blocks, rows / blocks * terms / 16, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const auto [first, count] = rowsOfBlock(rows, blocks, item % blocks);
      body(Block{item / blocks, first, count, item == begin || item % blocks == 0});
    }
  });
}

// Of its matrices, with no memory yet.
Panels panelsFor(const Tensor& right) { return {nullptr, right.dims[-2], right.dims[-1]}; }

// The block's rows of `out` from `row` on. A task packs each right side once, into `panels`.
void multiplyBlock(const Block& block, Rows left, const Tensor& right, const Panels& panels,
                   const Destination& out, int64_t row) {
  if (block.fresh) panels.pack(matrixOf(right, block.matrix), right.strides[-2], right.strides[-1]);
  const auto pointers = scratch<const float*>(Slot::kPointers, block.count);
  for (int64_t r = 0; r < block.count; ++r) pointers[r] = left.from(r, 0).data;
  multiply({.left = pointers,
            .rows = block.count,
            .length = panels.depth,
            .right = panels,
            .quick = out.quick,
            .out = out.rows.from(row, 0)});
  out.complete(row, block.count, 0, panels.columns);
}

void runBetween(const Attention::Between& step, const Block& block, const Tensor& scores,
                std::span<const Tensor> all, const Threads& alone) {
  std::array<Tensor, Nest::kMostTensors> own;
  for (size_t i = 0; i < step.tensors.size(); ++i) {
    own[i] = scores;
    if (step.tensors[i] == Attention::kScores) continue;
    const Tensor& other = all[step.tensors[i]];
    own[i].data = block.of(other).data;
    own[i].strides = {other.strides[-2], other.strides[-1]};
  }
  step.kernel(std::span(own).first(step.tensors.size()), alone);
}

}  // namespace

void multiplyBatches(const Tensor& a, const Tensor& b, const Destination& out,
                     const Threads& threads) {
  const Panels shape = panelsFor(b);
  const int64_t blocks = blocksFor(a.dims[-2], shape.depth, shape.columns);
  forBlocks(a, blocks, shape.size(), threads, [&](const Block& block) {
    Panels panels = shape;
    panels.data = scratch<float>(Slot::kInputs, shape.size());
    multiplyBlock(block, block.of(a), b, panels, out, block.matrix * a.dims[-2] + block.first);
  });
}

void attend(const Attention& attention, std::span<const Tensor> tensors, const Threads& threads) {
  const Tensor& queries = tensors[1];
  const int64_t rows = queries.dims[-2];
  const int64_t length = tensors[2].dims[-1];
  // An odd number of cache lines, so that the rows lie in different sets.
  const int64_t pitch = (ceilDiv(length, kLineFloats) | 1) * kLineFloats;
  const int64_t most =
      kTileRows * std::clamp<int64_t>(cacheFloats() / 8 / kTileRows / pitch, 4, 16);
  const int64_t packed = roundUp(panelsFor(tensors[2]).size(), kLineFloats);
  const int64_t terms = packed + roundUp(panelsFor(tensors[3]).size(), kLineFloats);
  const Destination out(Rows::of(tensors[0]), {}, attention.second);
  forBlocks(queries, ceilDiv(rows, most), terms, threads, [&](const Block& block) {
    Panels keys = panelsFor(tensors[2]);
    Panels values = panelsFor(tensors[3]);
    keys.data = scratch<float>(Slot::kChain, terms + std::min(most, rows) * pitch);
    values.data = keys.data + packed;
    const Tensor scores{keys.data + terms, {block.count, length}, {pitch, 1}};
    multiplyBlock(block, block.of(queries), tensors[2], keys,
                  {Rows::of(scores), {}, attention.first}, 0);
    for (const Attention::Between& step : attention.between) {
      runBetween(step, block, scores, tensors, threads.alone());
    }
    multiplyBlock(block, Rows::of(scores), tensors[3], values, out,
                  block.matrix * rows + block.first);
  });
}

}  // namespace graft::engine::cpu
