#include "precision/guard/speedup.h"

#include <cmath>

#include "passes/execution.h"
#include "support/stopwatch.h"

namespace graft::precision {

// The fastest of a few runs in turn.
double speedupOf(const graph::Model& before, const graph::Model& after,
                 const passes::Samples& samples, const std::filesystem::path& ort) {
  constexpr int kRuns = 6;
  const runtime::Tensors feeds =
      samples.groups()[0].batch(passes::indicesFrom(0, samples.inputs().batch()));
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

}  // namespace graft::precision
