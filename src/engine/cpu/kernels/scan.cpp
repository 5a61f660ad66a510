#include "engine/cpu/kernels/scan.h"

#include <numeric>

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
  if (fold == Fold::kSum)
    return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  if (fold == Fold::kMin) return std::min(a, b);
  if (fold == Fold::kMax) return std::max(a, b);
  return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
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

// Keeps up to 2k candidates. Whenever they are that many, the k-th best becomes the threshold.
template <class T>
Candidate* selectBest(std::span<const T> line, int64_t k, bool largest) {
  auto* best = scratch<Candidate>(Slot::kOutputs, 2 * k);
  const int64_t flip = largest ? 0 : -1;
  int64_t count = 0;
  int64_t threshold = 0;
  for (int64_t i = 0; i < std::ssize(line); ++i) {
    const int64_t key = keyOf(line[i]) ^ flip;
    if (key <= threshold && i >= 2 * k) continue;
    best[count++] = {key, i};
    if (count < 2 * k) continue;
    std::nth_element(best, best + k - 1, best + count);
    threshold = best[k - 1].key;
    count = k;
  }
  std::sort(best, best + count);
  return best;
}

}  // namespace

void foldLines(Fold fold, const Tensor& out, const Tensor& in, const Threads& threads) {
  forLines(in, threads, [&]<class T>(int64_t index, std::span<T> line) {
    const T result = std::accumulate(line.begin() + 1, line.end(), line[0],
                                     [&](T a, T b) { return folded(fold, a, b); });
    storeBlock(&result, lineOf(out, index));
  });
}

void cumulativeSum(bool exclusive, const Tensor& out, const Tensor& in, const Threads& threads) {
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
    const Candidate* best = selectBest<T>(line, k, largest);
    const Block2d to = lineOf(indices, index);
    for (int64_t i = 0; i < k; ++i) static_cast<int64_t*>(to.data)[i * to.stride] = best[i].index;
    T* chosen = scratch<T>(Slot::kSums, k);
    for (int64_t i = 0; i < k; ++i) chosen[i] = line[best[i].index];
    storeBlock(chosen, lineOf(values, index));
  });
}

}  // namespace graft::engine::cpu
