// Runs each GPU kernel on a GPU and on the CPU, compares the results, and times it. The reference
// is the emulator, which `make test` holds against torchvision, mmcv and ORT.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <optional>
#include <span>

#include "trial.h"

namespace graft::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUsage =
    "usage: graft_gpu_test [--small] [--large] [--require-gpu] [--only NAME] [--dump DIR]\n"
    "  --small        only the small sizes, untimed: for compute-sanitizer, and without a GPU\n"
    "  --large        the large sizes too, even without a GPU\n"
    "  --require-gpu  fail if there is none\n"
    "  --only NAME    the cases whose names hold this\n"
    "  --dump DIR     write tensors and times for benchmarks/gpu_peers.py\n";

struct Options {
  std::optional<bool> large;
  bool requireGpu = false;
  std::string only;
  fs::path dump;
};

Options parse(std::span<char*> words) {
  Options options;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string word = words[i];
    if (word == "--small" || word == "--large") {
      options.large = word == "--large";
    } else if (word == "--require-gpu") {
      options.requireGpu = true;
    } else if (word == "--only" && i + 1 < words.size()) {
      options.only = words[++i];
    } else if (word == "--dump" && i + 1 < words.size()) {
      options.dump = words[++i];
    } else {
      throw std::invalid_argument("'" + word + "' is not understood\n" + kUsage);
    }
  }
  return options;
}

Machine openGpu() {
  if constexpr (op::kWithCuda) return openMachine<Device::kCuda>();
  if constexpr (op::kWithHip) return openMachine<Device::kHip>();
  throw std::runtime_error("this build has only the emulator");
}

// The largest difference in an output, relative to its range. It is infinite if an integer or a
// shape differs, or for an output that is empty or has a NaN, as an unwritten one has.
double differenceOf(const Trial& found, const Trial& expected) {
  double largest = 0;
  for (size_t i = 0; i < expected.tensors().size(); ++i) {
    const Trial::Tensor& tensor = expected.tensors()[i];
    if (!tensor.output) continue;
    const std::vector<double> wanted = expected.valuesOf(tensor);
    const std::vector<double> values = found.valuesOf(found.tensors().at(i));
    if (wanted.empty() || values.size() != wanted.size()) return INFINITY;
    if (tensor.array.isWhole() && values != wanted) return INFINITY;
    double range = 1e-30;
    for (const double value : wanted) range = std::max(range, std::abs(value));
    for (size_t k = 0; k < wanted.size(); ++k) {
      if (std::isnan(values[k] - wanted[k])) return INFINITY;
      largest = std::max(largest, std::abs(values[k] - wanted[k]) / range);
    }
  }
  return largest;
}

// A folder with a raw file for each tensor, whose name has its type and shape.
void dump(const Trial& trial, const fs::path& folder) {
  fs::remove_all(folder);
  fs::create_directories(folder);
  for (const Trial::Tensor& tensor : trial.tensors()) {
    std::string name = tensor.name + "." + tensor.type;
    for (const int64_t size : tensor.shape) name += "." + std::to_string(size);
    const std::vector<char> bytes = trial.bytesOf(tensor);
    std::ofstream(folder / name, std::ios::binary).write(bytes.data(), std::ssize(bytes));
  }
  std::ofstream(folder / "milliseconds") << trial.milliseconds();
}

bool passes(const Case& one, Variant variant, const Machine& machine, const fs::path& dumpInto) {
  const Machine emulator = openMachine<Device::kCpu>();
  Trial expected(emulator, variant, false);
  Trial found(machine, variant, variant.large && machine.device != Device::kCpu);
  const char* type = variant.half ? "float16" : "float32";
  std::printf("%-28s %s %s ", one.name.c_str(), type, variant.large ? "large" : "small");
  std::fflush(stdout);
  one.run(expected);
  one.run(found);
  const double difference = differenceOf(found, expected);
  const bool good = difference <= (variant.half ? 1e-3 : 1e-4);
  std::printf("%-6s difference %-8.1e", good ? "ok" : "FAILED", difference);
  if (found.milliseconds() > 0) std::printf(" %9.4f ms", found.milliseconds());
  std::printf("\n");
  if (!dumpInto.empty()) {
    dump(found, dumpInto / (one.name + "." + type));  // a large one replaces it
  }
  return good;
}

int run(const Options& options) {
  Machine machine = openMachine<Device::kCpu>();
  try {
    machine = openGpu();
  } catch (const std::runtime_error& error) {
    std::printf("There is no GPU: %s.\n", error.what());
    if (options.requireGpu) return 1;
  }
  const bool onGpu = machine.device != Device::kCpu;
  std::vector<Case> cases;
  addSamplingCases(cases);
  addNmsCases(cases);
  std::erase_if(cases,
                [&](const Case& c) { return c.name.find(options.only) == std::string::npos; });
  if (cases.empty()) throw std::invalid_argument("no case has '" + options.only + "' in its name");
  int failures = 0;
  for (const bool large : {false, true}) {
    if (large && !options.large.value_or(onGpu)) break;
    for (const Case& one : cases) {
      for (const bool half : {false, true}) {
        failures += passes(one, {half, large}, machine, options.dump) ? 0 : 1;
      }
    }
  }
  std::printf(
      "%d failed on %s.%s\n", failures, machine.name.c_str(),
      onGpu
          ? ""
          : " It was compared with itself, in other orders of the threads. Nothing ran on a GPU.");
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace graft::test

int main(int argc, char** argv) {
  try {
    return graft::test::run(graft::test::parse({argv, static_cast<size_t>(argc)}));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "\nerror: %s\n", error.what());
    return 2;
  }
}
