#include "engine/cpu/kernels/scan.h"

#include <numeric>

#include "engine/cpu/kernels/copy.h"
#include "engine/cpu/kernels/elementwise.h"
#include "engine/cpu/kernels/generic_ops.h"
#include "engine/cpu/kernels/map.h"
#include "engine/cpu/kernels/memory.h"

namespace graft::engine::cpu {
namespace {

Block2d lineOf(const Tensor& tensor, int64_t index) {
  int64_t offset = 0;
  for (int64_t axis = tensor.dims.rank() - 2; axis >= 0; index /= tensor.dims[axis--]) {
    offset += index % tensor.dims[axis] * tensor.strides[axis];
  }
  return {tensor.at(offset), tensor.type, 1, 0, tensor.dims[-1], tensor.strides[-1]};
}

// Calls body(index, line) with a copy of each line, as float or int64_t.
template <class Body>
void forLines(const Tensor& in, const Threads& threads, const Body& body) {
  const int64_t length = in.dims[-1];
  threads.split(in.dims.count() / length, 2 * length + 30, [&](int64_t first, int64_t last) {
    const auto each = [&]<class T>(T* copy) {
      for (int64_t index = first; index < last; ++index) {
        loadBlock(lineOf(in, index), copy);
        body(index, std::span(copy, static_cast<size_t>(length)));
      }
    };
    isReal(in.type) ? each(scratch<float>(Slot::kInputs, length))
                    : each(scratch<int64_t>(Slot::kInputs, length));
  });
}

// Integers wrap.
template <class T>
T folded(Fold fold, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if (fold == Fold::kSum) {
    return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  }
  if (fold == Fold::kMin) return std::min(a, b);
  if (fold == Fold::kMax) return std::max(a, b);
  return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
}

// Strided lines would take a cache miss for each element. If they are many, they all advance
// together instead, a slice at a time.
bool goesBySlices(const Tensor& in) {
  return std::abs(in.strides[-1]) > 1 && in.dims.count() >= 128 * in.dims[-1];
}

Tensor sliceOf(const Tensor& tensor, int64_t index) {
  Tensor slice = tensor;
  slice.data = tensor.at(index * tensor.strides[-1]);
  slice.dims[-1] = 1;
  return slice;
}

// out = fold(a, b), where `a` has the layout of `out`.
void foldSlices(Fold fold, const std::array<Tensor, 3>& tensors, const Threads& threads) {
  const auto which = static_cast<size_t>(fold);
  if (tensors[0].type != kFloat32) {
    using enum GenericOp;
    return applyGeneric(std::array{kAdd, kMul, kMin, kMax}[which], tensors, threads);
  }
  const Tensor& b = tensors[2];
  const int64_t inner = orderOf(b.dims, tensors[0].strides)[-1];
  if (tensors[0].strides[inner] == 1 && b.strides[inner] == 1) {
    using enum Operation;
    return combine(std::array{kAdd, kMul, kMin, kMax}[which], {}, tensors, threads);
  }
  mapElements<float, 2>(tensors, threads, [fold](float x, float y) { return folded(fold, x, y); });
}

// An integer with the order of the values.
int64_t keyOf(int64_t value) { return value; }
int64_t keyOf(float value) {
  const auto bits = std::bit_cast<int32_t>(std::isnan(value) ? NAN : value);
  return bits < 0 ? -(bits & INT32_MAX) : bits;
}

struct Candidate {
  int64_t key;
  int64_t index;

  /// Whether it ranks higher.
  bool operator<(const Candidate& other) const {
    return key > other.key || (key == other.key && index < other.index);
  }
};

// Up to this K, the best candidates are kept sorted. Beyond it up to 2K are kept unsorted, and cut
// back to K whenever they are that many.
constexpr int64_t kMaxSorted = 16;

template <bool kLargest, class T>
Candidate* selectBest(std::span<const T> line, int64_t k) {
  auto* best = scratch<Candidate>(Slot::kOutputs, 2 * k);
  const auto candidateAt = [&](int64_t i) {
    return Candidate{kLargest ? keyOf(line[i]) : ~keyOf(line[i]), i};
  };
  for (int64_t i = 0; i < k; ++i) best[i] = candidateAt(i);
  std::sort(best, best + k);
  int64_t count = k;
  T threshold = line[best[k - 1].index];
  for (int64_t i = k; i < std::ssize(line); ++i) {
    if (kLargest ? line[i] <= threshold : line[i] >= threshold) continue;
    const Candidate candidate = candidateAt(i);
    if (k <= kMaxSorted) {
      int64_t at = k;
      for (; at > 0 && candidate < best[at - 1]; --at) best[at] = best[at - 1];
      best[at] = candidate;
    } else {
      best[count++] = candidate;
      if (count < 2 * k) continue;
      std::nth_element(best, best + k - 1, best + std::exchange(count, k));
    }
    threshold = line[best[k - 1].index];
  }
  if (k > kMaxSorted) {
    std::nth_element(best, best + k - 1, best + count);
    std::sort(best, best + k);
  }
  return best;
}

}  // namespace

void foldLines(Fold fold, const Tensor& out, const Tensor& in, const Threads& threads) {
  if (goesBySlices(in)) {
    copy(std::array{out, sliceOf(in, 0)}, threads);
    for (int64_t i = 1; i < in.dims[-1]; ++i) foldSlices(fold, {out, out, sliceOf(in, i)}, threads);
    return;
  }
  forLines(in, threads, [&]<class T>(int64_t index, std::span<T> line) {
    const T result = std::accumulate(line.begin() + 1, line.end(), line[0],
                                     [&](T a, T b) { return folded(fold, a, b); });
    storeBlock(&result, lineOf(out, index));
  });
}

void cumulativeSum(bool exclusive, const Tensor& out, const Tensor& in, const Threads& threads) {
  if (!exclusive && goesBySlices(in)) {
    copy(std::array{sliceOf(out, 0), sliceOf(in, 0)}, threads);
    for (int64_t i = 1; i < in.dims[-1]; ++i) {
      foldSlices(Fold::kSum, {sliceOf(out, i), sliceOf(out, i - 1), sliceOf(in, i)}, threads);
    }
    return;
  }
  forLines(in, threads, [&]<class T>(int64_t index, std::span<T> line) {
    for (T sum = 0; T& x : line) {
      const T before = std::exchange(sum, folded(Fold::kSum, sum, x));
      x = exclusive ? before : sum;
    }
    storeBlock(line.data(), lineOf(out, index));
  });
}

void argExtreme(bool largest, const Tensor& out, const Tensor& in, const Threads& threads) {
  forLines(in, threads, [&]<class T>(int64_t index, std::span<T> line) {
    const auto best = largest ? std::ranges::max_element(line) : std::ranges::min_element(line);
    *static_cast<int64_t*>(lineOf(out, index).data) = best - line.begin();
  });
}

void topK(bool largest, const Tensor& indices, const Tensor& values, const Tensor& in,
          const Threads& threads) {
  const int64_t k = indices.dims[-1];
  forLines(in, threads, [&]<class T>(int64_t index, std::span<T> line) {
    const Candidate* best = largest ? selectBest<true, T>(line, k) : selectBest<false, T>(line, k);
    const Block2d to = lineOf(indices, index);
    for (int64_t i = 0; i < k; ++i) static_cast<int64_t*>(to.data)[i * to.stride] = best[i].index;
    T* chosen = scratch<T>(Slot::kSums, k);
    for (int64_t i = 0; i < k; ++i) chosen[i] = line[best[i].index];
    storeBlock(chosen, lineOf(values, index));
  });
}

}  // namespace graft::engine::cpu
