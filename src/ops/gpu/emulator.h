// launch.h on the CPU; hardware.h explains each name. Threads run one after another, in an order
// that changes with each step, so a kernel with a race tends to miss its oracle. Shared memory
// starts as NaN.
#pragma once

#include <array>
#include <cstring>
#include <memory>

#include "ops/gpu/queue.h"

#define GRAFT_DEVICE
#define GRAFT_UNROLL
#define GRAFT_GPU_SPACE emulated

namespace graft::ops::gpu {
inline namespace emulated {

constexpr Device kThisDevice = Device::kCpu;
constexpr int kThreads = 256;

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
inline float mulAdd(float a, float b, float c) { return a * b + c; }

template <class Body>
void forEach(const Queue& /*queue*/, int64_t count, const Body& body) {
  inSomeOrder(count, body);
}

template <class Body>
void forEachBlock(const Queue& /*queue*/, int64_t count, const Body& body) {
  static_assert(sizeof(typename Body::Shared) <= size_t{48} * 1024, "more than every GPU has");
  const auto shared = std::make_unique<typename Body::Shared>();
  inSomeOrder(count, [&](int64_t number) {
    std::memset(shared.get(), 0xFF, sizeof(*shared));
    body(Block{number}, *shared);
  });
}

template <class T>
T download(const Queue& /*queue*/, const T* from) {
  return *from;
}

}  // namespace emulated
}  // namespace graft::ops::gpu
