// The header-only kit for writing an ONNX Runtime custom op. docs/ops.md has a whole example.
//
// A kernel is a class that is built from `const Attributes&` and has `void operator()(Call&)
// const`. One kernel object serves concurrent runs, so it must not change after it is built.
// Whatever it throws becomes an ORT error.
//
// The kit calls only version 17 of ORT's C API, so a library built with it links no ORT and loads
// in 1.17 and everything later.
#pragma once

#include <onnxruntime_c_api.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <exception>
#include <initializer_list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "graft/half.h"

namespace graft::op {

inline constexpr uint32_t kApiVersion = 17;

/// In an expected shape: a dimension of any size.
inline constexpr int64_t kAny = -1;

using Shape = std::vector<int64_t>;

namespace detail {

template <class T>
std::string text(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return std::to_string(value);
  } else if constexpr (std::is_same_v<T, Shape>) {
    std::string list;
    for (const int64_t dim : value) {
      if (!list.empty()) list += ',';
      list += dim == kAny ? "?" : std::to_string(dim);
    }
    return "[" + list + "]";
  } else {
    return std::string(value);
  }
}

}  // namespace detail

/// Stops the kernel with a message made of strings, numbers and shapes.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw std::invalid_argument((detail::text(parts) + ...));
}

namespace detail {

inline void check(const OrtApi& api, OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = api.GetErrorMessage(status);
  api.ReleaseStatus(status);
  fail(message);
}

inline bool succeeded(const OrtApi& api, OrtStatus* status) {
  if (status != nullptr) api.ReleaseStatus(status);
  return status == nullptr;
}

/// Runs `body` at the C boundary, which no exception may cross.
template <class Body>
OrtStatus* guarded(const OrtApi& api, const std::string& where, const Body& body) noexcept {
  try {
    try {
      body();
      return nullptr;
    } catch (const std::exception& error) {
      return api.CreateStatus(ORT_INVALID_ARGUMENT, (where + ": " + error.what()).c_str());
    }
  } catch (...) {
    return api.CreateStatus(ORT_FAIL, where.c_str());
  }
}

template <class T>
constexpr ONNXTensorElementDataType elementType() {
  if constexpr (std::is_same_v<T, float>) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  } else if constexpr (std::is_same_v<T, Half>) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
  } else {
    static_assert(std::is_same_v<T, uint8_t>, "use float, Half, int32_t, int64_t or uint8_t");
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8;
  }
}

}  // namespace detail

/// One input or output of an op. Make it with `port` or `optionalPort`.
struct Port {
  std::string name;
  ONNXTensorElementDataType type;
  bool optional;
};

template <class T>
Port port(std::string name) {
  return {std::move(name), detail::elementType<T>(), false};
}

template <class T>
Port optionalPort(std::string name) {
  return {std::move(name), detail::elementType<T>(), true};
}

struct Signature {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// A dense row-major tensor that ORT owns, valid during one call.
template <class T>
class Tensor {
 public:
  Tensor(T* data, Shape shape) : data_(data), shape_(std::move(shape)) {}

  T* data() const { return data_; }
  const Shape& shape() const { return shape_; }
  size_t rank() const { return shape_.size(); }
  int64_t dim(size_t axis) const { return shape_.at(axis); }
  int64_t size() const {
    if (std::ranges::count(shape_, 0) > 0) return 0;
    int64_t count = 1;
    for (const int64_t dim : shape_) count *= dim;
    return count;
  }

 private:
  T* data_;
  Shape shape_;
};

/// What the model file says of the node that a kernel is built for.
class Attributes {
 public:
  Attributes(const OrtApi& api, const OrtKernelInfo* info) : api_(api), info_(info) {}

  /// T is int64_t, float, bool, std::string, or a vector of int64_t or float. Exporters mix up
  /// INT and FLOAT, so a single number is read from either.
  template <class T>
  std::optional<T> find(const char* name) const {
    if constexpr (std::is_same_v<T, std::string>) {
      auto value = list<std::string>(name, api_.KernelInfoGetAttribute_string);
      if (value && !value->empty()) value->pop_back();  // ORT counts the terminator
      return value;
    } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
      return list<T>(name, api_.KernelInfoGetAttributeArray_int64);
    } else if constexpr (std::is_same_v<T, std::vector<float>>) {
      return list<T>(name, api_.KernelInfoGetAttributeArray_float);
    } else {
      return number<T>(name);
    }
  }

  template <class T>
  T get(const char* name, T fallback) const {
    return find<T>(name).value_or(std::move(fallback));
  }

  template <class T>
  T require(const char* name) const {
    auto value = find<T>(name);
    if (!value) fail("the attribute '", name, "' is missing or of another type");
    return *std::move(value);
  }

