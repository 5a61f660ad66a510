// What `--provider tensorrt` means for a command that runs a model.
#pragma once

#include <span>

#include "load/loaded_model.h"

namespace graft::api {

/// With that provider, compiles the model for these shapes, unless it has TensorRT engines already,
/// and changes the provider to CUDA. Left to itself, ORT would build an engine at each load and for
/// each new shape. The first of `shapes` are the usual ones; `samples` give the contents of
/// shape tensors.
void compileIfOnTensorRt(load::LoadedModel& loaded, std::span<const graph::InputShapes> shapes,
                         std::span<const std::filesystem::path> samples = {});

}  // namespace graft::api
