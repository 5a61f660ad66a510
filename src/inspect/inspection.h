// The parts of inspect().
#pragma once

#include "graft/inspect_report.h"
#include "load/loaded_model.h"

namespace graft::inspection {

/// The ops that are neither ONNX's nor functions of the model.
std::vector<CustomOp> customOpsOf(const graph::Model& model);

/// Fills in the report's FLOPs for one image, and what they leave out.
void describeCost(const graph::Model& model, const passes::MeasuredShapes& measurement,
                  InspectReport& report);

/// Until inspect() completes it, the command of a finding holds only the options of `graft convert`
/// that it needs, or this.
inline constexpr const char* kNoRemedy = "none";

/// Fills in the head and the findings. The model is repaired, and may lose its NMS, on the way.
void examine(load::LoadedModel& loaded, InspectReport& report);

}  // namespace graft::inspection