  /// The rank that the file declares for an output; 0 if it declares none.
  size_t declaredOutputRank(size_t index) const {
    OrtTypeInfo* type = nullptr;
    if (!detail::succeeded(api_, api_.KernelInfo_GetOutputTypeInfo(info_, index, &type))) return 0;
    const std::unique_ptr<OrtTypeInfo, decltype(api_.ReleaseTypeInfo)> owner(type,
                                                                             api_.ReleaseTypeInfo);
    const OrtTensorTypeAndShapeInfo* tensor = nullptr;
    detail::check(api_, api_.CastTypeInfoToTensorInfo(type, &tensor));
    size_t rank = 0;
    if (tensor != nullptr) detail::check(api_, api_.GetDimensionsCount(tensor, &rank));
    return rank;
  }

 private:
  template <class T>
  std::optional<T> number(const char* name) const {
    int64_t whole = 0;
    if (detail::succeeded(api_, api_.KernelInfoGetAttribute_int64(info_, name, &whole))) {
      return static_cast<T>(whole);
    }
    float real = 0;
    if (!detail::succeeded(api_, api_.KernelInfoGetAttribute_float(info_, name, &real))) {
      if (find<std::string>(name) || find<std::vector<float>>(name) ||
          find<std::vector<int64_t>>(name)) {
        fail("the attribute '", name, "' must be a single number");
      }
      return std::nullopt;
    }
    if (std::is_integral_v<T> && !(std::trunc(real) == real && std::abs(real) < 0x1p62F)) {
      fail("the attribute '", name, "' is ", real, "; expected a whole number");
    }
    return static_cast<T>(real);
  }

  template <class List, class Reader>
  std::optional<List> list(const char* name, Reader read) const {
    size_t size = 0;
    if (!detail::succeeded(api_, read(info_, name, nullptr, &size))) return std::nullopt;
    List values(size, 0);
    if (size > 0) detail::check(api_, read(info_, name, values.data(), &size));
    return values;
  }

  const OrtApi& api_;
  const OrtKernelInfo* info_;
};

/// One run of a kernel: its tensors, by their names in the signature, and ORT's threads.
class Call {
 public:
  Call(const OrtApi& api, OrtKernelContext* context, const Signature& signature)
      : api_(api), context_(context), signature_(signature) {}

  bool hasInput(std::string_view name) const {
    return inputValue(indexOf(signature_.inputs, name)) != nullptr;
  }

  /// An input of any shape.
  template <class T>
  Tensor<const T> input(std::string_view name) const {
    const OrtValue* value = inputValue(typedIndexOf<T>(signature_.inputs, name));
    if (value == nullptr) fail("the input '", name, "' is missing");
    return {dataOf<T>(const_cast<OrtValue*>(value)), shapeOf(value)};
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
    return {value == nullptr ? nullptr : dataOf<T>(value), std::move(shape)};
  }

  /// Calls body(0) to body(count - 1) on the session's intra-op threads, and waits. If a call
  /// throws, those not yet started are skipped and the exception is thrown here.
  template <class Body>
  void parallelFor(int64_t count, const Body& body) const {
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
    detail::check(
        api_, api_.KernelContext_ParallelFor(context_, step, static_cast<size_t>(count), 0, &job));
    if (job.error) std::rethrow_exception(job.error);
  }

 private:
  static size_t indexOf(std::span<const Port> ports, std::string_view name) {
    const auto found = std::ranges::find(ports, name, &Port::name);
    if (found == ports.end()) fail("'", name, "' is not in the op's signature");
    return static_cast<size_t>(found - ports.begin());
  }

  template <class T>
  static size_t typedIndexOf(std::span<const Port> ports, std::string_view name) {
    const size_t index = indexOf(ports, name);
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

  template <class T>
  T* dataOf(OrtValue* value) const {
    void* data = nullptr;
    detail::check(api_, api_.GetTensorMutableData(value, &data));
    return static_cast<T*>(data);
  }

  Shape shapeOf(const OrtValue* value) const {
    OrtTensorTypeAndShapeInfo* info = nullptr;
    detail::check(api_, api_.GetTensorTypeAndShape(value, &info));
    const std::unique_ptr<OrtTensorTypeAndShapeInfo, decltype(api_.ReleaseTensorTypeAndShapeInfo)>
        owner(info, api_.ReleaseTensorTypeAndShapeInfo);
    size_t rank = 0;
    detail::check(api_, api_.GetDimensionsCount(info, &rank));
    Shape shape(rank);
    if (rank > 0) detail::check(api_, api_.GetDimensions(info, shape.data(), rank));
    return shape;
  }

  const OrtApi& api_;
  OrtKernelContext* context_;
  const Signature& signature_;
};

/// An op under one domain, with one signature, in the form that ORT calls.
class Op : public OrtCustomOp {
 public:
  const std::string& domain() const { return domain_; }
  const std::string& name() const { return name_; }
  const Signature& signature() const { return signature_; }

 private:
  friend class Registry;

