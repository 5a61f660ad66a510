// A rule writes one legacy op as ops of Paddle 3, whose converters then serve both formats.
#pragma once

#include <functional>
#include <set>

#include "paddle/legacy/scope.h"

namespace graft::paddle::legacy {

/// A legacy op that is being rewritten. Its inputs and outputs are named in a short notation.
///
/// | Operand      | Is                                                                    |
/// |--------------|-----------------------------------------------------------------------|
/// | `X`, `X*`    | The input slot, as one tensor or as a list; absent if the slot is empty |
/// | `@axes`      | The attribute as a vector of int64, or the variable that stands for it  |
/// | `#min`       | The attribute as one float64, likewise. `#min=0` gives a default.       |
/// | `A\|B*\|@c`  | The first of these that the op has                                      |
///
/// A result is an output slot, `Out` or `Out*`, or `-` for one that is dropped. It has the element
/// type of the op's first operand, or that which follows a colon: a type's name, `@dtype` for an
/// attribute, or the number of another operand.
class Rewrite {
 public:
  Rewrite(const OpDesc& source, Scope& where) : op(source.head), scope(where), source_(source) {}

  bool has(std::string_view slot) const { return source_.inputs.contains(slot); }
  Slot operand(std::string_view notation);
  /// Throws if it is absent.
  Slot input(std::string_view notation);
  std::vector<Slot> inputs(std::string_view slot);
  /// The variable of an output.
  const std::string& outputName(std::string_view slot) const;
  void give(std::string_view slot, const Slot& value);

  /// Adds an op with all of `op`'s attributes. Operands and results have spaces between them.
  void write(const std::string& name, std::string_view operands, std::string_view results);
  void write(const std::string& name, const std::vector<Slot>& operands, std::string_view results);
  /// A step on the way, whose result is of the type of its first operand, with open sizes.
  Slot step(const std::string& name, std::vector<Slot> operands, Attributes attributes = {},
            int64_t addedAxes = 0);
  Slot real(double value);
  void rename(const std::string& from, const std::string& to);

  /// Throws for an input that no rule has read, but which would change the result.
  void requireAllRead() const;

  /// The legacy op's attributes, which a rule may change.
  Op op;
  Scope& scope;

 private:
  Slot alternative(std::string_view notation);
  Type elementOf(std::string_view notation, const std::vector<Slot>& operands) const;
  const std::vector<std::string>& outputs(std::string_view slot) const;

  const OpDesc& source_;
  std::set<std::string, std::less<>> read_;
};

struct Rule {
  /// For the support table: the ops of Paddle 3 that it becomes.
  std::string becomes;
  std::function<void(Rewrite&)> write;
};

class Rules {
 public:
  using Renames = std::vector<std::pair<std::string, std::string>>;

  /// For each of these legacy ops, with spaces between them.
  void add(std::string_view ops, const Rule& rule);
  /// For ops that become one other. Without `name`, each keeps its own.
  void add(std::string_view ops, const std::string& name, const std::string& operands,
           const std::string& results = "Out", const Renames& renames = {});

  const std::map<std::string, Rule>& all() const { return all_; }

 private:
  std::map<std::string, Rule> all_;
};

const Rules& rules();

void addArithmeticRules(Rules& table);
void addLayerRules(Rules& table);
void addQuantisationRules(Rules& table);
void addTensorRules(Rules& table);

}  // namespace graft::paddle::legacy
