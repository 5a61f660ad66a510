// The Engine op, and the one symbol that libgraft_engine exports.
#include <cstring>
#include <list>
#include <map>
#include <memory_resource>
#include <mutex>

#include "engine/backend.h"
#include "engine/provider/cuda_stream.h"
#include "support/engine_format.h"
#include "support/shared_library.h"

namespace graft::engine {
namespace {

using op::detail::guarded;

class Kernel {
 public:
  Kernel(const OrtApi& api, const OrtKernelInfo* info, Node node, const Settings& settings,
         Device device)
      : api_(api),
        device_(device),
        inputs_(node.inputs),
        profile_(node.profile),
        backend_(node.native && device == Device::kCpu
                     ? makeCpuBackend(api, info, std::move(node), settings)
                     : makeProviderBackend(api, info, std::move(node), settings, device)) {}

  OrtStatus* compute(OrtKernelContext* context) const {
    return guarded(api_, engine_format::kOp, [&] {
      std::array<std::byte, 256> room;
      std::pmr::monotonic_buffer_resource stack(room.data(), room.size());
      std::pmr::vector<const OrtValue*> inputs(inputs_, &stack);
      for (size_t i = 0; i < inputs.size(); ++i) {
        check(api_, api_.KernelContext_GetInput(context, i, &inputs[i]));
        if (inputs[i] == nullptr) fail("its input ", i, " is missing");
      }
      checkProfile(api_, profile_, inputs, [&](void* to, const void* from, size_t bytes) {
        if (device_ == Device::kCuda) return CudaStream(api_, context).copyToHost(to, from, bytes);
        std::memcpy(to, from, bytes);
      });
      backend_->run(context, inputs);
    });
  }

 private:
  const OrtApi& api_;
  Device device_;
  size_t inputs_;
  std::vector<InputProfile> profile_;
  std::unique_ptr<Backend> backend_;
};

// Any number of inputs and outputs, of the types that the model declares.
struct EngineOp : OrtCustomOp {
  using Base = const OrtCustomOp*;

  EngineOp(Settings chosen, Device where)
      : OrtCustomOp{}, settings(std::move(chosen)), device(where) {
    version = op::kApiVersion;
    GetName = [](Base) { return engine_format::kOp; };
    GetExecutionProviderType = [](Base op) {
      return self(op).device == Device::kCuda ? "CUDAExecutionProvider" : "CPUExecutionProvider";
    };
    GetInputTypeCount = GetOutputTypeCount = [](Base) -> size_t { return 1; };
    GetInputType =
        GetOutputType = [](Base, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; };
    GetInputCharacteristic =
        GetOutputCharacteristic = [](Base, size_t) { return INPUT_OUTPUT_VARIADIC; };
    GetInputMemoryType = [](Base, size_t) { return OrtMemTypeDefault; };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](Base) { return 1; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](Base) { return 0; };
    CreateKernelV2 = [](Base op, const OrtApi* api, const OrtKernelInfo* info, void** kernel) {
      return guarded(*api, engine_format::kOp, [&] {
        *kernel =
            new Kernel(*api, info, Node::read(*api, info), self(op).settings, self(op).device);
      });
    };
    KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
      return static_cast<const Kernel*>(kernel)->compute(context);
    };
    KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  }

  static const EngineOp& self(Base op) { return *static_cast<const EngineOp*>(op); }

  Settings settings;
  Device device;
};

// A kernel cannot see its session's configuration, so each set of settings has ops of its own. They
// are never destroyed: sessions may still refer to them while the process exits.
OrtCustomOpDomain* domainFor(const OrtApi& api, const Settings& settings) {
  static std::mutex mutex;
  static auto& domains = *new std::map<std::pair<const OrtApi*, Settings>, OrtCustomOpDomain*>;
  static auto& ops = *new std::list<EngineOp>;
  const std::scoped_lock lock(mutex);
  OrtCustomOpDomain*& domain = domains[{&api, settings}];
  if (domain != nullptr) return domain;
  auto made =
      create(api, api.ReleaseCustomOpDomain, api.CreateCustomOpDomain, engine_format::kDomain);
  check(api, api.CustomOpDomain_Add(made.get(), &ops.emplace_back(settings, Device::kCpu)));
  if (!settings.onCpu) {
    check(api, api.CustomOpDomain_Add(made.get(), &ops.emplace_back(settings, Device::kCuda)));
  }
  return domain = made.release();
}

}  // namespace
}  // namespace graft::engine

GRAFT_OP_EXPORT OrtStatus* ORT_API_CALL RegisterCustomOps(OrtSessionOptions* options,
                                                          const OrtApiBase* base) {
  using namespace graft::engine;
  const OrtApi* api = base->GetApi(graft::op::kApiVersion);
  if (api == nullptr) {
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "engines need ONNX Runtime 1.17 or later");
  }
  return guarded(*api, "graft_engine", [&] {
#ifdef _WIN32
    // ORT unloads a library with its session, but the host's threads keep scratch memory of ours.
    static const graft::SharedLibrary kPinned(graft::thisBinary());
#endif
    constexpr const char* kMarker = "graft.registered.graft_engine";  // ORT refuses a domain twice
    if (!configEntry(*api, options, kMarker).empty()) return;
    check(*api,
          api->AddCustomOpDomain(
              options, domainFor(*api, Settings::of(*api, options, base->GetVersionString()))));
    check(*api, api->AddSessionConfigEntry(options, kMarker, "1"));
  });
}
