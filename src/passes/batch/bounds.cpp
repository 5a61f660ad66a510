#include "passes/batch/bounds.h"

#include <algorithm>
#include <cmath>

#include "graph/dataflow.h"
#include "passes/probe.h"

namespace graft::passes::batch {
namespace {

using graph::Node;
using graph::Trait;
using graph::Value;
using Numbers = std::vector<double>;

// Exporters write "to the end" as this or more.
constexpr double kEndless = 1e9;

class BoundFinder {
 public:
  BoundFinder(const graph::Model& model, const MeasuredShapes& measurement, const BatchAxes& axes)
      : model_(model),
        measurement_(measurement),
        axes_(axes),
        data_(graph::dependingOnInputs(model)) {}

  std::vector<BatchBound> run() {
    const graph::ValueSet sized = graph::downstreamOf(model_, [&](const Node& node) {
      return node.has(Trait::kReadsShape) && axes_.contains(node.input(0).name());
    });
    std::vector<const Node*> suspects;
    for (const Node* node : model_.graph().nodes()) {
      const bool takesSize = std::ranges::any_of(node->inputs(), [&](const Value* input) {
        return sized.contains(input) && !data_.contains(input);
      });
      const bool cutsBatch = node->is("Slice") && axes_.contains(node->input(0).name());
      const bool limits =
          node->has(Trait::kCompares | Trait::kClamps) || node->isAnyOf({"Gather", "Slice", "Sub"});
      if (cutsBatch || (takesSize && limits)) suspects.push_back(node);
      if (!node->nested().empty() && !node->name().starts_with("graft/")) findInNested(*node);
    }
    measure(suspects);
    for (const Node* node : suspects) {
      if (node->isAnyOf({"Gather", "Slice"})) {
        axes_.contains(node->input(0).name()) ? findInCut(*node) : findInTable(*node);
      } else {
        findInArithmetic(*node);
      }
    }
    return bounds_;
  }

 private:
  // The operands that come from shapes, at a batch of 1 and of 3.
  void measure(std::span<const Node* const> nodes) {
    std::vector<std::string> names;
    for (const Node* node : nodes) {
      const bool hasData = node->isAnyOf({"Gather", "Slice"});
      for (const Value* input : node->inputs().subspan(hasData ? 1 : 0)) {
        if (input == nullptr || data_.contains(input) || input->isConstant()) continue;
        if (std::ranges::count(names, input->name()) == 0) names.push_back(input->name());
      }
    }
    if (names.empty()) return;
    const std::array feeds = {measurement_.inputs.example(1), measurement_.inputs.example(3)};
    measured_ = Probe(model_).run(feeds, names, measurement_.options);
  }

  // Empty if it depends on the data.
  Numbers numbersOf(const Value* value, size_t run) const {
    std::optional<Tensor> tensor = value == nullptr ? std::nullopt : value->view();
    if (!tensor && value != nullptr && !measured_.empty() &&
        measured_[run].contains(value->name())) {
      tensor = measured_[run].at(value->name());
    }
    if (!tensor) return {};
    const Tensor wide = tensor->cast(ElementType::kDouble);
    return {wide.values<double>().begin(), wide.values<double>().end()};
  }

  void add(const Node& node, double size, BatchBound::Kind kind) {
    if (!(size >= 1 && size < kEndless)) return;
    bounds_.push_back({static_cast<int64_t>(size), node.describe(), kind});
  }

