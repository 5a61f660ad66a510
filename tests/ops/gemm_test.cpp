// Each GEMM configuration of each SIMD target against a plain loop. The numbers are small integers,
// so every sum is exact in every type.
#include "ops/gemm/gemm.h"

#include <random>

#include "helpers/properties.h"

namespace graft::test {
namespace {

using ops::FusedActivation;
using ops::GemmConfig;
using ops::Operand;
using ops::PackedB;

std::vector<float> smallIntegers(int64_t count) {
  std::minstd_rand random(count + 1);
  std::vector<float> numbers(count);
  std::ranges::generate(numbers, [&] { return static_cast<float>(random() % 9) - 4; });
  return numbers;
}

// The same numbers in either type.
class Elements {
 public:
  explicit Elements(int64_t count) : floats_(smallIntegers(count)), rounded_(floats_.size()) {
    std::ranges::transform(floats_, rounded_.begin(), [](float x) { return BFloat16(x); });
  }

  float operator[](int64_t index) const { return floats_[index]; }
  Operand as(ElementType type, int64_t rowStride, int64_t columnStride = 1) const {
    if (type == ElementType::kFloat) return Operand::of(floats_.data(), rowStride, columnStride);
    return {rounded_.data(), type, rowStride, columnStride};
  }

 private:
  std::vector<float> floats_;
  std::vector<BFloat16> rounded_;
};

template <class Body>
void withEveryConfig(const Body& body) {
  for (const simd::Target target : simd::supported()) {
    simd::select(target);
    const std::span<const GemmConfig> configs = ops::gemmConfigs();
    for (const GemmConfig& config : configs) {
      SCOPED_TRACE(testing::Message() << config.name << " on " << simd::name(target));
      body(config);
    }
  }
}

float activated(const FusedActivation& a, float x) {
  const auto clamp = [&](float y) { return std::clamp(y, a.bounds.low, a.bounds.high); };
  if (a.kind == FusedActivation::Kind::kClamp) return clamp(x);
  if (a.kind == FusedActivation::Kind::kScale) return x * a.scale;
  return a.kind == FusedActivation::Kind::kNone
             ? x
             : x * clamp(a.alpha * x + a.beta) * a.scale + a.shift;
}

struct Problem {
  int64_t m, n, groups;
  int64_t segments = 1;
  /// Of A and of B, in groups of KR.
  int64_t offset = 0;
  /// With a bias, a residual, and a first segment that is zeros.
  bool full = false;
  FusedActivation activation;
};

// C has a column more than the GEMM may write.
bool agreesWithPlainLoop(const GemmConfig& config, const Problem& p) {
  const int64_t kc = p.groups * config.kr;
  const int64_t offset = p.offset * config.kr;
  const int64_t k = offset + p.segments * kc;
  const Elements a(p.segments * p.m * (offset + kc));
  const Elements b(k * p.n);
  const std::vector<float> zeros(offset + kc);
  std::vector<float> packed(PackedB::shaped(config, k, p.n).bytes() / 4);
  const PackedB panels = PackedB::shaped(config, k, p.n).at(packed.data());
  panels.pack(b.as(ElementType::kFloat, p.n), k);
  std::vector<const void*> rows(p.segments * p.m, zeros.data());
  const int64_t firstSegment = p.full && p.segments > 1 ? 1 : 0;
  for (int64_t i = firstSegment * p.m; i < std::ssize(rows); ++i) {
    rows[i] = a.as(config.a, offset + kc).from(i, 0).data;
  }
  const std::vector<float> bias = smallIntegers(ops::roundUp(p.n, config.lanes));
  std::vector<float> c = smallIntegers(p.m * (p.n + 1));
  std::vector<float> expected = c;
  for (int64_t i = 0; i < p.m * p.n; ++i) {
    const auto [row, column] = std::pair(i / p.n, i % p.n);
    float& entry = expected[row * (p.n + 1) + column];
    float sum = p.full ? entry + bias[column] : 0;
    for (int64_t j = firstSegment * kc; j < p.segments * kc; ++j) {
      sum += a[(j / kc * p.m + row) * (offset + kc) + offset + j % kc] *
             b[(offset + j) * p.n + column];
    }
    entry = activated(p.activation, sum);
  }
  ops::gemm({.a = rows.data(),
             .m = p.m,
             .kc = kc,
             .segments = p.segments,
             .aOffset = offset,
             .zero = zeros.data(),
             .b = panels,
             .bOffset = offset,
             .bias = p.full ? bias.data() : nullptr,
             .residual = {p.full ? c.data() : nullptr, p.n + 1},
             .activation = p.activation,
             .c = {c.data(), p.n + 1}});
  return c == expected;
}

TEST(Gemm, EveryEdgeOfATile) {
  withEveryConfig([](const GemmConfig& config) {
    for (int64_t m = 1; m <= 2 * config.mr + 1; ++m) {
      for (int64_t n = 1; n <= config.nr + 1; ++n) {
        const Problem problem{m, n, 1 + (m + n) % 11, 1 + n % 2, m % 2, n % 3 == 0};
        ASSERT_TRUE(agreesWithPlainLoop(config, problem)) << m << " x " << n;
      }
    }
  });
}

TEST(Gemm, SeveralPanelsAndBlocksOfK) {
  withEveryConfig([](const GemmConfig& config) {
    const int64_t deep = (1 << 14) / config.nr + 1;
    for (const Problem& problem :
         std::initializer_list<Problem>{{1, 7 * config.nr + 3, 5, 1, 1, true},
                                        {2, 3 * config.nr, 5, 1, 1, true},
                                        {3, 3 * config.nr, 6},
                                        {25, config.nr + 1, 3},
                                        {7, config.nr + 1, deep, 1, 1, true},
                                        {5, config.nr, deep / 4, 9, 0, true}}) {
      EXPECT_TRUE(agreesWithPlainLoop(config, problem)) << problem.m << " x " << problem.n;
    }
  });
}

TEST(Gemm, EachFusedActivation) {
  using enum FusedActivation::Kind;
  withEveryConfig([](const GemmConfig& config) {
    for (const FusedActivation::Kind kind : {kClamp, kScale, kHardSwish}) {
      const FusedActivation activation{kind, {-2, 6}, 0.25F, 0.5F, 0.5F, 3};
      EXPECT_TRUE(agreesWithPlainLoop(config, {7, config.nr + 3, 4, 1, 0, true, activation}));
    }
  });
}

// Arm has two kinds of minimum and maximum, and one would turn a NaN into a bound.
TEST(Gemm, AClampKeepsANaN) {
  withEveryConfig([](const GemmConfig& config) {
    const Elements a(config.kr);
    std::vector<float> packed(PackedB::shaped(config, config.kr, 1).bytes() / 4);
    const std::vector<float> bias(config.lanes, NAN);
    float c = 0;
    ops::gemm({.m = 1,
               .kc = config.kr,
               .b = PackedB::shaped(config, config.kr, 1).at(packed.data()),
               .bias = bias.data(),
               .activation = {FusedActivation::Kind::kClamp, {0, 6}},
               .c = {&c, 1}},
              a.as(config.a, config.kr));
    EXPECT_TRUE(std::isnan(c));
  });
}

// B is read back through a product with the identity.
TEST(Gemm, PacksAnyStridesFromEitherType) {
  withEveryConfig([](const GemmConfig& config) {
    for (const auto [k, n] :
         {std::array<int64_t, 2>{1, 1}, {2, 17}, {33, config.nr + 1}, {131, 3}}) {
      const Elements b(4 * k * n);
      const PackedB shape = PackedB::shaped(config, k, n);
      std::vector<float> ones(k * shape.k);
      for (int64_t i = 0; i < k; ++i) ones[i * shape.k + i] = 1;
      const std::vector<BFloat16> roundedOnes(ones.begin(), ones.end());
      const void* identity = config.a == ElementType::kFloat ? static_cast<const void*>(ones.data())
                                                             : roundedOnes.data();
      for (const auto [down, across] : {std::array<int64_t, 2>{n, 1}, {1, k}, {3, 3 * k}}) {
        for (const ElementType type : {ElementType::kFloat, config.b}) {
          std::vector<float> packed(shape.bytes() / 4, NAN);
          shape.at(packed.data()).pack(b.as(type, down, across), k);
          std::vector<float> c(k * n);
          ops::gemm({.m = k, .kc = shape.k, .b = shape.at(packed.data()), .c = {c.data(), n}},
                    {identity, config.a, shape.k});
          for (int64_t i = 0; i < k * n; ++i) ASSERT_EQ(c[i], b[i / n * down + i % n * across]);
        }
      }
    }
  });
}

TEST(Gemm, RoundsToTheNearestBfloat16AndTiesToEven) {
  const std::array given = {1 + 0x1p-8F, 1 + 0x3p-8F, -1 - 0x1.01p-8F, 3.4e38F, -INFINITY};
  const std::array rounded = {1.0F, 1 + 0x1p-6F, -1 - 0x1p-7F, INFINITY, -INFINITY};
  for (const simd::Target target : simd::supported()) {
    simd::select(target);
    for (int64_t length = 1; length < 70; ++length) {
      std::vector<float> from(length, std::bit_cast<float>(0x7FFFFFFF));  // a NaN
      for (int64_t i = 1; i < length; ++i) from[i] = given[i % given.size()];
      std::vector to(length + 2, BFloat16(7));
      ops::toBf16(Operand::of(from.data(), length), {to.data(), length + 2}, 1, length, length + 1);
      ASSERT_TRUE(std::isnan(static_cast<float>(to[0])));
      for (int64_t i = 1; i < length; ++i) {
        ASSERT_EQ(static_cast<float>(to[i]), rounded[i % given.size()]);
      }
      ASSERT_EQ(static_cast<float>(to[length]), 0);
      ASSERT_EQ(static_cast<float>(to[length + 1]), 7);
    }
  }
}

}  // namespace
}  // namespace graft::test
