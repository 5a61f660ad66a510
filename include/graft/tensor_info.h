#pragma once

#include <string>
#include <vector>

namespace graft {

struct TensorInfo {
  std::string name;
  /// Like "float32".
  std::string type;
  /// Each a number, a symbol, or "?".
  std::vector<std::string> dimensions;
};

}  // namespace graft
