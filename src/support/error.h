#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <utility>
#include <vector>

#include "graft/error.h"

namespace graft {

template <class... Args>
Error badInput(fmt::format_string<Args...> format, Args&&... args) {
  return Error(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
Error checkFailed(fmt::format_string<Args...> format, Args&&... args) {
  return Error(fmt::format(format, std::forward<Args>(args)...), Error::Kind::kCheckFailed);
}

/// Sentences for the user about things that did not stop the work.
using Warnings = std::vector<std::string>;

}  // namespace graft
