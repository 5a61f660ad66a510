#include "api.h"

#include <array>
#include <cstring>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "driver.h"
#include "support/shared_library.h"
#include "tensorrt.h"

namespace mock {
namespace {

struct Providers {
  bool cuda = false;
  std::optional<Options> tensorRt;
};

struct State {
  const OrtApi* real = nullptr;
  LoadProvider load = nullptr;
  OrtApi api{};
  OrtApiBase base{};
  /// The Engine op's own callbacks, and for each of its CPU ops the one for CUDA.
  OrtCustomOp engine{};
  std::map<const OrtCustomOp*, const OrtCustomOp*> cudaOps;
  std::map<const OrtSessionOptions*, Providers> providers;
  std::map<const OrtSession*, std::shared_ptr<TensorRt>> sessions;
  std::mutex mutex;
};

State& state() {
  static auto& all = *new State;
  return all;
}

template <class Map>
auto lookUp(const Map& map, typename Map::key_type key) {
  const std::scoped_lock lock(state().mutex);
  return map.contains(key) ? map.at(key) : typename Map::mapped_type();
}

template <class Body>
OrtStatus* statusOf(const Body& body) noexcept {
  try {
    return body();
  } catch (const Failure& failure) {
    return state().real->CreateStatus(failure.code, failure.what());
  }
}

// ORT's structs of provider options are opaque, so a map can stand for them.
template <class Opaque>
OrtStatus* createOptions(Opaque** made) noexcept {
  *made = reinterpret_cast<Opaque*>(new (std::nothrow) Options);
  return nullptr;
}

template <class Opaque>
void releaseOptions(Opaque* options) noexcept {
  delete reinterpret_cast<Options*>(options);
}

template <class Opaque, bool (*isKnown)(const std::string&)>
OrtStatus* updateOptions(Opaque* options, const char* const* keys, const char* const* values,
                         size_t count) noexcept {
  return statusOf([&]() -> OrtStatus* {
    Options given;
    for (size_t i = 0; i < count; ++i) {
      if (*values[i] == '\0') throw Failure(ORT_INVALID_ARGUMENT, "an option is empty");
      if (!isKnown(keys[i])) throw Failure(ORT_FAIL, std::string("unknown option ") + keys[i]);
      given[keys[i]] = values[i];
    }
    *reinterpret_cast<Options*>(options) = given;
    return nullptr;
  });
}

bool isCudaOption(const std::string& key) { return key == "device_id"; }

void mockProviders(OrtApi& api) {
  api.GetAvailableProviders = [](char*** names, int* count) noexcept -> OrtStatus* {
    static std::array all = {"TensorrtExecutionProvider", "CUDAExecutionProvider",
                             "CPUExecutionProvider"};
    *names = const_cast<char**>(all.data());
    *count = all.size();
    return nullptr;
  };
  api.ReleaseAvailableProviders = [](char**, int) noexcept -> OrtStatus* { return nullptr; };
  api.CreateCUDAProviderOptions = createOptions;
  api.CreateTensorRTProviderOptions = createOptions;
  api.ReleaseCUDAProviderOptions = releaseOptions;
  api.ReleaseTensorRTProviderOptions = releaseOptions;
  api.UpdateCUDAProviderOptions = updateOptions<OrtCUDAProviderOptionsV2, isCudaOption>;
  api.UpdateTensorRTProviderOptions = updateOptions<OrtTensorRTProviderOptionsV2, isTensorRtOption>;
  api.SessionOptionsAppendExecutionProvider_CUDA_V2 = [](OrtSessionOptions* options,
                                                         const OrtCUDAProviderOptionsV2*) noexcept {
    return appendCuda(options);
  };
  api.SessionOptionsAppendExecutionProvider_TensorRT_V2 =
      [](OrtSessionOptions* options, const OrtTensorRTProviderOptionsV2* given) noexcept {
        const std::scoped_lock lock(state().mutex);
        state().providers[options].tensorRt = *reinterpret_cast<const Options*>(given);
        return state().load("tensorrt");
      };
  api.ReleaseSessionOptions = [](OrtSessionOptions* options) noexcept {
    const std::scoped_lock lock(state().mutex);
    state().providers.erase(options);
    state().real->ReleaseSessionOptions(options);
  };
}

// Whether the session that this thread is making places its nodes on the GPU.
thread_local bool placesOnGpu = false;

OrtStatus* createSession(const OrtEnv* environment, const void* bytes, size_t size,
                         const OrtSessionOptions* options, OrtSession** made) {
  const Providers providers = lookUp(state().providers, options);
  std::string_view model(static_cast<const char*>(bytes), size);
  std::shared_ptr<TensorRt> tensorRt;
  if (providers.tensorRt) {
    tensorRt = std::make_shared<TensorRt>(*providers.tensorRt, model);
    model = tensorRt->model();
  }
  const bool before = std::exchange(placesOnGpu, providers.cuda && !variable("MOCK_GPU").empty());
  OrtStatus* status =
      state().real->CreateSessionFromArray(environment, model.data(), model.size(), options, made);
  placesOnGpu = before;
  if (status != nullptr || !providers.cuda) return status;
  note(tensorRt ? "session on TensorRT" : "session on CUDA");
  const std::scoped_lock lock(state().mutex);
  state().sessions[*made] = tensorRt;
  return nullptr;
}

void mockSessions(OrtApi& api) {
  api.CreateSessionFromArray = [](const OrtEnv* environment, const void* bytes, size_t size,
                                  const OrtSessionOptions* options, OrtSession** made) noexcept {
    return statusOf([&] { return createSession(environment, bytes, size, options, made); });
  };
  api.ReleaseSession = [](OrtSession* session) noexcept {
    {
      const std::scoped_lock lock(state().mutex);
      state().sessions.erase(session);
    }
    state().real->ReleaseSession(session);
  };
  api.BindInput = [](OrtIoBinding* binding, const char* name, const OrtValue* value) noexcept {
    if (!threadStream().busy) return state().real->BindInput(binding, name, value);
    return state().real->CreateStatus(ORT_FAIL, "an input is read before its stream has made it");
  };
  api.RunWithBinding = [](OrtSession* session, const OrtRunOptions* options,
                          const OrtIoBinding* binding) noexcept {
    return statusOf([&] {
      if (const auto tensorRt = lookUp(state().sessions, session)) tensorRt->run();
      return state().real->RunWithBinding(session, options, binding);
    });
  };
  api.ReleaseValue = [](OrtValue* value) noexcept {
    threadStream().pending = 0;  // their sources may be gone, so they never arrive
    state().real->ReleaseValue(value);
  };
}

OrtStatus* createEngineKernel(const OrtCustomOp* op, const OrtApi* /*real*/,
                              const OrtKernelInfo* info, void** kernel) {
  const OrtCustomOp* forCuda = placesOnGpu ? lookUp(state().cudaOps, op) : nullptr;
  return state().engine.CreateKernelV2(forCuda == nullptr ? op : forCuda, &state().api, info,
                                       kernel);
}

// The real ORT would hand its own API to the Engine op, and only ever choose the CPU's kernel.
void mockEngineOp(OrtApi& api) {
  api.RegisterCustomOpsLibrary_V2 = [](OrtSessionOptions* options, const ORTCHAR_T* file) noexcept {
    using Register = OrtStatus*(OrtSessionOptions*, const OrtApiBase*);
    auto* entry = graft::SharedLibrary(file).find<Register>("RegisterCustomOps");
    return entry == nullptr ? state().real->RegisterCustomOpsLibrary_V2(options, file)
                            : entry(options, &state().base);
  };
  api.CustomOpDomain_Add = [](OrtCustomOpDomain* domain, const OrtCustomOp* op) noexcept {
    static const OrtCustomOp* forCpu = nullptr;
    if (std::strcmp(op->GetName(op), "Engine") == 0) {
      const std::scoped_lock lock(state().mutex);
      if (std::strcmp(op->GetExecutionProviderType(op), "CUDAExecutionProvider") == 0) {
        state().cudaOps[forCpu] = op;
      } else {
        state().engine = *(forCpu = op);
        const_cast<OrtCustomOp*>(op)->CreateKernelV2 = createEngineKernel;
      }
    }
    return state().real->CustomOpDomain_Add(domain, op);
  };
  api.KernelContext_GetGPUComputeStream = [](const OrtKernelContext*,
                                             void** stream) noexcept -> OrtStatus* {
    threadStream().busy = true;  // with the nodes before this one
    *stream = &threadStream();
    return nullptr;
  };
}

}  // namespace

const OrtApiBase* baseOver(const OrtApiBase* real, LoadProvider load) {
  static std::once_flag once;
  std::call_once(once, [&] {
    State& all = state();
    all.real = real->GetApi(ORT_API_VERSION);
    all.load = load;
    all.api = *all.real;
    all.base = {[](uint32_t) noexcept -> const OrtApi* { return &state().api; },
                real->GetVersionString};
    mockProviders(all.api);
    mockSessions(all.api);
    mockEngineOp(all.api);
  });
  return &state().base;
}

OrtStatus* appendCuda(OrtSessionOptions* options) {
  const std::scoped_lock lock(state().mutex);
  state().providers[options].cuda = true;
  return state().load("cuda");
}

}  // namespace mock
