#include "runtime/session.h"

#include <onnxruntime_c_api.h>

#include <functional>
#include <mutex>
#include <set>

#include "runtime/installation.h"
#include "runtime/library.h"
#include "runtime/providers.h"
#include "support/engine_format.h"
#include "support/error.h"

namespace graft::runtime {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<OrtSessionOptions> translate(const Library& library, const SessionOptions& options) {
  const OrtApi& api = *library.api;
  OrtSessionOptions* raw = nullptr;
  check(library, api.CreateSessionOptions(&raw));
  Owned<OrtSessionOptions> owner(raw, api.ReleaseSessionOptions);
  check(library, api.RegisterCustomOpsLibrary_V2(raw, opsLibrary().c_str()));
  check(library, api.SetIntraOpNumThreads(raw, options.threads));
  // Between runs the cores belong to image decoding, or to another session.
  check(library, api.AddSessionConfigEntry(raw, "session.force_spinning_stop", "1"));
  // On x86 CPUs without VNNI, ORT's usual int8 products saturate, which moves scores by hundredths.
  check(library, api.AddSessionConfigEntry(raw, "session.x64quantprecision", "1"));
  if (!options.optimise) {
    check(library, api.SetSessionGraphOptimizationLevel(raw, ORT_DISABLE_ALL));
    check(library, api.DisableMemPattern(raw));
  }
  if (std::error_code code; std::filesystem::exists(engineLibrary(), code)) {
    const auto set = [&](const char* key, const std::string& value) {
      check(library, api.AddSessionConfigEntry(raw, key, value.c_str()));
    };
    if (!options.onTargets || options.provider == Provider::kCpu) {
      set(engine_format::kProviderEntry, "cpu");
    }
    if (!options.onTargets) set(engine_format::kBf16Entry, options.bf16 ? "force" : "off");
    if (options.threads > 0) set(engine_format::kThreadsEntry, std::to_string(options.threads));
    set(engine_format::kOptimiseEntry, options.optimise ? "1" : "0");
    check(library, api.RegisterCustomOpsLibrary_V2(raw, engineLibrary().c_str()));
  }
  if (!options.profileFolder.empty()) {
    check(library, api.EnableProfiling(raw, (options.profileFolder / "profile").c_str()));
  }
  if (options.provider) appendProvider(library, raw, options.provider.value());
  return owner;
}

using Creator = std::function<OrtStatus*(const OrtSessionOptions*, OrtSession**)>;

// The first session makes ORT enter our domains in a global table, and two that do so at once fail.
// So the others wait until one has succeeded.
OrtSession* create(const Library& library, const SessionOptions& options, const Creator& creator) {
  static std::mutex mutex;
  static std::set<const Library*> ready;
  std::unique_lock first(mutex);
  if (ready.contains(&library)) first.unlock();
  OrtSession* session = nullptr;
  check(library, creator(translate(library, options).get(), &session));
  if (first.owns_lock()) ready.insert(&library);
  return session;
}

Shape shapeIn(const Library& library, const OrtTensorTypeAndShapeInfo* info) {
  size_t rank = 0;
  check(library, library.api->GetDimensionsCount(info, &rank));
  Shape shape(rank);
  if (rank > 0) check(library, library.api->GetDimensions(info, shape.data(), rank));
  return shape;
}

Tensor adopt(const Library& library, Owned<OrtValue> value, std::shared_ptr<OrtSession> session) {
  const OrtApi& api = *library.api;
  OrtTensorTypeAndShapeInfo* info = nullptr;
  check(library, api.GetTensorTypeAndShape(value.get(), &info));
  const Owned<OrtTensorTypeAndShapeInfo> infoOwner(info, api.ReleaseTensorTypeAndShapeInfo);
  ONNXTensorElementDataType type{};
  check(library, api.GetTensorElementType(info, &type));
  const Shape shape = shapeIn(library, info);
  void* data = nullptr;
  check(library, api.GetTensorMutableData(value.get(), &data));

  struct Holder {
    std::shared_ptr<OrtSession> session;  // a constant output points into the session
    Owned<OrtValue> value;
  };
  const auto holder = std::make_shared<Holder>(Holder{std::move(session), std::move(value)});
  return {static_cast<ElementType>(type), shape, {holder, static_cast<std::byte*>(data)}};
}

}  // namespace

