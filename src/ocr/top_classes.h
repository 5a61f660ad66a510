// Makes a recogniser give only the best class of each step, and not the scores of thousands.
#pragma once

#include <onnx/onnx_pb.h>

namespace graft::ocr {

/// The one output [batch, steps, classes] becomes two of [batch, steps]: the highest probability,
/// and its class. The new nodes go into a CPU engine that computes it, which fuses them with the
/// last layer. Unless the output `isProbability`, a Softmax comes first.
void returnTopClasses(onnx::ModelProto& model, bool isProbability);

}  // namespace graft::ocr
