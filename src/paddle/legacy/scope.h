// A legacy program assigns to named variables, and a Paddle 3 program defines each value once. A
// scope holds the value that each variable has at the op that is being written.
#pragma once

#include "paddle/legacy/program_desc.h"

namespace graft::paddle::legacy {

using Attributes = std::map<std::string, Attribute, std::less<>>;

Attribute numbers(const Ints& values);
Attribute number(double value);

class Scope {
 public:
  /// Its ops go to `target`. `outer` is null for the main block.
  Scope(const BlockDesc& source, Block& target, Scope* outer);

  /// These two throw for a variable that no block declares.
  const VarDesc& declaration(const std::string& variable) const;
  bool isSet(const std::string& variable) const { return find(variable) != nullptr; }
  /// Throws if nothing has been assigned to it.
  Slot read(const std::string& variable) const;
  void assign(const std::string& variable, const Slot& value);
  /// For the first value of a variable, and the arguments of a block.
  void bind(const std::string& variable, const Slot& value) { values_[variable] = value; }

  Slot newValue(Type type);
  /// Adds an op. A name without a dialect is of `pd_op`.
  Op& addOp(const std::string& name, std::vector<Slot> operands, Attributes attributes = {});
  /// The same for an op with one result.
  Slot add(const std::string& name, std::vector<Slot> operands, Type type,
           Attributes attributes = {});
  /// A vector of int64, a list of tensors, and a number of this type.
  Slot ints(const Ints& values);
  Slot list(const std::vector<Slot>& items);
  Slot scalar(Attribute value, Type type);

  /// The layer that the ops belong to, from now on.
  std::string layer;

 private:
  const Slot* find(const std::string& variable) const;

  const BlockDesc& source_;
  Block& target_;
  Scope* outer_;
  std::shared_ptr<int64_t> lastId_;
  std::map<std::string, Slot> values_;
};

/// The element type of `like`, with this shape.
Type shaped(Type like, Shape shape);

}  // namespace graft::paddle::legacy
