// Memory for weights, activations and a thread's work in progress.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

namespace graft::engine::cpu {

/// Zeroed, and aligned to a cache line. Large blocks ask for huge pages, and go back to the system
/// when they are freed.
class AlignedBytes {
 public:
  AlignedBytes() = default;
  explicit AlignedBytes(int64_t count);

  std::byte* data() const { return data_.get(); }
  int64_t size() const { return data_ ? data_.get_deleter().count : 0; }

 private:
  struct Release {
    int64_t count;
    void operator()(std::byte* data) const;
  };

  std::unique_ptr<std::byte, Release> data_;
};

class Floats {
 public:
  Floats() = default;
  explicit Floats(int64_t count) : bytes_(count * int64_t{sizeof(float)}) {}

  float* data() const { return reinterpret_cast<float*>(bytes_.data()); }
  int64_t size() const { return bytes_.size() / int64_t{sizeof(float)}; }

 private:
  AlignedBytes bytes_;
};

/// Gives the whole pages among these bytes back to the system. Their contents are lost.
void discard(std::string_view bytes);

enum class Slot : uint8_t {
  kPointers,
  kOffsets,
  kPadding,
  kInputs,
  kOutputs,
  kSums,
  kFused,
  kRounded,
  kLine,
  kCount
};

void* scratchBytes(Slot slot, int64_t bytes);

/// Memory of the calling thread, valid until it asks for that slot again. It only grows, so a
/// steady state allocates nothing.
template <class T>
T* scratch(Slot slot, int64_t count) {
  return static_cast<T*>(scratchBytes(slot, count * int64_t{sizeof(T)}));
}

/// A pixel of the padding, in the slot kPadding.
const float* zeros(int64_t channels);

}  // namespace graft::engine::cpu
