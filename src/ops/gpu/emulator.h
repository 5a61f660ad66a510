// launch.h on the CPU; hardware.h explains each name. Threads run one after another, in an order
// that changes with each step, so a kernel with a race tends to miss its oracle. Shared memory
// starts as NaN. A launch that CUDA or HIP would reject throws, or does not compile.
#pragma once

#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "graft/op/grid.h"
#include "ops/gpu/queue.h"

#define GRAFT_DEVICE
#define GRAFT_UNROLL
#define GRAFT_GPU_SPACE emulated

namespace graft::ops::gpu {
inline namespace emulated {

constexpr Device kThisDevice = Device::kCpu;
constexpr int kThreads = op::detail::kBlockThreads;

// The lower of the two vendors' limits. AMD has 64 KiB of shared memory.
constexpr int kMaxBlockThreads = 1024;
constexpr size_t kMaxSharedBytes = size_t{48} * 1024;
constexpr size_t kMaxParameterBytes = 4096;

/// Throws for a grid of one axis that is empty, or too large for CUDA or for HIP.
inline void checkGrid(int64_t blocks, int threads) {
  if (threads < 1 || threads > kMaxBlockThreads || blocks < 1 || blocks > INT32_MAX ||
      blocks * threads > UINT32_MAX) {
    throw std::logic_error("CUDA or HIP would not launch " + std::to_string(blocks) +
                           " blocks of " + std::to_string(threads) + " threads");
  }
}

/// The size of the grid that hardware.h would launch for this kernel.
template <class Body>
int64_t checkedGridFor(int64_t blocks) {
  static_assert(std::is_trivially_copyable_v<Body>, "a launch copies the bytes of a kernel");
  static_assert(sizeof(int64_t) + sizeof(Body) <= kMaxParameterBytes);
  const int64_t grid = op::detail::gridFor(blocks);
  checkGrid(grid, kThreads);
  return grid;
}

inline uint32_t nextOrder() {
  thread_local uint32_t state = 1;
  state = state * 1664525U + 1013904223U;
  return state >> 24;
}

template <class Body>
void inSomeOrder(int64_t count, const Body& body) {
  const bool backwards = nextOrder() % 2 == 0;
  for (int64_t i = 0; i < count; ++i) body(backwards ? count - 1 - i : i);
}

struct Block {
  int64_t number;

  template <class Body>
  void step(const Body& body) const {
    const auto order = static_cast<int>(nextOrder());
    for (int i = 0; i < kThreads; ++i) body(i ^ order);
  }
};

template <class T>
using Local = std::array<T, kThreads>;

inline int32_t addAtomically(int32_t& to, int32_t value) { return (to += value) - value; }
inline void lowerAtomically(uint64_t& to, uint64_t value) { to = value < to ? value : to; }
inline void flipAtomically(uint32_t& word, uint32_t bits) { word ^= bits; }
inline int countBits(uint32_t word) { return std::popcount(word); }
inline float mulAdd(float a, float b, float c) { return a * b + c; }

template <class Vector>
Vector loadAligned(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof(Vector));
  return vector;
}

template <class Vector>
void storeAligned(void* to, const Vector& vector) {
  std::memcpy(to, &vector, sizeof(Vector));
}

/// Few, so that small tensors reach the paths of large ones.
inline int multiprocessors() { return 4; }

template <class Body>
void forEach(const Queue& /*queue*/, int64_t count, const Body& body) {
  if (count <= 0) return;
  checkedGridFor<Body>((count + kThreads - 1) / kThreads);
  inSomeOrder(count, body);
}

template <class Body>
void forEachBlock(const Queue& /*queue*/, int64_t count, const Body& body) {
  static_assert(sizeof(typename Body::Shared) <= kMaxSharedBytes);
  if (count <= 0) return;
  const int64_t grid = checkedGridFor<Body>(count);
  const auto shared = std::make_unique<typename Body::Shared>();
  inSomeOrder(grid, [&](int64_t first) {
    std::memset(shared.get(), 0xFF, sizeof(*shared));
    for (int64_t number = first; number < count; number += grid) body(Block{number}, *shared);
  });
}

template <class T>
T download(const Queue& /*queue*/, const T* from) {
  return *from;
}

}  // namespace emulated
}  // namespace graft::ops::gpu
