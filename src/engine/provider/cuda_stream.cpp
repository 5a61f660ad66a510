#include "engine/provider/cuda_stream.h"

#include "support/shared_library.h"

namespace graft::engine {
namespace {

// The driver's library has one name in every CUDA release, and ORT has loaded it already.
template <class... Arguments>
int driverStatus(const char* name, Arguments... arguments) {
  static const SharedLibrary kDriver(kCudaDriver);
  auto* function = kDriver.find<int(Arguments...)>(name);
  if (function == nullptr) fail("the CUDA driver, ", kCudaDriver, ", does not load");
  return function(arguments...);
}

template <class... Arguments>
void callDriver(const char* name, Arguments... arguments) {
  if (const int status = driverStatus(name, arguments...); status != 0) {
    fail(name, " fails with CUDA error ", status);
  }
}

}  // namespace

std::optional<int> currentGpu() {
  int device = 0;
  return driverStatus("cuCtxGetDevice", &device) == 0 ? std::optional(device) : std::nullopt;
}

CudaStream::CudaStream(const OrtApi& api, const OrtKernelContext* context) {
  check(api, api.KernelContext_GetGPUComputeStream(context, &stream_));
}

void CudaStream::synchronise() const { callDriver("cuStreamSynchronize", stream_); }

void CudaStream::copyOnDevice(void* to, const void* from, size_t bytes) const {
  callDriver("cuMemcpyDtoDAsync_v2", to, from, bytes, stream_);
  synchronise();
}

void CudaStream::copyToHost(void* to, const void* from, size_t bytes) const {
  callDriver("cuMemcpyDtoHAsync_v2", to, from, bytes, stream_);
  synchronise();
}

}  // namespace graft::engine
