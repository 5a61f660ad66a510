#include "driver.h"

#include <cstring>
#include <span>

namespace mock {

Stream& threadStream() {
  thread_local Stream stream;
  return stream;
}

namespace {

constexpr int kInvalidHandle = 400;

int enqueue(void* to, const void* from, size_t bytes, Stream* stream) {
  if (stream != &threadStream()) return kInvalidHandle;
  stream->copies.at(stream->pending++) = {to, from, bytes};
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" int cuMemcpyDtoDAsync_v2(void* to, const void* from, size_t bytes, void* stream) {
  return enqueue(to, from, bytes, static_cast<Stream*>(stream));
}

extern "C" int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void* stream) {
  return enqueue(to, from, bytes, static_cast<Stream*>(stream));
}

extern "C" int cuCtxGetDevice(int* device) {
  *device = 0;
  return 0;
}

extern "C" int cuStreamSynchronize(void* stream) {
  if (stream != &threadStream()) return kInvalidHandle;
  for (const auto& [to, from, bytes] :
       std::span(threadStream().copies).first(threadStream().pending)) {
    std::memcpy(to, from, bytes);
  }
  threadStream() = {};
  return 0;
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace mock
