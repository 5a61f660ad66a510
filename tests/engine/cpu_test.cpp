// The parts of the CPU back end that ONNX Runtime cannot show. Its results are tested from Python.
#include <atomic>
#include <numeric>
#include <thread>

#include "compile/assemble.h"
#include "engine/cpu/caches.h"
#include "helpers/models.h"
#include "helpers/properties.h"
#include "passes/engines.h"
#include "verify/compare.h"

// The sanitizers' runtime has it.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" __attribute__((weak)) int __sanitizer_install_malloc_and_free_hooks(
    void (*)(const volatile void*, size_t), void (*)(const volatile void*));

namespace graft::test {
namespace {

namespace cpu = engine::cpu;

using Algorithm = cpu::KernelOptions::Algorithm;
constexpr auto kBf16 = cpu::KernelOptions::Bf16::kEmulated;
constexpr std::array<cpu::KernelOptions, 4> kWays = {{{Algorithm::kDirect},
                                                      {Algorithm::kWinograd},
                                                      {Algorithm::kDirect, kBf16},
                                                      {Algorithm::kAmx, kBf16}}};

// With a step of every kind.
onnx::ModelProto network() {
  return parseModel(R"(g (float[n,8,h,w] x) => (float[n,?] y) {
      sizes = Constant<value_ints=[8,8,3,3]>() k = ConstantOfShape<value=float[1] {0.01}>(sizes)
      thin = Constant<value_ints=[8,1,3,3]>() d = ConstantOfShape<value=float[1] {0.1}>(thin)
      a = Conv<pads=[1,1,1,1], strides=[1,1], dilations=[1,1]>(x, k) s = Sigmoid(a) b = Mul(a, s)
      twos = Constant<value_ints=[8,2,3,3]>() two = ConstantOfShape<value=float[1] {0.1}>(twos)
      ones = Constant<value_ints=[1,1,3,3]>() blur = ConstantOfShape<value=float[1] {0.1}>(ones)
      grey = ReduceMean<axes=[1]>(b) soft = Conv<pads=[1,1,1,1]>(grey, blur)
      pairs = Conv<group=4, pads=[1,1,1,1]>(b, two) both = Add(pairs, soft)
      c = Conv<group=8, pads=[1,1,1,1]>(both, d) e = Add(c, b) j = Concat<axis=1>(e, b)
      p, q = Split<axis=1>(j) m = MaxPool<kernel_shape=[2,2], strides=[2,2]>(q)
      shape = Shape(p) r = Resize<mode="linear">(m, "", "", shape)
      pads = Constant<value_ints=[0,0,1,2,0,0,1,0]>() u = Pad<mode="reflect">(r, pads)
      one = Constant<value_ints=[1]>() far = Constant<value_ints=[99]>() axis = Constant<value_ints=[3]>()
      v = Slice(u, one, far, axis, one) t = Transpose<perm=[0,1,3,2]>(v) o = MatMul(v, t)
      groups = Constant<value_ints=[0,4,-1]>() four = Constant<value_floats=[1.0,2.0,3.0,4.0]>()
      up = ConvTranspose<strides=[2,4], pads=[1,0,1,1]>(e, k) full = Shape(up) flat = Reshape(up, groups)
      norm = InstanceNormalization(flat, four, four) back = Reshape(norm, full) top = GlobalMaxPool(back)
      fours = Constant<value_ints=[4,2,3,3]>() few = ConstantOfShape<value=float[1] {0.1}>(fours)
      planes = Conv<group=4, pads=[1,1,1,1]>(x, few) mean = ReduceMean(planes) low = Sub(top, mean)
      best, at = TopK<axis=1>(o, one) got = GatherElements<axis=1>(o, at)
      zero = Constant<value_int=0>() sums = CumSum(at, zero) flag = Less(sums, at) w = Where(flag, best, got)
      lr = Add(low, w) all = Add(o, lr) f = Softmax<axis=1>(all) g = ReduceMean<axes=[2]>(f) y = Flatten<axis=1>(g) })");
}

cpu::Program programOf(const std::string& bytes, const cpu::KernelOptions& options = {}) {
  cpu::Subgraph graph = cpu::Subgraph::read(bytes, [](std::string_view) {});
  const std::vector<int64_t> flags(graph.inputs.size());
  std::vector<int64_t> allNodes(graph.nodes.size());
  std::iota(allNodes.begin(), allNodes.end(), 0);
  return {std::move(graph), flags, allNodes, options};
}

// A plan with memory of exactly its size.
class Runner {
 public:
  Runner(std::shared_ptr<const cpu::Plan> plan, const cpu::Dims& dims)
      : plan_(std::move(plan)), input_(4 * dims.count()), sources_{input_.data()} {
    for (const cpu::Dims& output : plan_->outputs) {
      targets_.push_back(outputs_.emplace_back(8 * output.count()).data());
    }
  }

