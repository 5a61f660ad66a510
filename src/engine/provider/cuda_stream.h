// The outer session's CUDA stream, for the length of one call.
#pragma once

#include <optional>

#include "engine/ort.h"

namespace graft::engine {

/// The calling thread's GPU, if it has one.
std::optional<int> currentGpu();

class CudaStream {
 public:
  CudaStream(const OrtApi& api, const OrtKernelContext* context);

  /// Each returns when the stream has done all its work.
  void synchronise() const;
  void copyOnDevice(void* to, const void* from, size_t bytes) const;
  void copyToHost(void* to, const void* from, size_t bytes) const;

 private:
  void* stream_ = nullptr;
};

}  // namespace graft::engine
