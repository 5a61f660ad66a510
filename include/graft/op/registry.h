// The ops of a library, in the form that ORT calls.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <initializer_list>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "graft/op/attributes.h"
#include "graft/op/call.h"
#include "graft/op/inference.h"

#ifdef _WIN32  // as <windows.h> declares it, without that header's macros
struct HINSTANCE__;
extern "C" __declspec(dllimport) int __stdcall GetModuleHandleExW(unsigned long, const wchar_t*,
                                                                  HINSTANCE__**);
#endif

namespace graft::op {

namespace detail {

template <class Kernel>
concept RunsOnGpu = Kernel::kRunsOnGpu;

// ORT unloads a library with the session's options, though its ops are never destroyed. Elsewhere
// than on Windows, the linker's -z nodelete prevents that.
inline void stayLoaded() {
#ifdef _WIN32
  constexpr unsigned long kPinByAddress = 1 | 4;
  static const wchar_t kAnchor = 0;
  HINSTANCE__* module = nullptr;
  GetModuleHandleExW(kPinByAddress, &kAnchor, &module);
#endif
}

}  // namespace detail

/// An op under one domain, with one signature and on one device, in the form that ORT calls.
class Op : public OrtCustomOp {
 public:
  const std::string& domain() const { return domain_; }
  const std::string& name() const { return name_; }
  const Signature& signature() const { return signature_; }
  Device device() const { return device_; }
  /// Whether its kernel serves GPUs too, in a library that is built for them.
  bool runsOnGpu() const { return runsOnGpu_; }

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
    if (port.variadic) return INPUT_OUTPUT_VARIADIC;
    return port.optional ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
  }

  template <class Kernel>
  Op(std::type_identity<Kernel> /*kernel*/, std::string domain, std::string name,
     Signature signature, Device device)
      : OrtCustomOp{},
        domain_(std::move(domain)),
        name_(std::move(name)),
        signature_(std::move(signature)),
        device_(device),
        runsOnGpu_(detail::RunsOnGpu<Kernel>) {
    describe();
    CreateKernelV2 = [](const OrtCustomOp* op, const OrtApi* api, const OrtKernelInfo* info,
                        void** kernel) {
      return detail::guarded(*api, self(op).name_, [&] {
        *kernel =
            new Instance<Kernel>{self(op), *api, Kernel(Attributes(*api, info, self(op).device_))};
      });
    };
    KernelComputeV2 = [](void* opaque, OrtKernelContext* context) {
      const auto& instance = *static_cast<const Instance<Kernel>*>(opaque);
      return detail::guarded(instance.api, instance.op.name_, [&] {
        Call call(instance.api, context, instance.op.signature_, instance.op.device_);
        instance.kernel(call);
      });
    };
    KernelDestroy = [](void* opaque) { delete static_cast<Instance<Kernel>*>(opaque); };
  }

  void describe() {
    using Base = const OrtCustomOp*;
    version = kApiVersion;
    GetName = [](Base op) { return self(op).name_.c_str(); };
    GetExecutionProviderType = [](Base op) {
      constexpr std::array kProviders = {"CPUExecutionProvider", "CUDAExecutionProvider",
                                         "ROCMExecutionProvider"};
      return kProviders[static_cast<size_t>(self(op).device_)];
    };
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
    GetInputMemoryType = [](Base op, size_t i) {
      const bool copied = self(op).device_ != Device::kCpu && self(op).signature_.inputs[i].onHost;
      return copied ? OrtMemTypeCPUInput : OrtMemTypeDefault;
    };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](Base) { return 1; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](Base) { return 1; };
  }

  // Before 1.20, ORT takes no element type from the callback. Before 1.24, it crashes on the way
  // there if an optional input has an empty name.
  void enableInference(const OrtApi& api, int release, std::span<const Op> all) {
    const bool optional = std::ranges::any_of(signature_.inputs, &Port::optional);
    if (signature_.infer == nullptr || release < (optional ? 24 : 20)) return;
    api_ = &api;
    for (const Op& other : all) {
      if (other.name_ == name_ && other.domain_ == domain_) variants_.push_back(&other.signature_);
    }
    // ORT calls that of the first variant for all.
    InferOutputShapeFn = [](const OrtCustomOp* base, OrtShapeInferContext* context) {
      const Op& op = self(base);
      return detail::guarded(*op.api_, op.name_, [&] {
        for (const Signature* variant : op.variants_) {
          Inference inference(*op.api_, context, *variant);
          if (inference.fits()) return op.signature_.infer(inference);
        }
        fail("it does not take inputs of these element types");
      });
    };
  }

  std::string domain_;
  std::string name_;
  Signature signature_;
  Device device_;
  bool runsOnGpu_;
  const OrtApi* api_ = nullptr;
  std::vector<const Signature*> variants_;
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
      const auto addOn = [&](Device device) {
        ops_.push_back(Op(std::type_identity<Kernel>(), domain, name, signature, device));
      };
      addOn(Device::kCpu);
      if (kWithCuda && detail::RunsOnGpu<Kernel>) addOn(Device::kCuda);
      if (kWithHip && detail::RunsOnGpu<Kernel>) addOn(Device::kHip);
    }
  }

  std::span<const Op> ops() const { return ops_; }

  /// Adds every op to `options`, unless they are there already: ORT refuses a domain twice.
  /// `release` is the 24 of ORT 1.24.
  void addTo(const OrtApi& api, OrtSessionOptions* options, int release = kApiVersion) {
    const std::string marker = "graft.registered." + library_;
    int present = 0;
    detail::check(api, api.HasSessionConfigEntry(options, marker.c_str(), &present));
    if (present != 0) return;

    const std::scoped_lock lock(mutex_);
    Host& host = hosts_[&api];
    if (host.domains.empty()) {
      host.ops = ops_;
      std::erase_if(host.ops,
                    [&](const Op& op) { return release < 18 && op.device_ != Device::kCpu; });
      for (Op& op : host.ops) op.enableInference(api, release, ops_);
      host.domains = createDomains(api, host.ops);
    }
    for (const auto& [name, domain] : host.domains) {
      detail::check(api, api.AddCustomOpDomain(options, domain));
    }
    detail::check(api, api.AddSessionConfigEntry(options, marker.c_str(), "1"));
  }

 private:
  using Domains = std::map<std::string, OrtCustomOpDomain*>;

  struct Host {
    std::vector<Op> ops;
    Domains domains;
  };

  static Domains createDomains(const OrtApi& api, std::span<const Op> ops) {
    Domains domains;
    for (const Op& op : ops) {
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
  std::map<const OrtApi*, Host> hosts_;  // a process may hold several copies of ORT
};

/// The whole body of a library's RegisterCustomOps. `fill` runs once per process.
template <void (*fill)(Registry&)>
OrtStatus* registerOps(const char* library, OrtSessionOptions* options, const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(kApiVersion);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "these ops need ONNX Runtime 1.17 or later");
  }
  return detail::guarded(*api, library, [&] {
    detail::stayLoaded();
    // Never destroyed: sessions may still refer to the ops while the process exits.
    static auto* const registry = new Registry(library, fill);
    const std::string_view version = base->GetVersionString();
    int release = 1000;  // later than any 1.x
    if (version.starts_with("1.")) {
      std::from_chars(version.data() + 2, version.data() + version.size(), release);
    }
    registry->addTo(*api, options, release);
  });
}

}  // namespace graft::op
