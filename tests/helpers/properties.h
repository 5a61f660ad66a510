#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <string>

#include "support/simd.h"

namespace graft::test {

/// A number from `low` to `high`, both included.
template <class T>
T pick(T low, T high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<T>(low, high + 1));
}

/// The bytes with a few of them changed, and sometimes cut short.
inline std::string damaged(std::string bytes) {
  for (int changes = pick(1, 4); changes > 0; --changes) {
    bytes[pick<size_t>(0, bytes.size() - 1)] = static_cast<char>(pick(0, 255));
  }
  if (pick(0, 4) == 0) bytes.resize(pick<size_t>(0, bytes.size()));
  return bytes;
}

/// Runs `body` with each SIMD target that this CPU has, the best one last.
template <class Body>
void onEveryTarget(const Body& body) {
  for (const simd::Target target : simd::supported()) {
    simd::select(target);
    RC_LOG() << "on " << simd::name(target) << '\n';
    body();
  }
}

}  // namespace graft::test
