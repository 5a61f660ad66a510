#include "runtime/messages.h"

#include <algorithm>

#include "support/text.h"

namespace graft::runtime {
namespace {

constexpr const char* kAskDoctor = "`graft doctor` names the library and the way to get it";

std::vector<KnownMessage> loadingMessages() {
  return {
      {"no-shared-provider",
       {"providers_shared.so: cannot open", "error 126*providers_shared.dll"},
       "this is a CPU build of ONNX Runtime, or its main library was copied without its providers",
       "use a GPU build, and keep all its libraries in one folder"},
      {"missing-library",
       {"providers_*.so with error: *: cannot open"},
       "the provider is there, but the library named last is missing or of another major version",
       kAskDoctor},
      {"missing-dll",
       {"LoadLibrary failed with error 126", "which is missing. (Error 126"},
       "a DLL that the provider needs is not on PATH",
       kAskDoctor},
      {"cuda-at-import",
       {"ImportError: libcudart.so"},
       "the GPU wheel of 1.27.0 needs CUDA 13 even to run on the CPU",
       "install CUDA 13, or another release of onnxruntime-gpu"},
      {"old-cxx-runtime",
       {"CXXABI_*not found", "GLIBCXX_*not found"},
       "the libstdc++ that was loaded is older than the one that the library was built with",
       "put a newer libstdc++ first on LD_LIBRARY_PATH, or link yours with -static-libstdc++"},
      {"other-ort",
       {"VERS_1.*not found"},
       "a library is linked against another release of ONNX Runtime, which may even be older",
       "rebuild it; an op library should not link ONNX Runtime at all"},
      {"old-ort",
       {"requested API version [*] is not available", "given version [*] is not supported"},
       "the headers are newer than the ONNX Runtime that was loaded",
       "load a newer one, or ask GetApi for the oldest version that you need"},
      {"no-entry-point",
       {"Failed to get symbol RegisterCustomOps"},
       "this is not an op library, or its RegisterCustomOps is hidden or mangled",
       "declare it with GRAFT_OP_EXPORT, or as extern \"C\" with default visibility"},
      {"provider-not-built",
       {"execution provider is not enabled in this build", "is not in available provider names"},
       "this package of ONNX Runtime lacks the provider",
       "use onnxruntime-gpu for CUDA and TensorRT; ROCm's provider ended with 1.22, and MIGraphX "
       "follows it"},
      {"nvidia-driver",
       {"driver version is insufficient", "CUDA initialization failure with error: 35",
        "cudaErrorInsufficientDriver"},
       "the NVIDIA driver is too old for this CUDA, or there is none",
       "update it; give a container the GPU with --gpus all"},
      {"no-amd-gpu",
       {"hipErrorNoDevice", "no ROCm-capable device"},
       "no AMD GPU is visible",
       "join the groups render and video; give a container --device /dev/kfd --device /dev/dri"},
      {"other-architecture",
       {"no kernel image is available", "hipErrorNoBinaryForGpu", "invalid device function"},
       "a library has no code for this GPU",
       "build it with this GPU in CMAKE_CUDA_ARCHITECTURES or CMAKE_HIP_ARCHITECTURES"}};
}

std::vector<KnownMessage> modelMessages() {
  return {
      {"plugin-in-default-domain",
       {"No Op registered for *_TRT"},
       "the model has a TensorRT plugin, which ONNX Runtime does not know",
       "register libgraft_ops, or replace the plugin with `graft convert --lower`"},
      {"unregistered-op",
       {"is not a registered function/op"},
       "the op's library is not registered, or the domain is wrong; trt.plugins needs the TensorRT "
       "provider",
       "`graft inspect MODEL` lists the custom ops; register their library"},
      {"no-kernel",
       {"Could not find an implementation for"},
       "the op is known, but no provider in use has a kernel for it and its types",
       "choose the provider that the model was made for"},
      {"new-model",
       {"Unsupported model IR version", "Opset * is under development"},
       "the model is newer than this ONNX Runtime",
       "use a newer ONNX Runtime, or export the model with an older opset"},
      {"no-plugin",
       {"Plugin not found"},
       "TensorRT does not support the op, its plugin is not loaded, or TensorRT 11 has removed it",
       "`graft compile MODEL --target tensorrt-10 --dry-run` lists such nodes"},
      {"other-gpu",
       {"generated on an incompatible device"},
       "the TensorRT engine was built for another compute capability",
       "delete the cached engine, and build it on this GPU"}};
}

// These say nothing of the cause.
std::vector<KnownMessage> vagueMessages() {
  return {{"provider-not-loaded",
           {"Failed to load shared library"},
           "a provider, or a library that it needs, does not load; only ORT's log says which",
           kAskDoctor},
          {"fell-back",
           {"Failed to create *ExecutionProvider", "Falling back to *CPUExecutionProvider"},
           "the provider is listed because it was compiled in, but it does not load, so the work "
           "runs on the CPU",
           kAskDoctor}};
}

bool occursIn(std::string_view line, std::string_view pattern) {
  while (true) {
    const std::string_view part = pattern.substr(0, pattern.find('*'));
    const size_t at = line.find(part);
    if (at == std::string_view::npos) return false;
    if (part.size() == pattern.size()) return true;
    line.remove_prefix(at + part.size());
    pattern.remove_prefix(part.size() + 1);
  }
}

}  // namespace

std::span<const KnownMessage> knownMessages() {
  static const std::vector<KnownMessage> kAll = [] {
    std::vector<KnownMessage> all;
    for (const auto& part : {loadingMessages(), modelMessages(), vagueMessages()}) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }();
  return kAll;
}

std::vector<const KnownMessage*> messagesIn(std::string_view text) {
  const std::vector<std::string_view> lines = splitAt(text, '\n');
  const auto occurs = [&](const char* pattern) {
    return std::ranges::any_of(lines,
                               [&](std::string_view line) { return occursIn(line, pattern); });
  };
  std::vector<const KnownMessage*> found;
  for (const KnownMessage& message : knownMessages()) {
    if (std::ranges::any_of(message.patterns, occurs)) found.push_back(&message);
  }
  return found;
}

}  // namespace graft::runtime
