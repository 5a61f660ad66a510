// Loading shared libraries. It is a header alone, so that our libraries for ORT can use it too.
#pragma once

#include <filesystem>
#include <string>
#include <system_error>

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#include <link.h>
#endif

namespace graft {

#ifdef _WIN32
inline constexpr bool kOnWindows = true;
#else
inline constexpr bool kOnWindows = false;
#endif

/// "libNAME.so" or "NAME.dll".
inline std::string libraryFileName(const std::string& name, bool windows = kOnWindows) {
  return windows ? name + ".dll" : "lib" + name + ".so";
}

inline constexpr const char* kCudaDriver = kOnWindows ? "nvcuda.dll" : "libcuda.so.1";

/// It stays loaded until the process ends.
class SharedLibrary {
 public:
  /// A name without a folder is looked for where the system looks.
  explicit SharedLibrary(const std::filesystem::path& file) {
#ifdef _WIN32
    handle_ = LoadLibraryExW(std::filesystem::path(file).make_preferred().c_str(), nullptr,
                             file.has_root_directory() ? LOAD_WITH_ALTERED_SEARCH_PATH : 0);
    const auto code = static_cast<int>(GetLastError());
    if (handle_ == nullptr) error_ = file.string() + ": " + std::system_category().message(code);
#else
    handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (handle_ == nullptr) error_ = dlerror();
#endif
  }

  explicit operator bool() const { return handle_ != nullptr; }
  /// Why it did not load.
  const std::string& error() const { return error_; }

  /// Null if it is not there.
  template <class Function>
  Function* find(const std::string& name) const {
    if (handle_ == nullptr) return nullptr;
#ifdef _WIN32
    const FARPROC found = GetProcAddress(static_cast<HMODULE>(handle_), name.c_str());
    return reinterpret_cast<Function*>(reinterpret_cast<void*>(found));
#else
    return reinterpret_cast<Function*>(dlsym(handle_, name.c_str()));
#endif
  }

 private:
  void* handle_ = nullptr;
  std::string error_;
};

/// The program or library that this code is part of.
inline std::filesystem::path thisBinary() {
  static const char kAnchor = 0;
#ifdef _WIN32
  HMODULE module = nullptr;
  GetModuleHandleExW(
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
      reinterpret_cast<LPCWSTR>(&kAnchor), &module);
  std::wstring name(32768, L'\0');
  name.resize(GetModuleFileNameW(module, name.data(), static_cast<DWORD>(name.size())));
  return name;
#else
  Dl_info info{};
  link_map* map = nullptr;
  dladdr1(&kAnchor, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  if (map != nullptr && *map->l_name != '\0') return map->l_name;
  return std::filesystem::read_symlink("/proc/self/exe");  // a program has no name there
#endif
}

}  // namespace graft
