// The range of shapes that each input of an engine takes.
#pragma once

#include <functional>
#include <span>

#include "compile/boundary.h"
#include "runtime/session.h"

namespace graft::compiler {

/// One set of inputs for the whole model.
struct Trial {
  /// For messages, like "the max shapes".
  std::string name;
  graph::InputShapes shapes;
  /// Makes the tensors, which may be large.
  std::function<runtime::Tensors()> feeds;
  /// The inputs whose contents are the user's, and not generated.
  std::vector<std::string> given;
  /// Its shapes come from the user or the metadata.
  bool isAsked = true;
};

/// Gives each boundary the least and the largest of what the trials show, and as the usual shapes
/// those of the first trial.
void collectProfiles(const ValueInfo& info, std::span<const Trial> trials,
                     std::span<Boundary> boundaries, const runtime::SessionOptions& options);

}  // namespace graft::compiler
