// The back end that runs a subgraph with Graft's own kernels.
#include "engine/backend.h"

#include <atomic>
#include <memory_resource>

#include "engine/cpu/caches.h"
#include "engine/cpu/profile.h"
#include "support/engine_format.h"
#include "support/simd.h"

namespace graft::engine {
namespace {

using cpu::KernelOptions;

KernelOptions::Bf16 bf16Support(const Settings& settings) {
  if (settings.bf16 == "off") return KernelOptions::Bf16::kNone;
  if (simd::hasBf16Tiles()) return KernelOptions::Bf16::kAmx;
  if (!simd::gainsByBf16() && settings.bf16 != "force") return KernelOptions::Bf16::kNone;
  return simd::hasBf16() ? KernelOptions::Bf16::kVectors : KernelOptions::Bf16::kEmulated;
}

void sayOnceThatBf16IsMissing(const OrtApi& api, const OrtKernelInfo* info) {
  static std::atomic<bool> said = false;
  if (said.exchange(true)) return;
  const OrtLogger* logger = nullptr;
  check(api, api.KernelInfo_GetLogger(info, &logger));
  check(api, api.Logger_LogMessage(logger, ORT_LOGGING_LEVEL_WARNING, engine_format::kNoBf16,
                                   ORT_TSTR("graft_engine"), 0, engine_format::kOp));
}

KernelOptions optionsFor(const OrtApi& api, const OrtKernelInfo* info, const Node& node,
                         const Settings& settings) {
  KernelOptions options{.widensInt8 = settings.int8 == "widened",
                        .hostVersion = settings.hostVersion};
  for (size_t i = 0; i < kConvolutions.size(); ++i) {
    if (kConvolutions[i] == settings.convolution) {
      options.algorithm = static_cast<KernelOptions::Algorithm>(i);
    }
  }
  if (node.bf16Nodes.empty()) return options;
  options.bf16 = bf16Support(settings);
  options.forceBf16 = settings.bf16 == "force";
  if (options.bf16 == KernelOptions::Bf16::kNone && settings.bf16 != "off") {
    sayOnceThatBf16IsMissing(api, info);
  }
  return options;
}

cpu::Subgraph takeSubgraph(Node& node) {
  cpu::Subgraph graph = cpu::Subgraph::read(std::exchange(node.subgraph, {}), cpu::discard);
  node.storage.reset();
  if (graph.inputs.size() != node.inputs || graph.outputs.size() != node.outputs) {
    fail("its inputs and outputs are not those of its subgraph");
  }
  return graph;
}

// Throws unless the tensor has this type.
cpu::Dims dimsOf(const OrtApi& api, const OrtValue* value, ElementType type) {
  const auto info =
      create(api, api.ReleaseTensorTypeAndShapeInfo, api.GetTensorTypeAndShape, value);
  ONNXTensorElementDataType found{};
  size_t rank = 0;
  check(api, api.GetTensorElementType(info.get(), &found));
  check(api, api.GetDimensionsCount(info.get(), &rank));
  if (static_cast<int>(found) != static_cast<int>(type)) {
    fail("a tensor has another type than in its subgraph");
  }
  cpu::Dims dims = cpu::Dims::filled(static_cast<int64_t>(rank), 0);
  if (rank > 0) check(api, api.GetDimensions(info.get(), dims.begin(), rank));
  return dims;
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(const OrtApi& api, Node node, const KernelOptions& options, const Settings& settings)
      : api_(api),
        program_(takeSubgraph(node), node.shapeInputs, node.bf16Nodes, options),
        profile_(settings.profile.empty() ? nullptr
                                          : std::make_unique<cpu::Profile>(settings.profile)),
        maySpin_(settings.maySpin),
        poolSize_(settings.threads) {}

  void run(OrtKernelContext* context, std::span<const OrtValue* const> inputs) const override {
    std::array<std::byte, 4096> room;
    std::pmr::monotonic_buffer_resource stack(room.data(), room.size());
    std::pmr::vector<cpu::Feed> feeds(inputs.size(), &stack);
    std::pmr::vector<void*> sources(inputs.size(), &stack);
    for (size_t i = 0; i < inputs.size(); ++i) {
      sources[i] = dataOf(api_, inputs[i]);
      feeds[i] = {dimsOf(api_, inputs[i], program_.inputs()[i].type), sources[i]};
    }
    const cpu::Threads threads(api_, context, poolSize_.find(api_, context));
    const std::shared_ptr<const cpu::Plan> plan = plans_.find(program_, feeds, threads.count());
    std::pmr::vector<void*> targets(plan->outputs.size(), &stack);
    for (size_t i = 0; i < targets.size(); ++i) targets[i] = outputOf(context, i, plan->outputs[i]);

    const cpu::ArenaPool::Loan arena(*arenas_, plan->arenaBytes);
    std::vector<double> seconds(profile_ ? plan->steps.size() : 0);
    const auto steps = [&](const cpu::Threads& chosen) {
      plan->run({arena.data(), sources, targets}, chosen, seconds);
    };
    if (maySpin_ && threads.count() > 1 && plan->isWorthATeam()) {
      threads.together(steps);
    } else {
      steps(threads);
    }
    if (profile_) profile_->add(*plan, seconds);
  }

 private:
  void* outputOf(OrtKernelContext* context, size_t index, const cpu::Dims& dims) const {
    OrtValue* value = nullptr;
    check(api_, api_.KernelContext_GetOutput(context, index, dims.begin(), dims.rank(), &value));
    if (value == nullptr) fail("its output ", index, " is missing");
    dimsOf(api_, value, program_.outputs()[index].type);
    return dataOf(api_, value);
  }

  const OrtApi& api_;
  cpu::Program program_;
  std::unique_ptr<cpu::Profile> profile_;
  std::shared_ptr<cpu::ArenaPool> arenas_ = cpu::ArenaPool::shared();
  bool maySpin_;
  mutable cpu::PlanCache plans_;
  mutable cpu::PoolSize poolSize_;
};

}  // namespace

std::unique_ptr<Backend> makeCpuBackend(const OrtApi& api, const OrtKernelInfo* info, Node node,
                                        const Settings& settings) {
  const KernelOptions options = optionsFor(api, info, node, settings);
  return std::make_unique<CpuBackend>(api, std::move(node), options, settings);
}

}  // namespace graft::engine
