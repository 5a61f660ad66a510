// Running a model that exists only in memory.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <vector>

#include "runtime/session.h"

namespace graft::passes {

/// `exposed` names inner values that the session can return beside the outputs. Where ORT lacks
/// DeformConv, GridSample and MatMul stand in for it.
runtime::Session openSession(onnx::ModelProto model, const runtime::SessionOptions& options,
                             const std::vector<std::string>& exposed = {});

bool runsDeformConv(const runtime::SessionOptions& options);

}  // namespace graft::passes
