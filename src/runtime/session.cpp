#include "runtime/session.h"

#include <onnxruntime_c_api.h>

#include <functional>
#include <mutex>
#include <set>

#include "runtime/installation.h"
#include "runtime/library.h"
#include "runtime/providers.h"
#include "runtime/time_limit.h"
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
  for (const std::filesystem::path& file : userOpLibraries()) {
    check(library, api.RegisterCustomOpsLibrary_V2(raw, file.c_str()));
  }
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

// For the calls of ORT that allocate a string.
template <class Get>
std::string nameFrom(const Library& library, const Get& get) {
  OrtAllocator* allocator = nullptr;
  check(library, library.api->GetAllocatorWithDefaultOptions(&allocator));
  char* raw = nullptr;
  check(library, get(allocator, &raw));
  std::string name = raw;
  allocator->Free(allocator, raw);
  return name;
}

}  // namespace

Tensors tensorsIn(const Results& results) {
  Tensors tensors;
  for (const auto& [name, parts] : results) {
    if (parts.size() == 1) tensors[name] = parts[0];
  }
  return tensors;
}

Session::Session(const Library& library, OrtSession* session)
    : library_(&library), session_(session, library.api->ReleaseSession) {
  const OrtApi& api = *library.api;
  size_t count = 0;
  check(library, api.SessionGetInputCount(session, &count));
  for (size_t i = 0; i < count; ++i) {
    OrtTypeInfo* type = nullptr;
    check(library, api.SessionGetInputTypeInfo(session, i, &type));
    const Owned<OrtTypeInfo> owner(type, api.ReleaseTypeInfo);
    const std::string name = nameFrom(library, [&](OrtAllocator* allocator, char** out) {
      return api.SessionGetInputName(session, i, allocator, out);
    });
    inputs_[name] = inputKindOf(library, *type);
  }
}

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

Results Session::fetch(const Tensors& inputs, const std::vector<std::string>& outputs) const {
  const Library& library = *library_;
  const OrtApi& api = *library.api;
  std::vector<const char*> inputNames;
  std::vector<OrtValue*> inputValues;
  // An output may point at an input, and a constant one into the session.
  const auto owners = std::make_shared<std::vector<std::shared_ptr<void>>>(1, session_);
  uint64_t bytes = limitedBytes_.value_or(0);
  for (const auto& [name, tensor] : inputs) {
    const auto kind = inputs_.find(name);
    OrtValuePtr value = toOrt(library, tensor, kind == inputs_.end() ? InputKind() : kind->second);
    inputNames.push_back(name.c_str());
    inputValues.push_back(value.get());
    owners->push_back(std::move(value));
    bytes += tensor.bytes().size();
  }

  std::vector<const char*> outputNames;
  outputNames.reserve(outputs.size());
  for (const std::string& name : outputs) outputNames.push_back(name.c_str());
  std::vector<OrtValue*> outputValues(outputs.size());
  std::optional<TimeLimit> limit;
  if (limitedBytes_) limit.emplace(library, bytes);
  try {
    check(library, api.Run(session_.get(), limit ? limit->options() : nullptr, inputNames.data(),
                           inputValues.data(), inputs.size(), outputNames.data(), outputs.size(),
                           outputValues.data()));
  } catch (const Error&) {
    if (limit) limit->check();
    throw;
  }
  std::vector<OrtValuePtr> values;
  values.reserve(outputs.size());
  for (OrtValue* value : outputValues) {
    values.emplace_back(value,
                        [owners, release = api.ReleaseValue](OrtValue* own) { release(own); });
  }
  Results results;
  for (size_t i = 0; i < outputs.size(); ++i) results[outputs[i]] = fromOrt(library, values[i]);
  return results;
}

Tensors Session::run(const Tensors& inputs, const std::vector<std::string>& outputs) const {
  return tensorsIn(fetch(inputs, outputs));
}

Shape Session::outputShape(size_t index) const {
  const OrtApi& api = *library_->api;
  OrtTypeInfo* type = nullptr;
  check(*library_, api.SessionGetOutputTypeInfo(session_.get(), index, &type));
  const Owned<OrtTypeInfo> owner(type, api.ReleaseTypeInfo);
  const OrtTensorTypeAndShapeInfo* info = nullptr;
  check(*library_, api.CastTypeInfoToTensorInfo(type, &info));
  return info == nullptr ? Shape{} : shapeOf(*library_, info);
}

std::filesystem::path Session::endProfile() const {
  return nameFrom(*library_, [&](OrtAllocator* allocator, char** out) {
    return library_->api->SessionEndProfiling(session_.get(), allocator, out);
  });
}

}  // namespace graft::runtime
