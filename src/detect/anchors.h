#pragma once

#include <string>
#include <vector>

namespace graft::detect {

/// Reads the value of --anchors: widths and heights in pixels, finest level first. It is a list of
/// numbers, a file of them, a YAML file with `anchors`, or the name of a set.
std::vector<float> readAnchors(const std::string& fileOrList);

}  // namespace graft::detect