Session::Session(const Library& library, OrtSession* session)
    : library_(&library), session_(session, library.api->ReleaseSession) {}

Session Session::fromBytes(std::string_view model, const SessionOptions& options) {
  const Library& library = loadLibrary(options.ort);
  return {library,
          create(library, options, [&](const OrtSessionOptions* settings, OrtSession** out) {
            return library.api->CreateSessionFromArray(library.environment, model.data(),
                                                       model.size(), settings, out);
          })};
}

Session Session::fromFile(const std::filesystem::path& model, const SessionOptions& options) {
  const Library& library = loadLibrary(options.ort);
  return {library,
          create(library, options, [&](const OrtSessionOptions* settings, OrtSession** out) {
            return library.api->CreateSession(library.environment, model.c_str(), settings, out);
          })};
}

Tensors Session::run(const Tensors& inputs, const std::vector<std::string>& outputs) const {
  const Library& library = *library_;
  const OrtApi& api = *library.api;
  OrtMemoryInfo* host = nullptr;
  check(library, api.CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &host));
  const Owned<OrtMemoryInfo> hostOwner(host, api.ReleaseMemoryInfo);

  std::vector<const char*> inputNames;
  std::vector<OrtValue*> inputValues;
  std::vector<Owned<OrtValue>> inputOwners;
  for (const auto& [name, tensor] : inputs) {
    OrtValue* value = nullptr;
    check(library, api.CreateTensorWithDataAsOrtValue(
                       host, tensor.bytes().data(), tensor.bytes().size(), tensor.shape().data(),
                       tensor.shape().size(), static_cast<ONNXTensorElementDataType>(tensor.type()),
                       &value));
    inputOwners.emplace_back(value, api.ReleaseValue);
    inputNames.push_back(name.c_str());
    inputValues.push_back(value);
  }

  std::vector<const char*> outputNames;
  outputNames.reserve(outputs.size());
  for (const std::string& name : outputs) outputNames.push_back(name.c_str());
  std::vector<OrtValue*> outputValues(outputs.size());
  check(library, api.Run(session_.get(), nullptr, inputNames.data(), inputValues.data(),
                         inputs.size(), outputNames.data(), outputs.size(), outputValues.data()));
  std::vector<Owned<OrtValue>> outputOwners;
  outputOwners.reserve(outputs.size());
  for (OrtValue* value : outputValues) outputOwners.emplace_back(value, api.ReleaseValue);

  Tensors results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    results[outputs[i]] = adopt(library, std::move(outputOwners[i]), session_);
    // An output that is also an input points at the caller's memory.
    if (inputs.contains(outputs[i])) results[outputs[i]] = inputs.at(outputs[i]);
  }
  return results;
}

Shape Session::outputShape(size_t index) const {
  const OrtApi& api = *library_->api;
  OrtTypeInfo* type = nullptr;
  check(*library_, api.SessionGetOutputTypeInfo(session_.get(), index, &type));
  const Owned<OrtTypeInfo> owner(type, api.ReleaseTypeInfo);
  const OrtTensorTypeAndShapeInfo* info = nullptr;
  check(*library_, api.CastTypeInfoToTensorInfo(type, &info));
  return info == nullptr ? Shape{} : shapeIn(*library_, info);
}

std::filesystem::path Session::endProfile() const {
  const OrtApi& api = *library_->api;
  OrtAllocator* allocator = nullptr;
  check(*library_, api.GetAllocatorWithDefaultOptions(&allocator));
  char* name = nullptr;
  check(*library_, api.SessionEndProfiling(session_.get(), allocator, &name));
  std::filesystem::path file = name;
  allocator->Free(allocator, name);
  return file;
}

}  // namespace graft::runtime
