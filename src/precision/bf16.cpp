#include "precision/bf16.h"

#include <algorithm>
#include <numeric>

#include "compile/cpu/marker.h"
#include "graph/cost.h"
#include "passes/half/half.h"
#include "precision/guard/guard.h"
#include "precision/guard/search.h"
#include "precision/guard/speedup.h"
#include "support/simd.h"

namespace graft::precision {
namespace {

class Bf16Guard {
 public:
  Bf16Guard(const verify::Original& original, const compiler::ValueInfo& info,
            const compiler::Partition& partition, std::span<const std::string> keep,
            const std::filesystem::path& ort, const Assemble& assemble, AccuracyGuard* accuracy)
      : original_(original),
        info_(info),
        partition_(partition),
        assemble_(assemble),
        guard_(original, ort, verify::Policy::Search::kOptimised, accuracy) {
    const compiler::NodeSet asked = passes::nodesAskedFor(info.model(), keep);
    for (size_t i = 0; i < partition.nodes.size(); ++i) {
      const graph::Node& node = *partition.nodes[i];
      if (partition.engineOf[i] != compiler::kFallback && compiler::gainsFromBf16(node, info)) {
        (asked.contains(&node) ? kept_ : narrow_).push_back(i);
      }
    }
  }

  graph::Model run(Bf16Report& report, const std::filesystem::path& ort) {
    verify::Verdict result = measure(narrow_);
    report.unguardedError = result.error;
    while (!narrow_.empty() && (result.mismatch || !guard_.passesTheRest(assembleWith(narrow_)))) {
      const auto kept = keepSensitive(
          {.places = narrow_,
           .stretches = 24,
           .tolerance = guard_.tolerance(),
           .errorOf =
               [&](Places part) { return guard_.errorOf(assembleWith(part), kRankingSamples); },
           .costOf = [&](Places part) { return gainOf(part) / gainOf(narrow_); },
           .passesWithout =
               [&](Places part) {
                 const verify::Verdict tried = measure(without(narrow_, part));
                 if (!tried.mismatch) result = tried;
                 return !tried.mismatch;
               }});
      const std::vector<size_t> wide = kept.value_or(narrow_);
      kept_.insert(kept_.end(), wide.begin(), wide.end());
      narrow_ = without(narrow_, wide);
      if (!kept) result = measure({});
    }
    std::ranges::sort(kept_);
    for (const size_t place : kept_) report.kept.push_back(partition_.nodes[place]->describe());
    report.layers = std::ssize(narrow_);
    report.flops = flopsOfAll(narrow_);
    report.error = result.error;
    report.worstTensor = result.worst;
    graph::Model compiled = assembleWith(narrow_);
    if (simd::gainsByBf16() && !narrow_.empty()) {
      report.speedup = speedupOf(assembleWith({}), compiled, original_.samples, ort);
    }
    return compiled;
  }

 private:
  static constexpr size_t kRankingSamples = 4;

  graph::Model assembleWith(Places places) const {
    compiler::NodeSet nodes;
    for (const size_t place : places) nodes.insert(partition_.nodes[place]);
    return assemble_(nodes);
  }

  verify::Verdict measure(Places places) { return guard_.measure(assembleWith(places)); }

  double flopsOfAll(Places places) const {
    return std::accumulate(places.begin(), places.end(), 0.0, [&](double sum, size_t place) {
      return sum + graph::flopsOf(*partition_.nodes[place], info_.example()).value_or(1);
    });
  }

  // Winograd in float32 is about as fast as bfloat16, except with AMX.
  double gainOf(Places places) const {
    double gain = 0;
    for (const size_t& place : places) {
      const graph::Node& node = *partition_.nodes[place];
      const bool winograd =
          node.is("Conv") && compiler::gainsFromWinograd(node, info_.example().of(node.input(1)));
      gain += flopsOfAll({&place, 1}) / (winograd ? 8 : 1);
    }
    return gain;
  }

  const verify::Original& original_;
  const compiler::ValueInfo& info_;
  const compiler::Partition& partition_;
  const Assemble& assemble_;
  Guard guard_;
  std::vector<size_t> narrow_;
  std::vector<size_t> kept_;
};

}  // namespace

graph::Model narrowEngines(const verify::Original& original, const compiler::ValueInfo& info,
                           const compiler::Partition& partition, std::span<const std::string> keep,
                           const std::filesystem::path& ort, const Assemble& assemble,
                           AccuracyGuard* accuracy, Bf16Report& report) {
  return Bf16Guard(original, info, partition, keep, ort, assemble, accuracy).run(report, ort);
}

}  // namespace graft::precision
