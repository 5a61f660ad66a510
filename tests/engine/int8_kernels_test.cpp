// The int8 kernels against a plain loop, for each row of Int8Config and on every target.
#include <cstdlib>
#include <numeric>
#include <random>

#include "engine/cpu/kernels/int8/bytes.h"
#include "engine/cpu/kernels/int8/convolution.h"
#include "engine/cpu/kernels/int8/gemm.h"
#include "engine/cpu/ops/shared.h"
#include "helpers/properties.h"

namespace graft::engine::cpu {
namespace {

int64_t pick(int64_t low, int64_t high) { return test::pick(low, high); }

WindowAxis axisOf(int64_t size, int64_t taps) {
  const int64_t dilation = pick(1, 2);
  const int64_t reach = (taps - 1) * dilation;
  WindowAxis axis{taps, pick(1, 2), dilation, pick(0, reach), reach};
  axis.outputs = (size + axis.before - 1) / axis.stride + 1;
  return axis;
}

struct Int8Problem {
  // `dims` is [groups, outputs, height, width, inputs].
  static Int8Problem any(const Dims& dims) {
    const auto [height, width] = std::pair(pick(1, 4), pick(1, 20));
    return {dims,
            height,
            width,
            {axisOf(height, dims[2]), axisOf(width, dims[3])},
            pick(0, 1) * pick(-127, 127),
            pick(0, 1) == 0 ? kUint8 : kInt8,
            pick(1, 1 << 30)};
  }

  Dims dims;
  int64_t height, width;
  Window window;
  /// With a zero point, the weights leave int8.
  int64_t zero;
  ElementType type;
  int64_t seed;
};

class Int8Case {
 public:
  explicit Int8Case(const Int8Problem& p)
      : weights_{p.dims, std::vector<int16_t>(p.dims.count())},
        input_(View::dense({1, p.dims[0] * p.dims[4], p.height, p.width}, channelsLastOrder())),
        type_(p.type),
        window_(p.window),
        bytes_(input_.dims.count()),
        padding_(input_.dims[1]),
        initial_(weights_.outputs() + 16) {
    std::minstd_rand random(p.seed);
    const auto extreme = [&] { return random() % 3 == 0 ? random() % 256 : random() % 2 * 255; };
    std::ranges::generate(weights_.numbers, [&] { return extreme() - 128 - p.zero; });
    std::ranges::generate(bytes_, extreme);
    std::ranges::generate(padding_, extreme);
    std::ranges::generate(initial_, extreme);
  }

  template <class Kernel>
  bool agrees(const Int8Config& config) {
    const Images in(Tensor{bytes_.data(), type_, input_.dims, input_.strides});
    const int64_t outputs = weights_.outputs();
    std::vector<float> sums(window_.pixels() * outputs);
    const std::vector<float> ones(outputs, 1);
    const std::vector<float> zeros(outputs, 0);
    const Tensor out{sums.data(), kFloat32, {window_.pixels(), outputs}, {outputs, 1}};
    Int8Convolution c{in, window_, padding_.data(), initial_.data(), {}, {TypedRows::of(out)}};
    c.stage.source = {ones, zeros};
    Kernel(weights_, window_, config).run(c, Threads());
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      if (sums[i] != static_cast<float>(sumAt(i / outputs, i % outputs))) return false;
    }
    return true;
  }

 private:
  int64_t sumAt(int64_t pixel, int64_t output) const {
    const Dims& dims = weights_.dims;
    const int flip = type_ == kInt8 ? 0x80 : 0;
    int64_t sum = initial_[output];
    for (int64_t k = 0; const int64_t weight : weights_.of(output)) {
      const int64_t tap = k / dims[4];
      const int64_t channel = output / dims[1] * dims[4] + k++ % dims[4];
      const int64_t y = window_.y.input(pixel / window_.x.outputs, tap / dims[3]);
      const int64_t x = window_.x.input(pixel % window_.x.outputs, tap % dims[3]);
      const bool inside = y >= 0 && y < input_.dims[2] && x >= 0 && x < input_.dims[3];
      sum += weight * (inside ? bytes_[(y * input_.dims[3] + x) * input_.dims[1] + channel] ^ flip
                              : padding_[channel]);
    }
    return sum;
  }

