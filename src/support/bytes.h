// Reading the fields of a binary file that may be cut short.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "support/error.h"

namespace graft {

inline std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t length) {
  if (offset > bytes.size() || length > bytes.size() - offset) throw badInput("it is cut short");
  return bytes.substr(offset, length);
}

template <class T>
T littleEndian(std::string_view bytes, uint64_t offset) {
  T value = 0;
  std::memcpy(&value, slice(bytes, offset, sizeof value).data(), sizeof value);
  return value;
}

}  // namespace graft
