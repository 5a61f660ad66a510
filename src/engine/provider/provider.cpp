// The back end that runs a subgraph in a nested ORT session: one for each device, whatever the
// caller's threads and streams. For TensorRT it tries the cache, then a new build, then CUDA.
#include <atomic>
#include <filesystem>
#include <mutex>

#include "engine/backend.h"
#include "engine/paths.h"
#include "engine/provider/cache.h"
#include "engine/provider/nested_session.h"
#include "engine/provider/tensorrt.h"
#include "support/engine_format.h"
#include "support/shared_library.h"

namespace graft::engine {
namespace {

// ORT has one environment in a process, and hands it out again. Its older Python packages keep
// theirs to themselves.
Owned<OrtEnv> environmentOf(const OrtApi& api) {
  try {
    return create(api, api.ReleaseEnv, api.CreateEnv, ORT_LOGGING_LEVEL_WARNING, "graft_engine");
  } catch (const std::exception& error) {
    fail(
        "this ONNX Runtime cannot nest a session; from Python, that takes onnxruntime 1.23 or "
        "later. It says: ",
        error.what());
  }
}

struct DeviceSession {
  /// Kept until the first run has succeeded, since ORT may build the engine only then.
  std::unique_ptr<CacheCopy> cache;
  std::mutex cacheMutex;
  std::unique_ptr<NestedSession> session;
  bool onTensorRt = false;
  /// Files from the cache may be the cause of a failure.
  std::atomic<bool> suspectsCache = false;
};

class ProviderBackend final : public Backend {
 public:
  ProviderBackend(const OrtApi& api, const OrtKernelInfo* info, Node node, Settings settings,
                  Device device)
      : api_(api),
        node_(std::move(node)),
        settings_(std::move(settings)),
        device_(device),
        tensorRt_(!settings_.onCpu && node_.target != engine_format::kCpuTarget),
        environment_(environmentOf(api)) {
    if (node_.target != engine_format::kCpuTarget && !node_.target.starts_with("tensorrt-")) {
      fail("its target '", node_.target, "' is unknown; use a newer Graft");
    }
    if (tensorRt_) {
      // What is missing must fail the load, not the first run.
      appendTensorRt(api, commonOptions().get(), tensorRtOptions(node_), 0);
      if (!settings_.cacheFolder.empty()) {
        cacheEntry_ = makeCacheEntry(settings_.cacheFolder, cacheKey(node_, settings_.hostVersion));
      }
      check(api, api.KernelInfo_GetLogger(info, &logger_));
    }
    if (device_ == Device::kCuda) {
      // Opening a session synchronises the GPU, which fails while cuDNN captures a stream in
      // another thread's run. So it happens now, for the GPU that the outer provider has just set.
      // Only a run's tensors tell for certain, and those of another GPU open their own.
      if (const std::optional<int> gpu = currentGpu()) sessionFor(gpu.value());
      return;
    }
    sessionFor(0);
    if (tensorRt_) return;
    node_.subgraph = {};
    node_.storage.reset();
  }

  void run(OrtKernelContext* context, std::span<const OrtValue* const> inputs) const override {
    if (device_ == Device::kCpu) {
      const auto host = create(api_, api_.ReleaseMemoryInfo, api_.CreateCpuMemoryInfo,
                               OrtArenaAllocator, OrtMemTypeDefault);
      return runOn(0, {context, inputs, host.get(), std::nullopt});
    }
    const OrtMemoryInfo* memory = nullptr;
    int device = 0;
    check(api_, api_.GetTensorMemoryInfo(inputs[0], &memory));
    check(api_, api_.MemoryInfoGetId(memory, &device));
    runOn(device, {context, inputs, memory, CudaStream(api_, context)});
  }

 private:
  using Shared = std::shared_ptr<DeviceSession>;

  Owned<OrtSessionOptions> commonOptions() const {
    auto options = create(api_, api_.ReleaseSessionOptions, api_.CreateSessionOptions);
    const auto set = [&](const char* key, const char* value) {
      check(api_, api_.AddSessionConfigEntry(options.get(), key, value));
    };
    // Between its runs, the cores belong to the outer session.
    set("session.force_spinning_stop", "1");
    // A subgraph has its weights inside, and must not name files. No file lies under a file.
    set("session.model_external_initializers_file_folder_path",
        kOnWindows ? toUtf8(thisBinary()).c_str() : "/dev/null");
    if (!settings_.quantPrecision.empty()) {
      set(kQuantPrecisionEntry, settings_.quantPrecision.c_str());
    }
    check(api_, api_.SetIntraOpNumThreads(options.get(), onGpu() ? 1 : settings_.threads));
    if (!settings_.optimise) {
      check(api_, api_.SetSessionGraphOptimizationLevel(options.get(), ORT_DISABLE_ALL));
    }
    // It has the schemas of TensorRT's plugins, and runs them on a CPU.
    const std::filesystem::path ops = thisBinary().replace_filename(libraryFileName("graft_ops"));
    std::error_code code;
    if (node_.target != engine_format::kCpuTarget && std::filesystem::exists(ops, code)) {
      check(api_, api_.RegisterCustomOpsLibrary_V2(options.get(), ops.c_str()));
    }
    return options;
  }

