#include "compile/tensorrt/obstacles.h"

#include <algorithm>

#include "compile/tensorrt/marker.h"
#include "graph/cost.h"

namespace graft::compiler {

std::string Obstacle::describe() const {
  return fmt::format("{}{}: {}{}", node, nodes > 1 ? fmt::format(" and {} more", nodes - 1) : "",
                     refusal.reason, refusal.remedy.empty() ? "" : "; remedy: " + refusal.remedy);
}

std::vector<Obstacle> obstaclesToTensorRt(const ValueInfo& info) {
  std::vector<Obstacle> obstacles;
  std::map<std::string, size_t> places;
  graph::CostCounter counter(info.model(), info.example());
  info.model().graph().forEachNode([&](const graph::Node& node) {
    const double flops = node.graph().owner() == nullptr ? counter.count(node).flops() : 0;
    Refusal refusal = markForTensorRt(node, info, kUsualTensorRt);
    if (!refusal || !markForTensorRt(node, info, kUsualTensorRt + 1)) return;
    const std::vector<const Condition*> failed = failedConditions(node, info, kUsualTensorRt + 1);
    const auto misread = std::ranges::find_if(failed, &Condition::isMisread);
    if (misread != failed.end()) refusal = (*misread)->refusal;
    const auto [place, isNew] = places.try_emplace(refusal.reason, obstacles.size());
    if (isNew) {
      obstacles.push_back({refusal, node.describe(), 0, 0, misread != failed.end(),
                           node.has(graph::Trait::kNms) && !node.is("NonMaxSuppression")});
    }
    ++obstacles[place->second].nodes;
    obstacles[place->second].flops += flops;
  });
  std::ranges::stable_sort(obstacles, std::greater(), &Obstacle::flops);
  return obstacles;
}

}  // namespace graft::compiler
