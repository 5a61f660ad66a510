// Where a kernel runs. This needs no ORT, so GPU compilers take it and the maths that builds on it.
#pragma once

#include <cstdint>

/// Marks a function that the CPU and a GPU share.
#if defined(__CUDACC__) || defined(__HIPCC__)
#define GRAFT_HOST_DEVICE __host__ __device__
#else
#define GRAFT_HOST_DEVICE
#endif

namespace graft::op {

enum class Device : uint8_t { kCpu, kCuda, kHip };

/// A library has GPU kernels if all its sources see GRAFT_WITH_CUDA or GRAFT_WITH_HIP.
#ifdef GRAFT_WITH_CUDA
inline constexpr bool kWithCuda = true;
#else
inline constexpr bool kWithCuda = false;
#endif
#ifdef GRAFT_WITH_HIP
inline constexpr bool kWithHip = true;
#else
inline constexpr bool kWithHip = false;
#endif

namespace detail {

/// Defined in graft/op/gpu.h.
template <Device kDevice, class Body>
void launchEach(void* stream, int64_t count, const Body& body);

}  // namespace detail

}  // namespace graft::op
