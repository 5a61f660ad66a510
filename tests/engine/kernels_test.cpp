// The engine's SIMD kernels against plain loops, on every target, without ONNX Runtime.
#include <numeric>
#include <random>

#include "engine/cpu/kernels/grid_sample.h"
#include "engine/cpu/kernels/layer_norm.h"
#include "engine/cpu/kernels/moments.h"
#include "engine/cpu/kernels/pool.h"
#include "engine/cpu/kernels/reduce.h"
#include "engine/cpu/kernels/resize.h"
#include "engine/cpu/layers/method.h"
#include "engine/cpu/ops/shared.h"
#include "helpers/properties.h"

namespace graft::engine::cpu {
namespace {

using test::onEveryTarget;

int64_t between(int64_t low, int64_t high) { return test::pick(low, high); }

// Around the widths of all targets' vectors.
int64_t edgeSize() {
  return *rc::gen::element<int64_t>(1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33, 64, 67);
}

// Multiples of 1/4 up to 2, which bfloat16 holds exactly.
struct Array {
  explicit Array(const Dims& dims) : Array(dims, plainOrder(dims.rank())) {}
  Array(const Dims& dims, const Dims& order) : view(View::dense(dims, order)), data(dims.count()) {
    std::minstd_rand random(between(1, 1 << 30));
    std::ranges::generate(data, [&] { return static_cast<float>(random() % 17) / 4 - 2; });
  }

  template <class... Index>
  float& operator()(Index... index) {
    const std::array<int64_t, sizeof...(Index)> all = {index...};
    return data[std::inner_product(all.begin(), all.end(), view.strides.begin(), int64_t{0})];
  }
  Tensor tensor() { return {data.data(), kFloat32, view.dims, view.strides}; }
  View in(Planner& p) const {
    View own = view;
    own.buffer = p.viewOf(Constant({std::ssize(data)}, data)).buffer;
    return own;
  }

  View view;
  std::vector<float> data;
};

bool near(std::span<const float> actual, std::span<const float> expected, float tolerance = 1e-5F) {
  return std::ranges::equal(actual, expected, [&](float a, float b) {
    return std::abs(a - b) <= tolerance * std::max(1.0F, std::abs(b));
  });
}

// Runs the steps that `build` adds, and returns its view's elements in ONNX's order.
std::vector<float> resultOf(const std::function<View(Planner&)>& build) {
  using Build = std::function<View(Planner&)>;
  const Op op{
      [](Planner& p) { p.give(0, (*static_cast<const Build*>(p.node().packed.get()))(p)); }};
  const Node node{.outputs = {0},
                  .op = &op,
                  .evaluated = true,
                  .givesSetting = true,
                  .packed = std::make_shared<Build>(build)};
  Planner planner(Constants(1), 1);
  planner.convert(node);
  const std::span<const float> result = planner.contentsOf(0).floats();
  return {result.begin(), result.end()};
}

WindowAxis axisOf(int64_t size, int64_t taps, int64_t stride) {
  WindowAxis axis{taps, stride, 1, between(0, taps - 1), taps - 1};
  axis.outputs = (size + axis.before + axis.after - taps) / stride + 1;
  return axis;
}

// A convolution with a bias, and what a plain loop makes of it.
class ConvolutionCase {
 public:
  // `shape` is [groups, outputs, height, width, inputs].
  ConvolutionCase(const Dims& shape, int64_t width, int64_t stride, const Dims& order)
      : x_({1, shape[0] * shape[4], between(1, 5), width}, order),
        w_(shape),
        bias_({shape[0] * shape[1]}),
        window_{axisOf(x_.view.dims[2], shape[2], stride), axisOf(width, shape[3], stride)},
        expected_({1, shape[0] * shape[1], window_.y.outputs, window_.x.outputs}) {
    const Images in(x_.tensor());
    for (int64_t i = 0; float& sum : expected_.data) {
      const int64_t output = i / window_.pixels();
      const int64_t pixel = i++ % window_.pixels();
      sum = bias_.data[output];
      for (int64_t tap = 0; tap < window_.taps(); ++tap) {
        const float* from =
            in.atOr(0, window_.y.input(pixel / window_.x.outputs, tap / shape[3]),
                    window_.x.input(pixel % window_.x.outputs, tap % shape[3]), nullptr);
        const float* weights = &w_.data[(output * window_.taps() + tap) * shape[4]];
        for (int64_t c = 0; c < shape[4] && from != nullptr; ++c) {
          sum += from[(output / shape[1] * shape[4] + c) * in.channelStride] * weights[c];
        }
      }
    }
  }

