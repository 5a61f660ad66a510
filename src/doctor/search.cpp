#include "doctor/search.h"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "doctor/versions.h"
#include "support/error.h"
#include "support/files.h"
#include "support/shared_library.h"
#include "support/text.h"

namespace graft::doctor {
namespace fs = std::filesystem;
namespace {

void addAll(Folders& to, const Folders& more) { to.insert(to.end(), more.begin(), more.end()); }

// A header of 48 bytes, then records of 24, whose third number is where the file's path stands.
std::vector<fs::path> loaderCache() {
  constexpr const char* kFile = "/etc/ld.so.cache";
  if (std::error_code code; !fs::is_regular_file(kFile, code)) return {};
  std::string cache = readFile(kFile, 1 << 26);
  cache.erase(0, cache.find("glibc-ld.so.cache1.1"));
  const auto numberAt = [&](size_t at) {
    uint32_t value = 0;
    if (at + 4 <= cache.size()) std::memcpy(&value, &cache[at], 4);
    return size_t{value};
  };
  std::vector<fs::path> files;
  for (size_t i = 0; i < std::min(numberAt(20), cache.size() / 24); ++i) {
    files.emplace_back(cache.c_str() + std::min(numberAt(48 + 24 * i + 8), cache.size()));
  }
  return files;
}

// The one that holds ORT comes first, then those of the Pythons in use.
Folders sitePackages(const fs::path& ort, bool native) {
  Folders sites;
  if (ort.parent_path().filename() == "capi") {
    sites.push_back(ort.parent_path().parent_path().parent_path());
  }
  if (!native) return sites;
  Folders prefixes = foldersOfVariable("VIRTUAL_ENV");
  addAll(prefixes, foldersOfVariable("CONDA_PREFIX"));
  for (const fs::path& folder : foldersOfVariable("PATH")) {
    prefixes.push_back(kOnWindows ? folder : folder.parent_path());
  }
  for (const fs::path& home : foldersOfVariable("HOME")) prefixes.push_back(home / ".local");
  for (const fs::path& roaming : foldersOfVariable("APPDATA")) {
    addAll(sites, glob(roaming, "Python/Python3*/site-packages"));
  }
  for (const fs::path& prefix : prefixes) {
    for (const char* below :
         {"lib/python3*/site-packages", "lib/python3*/dist-packages", "Lib/site-packages"}) {
      addAll(sites, glob(prefix, below));
    }
  }
  return sites;
}

Folders likelyPlaces(const fs::path& ort, bool native) {
  Folders places;
  for (const fs::path& context : sitePackages(ort, native)) {
    for (const char* below : {"nvidia/*/lib", "nvidia/*/bin", "nvidia/*/bin/x86_64",
                              "tensorrt_libs", "torch/lib", "_rocm_sdk*/lib"}) {
      addAll(places, glob(context, below));
    }
  }
  places.push_back(ort.parent_path());
  if (!native) return places;
  Folders roots;
  for (const char* name :
       {"CUDA_HOME", "CUDA_PATH", "CUDNN_PATH", "TENSORRT_ROOT", "ROCM_PATH", "CONDA_PREFIX"}) {
    addAll(roots, foldersOfVariable(name));
  }
  for (const char* usual :
       {"usr/local/cuda*", "usr/local/TensorRT*", "usr/local/nvidia", "opt/cuda*", "opt/TensorRT*",
        "opt/rocm*", "opt/dtk*", "opt/hyhal", "usr/lib/wsl"}) {
    if (!kOnWindows) addAll(roots, glob("/", usual));
  }
  for (const fs::path& programs : foldersOfVariable("ProgramFiles")) {
    addAll(roots, glob(programs, "NVIDIA GPU Computing Toolkit/CUDA/v*"));
    for (const char* cudnn : {"NVIDIA/CUDNN/v*/bin/*", "NVIDIA/CUDNN/v*/bin/*/x64"}) {
      addAll(places, glob(programs, cudnn));
    }
  }
  for (const fs::path& root : roots) {
    for (const char* below :
         {"lib64", "lib", "bin", "bin/x64", "Library/bin", "lib/migraphx/lib"}) {
      addAll(places, glob(root, below));
    }
  }
  return places;
}

bool equalButForCase(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

}  // namespace

Folders foldersIn(std::string_view list, const fs::path& file) {
  Folders folders;
  for (const std::string_view part : splitAt(list, ':')) {
    std::string folder(part);
    for (const std::string_view origin : {"${ORIGIN}", "$ORIGIN"}) {
      if (folder.starts_with(origin)) folder.replace(0, origin.size(), file.parent_path().string());
    }
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

Search::Search(const fs::path& ort, const Binary& main, Folders given)
    : platform_(main.platform()),
      windows_(main.windows),
      native_(platform_ == readBinary(thisBinary()).platform()),
      path_(std::move(given)),
      elsewhere_(likelyPlaces(ort, native_)) {
  if (windows_) path_.insert(path_.begin(), ort.parent_path());
  if (!native_) return;
  if (windows_) {
    for (const fs::path& root : foldersOfVariable("SystemRoot")) {
      system_.push_back(root / "System32");
    }
    addAll(path_, system_);
    addAll(path_, foldersOfVariable("PATH"));
    return;
  }
  addAll(path_, foldersOfVariable("LD_LIBRARY_PATH"));
  cached_ = loaderCache();
  system_ = {"/lib64", "/usr/lib64", "/lib", "/usr/lib"};
  for (const char* usual : {"lib/*-linux-gnu", "usr/lib/*-linux-gnu"}) {
    addAll(system_, glob("/", usual));
  }
}

// The loader passes over a library for another processor, but stops at a damaged one.
bool Search::fits(const fs::path& file) const {
  if (std::error_code code; !fs::is_regular_file(file, code)) return false;
  try {
    return readBinary(file).platform() == platform_;
  } catch (const Error&) {
    return true;
  }
}

fs::path Search::firstIn(const std::string& name, const Folders& folders) const {
  const bool anyCase = windows_ && !kOnWindows;
  for (const fs::path& folder : folders) {
    for (const fs::path& file : anyCase ? glob(folder, "*") : std::vector{folder / name}) {
      if ((!anyCase || equalButForCase(file.filename().string(), name)) && fits(file)) return file;
    }
  }
  return {};
}

fs::path Search::onPath(const std::string& name, const Folders& before,
                        const Folders& after) const {
  for (const Folders* folders : {&before, &path_, &after}) {
    if (fs::path file = firstIn(name, *folders); !file.empty()) return file;
  }
  for (const fs::path& file : cached_) {
    if (file.filename() == name && fits(file)) return file;
  }
  return firstIn(name, system_);
}

bool Search::isInWindows(const fs::path& file) const {
  return windows_ && std::ranges::count(system_, file.parent_path()) > 0;
}

fs::path Search::offPath(const std::string& name) const { return firstIn(name, elsewhere_); }

fs::path Search::otherVersion(const std::string& name) const {
  const LibraryName wanted(name);
  std::vector<fs::path> files;
  for (const fs::path& folder : path_) addAll(files, glob(folder, "*"));
  addAll(files, cached_);
  for (const fs::path& folder : elsewhere_) addAll(files, glob(folder, "*"));
  for (const fs::path& file : files) {
    const LibraryName found(file.filename().string());
    if (found.family == wanted.family && found.major >= 0 && found.major != wanted.major &&
        fits(file)) {
      return file;
    }
  }
  return {};
}

}  // namespace graft::doctor
