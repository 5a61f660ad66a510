// The int8 kernels against a plain loop, for each row of Int8Config and on every target.
#include <random>

#include "engine/cpu/kernels/int8/convolution.h"
#include "engine/cpu/ops/shared.h"
#include "helpers/properties.h"

namespace graft::engine::cpu {
namespace {

int64_t pick(int64_t low, int64_t high) { return test::pick(low, high); }

class Int8Case {
 public:
  // `dims` is [groups, outputs, height, width, inputs].
  explicit Int8Case(const Dims& dims)
      : weights_{dims, std::vector<int16_t>(dims.count())},
        input_(View::dense({1, dims[0] * dims[4], pick(1, 4), pick(1, 20)}, channelsLastOrder())),
        window_{axisOf(input_.dims[2], dims[2]), axisOf(input_.dims[3], dims[3])},
        bytes_(input_.dims.count()),
        padding_(input_.dims[1]),
        initial_(weights_.outputs() + 16) {
    std::minstd_rand random(pick(1, 1 << 30));
    // With a zero point, the weights leave int8.
    const int64_t zero = pick(0, 1) * pick(-127, 127);
    const auto extreme = [&] { return random() % 3 == 0 ? random() % 256 : random() % 2 * 255; };
    std::ranges::generate(weights_.numbers, [&] { return extreme() - 128 - zero; });
    std::ranges::generate(bytes_, extreme);
    std::ranges::generate(padding_, extreme);
    std::ranges::generate(initial_, extreme);
  }

  template <class Kernel>
  void check(const Int8Config& config) {
    const Images in(Tensor{bytes_.data(), kUint8, input_.dims, input_.strides});
    const int64_t outputs = weights_.outputs();
    std::vector<float> sums(window_.pixels() * outputs);
    const std::vector<float> ones(outputs, 1);
    const std::vector<float> zeros(outputs, 0);
    const Tensor out{sums.data(), kFloat32, {window_.pixels(), outputs}, {outputs, 1}};
    Int8Convolution c{in, window_, padding_.data(), initial_.data(), {}, {TypedRows::of(out)}};
    c.stage.source = {ones, zeros};
    Kernel(weights_, window_, config).run(c, Threads());
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      RC_ASSERT(sums[i] == static_cast<float>(sumAt(i / outputs, i % outputs)));
    }
  }

 private:
  static WindowAxis axisOf(int64_t size, int64_t taps) {
    const int64_t dilation = pick(1, 2);
    const int64_t reach = (taps - 1) * dilation;
    WindowAxis axis{taps, pick(1, 2), dilation, pick(0, reach), reach};
    axis.outputs = (size + axis.before - 1) / axis.stride + 1;
    return axis;
  }

  int64_t sumAt(int64_t pixel, int64_t output) const {
    const Dims& dims = weights_.dims;
    int64_t sum = initial_[output];
    for (int64_t k = 0; const int64_t weight : weights_.of(output)) {
      const int64_t tap = k / dims[4];
      const int64_t channel = output / dims[1] * dims[4] + k++ % dims[4];
      const int64_t y = window_.y.input(pixel / window_.x.outputs, tap / dims[3]);
      const int64_t x = window_.x.input(pixel % window_.x.outputs, tap % dims[3]);
      const bool inside = y >= 0 && y < input_.dims[2] && x >= 0 && x < input_.dims[3];
      sum += weight * (inside ? bytes_[(y * input_.dims[3] + x) * input_.dims[1] + channel]
                              : padding_[channel]);
    }
    return sum;
  }

  IntegerWeights weights_;
  View input_;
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
  Int8Case example({grouped ? pick(2, 5) : 1, grouped ? pick(2, 9) : edgeSize(), pick(1, 2),
                    pick(1, 3), edgeSize() / 2 + 1});
  const int64_t row = pick(0, 2);
  test::onEveryTarget([&] {
    const std::array configs = {Int8Config(), Int8Config::vectors(),
                                Int8Config::amx(!cpuProfile().hasInt8Tiles)};
    example.check<Int8Dense>(configs[row]);
  });
}

RC_GTEST_PROP(Int8Kernels, DepthwiseConvolutions, ()) {
  Int8Case example({edgeSize() + 1, 1, pick(1, 3), pick(1, 7), 1});
  const bool widens = pick(0, 1) == 0;
  test::onEveryTarget(
      [&] { example.check<Int8Depthwise>(widens ? Int8Config() : Int8Config::vectors()); });
}

}  // namespace
}  // namespace graft::engine::cpu
