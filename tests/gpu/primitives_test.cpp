// The GPU kernels' GEMM and sort in the emulator, beside plain loops and the standard library.
#include <algorithm>
#include <numeric>
#include <random>

#include "helpers/properties.h"
#include "ops/gpu/gemm.h"
#include "ops/gpu/sort.h"

namespace graft::test {
namespace {

namespace gpu = ops::gpu;

gpu::Queue heapQueue() {
  return {nullptr, [](int64_t bytes) {
            return gpu::Scratch<void>(operator new(static_cast<size_t>(bytes)),
                                      [](void* old) { operator delete(old); });
          }};
}

// Small integers, so that every order of summing gives the same.
template <class T>
std::vector<T> smallIntegers(int64_t count, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<T> values(static_cast<size_t>(count));
  for (T& value : values) value = T(static_cast<float>(random() % 5) - 2);
  return values;
}

template <class T>
void expectProduct(int64_t m, int64_t n, int64_t k) {
  constexpr int64_t kGroups = 2;
  const auto a = smallIntegers<T>(kGroups * m * k, 1);
  const auto b = smallIntegers<T>(kGroups * n * k, 2);
  const auto bias = smallIntegers<T>(kGroups * m, 3);
  std::vector<T> c(static_cast<size_t>(kGroups * m * n), T(NAN));
  gpu::multiply(heapQueue(), {{a.data(), k, 0, m * k},
                              {b.data(), k, 0, n * k},
                              {c.data(), n, 0, m * n},
                              bias.data(),
                              1,
                              kGroups,
                              m,
                              n,
                              k});
  for (int64_t row = 0; row < kGroups * m; ++row) {
    for (int64_t column = 0; column < n; ++column) {
      auto sum = static_cast<float>(bias[row]);
      for (int64_t i = 0; i < k; ++i) {
        sum += static_cast<float>(a[row * k + i]) *
               static_cast<float>(b[(row / m * n + column) * k + i]);
      }
      ASSERT_EQ(static_cast<float>(c[row * n + column]), sum) << m << " x " << n << " x " << k;
    }
  }
}

// Both tiles, both cores, split-K, and rows with and without alignment.
TEST(GpuGemm, AgreesWithPlainLoops) {
  for (const auto& [m, n, k] : std::vector<std::array<int64_t, 3>>{{1, 1, 1},
                                                                   {3, 5, 0},
                                                                   {64, 65, 16},
                                                                   {7, 130, 17},
                                                                   {5, 9, 1001},
                                                                   {129, 66, 40},
                                                                   {65, 65, 257},
                                                                   {130, 70, 7}}) {
    expectProduct<float>(m, n, k);
    expectProduct<Half>(m, n, k);
  }
}

RC_GTEST_PROP(GpuSort, AgreesWithTheStandardLibrary, ()) {
  const int32_t count = pick(1, 3);
  const int32_t longest = pick(1, 1 << pick(0, 9));
  std::vector<uint64_t> keys(static_cast<size_t>(count) * longest);
  std::iota(keys.begin(), keys.end(), 0);
  const uint64_t odd = pick<uint64_t>(0, UINT32_MAX) * 0x9E3779B97F4A7C16U + 1;
  for (uint64_t& key : keys) key *= odd;
  std::vector<int32_t> begins;
  std::vector<int32_t> ends;
  for (int32_t list = 0; list < count; ++list) {
    begins.push_back(list * longest);
    ends.push_back(list * longest + pick(0, longest));
  }
  std::vector<uint64_t> expected = keys;
  std::vector<uint64_t> spare(keys.size());
  const uint64_t* sorted = gpu::sortLists(
      {}, {keys.data(), count * longest, count, begins.data(), ends.data()}, spare.data());
  for (int32_t list = 0; list < count; ++list) {
    std::sort(expected.begin() + begins[list], expected.begin() + ends[list]);
    RC_ASSERT(
        std::equal(sorted + begins[list], sorted + ends[list], expected.begin() + begins[list]));
  }
}

}  // namespace
}  // namespace graft::test
