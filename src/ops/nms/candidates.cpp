#include "ops/nms/candidates.h"

#include <algorithm>
#include <array>

namespace graft::ops::nms {
namespace {

constexpr int kMaxBucketBits = 11;
constexpr size_t kSmallBucket = 20;  // up to here, insertion sort beats another split

void insertionSort(std::span<uint64_t> keys) {
  for (size_t i = 1; i < keys.size(); ++i) {
    const uint64_t key = keys[i];
    size_t j = i;
    for (; j > 0 && keys[j - 1] > key; --j) keys[j] = keys[j - 1];
    keys[j] = key;
  }
}

}  // namespace

void Candidates::grow(size_t needed) {
  capacity_ = std::max({needed, capacity_ * 4, size_t{4096}});
  Keys larger(new uint64_t[capacity_]);
  std::copy_n(keys_.get(), size_, larger.get());
  keys_ = std::move(larger);
}

// Spreads the range over buckets by the leading bits in which its keys differ.
void Candidates::split(Range range) {
  const std::span<uint64_t> keys(keys_.get() + range.begin, range.end - range.begin);
  uint64_t low = keys[0];
  uint64_t high = keys[0];
  for (const uint64_t key : keys) {
    low = std::min(low, key);
    high = std::max(high, key);
  }
  const int bits = std::min(kMaxBucketBits, static_cast<int>(std::bit_width(keys.size())));
  const int shift = std::max(0, static_cast<int>(std::bit_width(high - low)) - bits);
  const size_t buckets = ((high - low) >> shift) + 1;

  std::array<uint32_t, size_t{1} << kMaxBucketBits> starts;
  std::fill_n(starts.begin(), buckets, 0);
  for (const uint64_t key : keys) ++starts[(key - low) >> shift];
  for (size_t i = 1; i < buckets; ++i) starts[i] += starts[i - 1];
  if (!spare_) spare_ = Keys(new uint64_t[size_]);
  // Backwards, so that keys which arrived in order stay in order.
  for (size_t i = keys.size(); i-- > 0;) spare_[--starts[(keys[i] - low) >> shift]] = keys[i];
  std::copy_n(spare_.get(), keys.size(), keys.begin());

  // Neighbouring small buckets share a range while they fit one chunk.
  size_t begin = range.end;
  size_t end = range.end;
  for (size_t i = buckets; i-- > 0;) {
    const size_t start = range.begin + starts[i];
    const bool large = begin - start > kSmallBucket;
    if ((large || end - start > kChunk) && begin < end) {
      pending_.push_back({begin, end, true});
      end = begin;
    }
    if (large) {
      pending_.push_back({start, end, false});
      end = start;
    }
    begin = start;
  }
  if (begin < end) pending_.push_back({begin, end, true});
}

size_t Candidates::next(std::span<Candidate, kChunk> out) {
  if (!started_) {
    started_ = true;
    pending_.reserve(kChunk);
    pending_.push_back({0, size_, size_ <= kSmallBucket});
  }
  while (!pending_.empty()) {
    const Range range = pending_.back();
    pending_.pop_back();
    if (!range.nearlySorted) {
      split(range);
      continue;
    }
    const std::span<uint64_t> keys(keys_.get() + range.begin, range.end - range.begin);
    insertionSort(keys);
    std::ranges::transform(keys, out.begin(),
                           [&](uint64_t key) { return ranking_.candidateOf(key); });
    return keys.size();
  }
  return 0;
}

}  // namespace graft::ops::nms
