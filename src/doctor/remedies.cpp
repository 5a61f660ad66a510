#include "doctor/remedies.h"

#include <algorithm>

#include "doctor/versions.h"
#include "support/error.h"

namespace graft::doctor {
namespace {

enum class Product : uint8_t { kCuda, kCudnn, kTensorRt, kDriver, kRocm, kVisualCpp, kOrt, kOther };

// The name in NVIDIA's packages for pip; empty if it is no part of CUDA's toolkit.
std::string toolkitPart(const std::string& family) {
  static const std::map<std::string, std::string> kParts = {
      {"cudart", "cuda-runtime"}, {"cublas", "cublas"},     {"cublaslt", "cublas"},
      {"cufft", "cufft"},         {"curand", "curand"},     {"nvrtc", "cuda-nvrtc"},
      {"cusparse", "cusparse"},   {"cusolver", "cusolver"}, {"nvjitlink", "nvjitlink"}};
  const auto found = kParts.find(family);
  return found == kParts.end() ? "" : found->second;
}

Product productOf(const std::string& family) {
  const auto begins = [&](std::initializer_list<const char*> starts) {
    return std::ranges::any_of(starts,
                               [&](const char* start) { return family.starts_with(start); });
  };
  if (!toolkitPart(family).empty()) return Product::kCuda;
  if (family == "cuda" || family == "nvcuda") return Product::kDriver;
  if (begins({"cudnn"})) return Product::kCudnn;
  if (begins({"nvinfer", "nvonnxparser"})) return Product::kTensorRt;
  if (begins({"amd", "galaxyhip", "hip", "hsa", "migraphx", "miopen", "rccl", "roc"})) {
    return Product::kRocm;
  }
  if (begins({"msvcp", "vcruntime"})) return Product::kVisualCpp;
  return begins({"onnxruntime"}) ? Product::kOrt : Product::kOther;
}

void addUnique(std::vector<std::string>& list, const std::string& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

using Group = std::vector<const NeededLibrary*>;

Finding::Severity severityOf(const Group& group) {
  const bool optional = std::ranges::all_of(group, &NeededLibrary::optional);
  return optional ? Finding::Severity::kWarning : Finding::Severity::kError;
}

std::string demandOf(const std::string& component, const Group& group) {
  std::vector<std::string> names(group.size());
  std::ranges::transform(group, names.begin(), &NeededLibrary::name);
  return fmt::format("{} needs {}{}", component, fmt::join(names, ", "),
                     severityOf(group) == Finding::Severity::kError ? "" : " for some ops");
}

Finding offPathFinding(const std::string& component, const Group& group, bool windows) {
  std::vector<std::string> folders;
  bool fromPip = false;
  for (const NeededLibrary* need : group) {
    addUnique(folders, need->file.parent_path().string());
    fromPip = fromPip || std::ranges::count(need->file, "nvidia") > 0;
  }
  return {"off-path", severityOf(group),
          fmt::format("{}, which {} installed but not on the search path{}",
                      demandOf(component, group), group.size() == 1 ? "is" : "are",
                      fromPip ? "; in Python, onnxruntime.preload_dlls() also loads CUDA and cuDNN "
                                "from pip's folders"
                              : ""),
          windows
              ? fmt::format("set \"PATH={};%PATH%\"", fmt::join(folders, ";"))
              : fmt::format("export LD_LIBRARY_PATH=\"{}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}\"",
                            fmt::join(folders, ":"))};
}

std::string installCommand(Product product, const Group& group, int cuda) {
  std::vector<std::string> packages;
  for (const NeededLibrary* need : group) {
    const LibraryName name(need->name);
    if (product == Product::kCuda) {
      // From CUDA 13 on the names lose their suffix, and a version is that of the library.
      const std::string part = "nvidia-" + toolkitPart(name.family);
      addUnique(packages, cuda < 13 ? fmt::format("{}-cu{}", part, cuda)
                                    : fmt::format("\"{}=={}.*\"", part, name.major));
    } else if (product == Product::kCudnn) {
      addUnique(packages, fmt::format("\"nvidia-cudnn-cu{}=={}.*\"", cuda, name.major));
    } else if (product == Product::kTensorRt && name.major >= 10) {
      addUnique(packages, fmt::format("\"tensorrt-cu{}-libs=={}.*\"", cuda, name.major));
    }
  }
  return packages.empty() || cuda < 11 ? ""
                                       : fmt::format("pip install {}", fmt::join(packages, " "));
}

std::string adviceFor(Product product, int major, const Needs& needs) {
  switch (product) {
    case Product::kCuda:
      return fmt::format("install CUDA {}", cudaOf(needs));
    case Product::kCudnn:
      return fmt::format("install cuDNN {}", major);
    case Product::kTensorRt:
      return fmt::format("install TensorRT {}", major);
    case Product::kDriver:
      return "it comes with the NVIDIA driver";
    case Product::kRocm:
      return fmt::format("install ROCm {}, or use a build for the ROCm that you have",
                         needs.majorOf({"amdhip64", "galaxyhip"}));
    case Product::kVisualCpp:
      return "install the Visual C++ redistributable";
    case Product::kOrt:
      return "it belongs to ONNX Runtime";
    case Product::kOther:
      break;
  }
  return "install it";
}

Finding absenceFinding(const std::string& component, Product product, const Group& group,
                       const Needs& needs) {
  const auto other =
      std::ranges::find(group, NeededLibrary::State::kOtherVersion, &NeededLibrary::state);
  std::string message = demandOf(component, group);
  message += other == group.end()
                 ? ", which cannot be found; "
                 : fmt::format(", but there is only {}; ", (*other)->file.string());
  message += adviceFor(product, LibraryName(group[0]->name).major, needs);
  for (const NeededLibrary* need : group) {
    const LibraryName found(need->file.filename().string());
    if ((found.family != "cudart" && found.family != "cublas") || packageFor(found.major).empty()) {
      continue;
    }
    message += fmt::format(", or use ONNX Runtime for CUDA {}: pip install \"{}\"", found.major,
                           packageFor(found.major));
    break;
  }
  return {other == group.end() ? "missing-library" : "other-version", severityOf(group), message,
          installCommand(product, group, cudaOf(needs))};
}

}  // namespace

int cudaOf(const Needs& needs) { return needs.majorOf({"cudart", "cublas", "cublaslt"}); }

std::vector<Finding> remediesFor(const std::string& component, const Needs& needs, bool windows) {
  using enum NeededLibrary::State;
  Group offPath;
  std::map<Product, Group> absent;
  for (const NeededLibrary& need : needs.libraries) {
    if (need.state == kOffPath) offPath.push_back(&need);
    if (need.state == kMissing || need.state == kOtherVersion) {
      absent[productOf(LibraryName(need.name).family)].push_back(&need);
    }
  }
  std::vector<Finding> findings = needs.faults;
  for (const auto& [product, group] : absent) {
    findings.push_back(absenceFinding(component, product, group, needs));
  }
  if (!offPath.empty()) findings.push_back(offPathFinding(component, offPath, windows));
  return findings;
}

}  // namespace graft::doctor
