// Where a model decides: between candidates, as TopK and NMS do, or between steps, as Round and
// ArgMax do. There a change in the last digit can change a whole row or step, so what follows may
// differ between two right models.
#pragma once

#include "graph/dataflow.h"
#include "graph/shapes.h"
#include "verify/pairing.h"

namespace graft::verify {

class DecisionPoints {
 public:
  explicit DecisionPoints(const graph::Model& model);

  /// Whether the value is computed from a choice between rows; from one between steps; from either
  /// or a quantisation; from random numbers.
  bool followsSelection(const std::string& name) const { return has(selected_, name); }
  bool followsStep(const std::string& name) const { return has(stepped_, name); }
  bool followsChoice(const std::string& name) const {
    return followsSelection(name) || followsStep(name) || has(quantised_, name);
  }
  /// Whether two right models may differ there by any amount.
  bool followsDecision(const std::string& name) const {
    return followsSelection(name) || followsStep(name) || isRandom(name);
  }
  bool hasAny() const { return !selected_.empty() || !stepped_.empty(); }
  bool isRandom(const std::string& name) const { return has(random_, name); }
  bool dependsOnInputs(const std::string& name) const { return has(varying_, name); }
  /// Whether it holds integers, in whatever type.
  bool isDiscrete(const std::string& name) const;

  /// The last floats among `pairs` from which the nodes with these traits decide.
  Pairs before(const Pairs& pairs, graph::Trait traits) const;
  /// The same for all the nodes that make or follow a choice between rows.
  Pairs beforeSelected(const Pairs& pairs) const;

 private:
  Pairs readBy(const Pairs& pairs, const std::function<bool(const graph::Node&)>& reads) const;
  bool has(const graph::ValueSet& values, const std::string& name) const {
    return values.contains(model_.graph().find(name));
  }
  bool mayBeFloat(const graph::Value* value) const;
  bool decides(const graph::Node& node, graph::Trait traits) const;

  const graph::Model& model_;
  graph::ShapeTable types_;
  graph::ValueSet varying_, selected_, stepped_, quantised_, random_;
};

}  // namespace graft::verify
