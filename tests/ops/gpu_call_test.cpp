// What a kernel on a GPU asks of ORT, against a mock of its C API.
#include <gtest/gtest.h>

#include "graft/op.h"

namespace graft::test {
namespace {

// Its address stands for the context, the stream, and each other object of ORT.
struct Mock {
  std::array<char, 2> inputs;
  char stream, allocated;
  const void* askedForMemoryOf;
  size_t bytes;
  const void* freed;
};
Mock mock;

template <class T>
OrtStatus* give(T** out, void* address) {
  *out = static_cast<T*>(address);
  return nullptr;
}

OrtApi mockApi() {
  static OrtAllocator allocator{.Free = [](OrtAllocator*, void* data) { mock.freed = data; }};
  OrtApi api{};
  api.KernelContext_GetGPUComputeStream = [](auto*, void** out) noexcept {
    return give(out, &mock.stream);
  };
  api.KernelContext_GetInputCount = [](auto*, size_t* count) noexcept -> OrtStatus* {
    *count = 2;
    return nullptr;
  };
  api.KernelContext_GetInput = [](auto*, size_t i, const OrtValue** out) noexcept {
    return give(out, &mock.inputs.at(i));
  };
  api.GetTensorMemoryInfo = [](auto* value, const OrtMemoryInfo** out) noexcept {
    return give(out, const_cast<OrtValue*>(value));
  };
  api.CreateCpuMemoryInfo = [](auto, auto, OrtMemoryInfo** out) noexcept {
    return give(out, nullptr);
  };
  api.KernelContext_GetAllocator = [](auto*, auto*, OrtAllocator** out) noexcept {
    return give(out, &allocator);
  };
  api.KernelContext_GetScratchBuffer = [](auto*, auto* memory, size_t bytes, void** out) noexcept {
    mock.askedForMemoryOf = memory;
    mock.bytes = bytes;
    return give(out, &mock.allocated);
  };
  api.ReleaseAllocator = [](OrtAllocator*) {};
  return api;
}

TEST(CallOnAGpu, TakesOrtsStreamAndScratchMemoryBesideAnInputThatIsNotOnTheHost) {
  const OrtApi api = mockApi();
  op::Signature signature{{op::port<int64_t>("count"), op::port<float>("x")}, {}};
  signature.inputs[0].onHost = true;
  const op::Call call(api, nullptr, signature, op::Device::kCuda);
  EXPECT_EQ(call.stream(), &mock.stream);
  EXPECT_EQ(static_cast<void*>(call.scratch<char>(40).get()), &mock.allocated);
  EXPECT_EQ(mock.askedForMemoryOf, &mock.inputs[1]);
  EXPECT_EQ(mock.bytes, 40U);
  EXPECT_EQ(mock.freed, &mock.allocated);
}

}  // namespace
}  // namespace graft::test
