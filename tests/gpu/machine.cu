#include "machine.h"

#include "ops/gpu/launch.h"

#ifdef GRAFT_GPU

#ifdef __HIPCC__
using Properties = hipDeviceProp_t;
#else
using Properties = cudaDeviceProp;
#endif

template <>
graft::test::Machine graft::test::openMachine<graft::ops::gpu::kThisDevice>() {
  using op::detail::checkGpu;
  int count = 0;
  const auto status = GRAFT_GPU(GetDeviceCount)(&count);
  if (status != GRAFT_GPU(Success)) throw std::runtime_error(GRAFT_GPU(GetErrorString)(status));
  Properties properties{};
  checkGpu(GRAFT_GPU(GetDeviceProperties)(&properties, 0));
  GRAFT_GPU(Stream_t) stream = nullptr;
  checkGpu(GRAFT_GPU(StreamCreateWithFlags)(&stream, GRAFT_GPU(StreamNonBlocking)));
  const auto allocate = [](size_t bytes) {
    void* data = nullptr;
    checkGpu(GRAFT_GPU(Malloc)(&data, bytes));
    return std::shared_ptr<void>(data, [](void* old) { static_cast<void>(GRAFT_GPU(Free)(old)); });
  };
  const auto finish = [stream] { checkGpu(GRAFT_GPU(StreamSynchronize)(stream)); };
  const auto copy = [=](void* to, const void* from, size_t bytes) {
    checkGpu(GRAFT_GPU(MemcpyAsync)(to, from, bytes, GRAFT_GPU(MemcpyDefault), stream));
    finish();
  };
  return {ops::gpu::kThisDevice, properties.name, stream, allocate, copy, finish};
}

#else

template <>
graft::test::Machine graft::test::openMachine<graft::op::Device::kCpu>() {
  const auto allocate = [](size_t bytes) {
    return std::shared_ptr<void>(std::memset(operator new(bytes), 0xFF, bytes),
                                 [](void* old) { operator delete(old); });
  };
  const auto copy = [](void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); };
  return {Device::kCpu, "the emulator", nullptr, allocate, copy, [] {}};
}

#endif
