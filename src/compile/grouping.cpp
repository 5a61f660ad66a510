#include "compile/grouping.h"

#include <algorithm>

namespace graft::compiler {

// No edge leads to an earlier stage, and one that leaves a group leads to a later one, or to the
// group of a later one. So no path comes back.
std::vector<size_t> stagesOf(const Sources& sources, const std::vector<bool>& marked) {
  std::vector<size_t> stages(sources.size());
  for (size_t vertex = 0; vertex < sources.size(); ++vertex) {
    for (const size_t source : sources[vertex]) {
      const size_t leaves = marked[source] && !marked[vertex] ? 1 : 0;
      stages[vertex] = std::max(stages[vertex], stages[source] + leaves);
    }
  }
  return stages;
}

}  // namespace graft::compiler
