// The graph file of Paddle 1 and 2, NAME.pdmodel or __model__: one protobuf message, a ProgramDesc.
// It is not trusted.
#pragma once

#include "paddle/program.h"

namespace graft::paddle::legacy {

struct VarDesc {
  Type type;
  bool persistable = false;
  /// Whether its rows are sequences, which a LoD parts.
  bool hasLod = false;
};

struct OpDesc {
  /// The variables of each named slot. An empty slot is left out.
  using Slots = std::map<std::string, std::vector<std::string>, std::less<>>;

  /// Its type as the name, and its attributes.
  Op head;
  Slots inputs;
  Slots outputs;
  /// The attributes whose values come from variables at run time.
  Slots settings;
};

struct BlockDesc {
  std::map<std::string, VarDesc> variables;
  std::vector<OpDesc> ops;
};

/// The first block is the main one.
using ProgramDesc = std::vector<BlockDesc>;

/// `file` names the bytes in errors.
ProgramDesc parseProgramDesc(std::string_view bytes, const std::string& file);

/// A tensor without axes, by the number that Paddle gives its element type.
Type typeWithCode(int64_t code);

}  // namespace graft::paddle::legacy
