#pragma once

#include <cstdint>
#include <string>

namespace graft {

/// Something that is wrong with a model, or worth knowing about it.
struct Finding {
  enum class Severity : uint8_t {
    kError,    ///< it does not run, or gives wrong results
    kWarning,  ///< it fails in some runtimes, or on some inputs
    kNote,
  };

  /// Stays the same across releases; docs/inspect.md lists them.
  std::string id;
  Severity severity;
  std::string message;
  /// The command that mends it; empty if there is none, or if it has been mended.
  std::string command;
};

}  // namespace graft
