#include "engine/cpu/kernels/memory.h"

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <array>
#include <new>

#include "engine/cpu/kernels/tensor.h"

namespace graft::engine::cpu {
namespace {

constexpr std::align_val_t kLine{kLineFloats * sizeof(float)};

#if defined(__linux__) && !defined(GRAFT_SANITIZED)  // which does not watch the edges of a mapping

bool isMapped(int64_t count) { return count >= int64_t{1} << 15; }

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

}  // namespace

Floats::Floats(int64_t count) {
  const size_t bytes = Dims{count}.count() * sizeof(float);
  void* block = isMapped(count) ? map(bytes) : ::operator new(bytes, kLine);
  if (!isMapped(count)) std::fill_n(static_cast<float*>(block), count, 0.0F);
  data_ = {static_cast<float*>(block), {count}};
}

void Floats::Release::operator()(float* data) const {
  if (isMapped(count)) {
    unmap(data, count * sizeof(float));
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
  thread_local std::array<Floats, static_cast<size_t>(Slot::kCount)> slots;
  Floats& block = slots[static_cast<size_t>(slot)];
  const int64_t count = ceilDiv(std::max<int64_t>(bytes, 1), sizeof(float));
  if (block.size() < count) block = Floats(count);
  return block.data();
}

// Nothing else writes to this slot.
const float* zeros(int64_t channels) { return scratch<float>(Slot::kPadding, channels); }

int64_t cacheFloats() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const int64_t kBytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 1 << 19, 1 << 21);
#else
  constexpr int64_t kBytes = 1 << 19;
#endif
  return kBytes / int64_t{sizeof(float)};
}

}  // namespace graft::engine::cpu
