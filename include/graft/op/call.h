// What a kernel runs on.
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <new>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "graft/op/device.h"
#include "graft/op/signature.h"
#include "graft/op/tensor.h"

namespace graft::op {

namespace detail {

template <class Body>
void parallelFor(const OrtApi& api, OrtKernelContext* context, int64_t count, const Body& body) {
  if (count == 1) body(int64_t{0});
  if (count <= 1) return;
  struct Job {
    const Body& body;
    std::atomic<bool> failed;
    std::exception_ptr error;
  } job{body, false, nullptr};
  const auto step = [](void* opaque, size_t index) noexcept {
    Job& shared = *static_cast<Job*>(opaque);
    try {
      if (!shared.failed) shared.body(static_cast<int64_t>(index));
    } catch (...) {
      if (!shared.failed.exchange(true)) shared.error = std::current_exception();
    }
  };
  check(api, api.KernelContext_ParallelFor(context, step, static_cast<size_t>(count), 0, &job));
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace detail

/// One run of a kernel: its tensors, by their names in the signature, and ORT's threads or stream.
class Call {
 public:
  Call(const OrtApi& api, OrtKernelContext* context, const Signature& signature,
       Device device = Device::kCpu)
      : api_(api), context_(context), signature_(signature), device_(device) {}

  /// Where the tensors and the scratch memory lie.
  Device device() const { return device_; }

  /// The cudaStream_t or hipStream_t on which all GPU work of this call must be launched.
  void* stream() const {
    void* handle = nullptr;
    detail::check(api_, api_.KernelContext_GetGPUComputeStream(context_, &handle));
    return handle;
  }

  bool hasInput(std::string_view name) const {
    return inputValue(detail::indexOf(signature_.inputs, name)) != nullptr;
  }

  /// Whether an input has this element type, for a kernel that serves several signatures.
  template <class T>
  bool inputIs(std::string_view name) const {
    const Port& input = signature_.inputs[detail::indexOf(signature_.inputs, name)];
    return input.type == detail::elementType<T>();
  }

  /// An input of any shape.
  template <class T>
  Tensor<const T> input(std::string_view name) const {
    const OrtValue* value = inputValue(typedIndexOf<T>(signature_.inputs, name));
    if (value == nullptr) fail("the input '", name, "' is missing");
    return detail::tensorOf<T>(api_, value);
  }

  /// An input that must have the shape `expected`, in which kAny stands for any size.
  template <class T>
  Tensor<const T> input(std::string_view name, const Shape& expected) const {
    Tensor<const T> tensor = input<T>(name);
    const auto fits = [](int64_t found, int64_t wanted) {
      return wanted == kAny || found == wanted;
    };
    if (!std::ranges::equal(tensor.shape(), expected, fits)) {
      fail("the input '", name, "' has the shape ", tensor.shape(), "; expected ", expected);
    }
    return tensor;
  }

  /// All tensors of a variadic input.
  template <class T>
  std::vector<Tensor<const T>> inputs(std::string_view name) const {
    std::vector<Tensor<const T>> tensors;
    size_t index = typedIndexOf<T>(signature_.inputs, name);
    while (const OrtValue* value = inputValue(index++)) {
      tensors.push_back(detail::tensorOf<T>(api_, value));
    }
    return tensors;
  }

  /// Allocates an output, uninitialised. data() is null for an optional one that the node omits.
  template <class T>
  Tensor<T> output(std::string_view name, Shape shape) {
    const size_t index = typedIndexOf<T>(signature_.outputs, name);
    size_t count = 0;
    detail::check(api_, api_.KernelContext_GetOutputCount(context_, &count));
    OrtValue* value = nullptr;
    if (index < count) {
      detail::check(
          api_, api_.KernelContext_GetOutput(context_, index, shape.data(), shape.size(), &value));
    }
    if (value == nullptr && !signature_.outputs[index].optional) {
      fail("the node lacks the output '", name, "'");
    }
    return {value == nullptr ? nullptr : detail::dataOf<T>(api_, value), std::move(shape)};
  }

  /// Working memory. ORT's arena keeps it between runs, so it costs no page faults. Any thread of
  /// parallelFor() may ask. On a GPU it may be dropped once the work that uses it is launched.
  template <class T>
  Scratch<T> scratch(int64_t count) const {
    static_assert(std::is_trivial_v<T>);
    if (count < 0 || count > (int64_t{1} << 48) / int64_t{sizeof(T)}) throw std::bad_alloc();
    const auto bytes = static_cast<size_t>(std::max<int64_t>(count, 1)) * sizeof(T);
    OrtMemoryInfo* host = nullptr;
    detail::check(api_, api_.CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &host));
    const std::unique_ptr<OrtMemoryInfo, decltype(api_.ReleaseMemoryInfo)> hostOwner(
        host, api_.ReleaseMemoryInfo);
    const OrtMemoryInfo* memory = device_ == Device::kCpu ? host : gpuMemory();
    OrtAllocator* allocator = nullptr;
    detail::check(api_, api_.KernelContext_GetAllocator(context_, memory, &allocator));
    std::unique_ptr<OrtAllocator, decltype(api_.ReleaseAllocator)> owner(allocator,
                                                                         api_.ReleaseAllocator);
    void* data = nullptr;
    if (device_ == Device::kCpu) {
      detail::check(api_, api_.AllocatorAlloc(allocator, bytes, &data));
    } else {
#if ORT_API_VERSION >= 18
      // The arena lends this to no other stream until ours is done with it.
      detail::check(api_, api_.KernelContext_GetScratchBuffer(context_, memory, bytes, &data));
#else
      static_assert(!kWithCuda && !kWithHip, "GPU kernels need the headers of ORT 1.18 or later");
#endif
    }
    if (data == nullptr) throw std::bad_alloc();
    return {static_cast<T*>(data), {&api_, owner.release()}};
  }

  /// Calls body(0) to body(count - 1) on the kernel's device, in any order. No call may read what
  /// another writes. For a GPU, its operator() is GRAFT_HOST_DEVICE and a .cu file names its type
  /// in GRAFT_GPU_BODY; there the work is launched, and not waited for.
  template <class Body>
  void forEach(int64_t count, const Body& body) const {
    if constexpr (kWithCuda) {
      if (device_ == Device::kCuda) return detail::launchEach<Device::kCuda>(stream(), count, body);
    }
    if constexpr (kWithHip) {
      if (device_ == Device::kHip) return detail::launchEach<Device::kHip>(stream(), count, body);
    }
    constexpr int64_t kGrain = int64_t{1} << 14;
    parallelFor((count + kGrain - 1) / kGrain, [&](int64_t task) {
      const Body own = body;  // so that the compiler knows that no store changes it
      const int64_t end = std::min(count, (task + 1) * kGrain);
      for (int64_t i = task * kGrain; i < end; ++i) own(i);
    });
  }

  /// Calls body(0) to body(count - 1) on the session's intra-op threads, and waits. If a call
  /// throws, those not yet started are skipped and the exception is thrown here.
  template <class Body>
  void parallelFor(int64_t count, const Body& body) const {
    detail::parallelFor(api_, context_, count, body);
  }

 private:
  template <class T>
  static size_t typedIndexOf(std::span<const Port> ports, std::string_view name) {
    const size_t index = detail::indexOf(ports, name);
    if (ports[index].type != detail::elementType<T>()) {
      fail("'", name, "' has another element type in the op's signature");
    }
    return index;
  }

  const OrtValue* inputValue(size_t index) const {
    size_t count = 0;
    detail::check(api_, api_.KernelContext_GetInputCount(context_, &count));
    const OrtValue* value = nullptr;
    if (index < count) detail::check(api_, api_.KernelContext_GetInput(context_, index, &value));
    return value;
  }

  // An input knows the vendor and the number of the GPU.
  const OrtMemoryInfo* gpuMemory() const {
    for (size_t i = 0; i < signature_.inputs.size(); ++i) {
      const OrtValue* value = signature_.inputs[i].onHost ? nullptr : inputValue(i);
      if (value == nullptr) continue;
      const OrtMemoryInfo* memory = nullptr;
      detail::check(api_, api_.GetTensorMemoryInfo(value, &memory));
      return memory;
    }
    fail("scratch memory on a GPU needs an input that lies there");
  }

  const OrtApi& api_;
  OrtKernelContext* context_;
  const Signature& signature_;
  Device device_;
};

}  // namespace graft::op
