#include "doctor/examination.h"

#include <onnx/defs/parser.h>

#include <algorithm>

#include "doctor/drivers.h"
#include "doctor/remedies.h"
#include "doctor/versions.h"
#include "runtime/installation.h"
#include "runtime/library.h"
#include "runtime/providers.h"
#include "runtime/sdk.h"
#include "runtime/session.h"
#include "support/error.h"
#include "support/files.h"
#include "support/paths.h"

namespace graft::doctor {
namespace {

using enum Finding::Severity;
using std::filesystem::path;

std::string versionOf(const path& file, const Binary& binary) {
  for (const std::string& version : binary.versions) {
    if (version.starts_with("VERS_1.")) return version.substr(5);
  }
  if (!binary.release.empty()) return binary.release;
  const std::string name = realPath(file).filename().string();
  const size_t at = name.find(".so.1.");
  return at == std::string::npos ? "" : name.substr(at + 4);
}

// A convolution, so that cuDNN or MIOpen must work too.
void runSomething(const path& ort, Provider provider) {
  constexpr const char* kModel =
      "<ir_version: 8, opset_import: [\"\" : 17]> g (float[1,1,2,2] x) => (float[1,1,2,2] y) "
      "<float[1,1,1,1] w = {2}> { y = Conv(x, w) }";
  onnx::ModelProto model;
  onnx::OnnxParser::Parse(model, kModel);
  const Tensor x(ElementType::kFloat, {1, 1, 2, 2});
  std::ranges::fill(x.values<float>(), 3);
  const auto session = runtime::Session::fromBytes(
      model.SerializeAsString(), {.ort = ort, .threads = 1, .provider = provider});
  if (session.run({{"x", x}}, {"y"}).at("y").values<float>()[3] != 6) {
    throw badInput("it computes a wrong result");
  }
}

std::string absenceOf(const path& file) {
  return file.string() + " is missing; ONNX Runtime loads providers only from its own folder";
}

// Those of ONNX Runtime itself, which all install the same files.
int64_t packagesBeside(const path& ort) {
  if (ort.parent_path().filename() != "capi") return 0;
  const auto isOwn = [](const path& package) {
    const std::string name = package.filename().string();
    return !name.starts_with("onnxruntime_extensions") && !name.starts_with("onnxruntime_genai") &&
           !name.starts_with("onnxruntime_tools") && !name.starts_with("onnxruntime_ep_");
  };
  return std::ranges::count_if(glob(ort.parent_path(), "../../onnxruntime*.dist-info"), isOwn);
}

class Examination {
 public:
  explicit Examination(const DoctorOptions& options)
      : options_(options),
        ort_(runtime::findOrt(options.ort)),
        main_(readBinary(ort_, true)),
        search_(ort_, main_, options.search) {
    if (std::ranges::count(main_.exports, "OrtGetApiBase") == 0) {
      throw badInput("{} is not ONNX Runtime: it lacks OrtGetApiBase", ort_.string());
    }
    report_ = {.ort = ort_, .version = versionOf(ort_, main_), .platform = main_.platform()};
    release_ = releaseOf(report_.version);
  }

  DoctorReport run() {
    checkMain();
    for (const runtime::ProviderKind& kind : std::span(runtime::kProviders).subspan(1)) {
      checkProvider(kind);
    }
    for (const path& file : options_.opLibraries) checkOpLibrary(absolutePath(file));
    if (search_.native()) checkMachine();
    if (!search_.native()) {
      add("other-system", kNote,
          fmt::format("this is a build for {}, so only its files were read; name the folders that "
                      "are on that machine's search path with --search",
                      report_.platform));
    }
    return report_;
  }

 private:
  void add(std::string id, Finding::Severity severity, std::string message,
           std::string command = {}) {
    failed_ = failed_ || severity == kError;
    if (std::ranges::count(report_.findings, message, &Finding::message) > 0) return;
    report_.findings.push_back({std::move(id), severity, std::move(message), std::move(command)});
  }

  Needs follow(const std::string& title, const path& file,
               const std::vector<std::string>& optional = {}) {
    Needs needs = needsOf(file, ort_, search_, optional);
    for (const Finding& one : remediesFor(title, needs, main_.windows)) {
      add(one.id, one.severity, one.message, one.command);
    }
    return needs;
  }

