// launch.h on CUDA and HIP.
#pragma once

#include "graft/op/gpu.h"
#include "ops/gpu/queue.h"

#define GRAFT_DEVICE __device__
#define GRAFT_UNROLL _Pragma("unroll")
// One library may hold the versions for several devices.
#define GRAFT_GPU_SPACE GRAFT_GPU(Kernels)

namespace graft::ops::gpu {
inline namespace GRAFT_GPU_SPACE {

constexpr Device kThisDevice = op::detail::kThisGpu;
constexpr int kThreads = op::detail::kBlockThreads;

struct Block {
  int64_t number;

  /// Runs body(thread) in each thread. What lies outside the steps must be the same in all threads,
  /// and may read memory but not write it.
  template <class Body>
  __device__ __forceinline__ void step(const Body& body) const {
    __syncthreads();
    body(static_cast<int>(threadIdx.x));
    __syncthreads();
  }
};

/// A variable of each thread that lasts from step to step.
template <class T>
struct Local {
  T value;

  __device__ T& operator[](int /*thread*/) { return value; }
};

/// Returns the value before.
__device__ inline int32_t addAtomically(int32_t& to, int32_t value) {
  return atomicAdd(&to, value);
}

__device__ inline void lowerAtomically(uint64_t& to, uint64_t value) {
  atomicMin(reinterpret_cast<unsigned long long*>(&to), static_cast<unsigned long long>(value));
}

__device__ inline void flipAtomically(uint32_t& word, uint32_t bits) { atomicXor(&word, bits); }

__device__ inline int countBits(uint32_t word) { return static_cast<int>(__popc(word)); }

/// The address has the alignment of Vector.
template <class Vector>
__device__ Vector loadAligned(const void* from) {
  return *static_cast<const Vector*>(from);
}

template <class Vector>
__device__ void storeAligned(void* to, const Vector& vector) {
  *static_cast<Vector*>(to) = vector;
}

/// The build contracts nothing by itself, so that NMS decides each pair as on the CPU.
__device__ inline float mulAdd(float a, float b, float c) { return fmaf(a, b, c); }

/// How many blocks a multiprocessor must have registers for. A kernel may say so in kResident.
template <class Body>
constexpr int residentBlocks() {
  if constexpr (requires { Body::kResident; }) {
    return Body::kResident;
  } else {
    return 6;
  }
}

template <class Body>
__global__ void __launch_bounds__(kThreads, residentBlocks<Body>())
    blockKernel(int64_t count, Body body) {
  __shared__ typename Body::Shared shared;
  for (int64_t number = blockIdx.x; number < count; number += gridDim.x)
    body(Block{number}, shared);
}

template <class Body>
void forEach(const Queue& queue, int64_t count, const Body& body) {
  op::detail::launchEach<kThisDevice>(queue.stream, count, body);
}

template <class Body>
void forEachBlock(const Queue& queue, int64_t count, const Body& body) {
  op::detail::launch(blockKernel<Body>, count, queue.stream, count, body);
}

/// Of the current GPU.
inline int multiprocessors() {
#ifdef __HIPCC__
  constexpr auto kAttribute = hipDeviceAttributeMultiprocessorCount;
#else
  constexpr auto kAttribute = cudaDevAttrMultiProcessorCount;
#endif
  int device = 0;
  int count = 0;
  op::detail::checkGpu(GRAFT_GPU(GetDevice)(&device));
  op::detail::checkGpu(GRAFT_GPU(DeviceGetAttribute)(&count, kAttribute, device));
  return count;
}

/// Waits for the stream. Only an op whose output has a size that depends on the data may do so.
template <class T>
T download(const Queue& queue, const T* from) {
  const auto stream = static_cast<GRAFT_GPU(Stream_t)>(queue.stream);
  T value{};
  op::detail::checkGpu(
      GRAFT_GPU(MemcpyAsync)(&value, from, sizeof(T), GRAFT_GPU(MemcpyDeviceToHost), stream));
  op::detail::checkGpu(GRAFT_GPU(StreamSynchronize)(stream));
  return value;
}

}  // namespace GRAFT_GPU_SPACE
}  // namespace graft::ops::gpu
