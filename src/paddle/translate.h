// From a program to an ONNX graph: blocks, control flow, and storage that ops share.
#pragma once

#include "graph/model.h"
#include "paddle/program.h"
#include "support/error.h"

namespace graft::paddle {

/// The program has passed checkProgram(). Throws likewise for what shows only now.
graph::Model translate(const Program& program, const Weights& weights, const std::string& file,
                       bool keepDeformConv, Warnings& warnings);

}  // namespace graft::paddle
