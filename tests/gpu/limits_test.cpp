// The sizes at which a launch meets the limits of CUDA or HIP, in the emulator.
#include <gtest/gtest.h>

#include "ops/nms/gpu_search.h"

namespace graft::test {
namespace {

namespace gpu = ops::gpu;

// With 256 threads each, this many blocks are the first grid that HIP rejects.
constexpr int32_t kTooManyForHip = 1 << 24;

TEST(GpuLimits, TheEmulatorRejectsWhatEitherVendorDoes) {
  EXPECT_NO_THROW(gpu::checkGrid(kTooManyForHip - 1, 256));
  EXPECT_THROW(gpu::checkGrid(kTooManyForHip, 256), std::logic_error);
  EXPECT_NO_THROW(gpu::checkGrid(INT32_MAX, 1));
  EXPECT_THROW(gpu::checkGrid(int64_t{INT32_MAX} + 1, 1), std::logic_error);
  EXPECT_NO_THROW(gpu::checkGrid(1, 1024));
  EXPECT_THROW(gpu::checkGrid(1, 1025), std::logic_error);
  EXPECT_THROW(gpu::checkGrid(0, 256), std::logic_error);
}

struct SumBlockNumbers {
  using Shared = char;

  int64_t* sum;

  void operator()(const gpu::Block& block, Shared& /*shared*/) const { *sum += block.number + 1; }
};

TEST(GpuLimits, AnyNumberOfBlocksRunsOnceEach) {
  for (const int64_t count : {0, 1, kTooManyForHip + 1}) {
    int64_t sum = 0;
    gpu::forEachBlock({}, count, SumBlockNumbers{&sum});
    EXPECT_EQ(sum, count * (count + 1) / 2);
  }
}

// Places have 32 bits. The queue has no allocator, so the refusal comes before any memory is taken.
TEST(GpuLimits, MoreKeysThanASortCanCountAreRefused) {
  EXPECT_THROW(ops::nms::KeyLists({}, 1 << 16, 1 << 15), std::invalid_argument);
  EXPECT_THROW(ops::nms::KeyLists({}, int64_t{1} << 31, 0), std::invalid_argument);
}

}  // namespace
}  // namespace graft::test