  void run() const {
    const cpu::ArenaPool::Loan arena(*arenas_, plan_->arenaBytes);
    plan_->run({arena.data(), sources_, targets_}, {}, {});
  }

 private:
  std::shared_ptr<const cpu::Plan> plan_;
  std::shared_ptr<cpu::ArenaPool> arenas_ = std::make_shared<cpu::ArenaPool>();
  cpu::AlignedBytes input_;
  std::vector<cpu::AlignedBytes> outputs_;
  std::vector<void*> sources_;
  std::vector<void*> targets_;
};

std::vector<int64_t> offsetsOf(const cpu::View& view) {
  std::vector<int64_t> offsets = {view.offset};
  for (int64_t axis = 0; axis < view.rank(); ++axis) {
    for (const int64_t outer : std::exchange(offsets, {})) {
      for (int64_t i = 0; i < view.dims[axis]; ++i) {
        offsets.push_back(outer + i * view.strides[axis]);
      }
    }
  }
  return offsets;
}

RC_GTEST_PROP(CpuViews, AReshapeKeepsTheOrderOfTheElements, ()) {
  cpu::Dims dims;
  for (int rank = pick(1, 5); rank > 0; --rank) dims.append(pick<int64_t>(1, 6));
  cpu::Dims order = cpu::plainOrder(dims.rank());
  std::swap(order[pick<int64_t>(0, dims.rank() - 1)], order[pick<int64_t>(0, dims.rank() - 1)]);
  const int64_t axis = pick<int64_t>(0, dims.rank() - 1);
  const cpu::View view =
      cpu::View::dense(dims, order).sliced(axis, 0, pick<int64_t>(1, dims[axis]));
  cpu::Dims to;
  int64_t left = view.dims.count();
  for (int tries = 0; tries < 6; ++tries) {
    if (const auto size = pick<int64_t>(1, 6); left % size == 0) {
      to.append(size);
      left /= size;
    }
  }
  to.append(left);
  const std::optional<cpu::View> reshaped = view.reshaped(to);
  RC_ASSERT(reshaped.has_value() || !view.hasLayoutOf(cpu::View::plain(view.dims)));
  RC_ASSERT(offsetsOf(reshaped.value_or(view)) == offsetsOf(view));
}

RC_GTEST_PROP(CpuEngine, ADamagedSubgraphRunsOrIsRefused, ()) {
  static const std::string kBytes = network().SerializeAsString();
  std::string bytes = kBytes;
  // Most of a change to a name would only be refused as such.
  for (int changes = pick(1, 3); changes > 0;) {
    char& byte = bytes[pick<size_t>(1, bytes.size() - 1)];
    if (const char before = *(&byte - 1); before == 0x18 || before == 0x40) {
      byte = static_cast<char>(pick(0, 9));
      --changes;
    }
  }
  try {
    const cpu::Program program = programOf(pick(0, 3) == 0 ? damaged(bytes) : bytes,
                                           kWays[pick<size_t>(0, kWays.size() - 1)]);
    const std::vector<cpu::Feed> feeds(
        program.inputs().size(),
        {{pick<int64_t>(1, 2), 8, pick<int64_t>(1, 9), pick<int64_t>(1, 9)}});
    if (feeds.size() != 1) return;
    const auto plan = cpu::PlanCache().find(program, feeds, 1);
    RC_ASSERT(plan->outputs.size() == program.outputs().size());
    Runner(plan, feeds[0].dims).run();
  } catch (const std::invalid_argument&) {
    RC_SUCCEED("refused");  // any other exception fails, as does a finding of the sanitizers
  }
}

TEST(CpuEngine, ASteadyRunAllocatesNothing) {
  if (__sanitizer_install_malloc_and_free_hooks == nullptr) {
    GTEST_SKIP() << "only the sanitized build counts";
  }
  static std::atomic<int> allocations = 0;
  __sanitizer_install_malloc_and_free_hooks([](const volatile void*, size_t) { ++allocations; },
                                            [](const volatile void*) {});
  for (const cpu::KernelOptions& options : kWays) {
    const cpu::Program program = programOf(network().SerializeAsString(), options);
    const std::array feeds = {cpu::Feed{{4, 8, 64, 48}}};
    cpu::PlanCache plans;
    const Runner runner(plans.find(program, feeds, 1), feeds[0].dims);
    runner.run();
    const int before = allocations;
    ASSERT_GT(before, 0);
    plans.find(program, feeds, 1);
    runner.run();
    EXPECT_EQ(allocations, before);
  }
}

// Its results are tested from Python; here the sanitizers watch the edges of the bands.
TEST(CpuEngine, DepthFirstFusionNeedsNoArenaForItsIntermediates) {
  const std::string bytes = parseModel(R"(g (float[n,8,h,w] x) => (float[n,8,?,?] y) {
      s = Constant<value_ints=[50,8,1,1]>() wide = ConstantOfShape<value=float[1] {0.1}>(s)
      t = Constant<value_ints=[50,1,3,3]>() each = ConstantOfShape<value=float[1] {0.1}>(t)
      u = Constant<value_ints=[8,50,1,1]>() thin = ConstantOfShape<value=float[1] {0.1}>(u)
      a = Conv(x, wide) b = Conv<group=50, pads=[4,1,3,0], strides=[2,1]>(a, each)
      y = Conv(b, thin) })")
                                .SerializeAsString();
  const std::array feeds = {cpu::Feed{{1, 8, 61, 47}}};
  for (const cpu::KernelOptions& options : kWays) {
    const cpu::Program program = programOf(bytes, options);
    const auto plan = cpu::PlanCache().find(program, feeds, 1);
    EXPECT_LT(plan->arenaBytes, 4 * 50 * 61 * 47 / 2);
    Runner(plan, feeds[0].dims).run();
  }
}