  // Ends the checks of one component, and runs a model if they have found nothing.
  Component conclude(std::string name, const path& file, const Needs& needs,
                     std::optional<Provider> provider) {
    Component component{std::move(name), file, needs.libraries};
    // This process does not have the folders of --search on its path.
    if (provider && !failed_ && search_.native() && options_.search.empty()) {
      try {
        runSomething(ort_, provider.value());
        component.ran = true;
      } catch (const Error& error) {
        add("does-not-run", kError,
            fmt::format("the {} provider does not run: {}{}{}", component.name, error.message(),
                        error.hint().empty() ? "" : "; ", error.hint()));
      }
    }
    component.loads = !std::exchange(failed_, false);
    return component;
  }

  void checkMain() {
    if (release_ > 0 && release_ < 17) {
      add("old-ort", kError,
          fmt::format("Graft needs ONNX Runtime 1.17 or later, and this is {}", report_.version));
    }
    if (packagesBeside(ort_) > 1) {
      add("two-packages", kWarning,
          "several packages of ONNX Runtime are installed in one folder, and have overwritten each "
          "other's files; uninstall them all, and install one");
    }
    report_.providers.push_back(
        conclude("cpu", ort_, follow("ONNX Runtime", ort_), Provider::kCpu));
  }

  path providerFile(const std::string& name) const {
    return ort_.parent_path() / libraryFileName("onnxruntime_providers_" + name, main_.windows);
  }

  void checkProvider(const runtime::ProviderKind& kind) {
    const path file = providerFile(kind.name);
    const std::string title = fmt::format("the {} provider", kind.name);
    const bool built =
        std::ranges::count(main_.exports, std::string(runtime::kAppendFunction) + kind.ortName) > 0;
    if (!std::filesystem::exists(file)) {
      if (built) add("provider-absent", kWarning, absenceOf(file));
      return;
    }
    if (!built) {
      add("provider-not-built", kError,
          fmt::format("{} lies beside a main library that was built without it; install the GPU "
                      "build again",
                      file.filename().string()));
    }
    const path shared = providerFile("shared");
    if (!std::filesystem::exists(shared)) add("no-shared-provider", kError, absenceOf(shared));
    std::vector<std::string> later;
    if (kind.provider == Provider::kCuda && release_ >= 28) {  // it loads cuDNN when an op needs it
      later.emplace_back(main_.windows ? "cudnn64_9.dll" : "libcudnn.so.9");
    }
    const Needs needs = follow(title, file, later);
    const bool nvidia = kind.provider == Provider::kCuda || kind.provider == Provider::kTensorRt;
    if (nvidia) compareWithOfficial(title, needs);
    if (search_.native()) nvidia ? checkNvidia(cudaOf(needs)) : checkAmd(needs);
    failed_ = failed_ || !report_.providers[0].loads;
    report_.providers.push_back(conclude(kind.name, file, needs, kind.provider));
  }

  void compareWithOfficial(const std::string& title, const Needs& needs) {
    const auto build = officialBuild(release_);
    if (!build) return;
    report_.official = build->text();
    const auto differs = [](int major, const std::vector<int>& known) {
      return major >= 0 && std::ranges::count(known, major) == 0;
    };
    if (differs(cudaOf(needs), build->cuda) || differs(needs.majorOf({"cudnn"}), build->cudnn) ||
        differs(needs.majorOf({"nvinfer"}), {build->tensorRtMajor})) {
      add("unofficial-build", kNote,
          fmt::format(
              "{} needs other versions than official builds of {} do ({}); its own list counts",
              title, report_.version, build->text()));
    }
    const NeededLibrary* tensorRt = needs.find("nvinfer");
    if (tensorRt == nullptr || tensorRt->state != NeededLibrary::State::kFound) return;
    const std::string real = realPath(tensorRt->file).filename().string();
    const std::string start = fmt::format("libnvinfer.so.{}.", build->tensorRtMajor);
    if (real.starts_with(start) &&
        releaseOf("1." + real.substr(start.size())) < build->tensorRtMinor) {
      add("old-tensorrt", kWarning,
          fmt::format("official builds of {} are made for TensorRT {}.{}, and {} is older",
                      report_.version, build->tensorRtMajor, build->tensorRtMinor, real));
    }
  }

