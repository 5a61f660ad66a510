// Starting a program on Windows.
#pragma once

#include <array>
#include <filesystem>
#include <string>

#include "support/windows/handle.h"

namespace graft::windows {

struct Pipe {
  Handle from, to;
};

/// Both functions throw std::system_error.
Pipe makePipe(DWORD bytes);

struct Launch {
  std::filesystem::path program;
  std::wstring commandLine;
  /// Input, output and error; null for none. It inherits no other handle.
  std::array<HANDLE, 3> streams{};
  /// Entries that each end with a zero. If empty, it gets ours.
  std::wstring environment;
  /// Its current folder. If empty, it is ours.
  std::filesystem::path folder;
  /// It joins this before it runs.
  HANDLE job = nullptr;
};

/// It has a hidden console of its own, which Ctrl-C does not reach.
Handle start(Launch launch);

}  // namespace graft::windows
