// One conversion in progress: what convert() has found and done, for its check to read.
#pragma once

#include <optional>

#include "detect/head.h"
#include "detect/nms_plan.h"
#include "detect/settings.h"
#include "graft/convert.h"
#include "passes/batch/dynamic_batch.h"

namespace graft::api {

struct Conversion {
  graph::Model model;
  runtime::SessionOptions session;
  detect::Settings settings;
  /// Those of the original.
  std::optional<passes::Inputs> inputs;
  /// Of the model as it is now, once a step has asked for it.
  std::optional<passes::Survey> survey;
  std::optional<detect::Head> head;
  std::optional<detect::NmsPlan> nms;
  std::optional<passes::BatchAxes> axes;
  Warnings warnings;
};

/// Throws unless the converted model computes what `original` does.
Verification checkConversion(Conversion& conversion, const passes::Inputs& inputs,
                             const onnx::ModelProto& original, const ConvertOptions& options);

}  // namespace graft::api