// Here the sanitizers watch the rows' edges.
RC_GTEST_PROP(CpuEngine, AFirstLayerTakesThePictureAsItLies, ()) {
  const bool toPlanes = pick(0, 1) == 0;
  const std::string bytes =
      parseModel(fmt::format(R"(g (float[n,3,h,w] x) => (float[n,?,?,?] y) {{
      s = Constant<value_ints=[{},3,{},{}]>() k = ConstantOfShape<value=float[1] {{0.1}}>(s)
      c = Conv<pads=[{},{},{},{}], strides=[{},{}], dilations=[{},{}]>(x, k)
      y = MaxPool<kernel_shape=[1,1]>(c) }})",
                             toPlanes ? pick(1, 7) : 4 * pick(2, 5), pick(2, 4), pick(1, 7),
                             pick(0, 9), pick(0, 9), pick(0, 9), pick(0, 9), pick(1, 3), pick(1, 2),
                             pick(1, 2), pick(1, 2)))
          .SerializeAsString();
  const cpu::Program program = programOf(bytes);
  const std::array feeds = {cpu::Feed{{2, 3, pick<int64_t>(7, 12), pick<int64_t>(46, 130)}}};
  const auto plan = cpu::PlanCache().find(program, feeds, 1);
  RC_ASSERT(plan->steps[0].call.method.starts_with("NCHW to NHWC") == !toPlanes);
  RC_ASSERT(plan->steps[0].call.method.starts_with("NCHW"));
  Runner(plan, feeds[0].dims).run();
}

// Returns the errors that came out.
template <class Lead>
int joinFrom(int threads, cpu::ThreadTeam& team, const Lead& lead) {
  std::atomic<int> errors = 0;
  std::vector<std::jthread> all(threads);
  for (std::jthread& thread : all) {
    thread = std::jthread([&] {
      try {
        team.join(lead);
      } catch (const std::length_error&) {
        ++errors;
      }
    });
  }
  all.clear();
  return errors;
}

RC_GTEST_PROP(CpuTeam, DoesEachTaskOnceBeforeTheNextJob, ()) {
  cpu::ThreadTeam team(pick(1, 40));
  const auto maximum = pick<int64_t>(1, 70);
  std::vector<int64_t> done(maximum);
  std::vector<int64_t> expected(maximum);
  bool agreed = true;
  const int errors = joinFrom(pick(1, 5), team, [&] {
    const auto count = [&](int64_t task) { ++done[task]; };
    for (int64_t job = 0; job < 300; ++job) {
      team.run(job % (maximum + 1), cpu::Job::of(count));
      for (int64_t task = 0; task < job % (maximum + 1); ++task) ++expected[task];
      agreed &= done == expected;
    }
  });
  RC_ASSERT(errors == 0 && agreed && done[0] > 0);
}