  IntegerWeights weights_;
  View input_;
  ElementType type_;
  Window window_;
  std::vector<uint8_t> bytes_;
  std::vector<uint8_t> padding_;
  std::vector<int32_t> initial_;
};

int64_t edgeSize() {
  return *rc::gen::element<int64_t>(1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 67);
}

RC_GTEST_PROP(Int8Kernels, DenseAndGroupedConvolutions, ()) {
  const bool grouped = pick(0, 2) == 0;
  Int8Case example(Int8Problem::any({grouped ? pick(2, 5) : 1, grouped ? pick(2, 9) : edgeSize(),
                                     pick(1, 2), pick(1, 3), edgeSize() / 2 + 1}));
  const auto row = static_cast<size_t>(pick(0, 59));
  test::onEveryTarget([&] {
    std::vector configs = Int8Config::supported();
    configs.push_back(Int8Config::amx(!cpuProfile().hasInt8Tiles));
    RC_LOG() << configs[row % configs.size()].name() << '\n';
    RC_ASSERT(example.agrees<Int8Dense>(configs[row % configs.size()]));
  });
}

RC_GTEST_PROP(Int8Kernels, DepthwiseConvolutions, ()) {
  Int8Case example(Int8Problem::any({edgeSize() + 1, 1, pick(1, 3), pick(1, 7), 1}));
  const auto row = static_cast<size_t>(pick(0, 59));
  test::onEveryTarget([&] {
    const std::vector configs = Int8Config::supported();
    RC_LOG() << configs[row % configs.size()].name() << '\n';
    RC_ASSERT(example.agrees<Int8Depthwise>(configs[row % configs.size()]));
  });
}

template <class Body>
void withEveryConfig(const Body& body) {
  for (const simd::Target target : simd::supported()) {
    simd::select(target);
    for (const Int8Config& config : Int8Config::supported()) {
      SCOPED_TRACE(testing::Message() << config.name() << " on " << simd::name(target));
      body(config);
    }
  }
}

TEST(Int8Kernels, EveryEdgeOfAGemmTile) {
  withEveryConfig([](const Int8Config& config) {
    for (int64_t n = 1; n <= config.maxVectors * config.lanes + 1; ++n) {
      const int64_t rows =
          int8TileRows(config, std::min(ceilDiv(n, config.lanes), config.maxVectors));
      for (int64_t m = 1; m <= 2 * rows + 1; ++m) {
        Int8Case example({{1, n, 1, 1, 1 + (m + 5 * n) % 19},
                          1,
                          m,
                          {{.outputs = 1}, {.outputs = m}},
                          (m + n) % 3 == 0 ? 77 : 0,
                          m % 2 == 0 ? kUint8 : kInt8,
                          m * n});
        ASSERT_TRUE(example.agrees<Int8Dense>(config)) << m << " x " << n;
      }
    }
  });
}

TEST(Int8Kernels, EveryEdgeOfADepthwiseTile) {
  withEveryConfig([](const Int8Config& config) {
    for (int64_t channels = 2; channels <= 17; ++channels) {
      for (int64_t width = 1; width <= 9; ++width) {
        const int64_t stride = 1 + channels % 2;
        const Window window{{3, 1, 1, 1, 1, 2}, {3, stride, 1, 1, 1, ceilDiv(width, stride)}};
        Int8Case example({{channels, 1, 3, 3, 1},
                          2,
                          width,
                          window,
                          0,
                          width % 2 == 0 ? kUint8 : kInt8,
                          channels * width});
        ASSERT_TRUE(example.agrees<Int8Depthwise>(config)) << width << " x " << channels;
      }
    }
  });
}

// The cross tests name the kernel that each emulated CPU must get.
TEST(Int8Kernels, TheBestOneIsChosen) {
  const char* expected = std::getenv("GRAFT_TEST_INT8_KERNEL");
  if (expected == nullptr) GTEST_SKIP() << "GRAFT_TEST_INT8_KERNEL is not set";
  simd::select(simd::supported().back());
  EXPECT_EQ(Int8Config::vectors().name(), expected);
}

// The scales are powers of two, so nothing rounds but the result; and many of those are ties.
RC_GTEST_PROP(Int8Kernels, SumsRoundToEvenAndSaturate, ()) {
  const auto [rows, length] = std::pair(pick(1, 10), edgeSize());
  const bool isSigned = pick(0, 1) == 0;
  std::minstd_rand random(pick(1, 1 << 30));
  std::vector<int32_t> sums(rows * length);
  std::ranges::generate(sums, [&] {
    const auto small = static_cast<int32_t>(random() % 2401) - 1200;
    return random() % 8 == 0 ? small * (1 << 20) : small;
  });
  const std::array scale = {0.125F};
  const std::array step = {0.5F};
  std::vector<float> biases(length);
  std::ranges::generate(biases, [&] { return static_cast<float>(random() % 9) - 4; });
  const std::array zero = {static_cast<float>(pick(0, 100))};
  std::vector<uint8_t> expected(rows * (length + 1), 7);
  for (int64_t i = 0; i < rows * length; ++i) {
    const double q = std::nearbyint((sums[i] * 0.125 + biases[i % length]) / 0.5) + zero[0];
    const double low = isSigned ? -128 : 0;
    expected[i + i / length] =
        static_cast<uint8_t>(static_cast<int>(std::clamp(q, low, low + 255)));
  }
  test::onEveryTarget([&] {
    std::vector<uint8_t> bytes(expected.size(), 7);
    requantise({.source = {scale, biases}, .result = {step, zero, isSigned}},
               {sums.data(), length, kInt32},
               {{bytes.data(), length + 1, isSigned ? kInt8 : kUint8}}, rows, 0, length);
    RC_ASSERT(bytes == expected);
  });
}

RC_GTEST_PROP(Int8Kernels, TablesReplaceEveryByte, ()) {
  std::vector<uint8_t> table(256);
  std::iota(table.begin(), table.end(), 0);
  std::vector<uint8_t> from = table;
  std::ranges::shuffle(table, std::minstd_rand(pick(1, 1 << 30)));
  const int64_t length = pick(0, 1) == 0 ? 256 : edgeSize();
  std::vector<uint8_t> expected(256, 7);
  std::copy_n(table.begin(), length, expected.begin());
  test::onEveryTarget([&] {
    std::vector<uint8_t> to(256, 7);
    lookUp(table, {from.data(), length}, {to.data(), length}, 1, length);
    RC_ASSERT(to == expected);
  });
}

}  // namespace
}  // namespace graft::engine::cpu
