// The pre-processing steps of PaddleClas, PaddleDetection, PaddleOCR, PaddleSeg and PaddleX.
#pragma once

#include "paddle/read/config_file.h"
#include "support/yaml.h"

namespace graft::paddle {

/// Sets the pre-processing and the size of `config`, if the file lists steps. Throws
/// YAML::Exception. `file` names it in the warnings.
void readPreprocess(const YAML::Node& root, const std::string& file, Config& config,
                    Warnings& warnings);

}  // namespace graft::paddle