TEST(CpuTeam, AHelpersErrorReachesTheLeaderAndEndsTheTeam) {
  cpu::ThreadTeam team(2);
  EXPECT_EQ(joinFrom(2, team,
                     [&] {
                       std::atomic<bool> helped = false;
                       const auto task = [&, leader = std::this_thread::get_id()](int64_t) {
                         if (std::this_thread::get_id() != leader) {
                           helped = true;
                           throw std::length_error("no memory");
                         }
                         while (!helped) std::this_thread::yield();
                       };
                       team.run(2, cpu::Job::of(task));
                     }),
            1);
}

TEST(CpuEngine, KeepsThePlansThatWereUsedLast) {
  const cpu::Program program = programOf(network().SerializeAsString());
  cpu::PlanCache plans;
  const auto planFor = [&](size_t number) {
    return std::weak_ptr(
        plans.find(program, std::array{cpu::Feed{{1, 8, 8, 8 + static_cast<int64_t>(number)}}}, 1));
  };
  const auto first = planFor(0);
  const auto second = planFor(1);
  for (size_t number = 2; number <= cpu::PlanCache::kLimit; ++number) {
    EXPECT_EQ(planFor(0).lock(), first.lock());
    planFor(number);
  }
  EXPECT_FALSE(first.expired());
  EXPECT_TRUE(second.expired());
}

TEST(CpuEngine, BuffersShareMemoryAndABatchNeedsThatOfOneImage) {
  std::string body = "g (float[n,16,h,w] v0) => (float[n,16,h,w] v20) {";
  for (int i = 0; i < 20; ++i) body += fmt::format(" v{} = Softmax<axis=1>(v{})", i + 1, i);
  const cpu::Program program = programOf(parseModel(body + "}").SerializeAsString());
  for (const int64_t batch : {1, 8}) {
    EXPECT_EQ(program.plan(std::array{cpu::Feed{{batch, 16, 256, 256}}}, 1).arenaBytes,
              2 * 4 * 16 * 256 * 256);
  }
}

// The mask is [1,1,T,T] in the graph.
TEST(CpuEngine, AttentionsMemoryGrowsLinearlyWithTheTokens) {
  const cpu::Program program = programOf(parseModel(R"(g (float[1,2,t,8] x) => (float[1,2,t,8] y) {
      k = Transpose<perm=[0,1,3,2]>(x) s = MatMul(x, k) square = Shape<start=2>(s)
      first = ReduceMax<axes=[1,2]>(k) wide = Expand(first, square) hidden = IsNaN(wide)
      low = Constant<value_float=-99.0>() mask = Where(hidden, low, wide)
      m = Add(s, mask) p = Softmax(m) y = MatMul(p, x) })")
                                             .SerializeAsString());
  const auto bytesFor = [&](int64_t tokens) {
    return program.plan(std::array{cpu::Feed{{1, 2, tokens, 8}}}, 1).arenaBytes;
  };
  EXPECT_LE(bytesFor(5120), 10 * bytesFor(512));
}

TEST(CpuEngine, AMismatchNamesTheFirstNodeInside) {
  const auto model = [](const char* slope) {
    return graph::Model(
        parseModel(fmt::format("g (float[4] x) => (float[4] y) {{ a = Neg(x) [bent] b = "
                               "LeakyRelu<alpha={}>(a) y = Tanh(b) }}",
                               slope)));
  };
  const graph::Model other = model("0.5");
  const compiler::ValueInfo info(other, graph::inferShapes(other));
  const compiler::Partition partition = compiler::partition(info, compiler::targetNamed("cpu"), {});
  const graph::Model compiled = compiler::assemble(
      info, partition, compiler::boundariesOf(other, partition), {"cpu", "fp32"});
  ASSERT_TRUE(passes::hasNativeEngine(compiled));
  const graph::Model plain = model("0.501");
  verify::Side reference{"the original", plain, passes::Inputs(plain)};
  verify::Side candidate{"the compiled model", compiled, passes::Inputs(plain)};
  const verify::RunPlan plan{{verify::wholeRun(
      "on ones", 1, [] { return runtime::Tensors{{"x", Tensor::of<float>({4}, {1, 1, 1, 1})}}; })}};
  const verify::Verdict verdict = verify::compare(reference, candidate, plan, {});
  EXPECT_THAT([&] { verify::requireAgreement(verdict, reference, candidate); },
              failsWith("at LeakyRelu 'bent'"));
}

}  // namespace
}  // namespace graft::test