  // A Slice along the batch, with a start or an end that does not grow with it.
  void findInCut(const Node& node) {
    if (!node.is("Slice")) return;
    const Shape& shape = measurement_.shapes.of(node.input(0));
    const auto axis = static_cast<int64_t>(axes_.at(node.input(0).name()).axis);
    const auto list = [&](const char* name, size_t index, size_t run) {
      const auto* old = node.attribute(name);
      return old != nullptr ? Numbers(old->ints().begin(), old->ints().end())
                            : numbersOf(node.optionalInput(index), run);
    };
    const Numbers axes = list("axes", 3, 0);
    const size_t place =
        axes.empty()
            ? axis
            : std::ranges::find_if(axes, [&](double named) {
                return named == static_cast<double>(named < 0 ? axis - std::ssize(shape) : axis);
              }) - axes.begin();
    for (const auto& [name, index] : {std::pair{"starts", 1}, {"ends", 2}}) {
      const Numbers one = list(name, index, 0);
      if (place >= one.size() || one[place] != list(name, index, 1).at(place)) continue;
      if (std::abs(one[place]) >= kEndless) continue;
      add(node, std::floor(std::abs(one[place]) / static_cast<double>(shape[axis])),
          BatchBound::Kind::kCut);
    }
  }

  // A table with a row for each sample, such as a zero state, of which the batch takes its share.
  void findInTable(const Node& node) {
    const Shape* table = measurement_.shapes.find(node.input(0));
    const Shape* share = measurement_.shapes.find(node.output());
    const auto at = axes_.find(node.output().name());
    if (table == nullptr || share == nullptr || at == axes_.end()) return;
    const int64_t named = node.intAttribute("axis", 0);
    const size_t axis =
        node.is("Slice") ? at->second.axis : named + (named < 0 ? std::ssize(*table) : 0);
    // Indices that only repeat for each sample never leave the table.
    const Numbers one = numbersOf(&node.input(1), 0);
    const Numbers three = numbersOf(&node.input(1), 1);
    if (node.is("Gather") &&
        (one.empty() || three.empty() || std::ranges::max(one) == std::ranges::max(three))) {
      return;
    }
    add(node,
        static_cast<double>(table->at(axis)) / static_cast<double>(share->at(at->second.axis)),
        BatchBound::Kind::kSizeArithmetic);
  }

  // Where a number that grows with the batch would reach a constant.
  void findInArithmetic(const Node& node) {
    for (const Value* growing : node.inputs()) {
      Numbers one = numbersOf(growing, 0);
      Numbers three = numbersOf(growing, 1);
      if (one.empty() || one == three) continue;
      if (one.size() != three.size()) {
        std::tie(one, three) =
            std::pair(Numbers{std::ranges::max(one)}, Numbers{std::ranges::max(three)});
      }
      for (const Value* other : node.inputs()) {
        const Numbers limit = numbersOf(other, 0);
        if (limit.empty() || limit != numbersOf(other, 1)) continue;
        for (size_t i = 0; i < one.size(); ++i) {
          const double slope = (three[i] - one[i]) / 2;
          if (slope == 0) continue;
          add(node, std::floor(1 + (limit[i % limit.size()] - one[i]) / slope),
              BatchBound::Kind::kSizeArithmetic);
        }
      }
    }
  }

  // The batch is not followed in there, so any count or end may be one.
  void findInNested(const Node& owner) {
    if (!graph::usesAny(owner, data_)) return;
    const auto visit = [&](const Node& node) {
      const size_t index = node.is("Loop") ? 0 : 2;
      if (!node.isAnyOf({"Loop", "Slice"})) return;
      for (const int64_t size : node.ints("ends", index).value_or(Shape{})) {
        add(owner, static_cast<double>(size), BatchBound::Kind::kPossible);
      }
    };
    visit(owner);
    for (const Node::Nested& inner : owner.nested()) inner.graph->forEachNode(visit);
  }

  const graph::Model& model_;
  const MeasuredShapes& measurement_;
  const BatchAxes& axes_;
  graph::ValueSet data_;
  std::vector<runtime::Tensors> measured_;
  std::vector<BatchBound> bounds_;
};

}  // namespace

std::vector<BatchBound> findBounds(const graph::Model& model, const MeasuredShapes& measurement,
                                   const BatchAxes& axes) {
  return BoundFinder(model, measurement, axes).run();
}

}  // namespace graft::passes::batch
