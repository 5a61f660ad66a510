// Rewrites the nodes that TensorRT would refuse or misread, where an exact form exists.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compile/value_info.h"
#include "passes/inputs.h"
#include "runtime/session.h"

namespace graft::compiler {

struct LegaliseOptions {
  /// TensorRT's major version.
  int version = 0;
  /// The shapes of the model as it is then, at one set of inputs. `changed` is false at first.
  std::function<graph::ShapeTable(bool changed)> measure;
  /// Such inputs, for the run that finds the values of constants.
  std::function<runtime::Tensors()> feeds;
  runtime::SessionOptions session;
  /// The nodes that are to stay as they are. May be empty.
  std::function<bool(const graph::Node&)> isExempt;
  bool keepsOpset = false;
};

/// For TensorRT's usual version, on generated inputs. The model and the inputs must outlive it.
LegaliseOptions usualLegaliseOptions(const graph::Model& model, const passes::Inputs& inputs,
                                     const runtime::SessionOptions& session);

struct Legalised {
  /// Of the model as it is now.
  ValueInfo info;
  /// What was changed, as phrases.
  std::vector<std::string> rewritten;
};

Legalised legalise(graph::Model& model, const LegaliseOptions& options);

}  // namespace graft::compiler
