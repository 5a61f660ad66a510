#include "engine/provider/tensorrt.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "support/engine_format.h"
#include "support/shared_library.h"

namespace graft::engine {
namespace {

// FNV-1a, of 128 bits.
class Digest {
 public:
  void add(std::string_view bytes) {
    constexpr Wide kPrime = (Wide{1} << 88) | 0x13B;
    for (const char byte : bytes) state_ = (state_ ^ static_cast<unsigned char>(byte)) * kPrime;
    state_ = (state_ ^ bytes.size()) * kPrime;
  }

  std::string text() const {
    std::string digits;
    for (int shift = 124; shift >= 0; shift -= 4) {
      digits += "0123456789abcdef"[(state_ >> shift) & 15];
    }
    return digits;
  }

 private:
  using Wide = unsigned __int128;
  Wide state_ = (Wide{0x6C62272E07BB0142} << 64) | 0x62B821756295C58D;
};

// Like "images:1x3x640x640,sizes:1x2". For a shape tensor the provider wants the elements.
std::string profileText(const Node& node, size_t which) {
  std::string text;
  for (const InputProfile& input : node.profile) {
    const bool shapeTensor = !input.values[0].empty();
    if (!shapeTensor && input.shapes[0] == input.shapes[2]) continue;
    text.append(text.empty() ? "" : ",").append(input.name);
    char separator = ':';
    for (const int64_t number : shapeTensor ? input.values[which] : input.shapes[which]) {
      text += std::exchange(separator, 'x') + std::to_string(number);
    }
  }
  return text;
}

bool hasProvider(const OrtApi& api, std::string_view name) {
  char** names = nullptr;
  int count = 0;
  check(api, api.GetAvailableProviders(&names, &count));
  const bool found = std::count(names, names + count, name) > 0;
  check(api, api.ReleaseAvailableProviders(names, count));
  return found;
}

template <class Options, class Update, class UpdateWithValue>
void configure(const OrtApi& api, Options* made, const ProviderOptions& options, void* stream,
               Update update, UpdateWithValue updateWithValue) {
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : options) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  check(api, update(made, keys.data(), values.data(), keys.size()));
  if (stream != nullptr) check(api, updateWithValue(made, "user_compute_stream", stream));
}

}  // namespace

ProviderOptions tensorRtOptions(const Node& node, const std::string& cache) {
  ProviderOptions options = {{"trt_fp16_enable", node.precision == "fp16" ? "1" : "0"}};
  if (node.workspace > 0) options["trt_max_workspace_size"] = std::to_string(node.workspace);
  if (!profileText(node, 0).empty()) {
    options["trt_profile_min_shapes"] = profileText(node, 0);
    options["trt_profile_opt_shapes"] = profileText(node, 1);
    options["trt_profile_max_shapes"] = profileText(node, 2);
  }
  if (cache.empty()) return options;
  Digest digest;
  digest.add(node.subgraph);
  digest.add(node.target);
  for (const auto& [key, value] : options) digest.add(key + value);
  options["trt_engine_cache_enable"] = options["trt_timing_cache_enable"] = "1";
  options["trt_engine_cache_path"] = cache + "/engines/" + digest.text();
  options["trt_timing_cache_path"] = cache + "/timing";
  return options;
}

void appendTensorRt(const OrtApi& api, OrtSessionOptions* session, const ProviderOptions& options,
                    int device, void* stream) {
  try {
    if (!hasProvider(api, "TensorrtExecutionProvider")) {
      fail("this build of ONNX Runtime has no TensorRT provider");
    }
    for (const auto& [key, value] : options) {
      std::error_code code;
      if (key.ends_with("cache_path")) std::filesystem::create_directories(value, code);
      if (code) {
        fail("the cache folder ", value, " cannot be made (", code.message(), "); set ",
             engine_format::kCacheEntry);
      }
    }
    const auto made =
        create(api, api.ReleaseTensorRTProviderOptions, api.CreateTensorRTProviderOptions);
    ProviderOptions all = options;
    all["device_id"] = std::to_string(device);
    configure(api, made.get(), all, stream, api.UpdateTensorRTProviderOptions,
              api.UpdateTensorRTProviderOptionsWithValue);
    check(api, api.SessionOptionsAppendExecutionProvider_TensorRT_V2(session, made.get()));
    appendCuda(api, session, device, stream);
  } catch (const std::exception& error) {
    fail("it was compiled for TensorRT, which does not load: ", error.what(),
         ". To run it on the CPU instead, set ", engine_format::kProviderEntry,
         " or GRAFT_ENGINE_PROVIDER to cpu");
  }
}

void appendCuda(const OrtApi& api, OrtSessionOptions* session, int device, void* stream) {
  const auto made = create(api, api.ReleaseCUDAProviderOptions, api.CreateCUDAProviderOptions);
  configure(api, made.get(), {{"device_id", std::to_string(device)}}, stream,
            api.UpdateCUDAProviderOptions, api.UpdateCUDAProviderOptionsWithValue);
  check(api, api.SessionOptionsAppendExecutionProvider_CUDA_V2(session, made.get()));
}

// The driver's library has one name in every CUDA release, and ORT has loaded it already.
void copyOnDevice(void* to, const void* from, size_t bytes, void* stream) {
  static const auto kCopy =
      SharedLibrary(kCudaDriver)
          .find<int(void*, const void*, size_t, void*)>("cuMemcpyDtoDAsync_v2");
  if (kCopy == nullptr) fail("the CUDA driver, ", kCudaDriver, ", does not load");
  if (const int status = kCopy(to, from, bytes, stream); status != 0) {
    fail("a copy fails with CUDA error ", status);
  }
}

}  // namespace graft::engine