  bool onGpu() const { return tensorRt_ || device_ == Device::kCuda; }

  void log(OrtLoggingLevel level, const std::string& message) const {
    check(api_, api_.Logger_LogMessage(logger_, level, message.c_str(), ORT_TSTR("graft_engine"), 0,
                                       engine_format::kOp));
  }

  void reportFallBack(const std::string& cause) const {
    log(ORT_LOGGING_LEVEL_ERROR,
        "TensorRT cannot run an engine of this model, so CUDA runs it, which may be slower: " +
            cause);
  }

  void publish(CacheCopy& cache) const {
    if (cache.publish()) return;
    log(ORT_LOGGING_LEVEL_ERROR, "the built engine cannot be written to " + toUtf8(cacheEntry_) +
                                     ", so the next load builds it again");
  }

  std::unique_ptr<NestedSession> load(const OrtSessionOptions* options) const {
    auto session =
        create(api_, api_.ReleaseSession, api_.CreateSessionFromArray, environment_.get(),
               static_cast<const void*>(node_.subgraph.data()), node_.subgraph.size(), options);
    return std::make_unique<NestedSession>(api_, std::move(session), node_);
  }

  Shared openWithoutTensorRt(int device) const {
    const auto options = commonOptions();
    if (onGpu()) appendCuda(api_, options.get(), device);
    auto opened = std::make_shared<DeviceSession>();
    opened->session = load(options.get());
    return opened;
  }

  // Returns null, and sets `cause`, if TensorRT cannot take or build the subgraph.
  Shared openTensorRt(int device, bool useCache, std::string& cause) const {
    auto opened = std::make_shared<DeviceSession>();
    opened->onTensorRt = true;
    ProviderOptions chosen = tensorRtOptions(node_);
    if (!cacheEntry_.empty()) {
      opened->cache = std::make_unique<CacheCopy>(cacheEntry_);
      opened->suspectsCache = useCache && opened->cache->restore();
      chosen.merge(cacheOptions(opened->cache->engines(), opened->cache->timings()));
    }
    const auto options = commonOptions();
    appendTensorRt(api_, options.get(), std::move(chosen), device);
    try {
      opened->session = load(options.get());
    } catch (const std::invalid_argument& error) {
      cause = error.what();
      opened->cache.reset();
      return opened->suspectsCache ? openTensorRt(device, /*useCache=*/false, cause) : nullptr;
    }
    if (opened->cache) publish(*opened->cache);
    return opened;
  }

  Shared openBest(int device) const {
    if (!tensorRt_) return openWithoutTensorRt(device);
    std::string cause;
    if (Shared opened = openTensorRt(device, /*useCache=*/true, cause)) return opened;
    Shared onCuda = openWithoutTensorRt(device);
    reportFallBack(cause);
    return onCuda;
  }

  Shared sessionFor(int device) const {
    const std::scoped_lock lock(mutex_);
    Shared& session = sessions_[device];
    if (!session) session = openBest(device);
    return session;
  }

  // While ORT may write to the cache's copy, runs take turns, so that no half file is published.
  void runWith(DeviceSession& opened, const OuterCall& call) const {
    std::unique_lock lock(opened.cacheMutex);
    if (!opened.cache) lock.unlock();
    opened.session->run(call);
    if (!lock.owns_lock()) return;
    opened.suspectsCache = false;
    publish(*opened.cache);
    opened.cache.reset();
  }

  void runOn(int device, const OuterCall& call) const {
    const Shared used = sessionFor(device);
    try {
      runWith(*used, call);
    } catch (const ProviderFailure& failure) {
      if (!used->onTensorRt) throw;
      std::unique_lock lock(mutex_);
      if (Shared& current = sessions_[device]; current == used) {
        current = replacementOf(*used, device, call, failure.what());
        return;
      }
      lock.unlock();
      runOn(device, call);
    }
  }

  // A session that has done the call. If none can, the input is at fault and nothing changes.
  Shared replacementOf(DeviceSession& failed, int device, const OuterCall& call,
                       std::string cause) const {
    if (failed.suspectsCache.exchange(false)) {
      try {
        if (Shared rebuilt = openTensorRt(device, /*useCache=*/false, cause)) {
          runWith(*rebuilt, call);
          return rebuilt;
        }
      } catch (const ProviderFailure& failure) {
        cause = failure.what();
      }
    }
    Shared onCuda = openWithoutTensorRt(device);
    runWith(*onCuda, call);
    reportFallBack(cause);
    return onCuda;
  }

  const OrtApi& api_;
  Node node_;
  Settings settings_;
  Device device_;
  bool tensorRt_;
  Owned<OrtEnv> environment_;
  const OrtLogger* logger_ = nullptr;
  /// Empty if there is no cache.
  std::filesystem::path cacheEntry_;
  mutable std::mutex mutex_;
  mutable std::map<int, Shared> sessions_;
};

}  // namespace

std::unique_ptr<Backend> makeProviderBackend(const OrtApi& api, const OrtKernelInfo* info,
                                             Node node, const Settings& settings, Device device) {
  return std::make_unique<ProviderBackend>(api, info, std::move(node), settings, device);
}

}  // namespace graft::engine
