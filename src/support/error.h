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

/// Runs `step`, and puts `place` before the message of any Error that does not name it yet.
template <class Step>
auto naming(const std::string& place, const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    if (error.message().find(place) != std::string::npos) throw;
    Error named(fmt::format("{}: {}", place, error.message()), error.kind());
    if (!error.found().empty()) named = std::move(named).found(error.found());
    if (!error.expected().empty()) named = std::move(named).expected(error.expected());
    if (!error.hint().empty()) named = std::move(named).hint(error.hint());
    throw Error(named);
  }
}

/// Sentences for the user about things that did not stop the work.
using Warnings = std::vector<std::string>;

}  // namespace graft
