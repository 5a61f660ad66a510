#include "engine/cpu/kernels/memory.h"

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#elif defined(_WIN32)
#include <windows.h>
#endif

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include "engine/cpu/kernels/tensor.h"

namespace graft::engine::cpu {
namespace {

constexpr std::align_val_t kLine{kLineBytes};

#if defined(__linux__) && !defined(GRAFT_SANITIZED)  // which does not watch the edges of a mapping

bool isMapped(int64_t count) { return count >= int64_t{1} << 17; }

void* map(size_t bytes) {
  void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) fail("there is no memory for ", bytes, " bytes");
  madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

void unmap(void* block, size_t bytes) { munmap(block, bytes); }

#else

bool isMapped(int64_t /*count*/) { return false; }
void* map(size_t /*bytes*/) { return nullptr; }
void unmap(void* /*block*/, size_t /*bytes*/) {}

#endif

using Slots = std::array<AlignedBytes, static_cast<size_t>(Slot::kCount)>;

Slots& slotsOfThisThread() {
#ifdef _WIN32
  // MinGW emulates thread_local under a lock, and frees it before its destructor (GCC bug 83562).
  static const DWORD kIndex = FlsAlloc([](void* slots) { delete static_cast<Slots*>(slots); });
  if (kIndex == FLS_OUT_OF_INDEXES) fail("the process has no fiber-local storage left");
  if (FlsGetValue(kIndex) == nullptr) FlsSetValue(kIndex, new Slots);
  return *static_cast<Slots*>(FlsGetValue(kIndex));
#else
  thread_local Slots slots;
  return slots;
#endif
}

}  // namespace

AlignedBytes::AlignedBytes(int64_t count) {
  const auto bytes = static_cast<size_t>(Dims{count}.count());
  void* block = isMapped(count) ? map(bytes) : ::operator new(bytes, kLine);
  if (!isMapped(count)) std::memset(block, 0, bytes);
  data_ = {static_cast<std::byte*>(block), {count}};
}

void AlignedBytes::Release::operator()(std::byte* data) const {
  if (isMapped(count)) {
    unmap(data, count);
  } else {
    ::operator delete(data, kLine);
  }
}

void discard([[maybe_unused]] std::string_view bytes) {
#ifdef __linux__
  const int64_t page = sysconf(_SC_PAGESIZE);
  const auto skipped = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(bytes.data()) % page);
  const int64_t length = (std::ssize(bytes) - skipped) / page * page;
  if (length > 0) madvise(const_cast<char*>(bytes.data()) + skipped, length, MADV_DONTNEED);
#endif
}

void* scratchBytes(Slot slot, int64_t bytes) {
  AlignedBytes& block = slotsOfThisThread()[static_cast<size_t>(slot)];
  if (block.size() < std::max<int64_t>(bytes, 1)) block = AlignedBytes(roundUp(bytes + 1, 4));
  return block.data();
}

// Nothing else writes to this slot.
const float* zeros(int64_t channels) { return scratch<float>(Slot::kPadding, channels); }

}  // namespace graft::engine::cpu
