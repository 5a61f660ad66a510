#include "engine/provider/tensorrt.h"

#include <algorithm>
#include <utility>

#include "engine/paths.h"
#include "engine/provider/digest.h"
#include "engine/provider/subgraph_types.h"
#include "support/engine_format.h"

namespace graft::engine {
namespace {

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

// Some releases of ORT swap a shape tensor's opt and max values, with TensorRT 10.11 and later.
// Equal ones are right in all. The other inputs follow, as the opt shapes must fit each other.
std::string optText(const Node& node) {
  const auto differs = [](const InputProfile& input) { return input.values[1] != input.values[2]; };
  return profileText(node, std::ranges::any_of(node.profile, differs) ? 2 : 1);
}

// The flag makes the network weakly typed, so that any layer may run in float16. Without it, each
// has the graph's type from TensorRT 10 on; but 8.6 cannot do float16 at all.
bool needsFp16Flag(const Node& node) {
  return node.precision == "fp16" && node.target == "tensorrt-8.6" &&
         !computesInFloat32(node.subgraph);
}

std::string cachePath(const std::filesystem::path& folder) {
  if (std::string name = narrowName(folder); !name.empty()) return name;
  fail("ONNX Runtime's TensorRT provider cannot open the cache folder ", toUtf8(folder),
       ", whose name is outside the system's code page; set ", engine_format::kCacheEntry,
       " or GRAFT_ENGINE_CACHE to another folder, or to none");
}

bool hasProvider(const OrtApi& api, std::string_view name) {
  char** names = nullptr;
  int count = 0;
  check(api, api.GetAvailableProviders(&names, &count));
  const bool found = std::count(names, names + count, name) > 0;
  check(api, api.ReleaseAvailableProviders(names, count));
  return found;
}

template <class Options, class Update>
void configure(const OrtApi& api, Options* made, const ProviderOptions& options, Update update) {
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : options) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  check(api, update(made, keys.data(), values.data(), keys.size()));
}

}  // namespace

ProviderOptions tensorRtOptions(const Node& node) {
  ProviderOptions options = {{"trt_fp16_enable", needsFp16Flag(node) ? "1" : "0"}};
  if (node.target == "tensorrt-8.6" && isQuantised(node.subgraph)) options["trt_int8_enable"] = "1";
  if (node.workspace > 0) options["trt_max_workspace_size"] = std::to_string(node.workspace);
  if (!profileText(node, 0).empty()) {
    options["trt_profile_min_shapes"] = profileText(node, 0);
    options["trt_profile_opt_shapes"] = optText(node);
    options["trt_profile_max_shapes"] = profileText(node, 2);
  }
  return options;
}

ProviderOptions cacheOptions(const std::filesystem::path& engines,
                             const std::filesystem::path& timings) {
  return {{"trt_engine_cache_enable", "1"},
          {"trt_engine_cache_path", cachePath(engines)},
          {"trt_timing_cache_enable", "1"},
          {"trt_timing_cache_path", cachePath(timings)}};
}

std::string cacheKey(const Node& node, int hostVersion) {
  Digest digest;
  digest.add(node.subgraph).add(node.target).add(std::to_string(hostVersion));
  for (const auto& [key, value] : tensorRtOptions(node)) digest.add(key).add(value);
  return digest.text();
}

void appendTensorRt(const OrtApi& api, OrtSessionOptions* session, ProviderOptions options,
                    int device) {
  try {
    if (!hasProvider(api, "TensorrtExecutionProvider")) {
      fail("this build of ONNX Runtime has no TensorRT provider");
    }
    const auto made =
        create(api, api.ReleaseTensorRTProviderOptions, api.CreateTensorRTProviderOptions);
    options["device_id"] = std::to_string(device);
    configure(api, made.get(), options, api.UpdateTensorRTProviderOptions);
    check(api, api.SessionOptionsAppendExecutionProvider_TensorRT_V2(session, made.get()));
    appendCuda(api, session, device);
  } catch (const std::exception& error) {
    fail("it was compiled for TensorRT, which does not load: ", error.what(),
         ". To run it on the CPU instead, set ", engine_format::kProviderEntry,
         " or GRAFT_ENGINE_PROVIDER to cpu");
  }
}

void appendCuda(const OrtApi& api, OrtSessionOptions* session, int device) {
  const auto made = create(api, api.ReleaseCUDAProviderOptions, api.CreateCUDAProviderOptions);
  configure(api, made.get(), {{"device_id", std::to_string(device)}},
            api.UpdateCUDAProviderOptions);
  check(api, api.SessionOptionsAppendExecutionProvider_CUDA_V2(session, made.get()));
}

}  // namespace graft::engine
