// Commands that run a model may compile it first.
#pragma once

#include <span>

#include "load/loaded_model.h"

namespace graft::api {

/// With `--provider tensorrt`, compiles the model for these shapes, unless it has TensorRT engines
/// already, and changes the provider to CUDA. Left to itself, ORT would build an engine at each
/// load and for each new shape. The first of `shapes` are the usual ones; `samples` give the
/// contents of shape tensors.
void compileIfOnTensorRt(load::LoadedModel& loaded, std::span<const graph::InputShapes> shapes,
                         std::span<const std::filesystem::path> samples = {});

/// On the CPU, compiles the model for Graft's engine, unless it has engines already, and verifies
/// it at these shapes. If that fails, it stays as it is, with a warning.
void compileIfOnCpu(load::LoadedModel& loaded, const graph::InputShapes& shapes,
                    Warnings& warnings);

}  // namespace graft::api
