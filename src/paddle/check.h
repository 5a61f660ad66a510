// Finds the ops that cannot be converted, and reports them all at once.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "paddle/program.h"

namespace graft::paddle {

class Refusals {
 public:
  void add(const Op& op, const std::string& why);
  bool empty() const { return layers_.empty(); }
  /// The error has a line for each kind of op and reason, with the layers.
  void throwIfAny(const std::string& file) const;

 private:
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> layers_;
};

/// The ops that give a program its structure, with what they become. They have no converter.
const std::map<std::string, std::string>& structuralOps();

/// Throws one error that lists every op which cannot be converted. It needs no weights. `file`
/// names the program.
void checkProgram(const Program& program, const std::string& file);

}  // namespace graft::paddle