  template <class Kernel>
  struct Instance {
    const Op& op;
    const OrtApi& api;
    const Kernel kernel;
  };

  static const Op& self(const OrtCustomOp* op) { return *static_cast<const Op*>(op); }

  static OrtCustomOpInputOutputCharacteristic characteristic(const Port& port) {
    return port.optional ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
  }

  template <class Kernel>
  Op(std::type_identity<Kernel> /*kernel*/, std::string domain, std::string name,
     Signature signature)
      : OrtCustomOp{},
        domain_(std::move(domain)),
        name_(std::move(name)),
        signature_(std::move(signature)) {
    describe();
    CreateKernelV2 = [](const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info,
                        void** kernel) {
      return detail::guarded(*api, self(op).name_, [&] {
        *kernel = new Instance<Kernel>{self(op), *api, Kernel(Attributes(*api, info))};
      });
    };
    KernelComputeV2 = [](void* opaque, OrtKernelContext* context) {
      const auto& instance = *static_cast<const Instance<Kernel>*>(opaque);
      return detail::guarded(instance.api, instance.op.name_, [&] {
        Call call(instance.api, context, instance.op.signature_);
        instance.kernel(call);
      });
    };
    KernelDestroy = [](void* opaque) { delete static_cast<Instance<Kernel>*>(opaque); };
  }

  void describe() {
    using Base = const OrtCustomOp*;
    version = kApiVersion;
    GetName = [](Base op) { return self(op).name_.c_str(); };
    GetExecutionProviderType = [](Base) -> const char* { return "CPUExecutionProvider"; };
    GetInputTypeCount = [](Base op) { return self(op).signature_.inputs.size(); };
    GetOutputTypeCount = [](Base op) { return self(op).signature_.outputs.size(); };
    GetInputType = [](Base op, size_t i) { return self(op).signature_.inputs[i].type; };
    GetOutputType = [](Base op, size_t i) { return self(op).signature_.outputs[i].type; };
    GetInputCharacteristic = [](Base op, size_t i) {
      return characteristic(self(op).signature_.inputs[i]);
    };
    GetOutputCharacteristic = [](Base op, size_t i) {
      return characteristic(self(op).signature_.outputs[i]);
    };
    GetInputMemoryType = [](Base, size_t) { return OrtMemTypeDefault; };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](Base) { return 1; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](Base) { return 1; };
  }

  std::string domain_;
  std::string name_;
  Signature signature_;
};

/// The ops of one library.
class Registry {
 public:
  /// `library` names this set of ops, and must differ from that of any other library.
  Registry(std::string library, void (*fill)(Registry&)) : library_(std::move(library)) {
    fill(*this);
  }

  /// Add a name once per combination of input types, each time with the same number of ports.
  template <class Kernel>
  void add(std::initializer_list<const char*> domains, const std::string& name,
           const Signature& signature) {
    for (const char* domain : domains) {
      ops_.push_back(Op(std::type_identity<Kernel>(), domain, name, signature));
    }
  }

  std::span<const Op> ops() const { return ops_; }

  /// Adds every op to `options`, unless they are there already: ORT refuses a domain twice.
  void addTo(const OrtApi& api, OrtSessionOptions* options) {
    const std::string marker = "graft.registered." + library_;
    int present = 0;
    detail::check(api, api.HasSessionConfigEntry(options, marker.c_str(), &present));
    if (present != 0) return;

    const std::scoped_lock lock(mutex_);
    auto& domains = domains_[&api];
    if (domains.empty()) domains = createDomains(api);
    for (const auto& [name, domain] : domains) {
      detail::check(api, api.AddCustomOpDomain(options, domain));
    }
    detail::check(api, api.AddSessionConfigEntry(options, marker.c_str(), "1"));
  }

 private:
  using Domains = std::map<std::string, OrtCustomOpDomain*>;

  Domains createDomains(const OrtApi& api) const {
    Domains domains;
    for (const Op& op : ops_) {
      OrtCustomOpDomain*& domain = domains[op.domain()];
      if (domain == nullptr) {
        detail::check(api, api.CreateCustomOpDomain(op.domain().c_str(), &domain));
      }
      detail::check(api, api.CustomOpDomain_Add(domain, &op));
    }
    return domains;
  }

  std::string library_;
  std::vector<Op> ops_;
  std::mutex mutex_;
  std::map<const OrtApi*, Domains> domains_;  // a process may hold several copies of ORT
};

/// The whole body of a library's RegisterCustomOps. `fill` runs once per process.
template <void (*fill)(Registry&)>
OrtStatus* registerOps(const char* library, OrtSessionOptions* options, const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(kApiVersion);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "these ops need ONNX Runtime 1.17 or later");
  }
  return detail::guarded(*api, library, [&] {
    // Never destroyed: sessions may still refer to the ops while the process exits.
    static auto* const registry = new Registry(library, fill);
    registry->addTo(*api, options);
  });
}

}  // namespace graft::op
