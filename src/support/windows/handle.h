#pragma once

#include <windows.h>

#include <memory>
#include <system_error>

namespace graft::windows {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};

using Handle = std::unique_ptr<void, HandleCloser>;

/// Null for either of the values by which Windows says that a call has failed.
inline Handle own(HANDLE handle) {
  return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle);
}

inline constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

inline std::error_code lastError() {
  return {static_cast<int>(GetLastError()), std::system_category()};
}

}  // namespace graft::windows
