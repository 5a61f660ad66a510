#include "engine/cpu/kernels/recurrent.h"

#include "engine/cpu/kernels/epilogue.h"
#include "support/simd.h"

namespace graft::engine::cpu {
namespace {

using Cell = Recurrence::Cell;
using Kind = Activation::Kind;

void activate(Kind kind, Rows from, Rows to, int64_t rows, int64_t length) {
  applyEpilogue({{kind}}, from, {}, to, rows, length);
}

// One direction, for some sequences of the batch.
class Sweep {
 public:
  Sweep(const Recurrence& recurrence, const RecurrentTensors& tensors, int64_t direction,
        std::pair<int64_t, int64_t> sequences, const Threads& threads)
      : recurrence_(recurrence),
        t_(tensors),
        threads_(threads),
        direction_(direction),
        first_(sequences.first),
        count_(sequences.second),
        size_(tensors.outputs.dims[3]),
        gates_{scratch<float>(Slot::kFused, count_ * 7 * size_), 7 * size_},
        hidden_(gates_.from(0, 4 * size_)),
        cell_(gates_.from(0, 5 * size_)),
        spare_(gates_.from(0, 6 * size_)) {}

  // A sequence that has ended still takes part in the steps, but nothing of it is stored.
  void run() const {
    int64_t longest = 0;
    for (int64_t row = 0; row < count_; ++row) {
      longest = std::max(longest, lengthOf(row));
      for (int64_t state = 0; state < t_.initialStates.dims[0]; ++state) {
        std::copy_n(rowOf(t_.initialStates, state, direction_, first_ + row), size_,
                    hidden_.from(row, state * size_).data);
        std::fill_n(rowOf(t_.finalStates, state, direction_, first_ + row), size_, 0.0F);
      }
      for (int64_t time = lengthOf(row); time < t_.outputs.dims[0]; ++time) {
        std::fill_n(rowOf(t_.outputs, time, first_ + row, direction_), size_, 0.0F);
      }
    }
    for (int64_t step = 0; step < longest; ++step) {
      for (int64_t row = 0; row < count_; ++row) {
        std::copy_n(rowOf(t_.projected, timeOf(row, step), first_ + row, direction_),
                    t_.projected.dims[3], gates_.from(row, 0).data);
      }
      multiply(hidden_, recurrence_.gates[direction_], nullptr, gates_, gates_, step);
      recurrence_.cell == Cell::kLstm ? stepLstm() : stepGru(step);
      for (int64_t row = 0; row < count_; ++row) store(row, step);
    }
  }

 private:
  static float* rowOf(const Tensor& tensor, int64_t i, int64_t j, int64_t k) {
    return tensor.floats() + i * tensor.strides[0] + j * tensor.strides[1] + k * tensor.strides[2];
  }

  int64_t lengthOf(int64_t row) const {
    const int64_t length = t_.lengths.as<int64_t>()[(first_ + row) * t_.lengths.strides[0]];
    if (length < 0 || length > t_.outputs.dims[0]) {
      fail("a sequence has the length ", length, ", but there are ", t_.outputs.dims[0], " steps");
    }
    return length;
  }

  int64_t timeOf(int64_t row, int64_t step) const {
    const bool backwards = direction_ == 1 || recurrence_.reversed;
    return backwards ? std::max<int64_t>(lengthOf(row) - 1 - step, 0) : step;
  }

  // R may be about as large as L2. Every other step takes its panels backwards, and so begins with
  // those that are still there.
  void multiply(Rows a, const PackedB& b, const float* bias, Rows residual, Rows c,
                int64_t step) const {
    const int64_t width = std::max<int64_t>(b.config->nr, 128);
    const int64_t cycles = b.k * width / 16 * std::max<int64_t>(count_ / 2, 2);
    threads_.split(ceilDiv(b.n, width), cycles, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t column = (step % 2 == 0 ? i : begin + end - 1 - i) * width;
        gemm({.m = count_,
              .kc = b.k,
              .b = b.part(column, width),
              .bias = bias == nullptr ? nullptr : bias + column,
              .residual = residual.from(0, column),
              .c = c.from(0, column)},
             ops::Operand::of(a.data, a.stride));
      }
    });
  }

