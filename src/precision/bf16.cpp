#include "precision/bf16.h"

#include <algorithm>
#include <numeric>

#include "compile/cpu/marker.h"
#include "graph/cost.h"
#include "passes/execution.h"
#include "passes/half/half.h"
#include "precision/guard.h"
#include "support/simd.h"
#include "support/stopwatch.h"

namespace graft::precision {
namespace {

// On one thread; the fastest of a few runs in turn.
double speedupOf(const graph::Model& before, const graph::Model& after,
                 const runtime::Tensors& feeds, const std::filesystem::path& ort) {
  constexpr int kRuns = 6;
  const runtime::SessionOptions options{.ort = ort, .threads = 1, .onTargets = true};
  const std::array sessions = {passes::openSession(before.toProto(), options),
                               passes::openSession(after.toProto(), options)};
  const std::vector<std::string> outputs = graph::namesOf(before.graph().outputs());
  std::array<double, 2> seconds = {INFINITY, INFINITY};
  for (size_t run = 0; run < size_t{2} * kRuns; ++run) {
    const Stopwatch watch;
    sessions[run % 2].run(feeds, outputs);
    seconds[run % 2] = std::min(seconds[run % 2], watch.seconds());
  }
  return seconds[0] / seconds[1];
}

class Bf16Guard {
 public:
  Bf16Guard(const verify::Original& original, const compiler::ValueInfo& info,
            const compiler::Partition& partition, std::span<const std::string> keep,
            const std::filesystem::path& ort, const Assemble& assemble)
      : original_(original),
        info_(info),
        partition_(partition),
        assemble_(assemble),
        guard_(original, ort, verify::Policy::Search::kOptimised) {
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
      const std::optional<Kept> kept = keepSensitive(
          {.places = narrow_,
           .stretches = 24,
           .tolerance = guard_.tolerance(),
           .errorOf = [&](Places part) { return measure(part, kRankingSamples).error; },
           .costOf = [&](Places part) { return gainOf(part) / gainOf(narrow_); },
           .measureWithout = [&](Places part) { return measure(without(part)); }});
      const std::vector<size_t> wide = kept ? kept->places : narrow_;
      kept_.insert(kept_.end(), wide.begin(), wide.end());
      narrow_ = without(wide);
      result = kept ? kept->result : measure({});
    }
    std::ranges::sort(kept_);
    for (const size_t place : kept_) report.kept.push_back(partition_.nodes[place]->describe());
    report.layers = std::ssize(narrow_);
    report.flops = flopsOfAll(narrow_);
    report.error = result.error;
    report.worstTensor = result.worst;
    graph::Model compiled = assembleWith(narrow_);
    if (simd::gainsByBf16() && !narrow_.empty()) {
      const passes::Samples& samples = original_.samples;
      report.speedup = speedupOf(
          assembleWith({}), compiled,
          samples.groups()[0].batch(passes::indicesFrom(0, samples.inputs().batch())), ort);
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

  verify::Verdict measure(Places places, size_t samples = SIZE_MAX) {
    return guard_.measure(assembleWith(places), samples);
  }

  std::vector<size_t> without(Places wide) const {
    std::vector<size_t> rest = narrow_;
    std::erase_if(rest, [&](size_t place) { return std::ranges::count(wide, place) > 0; });
    return rest;
  }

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
                           Bf16Report& report) {
  return Bf16Guard(original, info, partition, keep, ort, assemble).run(report, ort);
}

}  // namespace graft::precision
