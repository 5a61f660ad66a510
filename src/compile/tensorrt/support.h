// What TensorRT's ONNX parser takes, by its source and its documentation.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "compile/target.h"
#include "compile/tensorrt/edit.h"

namespace graft::compiler {

using Types = std::vector<ElementType>;

inline constexpr int kNever = 99;

/// It holds for major versions from `first` to `last`.
struct Versions {
  int first = 8;
  int last = kNever;

  bool has(int version) const { return version >= first && version <= last; }
};

struct OpSupport {
  Versions versions;
  /// Of its data, from version 10 on and in 8.6.
  Types types;
  Types oldTypes;
  /// It is found by its name, in any domain.
  bool plugin = false;
};

/// By op type.
const std::map<std::string, OpSupport, std::less<>>& tensorRtOps();

/// An exact way to meet a condition.
struct Rewrite {
  /// For the support table.
  std::string form;
  /// Returns false, and leaves the node as it is, if it does not know enough of it.
  std::function<bool(const Edit&)> apply;
};

struct Condition {
  /// For tests and the support table.
  std::string id;
  std::vector<std::string_view> ops;
  Versions versions;
  Refusal refusal;
  std::function<bool(const graph::Node&, const ValueInfo&)> fails;
  Rewrite rewrite;
  /// The parser takes such a node without a word, and the engine computes something else.
  bool isMisread = false;
};

const std::vector<Condition>& tensorRtConditions();

}  // namespace graft::compiler
