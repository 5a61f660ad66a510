#include "graph/cost.h"
#include "inspect/inspection.h"

namespace graft::inspection {

void describeCost(const graph::Model& model, const passes::MeasuredShapes& measurement,
                  InspectReport& report) {
  graph::CostCounter counter(model, measurement.shapes);
  graph::Cost total;
  for (const graph::Node* node : model.graph().nodes()) total += counter.count(*node);
  const auto batch = static_cast<double>(measurement.inputs.batch());
  report.flops = 2 * total.products / batch;
  report.otherFlops = total.other / batch;
  report.uncounted = counter.uncounted();
}

}  // namespace graft::inspection