  const Driver& nvidia() {
    if (nvidia_) return nvidia_.value();
    const path file = search_.onPath(kCudaDriver, {}, {});
    return nvidia_.emplace(nvidiaDriver(file.empty() ? search_.offPath(kCudaDriver) : file));
  }

  void checkNvidia(int cuda) {
    needsNvidia_ = true;
    if (const auto fault = nvidiaFault(nvidia(), cuda)) {
      add(fault->id, kError, fault->message, fault->command);
    }
  }

  void checkAmd(const Needs& needs) {
    const NeededLibrary* hip = needs.find("amdhip64");
    if (hip == nullptr) hip = needs.find("galaxyhip");
    const bool usable = hip != nullptr && (hip->state == NeededLibrary::State::kFound ||
                                           hip->state == NeededLibrary::State::kOffPath);
    if (!amd_) amd_ = amdDriver(usable ? hip->file : path());
    if (const std::string& problem = amd_.value().report.problem; usable && !problem.empty()) {
      add("no-amd-gpu", kError, problem);
    }
  }

  void checkOpLibrary(const path& file) {
    const std::string name = file.filename().string();
    const Binary binary = readBinary(file, true);
    if (binary.platform() != report_.platform) {
      add("other-platform", kError,
          fmt::format("{} is for {}, and ONNX Runtime for {}", name, binary.platform(),
                      report_.platform));
    }
    if (std::ranges::count(binary.exports, "RegisterCustomOps") == 0) {
      add("no-entry-point", kError,
          fmt::format("{} does not export RegisterCustomOps; it is no op library, or the function "
                      "is hidden or lacks extern \"C\"",
                      name));
    }
    const Needs needs = failed_ ? Needs() : follow(name, file);
    report_.opLibraries.push_back(conclude(name, file, needs, std::nullopt));
  }

  void checkMachine() {
    if (needsNvidia_ || !nvidia().report.supports.empty()) {
      report_.drivers.push_back(nvidia().report);
    }
    if (amd_) report_.drivers.push_back(amd_.value().report);
    if (!needsNvidia_ && !nvidia().report.devices.empty()) {
      const std::string package =
          packageFor(std::min(nvidia().major, nvidia().capability < 75 ? 12 : 13));
      add("cpu-build", kNote,
          "there is an NVIDIA GPU, but this ONNX Runtime has no provider for it",
          fmt::format("pip install \"{}\"", package.empty() ? "onnxruntime-gpu" : package));
    }
    if (report_.providers.size() == 1) return;
    const std::vector<std::string> sections = readBinary(runtime::opsLibrary()).sections;
    const auto has = [&](std::string_view start) {
      return std::ranges::any_of(sections,
                                 [&](const std::string& name) { return name.starts_with(start); });
    };
    if (release_ == 17) {
      add("ops-on-cpu", kNote,
          "Graft's ops run on the CPU here; their GPU kernels need ONNX Runtime 1.18");
    } else if (!has(needsNvidia_ ? ".nv_fatb" : ".hip_fat")) {
      add("ops-on-cpu", kNote,
          "this libgraft_ops has no kernels for the GPU, so Graft's ops run on the CPU, between "
          "copies",
          fmt::format("make DEVICES=\"cpu;{}\"", needsNvidia_ ? "cuda" : "hip"));
    }
  }

  const DoctorOptions& options_;
  path ort_;
  Binary main_;
  Search search_;
  DoctorReport report_;
  int release_ = 0;
  bool failed_ = false;  // the component at hand
  bool needsNvidia_ = false;
  std::optional<Driver> nvidia_;
  std::optional<Driver> amd_;
};

}  // namespace

DoctorReport examine(const DoctorOptions& options) {
  for (const path& folder : options.search) {
    if (!std::filesystem::is_directory(folder)) {
      throw badInput("--search names {}, which is not a folder", folder.string());
    }
  }
  return Examination(options).run();
}

}  // namespace graft::doctor