  // Calls body(offset) for each unit of each sequence. All matrices here have the same stride.
  template <class Body>
  void eachUnit(const Body& body) const {
    for (int64_t row = 0; row < count_; ++row) {
      simd::forEach(size_, [body, first = row * gates_.stride](int64_t i) { body(first + i); });
    }
  }

  float* gate(int64_t number) const { return gates_.data + number * size_; }

  // The gates are input, output, forget and cell.
  void stepLstm() const {
    const Rows candidate = gates_.from(0, 3 * size_);
    activate(Kind::kSigmoid, gates_, gates_, count_, 3 * size_);
    activate(Kind::kTanh, candidate, candidate, count_, size_);
    eachUnit([c = cell_.data, input = gate(0), forget = gate(2), fresh = gate(3)](int64_t i) {
      c[i] = forget[i] * c[i] + input[i] * fresh[i];
    });
    activate(Kind::kTanh, cell_, hidden_, count_, size_);
    eachUnit([h = hidden_.data, output = gate(1)](int64_t i) { h[i] *= output[i]; });
  }

  // The gates are update, reset and hidden.
  void stepGru(int64_t step) const {
    const Rows candidate = gates_.from(0, 2 * size_);
    const PackedB weights = recurrence_.hidden[direction_];
    const float* bias =
        recurrence_.hiddenBias.data() + direction_ * roundUp(size_, weights.config->lanes);
    activate(Kind::kSigmoid, gates_, gates_, count_, 2 * size_);
    if (recurrence_.cell == Cell::kGru) {
      eachUnit([to = spare_.data, h = hidden_.data, reset = gate(1)](int64_t i) {
        to[i] = reset[i] * h[i];
      });
      multiply(spare_, weights, bias, candidate, candidate, step);
    } else {
      multiply(hidden_, weights, bias, {}, spare_, step);
      eachUnit([to = gate(2), sums = spare_.data, reset = gate(1)](int64_t i) {
        to[i] += reset[i] * sums[i];
      });
    }
    activate(Kind::kTanh, candidate, candidate, count_, size_);
    eachUnit([h = hidden_.data, update = gate(0), fresh = gate(2)](int64_t i) {
      h[i] = (1 - update[i]) * fresh[i] + update[i] * h[i];
    });
  }

  void store(int64_t row, int64_t step) const {
    if (step >= lengthOf(row)) return;
    std::copy_n(hidden_.from(row, 0).data, size_,
                rowOf(t_.outputs, timeOf(row, step), first_ + row, direction_));
    for (int64_t state = 0; state < t_.finalStates.dims[0] && step + 1 == lengthOf(row); ++state) {
      std::copy_n(hidden_.from(row, state * size_).data, size_,
                  rowOf(t_.finalStates, state, direction_, first_ + row));
    }
  }

  const Recurrence& recurrence_;
  const RecurrentTensors& t_;
  const Threads& threads_;
  int64_t direction_;
  int64_t first_;
  int64_t count_;
  int64_t size_;
  // A row for each sequence. The cell state follows the hidden one.
  Rows gates_;
  Rows hidden_;
  Rows cell_;
  Rows spare_;
};

}  // namespace

// Directions and blocks of the batch are independent. With fewer of those than threads, the threads
// share each step's GEMM instead.
void recur(const Recurrence& recurrence, const RecurrentTensors& tensors, const Threads& threads) {
  const int64_t batch = tensors.outputs.dims[1];
  const int64_t directions = tensors.outputs.dims[2];
  const int64_t wanted = std::min(ceilDiv(threads.count(), directions), ceilDiv(batch, kMR));
  const int64_t blocks = std::max(ceilDiv(batch, 8 * kMR), wanted);
  const bool apart = 2 * directions * blocks > threads.count();
  const Threads alone;
  (apart ? threads : alone).forEach(directions * blocks, [&](int64_t task) {
    Sweep(recurrence, tensors, task / blocks, rowsOfBlock(batch, blocks, task % blocks),
          apart ? alone : threads)
        .run();
  });
}

}  // namespace graft::engine::cpu