  template <class Make>
  void check(const Make& make, bool toPlanes = false, float tolerance = 0) const {
    Weights weights(Constant(w_.view.dims, w_.data), {w_.view, 4, -3});
    weights.fold(std::array{1.0F}, bias_.data);
    onEveryTarget([&] {
      const std::unique_ptr<Method> method = make(weights);
      const auto result = resultOf([&](Planner& p) {
        const View out =
            p.fresh(expected_.view.dims, toPlanes ? plainOrder(4) : channelsLastOrder());
        method->add(p, {x_.in(p), window_, toPlanes ? out : matrixOf(p, out, channelsLastOrder())});
        return out;
      });
      RC_ASSERT(near(result, expected_.data, tolerance));
    });
  }

 private:
  Array x_, w_, bias_;
  Window window_;
  Array expected_;
};

RC_GTEST_PROP(CpuKernels, GemmAndAmxConvolutions, ()) {
  using enum KernelOptions::Bf16;
  const ConvolutionCase example({1, edgeSize(), between(1, 2), between(1, 3), edgeSize() / 2 + 1},
                                between(1, 7), between(1, 2), channelsLastOrder());
  const KernelOptions options{KernelOptions::Algorithm::kDirect,
                              *rc::gen::element(kNone, kVectors, kEmulated, kAmx)};
  example.check([&](const Weights& weights) {
    if (options.bf16 != kAmx) return makeDense(weights, options);
    return makeAmx(weights, {.bf16 = simd::hasBf16Tiles() ? kAmx : kEmulated});
  });
}

RC_GTEST_PROP(CpuKernels, WinogradConvolution, ()) {
  ConvolutionCase({1, between(1, 18), 3, 3, between(1, 18)}, between(1, 6), between(1, 2),
                  channelsLastOrder())
      .check([](const Weights& w) { return makeDense(w, {KernelOptions::Algorithm::kWinograd}); },
             /*toPlanes=*/false, 3e-4F);
}

RC_GTEST_PROP(CpuKernels, DepthwiseConvolutions, ()) {
  const auto [outputs, inputs] =
      *rc::gen::element(std::pair(1, 1), std::pair(3, 1), std::pair(2, 2));
  ConvolutionCase({edgeSize() / 2 + 1, outputs, between(1, 3), between(2, 7), inputs},
                  between(1, 18), between(1, 2), channelsLastOrder())
      .check(makeDepthwise);
}

RC_GTEST_PROP(CpuKernels, NchwConvolutions, ()) {
  const bool toPlanes = between(0, 1) == 0;
  ConvolutionCase({1, toPlanes ? between(1, 9) : 4 * between(1, 3), between(1, 2), between(1, 3),
                   between(1, 3)},
                  between(34, 70), between(1, 2), plainOrder(4))
      .check(makeNchw, toPlanes);
}

// The window is that of the convolution which leads back to the input.
RC_GTEST_PROP(CpuKernels, TransposedConvolutions, ()) {
  const bool depthwise = between(0, 1) == 0;
  const int64_t channels = edgeSize();
  const auto [taps, stride] = std::pair(between(1, 3), between(1, 2));
  const int64_t outputs = depthwise ? channels : between(1, 3);
  Array x({1, channels, 1, between(1, 9)}, channelsLastOrder());
  Array w(depthwise ? Dims{channels, 1, 1, taps, 1} : Dims{1, outputs, 1, taps, channels});
  const Window window{{.outputs = 1},
                      {taps, stride, 1, 0, 0, (x.view.dims[3] - 1) * stride + taps}};
  Array expected({1, outputs, 1, window.x.outputs});
  std::ranges::fill(expected.data, 0.0F);
  for (int64_t i = 0; i < outputs * taps * x.view.dims[3]; ++i) {
    const auto [output, tap, at] = std::array{i % outputs, i / outputs % taps, i / outputs / taps};
    for (int64_t c = 0; c < w.view.dims[4]; ++c) {
      expected(0, output, 0, at * stride + tap) +=
          x(0, depthwise ? output : c, 0, at) * w.data[(output * taps + tap) * w.view.dims[4] + c];
    }
  }
  const Weights weights(Constant(w.view.dims, w.data), {w.view, 4, -3, true});
  onEveryTarget([&] {
    const auto method = depthwise ? makeDepthwise(weights) : makeCol2Im(weights, {});
    RC_ASSERT(expected.data == resultOf([&](Planner& p) {
                const View out = p.fresh(expected.view.dims, channelsLastOrder());
                method->add(p, {x.in(p), window, matrixOf(p, out, channelsLastOrder())});
                return out;
              }));
  });
}

RC_GTEST_PROP(CpuKernels, Pooling, ()) {
  Array x({1, edgeSize(), 1, between(1, 20)}, channelsLastOrder());
  const Window window{{.outputs = 1}, axisOf(x.view.dims[3], between(1, 4), between(1, 2))};
  const bool largest = between(0, 1) == 0;
  Array expected({1, x.view.dims[1], 1, window.x.outputs}, channelsLastOrder());
  for (int64_t i = 0; i < std::ssize(expected.data); ++i) {
    const auto [c, at] = std::pair(i % x.view.dims[1], i / x.view.dims[1]);
    const auto [first, last] = window.x.inputsOf(at, at + 1, x.view.dims[3]);
    float result = largest ? -INFINITY : 0;
    for (int64_t j = first; j < last; ++j) {
      result = largest ? std::max(result, x(0, c, 0, j))
                       : result + x(0, c, 0, j) / static_cast<float>(last - first);
    }
    expected.data[i] = result;
  }
  onEveryTarget([&] {
    Array out(expected.view.dims, channelsLastOrder());
    pool(largest ? Pooling::kMax : Pooling::kMean, window, {}, Images(out.tensor()),
         Images(x.tensor()), {});
    RC_ASSERT(near(out.data, expected.data));
  });
}

RC_GTEST_PROP(CpuKernels, Resizing, ()) {
  const bool planes = between(0, 1) == 0;
  const Dims order = planes ? plainOrder(4) : channelsLastOrder();
  Array x({1, planes ? 2 : edgeSize(), 2, between(2, 20)}, order);
  const std::vector<Sample> ys = {{0, 1, 0.25F}};
  std::vector<Sample> xs(planes ? between(16, 67) : between(1, 5));
  for (int64_t i = 0; Sample& sample : xs) {
    const int64_t first = i++ * (x.view.dims[3] - 1) / std::ssize(xs);
    sample = {first, first + 1, 0.5F};
  }
  const Dims dims = {1, x.view.dims[1], 1, std::ssize(xs)};
  Array expected(dims, order);
  for (int64_t i = 0; i < dims.count(); ++i) {
    const auto [c, at] = std::pair(i / dims[3], i % dims[3]);
    const auto row = [&, c = c, at = at](int64_t y) {
      return (x(0, c, y, xs[at].first) + x(0, c, y, xs[at].second)) / 2;
    };
    expected(0, c, 0, at) = 0.75F * row(0) + 0.25F * row(1);
  }
  onEveryTarget([&] {
    Array out(dims, order);
    planes ? resizePlanes({ys, xs, true}, {}, out.tensor(), x.tensor(), {})
           : resizePixels({ys, xs, true}, {}, std::array{out.tensor(), x.tensor()}, {});
    RC_ASSERT(out.data == expected.data);
  });
}

// The transposition of the second input is a copy.
RC_GTEST_PROP(CpuKernels, ElementWiseOpsAndTransposition, ()) {
  const Dims dims = {edgeSize(), edgeSize()};
  Array a(dims);
  Array b(dims, {1, 0});
  Array c({dims[0], 1});
  Array expected(dims);
  for (int64_t i = 0; i < dims.count(); ++i) {
    expected.data[i] = std::tanh(a.data[i] * b(i / dims[1], i % dims[1]) + c.data[i / dims[1]]);
  }
  onEveryTarget([&] {
    RC_ASSERT(near(resultOf([&](Planner& p) {
                     return elementWise(p, Operation::kMulAdd, {a.in(p), b.in(p), c.in(p)},
                                        {{Activation::Kind::kTanh}});
                   }),
                   expected.data));
  });
}

RC_GTEST_PROP(CpuKernels, MinAndMaxKeepANaNOfEitherSide, ()) {
  const Dims dims = {edgeSize()};
  std::array both = {Array(dims), Array(dims)};
  const int64_t at = between(0, dims[0] - 1);
  both.at(between(0, 1)).data[at] = NAN;
  const Operation operation = between(0, 1) == 0 ? Operation::kMin : Operation::kMax;
  onEveryTarget([&] {
    RC_ASSERT(std::isnan(resultOf([&](Planner& p) {
      return elementWise(p, operation, {both[0].in(p), both[1].in(p)}, {});
    })[at]));
  });
}

TEST(CpuKernels, ActivationsKeepANaN) {
  using enum Activation::Kind;
  for (const simd::Target target : simd::supported()) {
    simd::select(target);
    for (const Activation::Kind kind : {kLinear, kHardSwish, kLeaky, kElu, kSigmoid, kSilu, kSwish,
                                        kCubicSwish, kTanh, kErf, kGelu, kSoftplus, kMish, kExp}) {
      Epilogue epilogue{{kind}};
      epilogue.activation.bounds = {0, 6};
      std::vector<float> x(19, NAN);
      applyEpilogue(epilogue, {x.data(), 19}, {}, {x.data(), 19}, 1, 19);
      EXPECT_TRUE(std::ranges::all_of(x, [](float y) { return std::isnan(y); }))
          << static_cast<int>(kind) << " on " << simd::name(target);
    }
  }
}

RC_GTEST_PROP(CpuKernels, SoftmaxLayerNormAndMoments, ()) {
  const Dims dims = {edgeSize(), edgeSize()};
  const Dims order = between(0, 1) == 0 ? Dims{0, 1} : Dims{1, 0};
  Array x(dims, order);
  Array rows(dims);
  Array pixels({1, dims[0], dims[1]}, {0, 2, 1});
  Array scale({dims[1]});
  Array softmax(dims, order);
  Array norm(dims);
  Array moments({1, 1, 2, dims[0]});
  for (int64_t r = 0; r < dims[0]; ++r) {
    const auto sum = [&](const auto& term) {
      double total = 0;
      for (int64_t c = 0; c < dims[1]; ++c) total += term(x(r, c));
      return static_cast<float>(total);
    };
    const auto length = static_cast<float>(dims[1]);
    const float mean = moments(0, 0, 0, r) = sum(std::identity()) / length;
    const float squares = moments(0, 0, 1, r) =
        sum([&](float y) { return (y - mean) * (y - mean); });
    const float total = sum([](float y) { return std::exp(y); });
    for (int64_t c = 0; c < dims[1]; ++c) {
      rows(r, c) = pixels(0, r, c) = x(r, c);
      softmax(r, c) = std::exp(x(r, c)) / total;
      norm(r, c) = ((x(r, c) - mean) / std::sqrt(squares / length + 0.1F) + 1) * scale(c);
    }
  }
  onEveryTarget([&] {
    std::array out = {Array(dims, order), Array(dims), Array(moments.view.dims)};
    reduceLastAxis(Reduction::kSoftmax, 0, out[0].tensor(), x.tensor(), {});
    RC_ASSERT(near(out[0].data, softmax.data));
    normaliseRows({0.1F, true, scale.data.data(), scale.data.data()}, out[1].tensor(),
                  rows.tensor(), {});
    RC_ASSERT(near(out[1].data, norm.data));
    momentsOfRuns(out[2].tensor(), pixels.tensor(), {});
    RC_ASSERT(near(out[2].data, moments.data));
  });
}

// Sometimes with several blocks of keys, of which the mask hides the first.
RC_GTEST_PROP(CpuKernels, Attention, ()) {
  const int64_t keys = between(0, 7) == 0 ? between(255, 600) : edgeSize();
  const auto [queries, depth, width] = std::array{between(1, 8), between(1, 5), between(1, 18)};
  Array q({queries, depth});
  Array k({depth, keys}, {1, 0});
  Array v({keys, width});
  Array mask({queries, keys});
  const int64_t offset = between(keys / 2, keys);
  std::fill_n(mask.data.begin(), keys / 2, -INFINITY);
  Array expected({queries, width});
  for (int64_t i = 0; i < queries; ++i) {
    std::vector<double> sums(width + 1);
    for (int64_t j = 0; j < std::min(keys, i + offset + 1); ++j) {
      double score = mask(i, j);
      for (int64_t d = 0; d < depth; ++d) score += q(i, d) * k(d, j) / 2;
      for (int64_t c = 0; c <= width; ++c) sums[c] += std::exp(score) * (c < width ? v(j, c) : 1);
    }
    for (int64_t c = 0; c < width; ++c) expected(i, c) = static_cast<float>(sums[c] / sums[width]);
  }
  const ElementType type = between(0, 1) == 0 ? kFloat32 : kBf16;
  onEveryTarget([&] {
    Array out(expected.view.dims);
    attend({.scores = {&gemmConfig(type), 0.5F},
            .softmax = Attention::Softmax{.mask = 4, .causalOffset = offset},
            .values = {&gemmConfig(type)}},
           std::array{out.tensor(), q.tensor(), k.tensor(), v.tensor(), mask.tensor()}, {});
    // Each probability is rounded by up to 2^-8, and the values reach 2.
    RC_ASSERT(near(out.data, expected.data, type == kBf16 ? 0x1p-7F : 1e-5F));
  });
}

RC_GTEST_PROP(CpuKernels, WeightedGridSamples, ()) {
  const auto [channels, height, width, points] =
      std::array{edgeSize(), between(1, 3), between(1, 3), between(1, 3)};
  const int64_t queries = between(1, 9);
  Array maps({1, 1, height, width, channels});
  Array grid({1, 1, queries, points, 2});
  Array weights({1, 1, queries, points});
  Array expected({1, 1, queries, channels});
  std::ranges::fill(expected.data, 0.0F);
  for (int64_t i = 0; i < queries * points; ++i) {
    const auto share = [&](int64_t axis, int64_t pixel, int64_t size) {
      const float position = ((grid.data[2 * i + axis] + 1) * static_cast<float>(size) - 1) / 2;
      return std::max(1 - std::abs(position - static_cast<float>(pixel)), 0.0F);
    };
    for (int64_t j = 0; j < std::ssize(maps.data); ++j) {
      expected(0, 0, i / points, j % channels) += maps.data[j] * weights.data[i] *
                                                  share(0, j / channels % width, width) *
                                                  share(1, j / channels / width, height);
    }
  }
  onEveryTarget([&] {
    Array out(expected.view.dims);
    sampleGrid({}, std::array{out.tensor(), maps.tensor(), grid.tensor(), weights.tensor()}, {});
    RC_ASSERT(out.data == expected.data);
  });
}

}  // namespace
}  // namespace graft::engine::cpu
