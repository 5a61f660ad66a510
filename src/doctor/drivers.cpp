#include "doctor/drivers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "doctor/versions.h"
#include "support/shared_library.h"

namespace graft::doctor {
namespace {

// CUDA's driver and HIP's runtime have the same functions, after their prefixes. They also share
// the numbers of errors.
class DriverApi {
 public:
  DriverApi(const std::filesystem::path& file, const char* prefix)
      : library_(file), prefix_(prefix) {}

  const SharedLibrary& library() const { return library_; }

  template <class... Arguments>
  int call(const char* name, Arguments... arguments) const {
    auto* function = library_.find<int(Arguments...)>(prefix_ + name);
    return function == nullptr ? -1 : function(arguments...);
  }

  // Returns the status with which it starts.
  int listDevices(Driver& driver) const {
    int count = 0;
    if (const int status = call("Init", 0U); status != 0) return status;
    if (const int status = call("DeviceGetCount", &count) == 0 ? 0 : call("GetDeviceCount", &count);
        status != 0) {
      return status;
    }
    for (int i = 0; i < count; ++i) {
      int device = 0;
      int major = 0;
      int minor = 0;
      std::array<char, 256> name{};
      call("DeviceGet", &device, i);
      call("DeviceGetName", name.data(), 255, device);
      call("DeviceComputeCapability", &major, &minor, device);
      driver.report.devices.push_back(
          fmt::format("{} (compute capability {}.{})", name.data(), major, minor));
      driver.capability = std::max(driver.capability, 10 * major + minor);
    }
    return count > 0 ? 0 : kNoDevice;
  }

  static constexpr int kNoDevice = 100;

 private:
  SharedLibrary library_;
  std::string prefix_;
};

std::string nvidiaProblem(int status, const std::filesystem::path& file) {
  switch (status) {
    case 0:
      return "";
    case 34:
      return fmt::format(
          "{} is the toolkit's stub, not a driver; take its folder off the search path",
          file.string());
    case DriverApi::kNoDevice:
      return "the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES, and give a container the "
             "GPU with --gpus all";
    case 803:
    case 804:
      return "the NVIDIA driver's library does not match its kernel module; restart, or remove "
             "cuda-compat";
    default:
      return fmt::format(
          "the NVIDIA driver does not start, with CUDA error {}; see what nvidia-smi says", status);
  }
}

const char* amdAdvice() {
  if (kOnWindows) return "check HIP_VISIBLE_DEVICES, and install AMD's driver";
  std::error_code code;
  return std::filesystem::exists("/dev/kfd", code)
             ? "check HIP_VISIBLE_DEVICES, and join the groups render and video"
             : "/dev/kfd is missing: install the driver, or give a container --device /dev/kfd "
               "--device /dev/dri";
}

}  // namespace

Driver nvidiaDriver(const std::filesystem::path& file) {
  Driver driver{{.vendor = "nvidia"}};
  if (file.empty()) {
    driver.report.problem =
        "there is no NVIDIA driver; install one, or give a container the GPU with --gpus all";
    return driver;
  }
  const DriverApi api(file, "cu");
  if (int version = 0; api.call("DriverGetVersion", &version) == 0) {
    driver.major = version / 1000;
    driver.report.supports = fmt::format("{}.{}", driver.major, version % 1000 / 10);
  }
  driver.report.problem =
      api.library() ? nvidiaProblem(api.listDevices(driver), file) : api.library().error();
  return driver;
}

std::optional<Finding> nvidiaFault(const Driver& driver, int cuda) {
  constexpr auto kFault = Finding::Severity::kError;
  if (!driver.report.problem.empty()) {
    return Finding{"nvidia-driver", kFault, driver.report.problem};
  }
  const std::string older = packageFor(std::min(driver.major, cuda - 1));
  const std::string command = older.empty() ? "" : fmt::format("pip install \"{}\"", older);
  if (driver.major < cuda) {
    return Finding{
        "nvidia-driver", kFault,
        fmt::format(
            "the NVIDIA driver runs CUDA up to {}, and this ONNX Runtime needs CUDA {}; update "
            "the driver to {} or later, or use an older build",
            driver.report.supports, cuda, minDriver(cuda)),
        command};
  }
  if (cuda < 13 || driver.capability >= 75) return std::nullopt;
  return Finding{"old-gpu", kFault,
                 "CUDA 13 needs a GPU of compute capability 7.5 or more; use a build for CUDA 12",
                 command};
}

Driver amdDriver(const std::filesystem::path& file) {
  Driver driver{{.vendor = "amd"}};
  if (file.empty()) {
    driver.report.problem = "without HIP's runtime, no AMD GPU can be looked for";
    return driver;
  }
  const DriverApi api(file, "hip");
  if (!api.library()) {
    driver.report.problem = api.library().error();
  } else if (api.listDevices(driver) != 0) {
    driver.report.problem = std::string("no AMD GPU is visible; ") + amdAdvice();
  } else if (int version = 0; api.call("DriverGetVersion", &version) == 0) {
    driver.major = version / 10000000;
    driver.report.supports = fmt::format("{}.{}", driver.major, version / 100000 % 100);
  }
  return driver;
}

}  // namespace graft::doctor
