#include "compile/boundary.h"

#include <algorithm>

namespace graft::compiler {
namespace {

using graph::Node;
using graph::Value;

class Boundaries {
 public:
  Boundaries(const graph::Model& model, const Partition& partition)
      : partition_(partition), all_(partition.engines), seen_(partition.engines) {
    for (size_t i = 0; i < partition.nodes.size(); ++i) {
      places_[partition.nodes[i]] = i;
      for (const Value* input : partition.nodes[i]->dependencies()) {
        use(*input, partition.engineOf[i]);
      }
    }
    for (const graph::Declaration& output : model.graph().outputs()) use(*output.value, kFallback);
  }

  std::vector<Boundary> find() {
    for (size_t i = 0; i < partition_.nodes.size(); ++i) {
      const size_t engine = partition_.engineOf[i];
      if (engine == kFallback) continue;
      add(i, engine);
      for (const Value* output : partition_.nodes[i]->outputs()) {
        const auto user = soleUser_.find(output);
        if (user != soleUser_.end() && user->second != engine &&
            !partition_.portable.contains(output)) {
          all_[engine].outputs.push_back(output);
        }
      }
    }
    for (Boundary& boundary : all_) std::ranges::sort(boundary.nodes);
    return std::move(all_);
  }

 private:
  void use(const Value& value, size_t engine) {
    size_t& sole = soleUser_.try_emplace(&value, engine).first->second;
    if (sole != engine) sole = kFallback;
  }

  // With the nodes of the small constants that it needs, which may be a long chain.
  void add(size_t first, size_t engine) {
    Boundary& boundary = all_[engine];
    for (std::vector<size_t> open = {first}; !open.empty();) {
      const Node& node = *partition_.nodes[open.back()];
      const size_t place = open.back();
      open.pop_back();
      if (!seen_[engine].insert(&node).second) continue;
      boundary.nodes.push_back(place);
      for (const Value* input : node.dependencies()) {
        if (!seen_[engine].insert(input).second) continue;
        const bool portable = partition_.portable.contains(input);
        const Node* source = input->producer();
        if (source != nullptr && portable) {
          open.push_back(places_.at(source));
        } else if (source == nullptr &&
                   (portable || (input->view() && soleUser_.at(input) == engine))) {
          boundary.weights.push_back(input);
        } else if (source == nullptr || partition_.engineOf[places_.at(source)] != engine) {
          boundary.inputs.push_back(input);
        }
      }
    }
  }

  const Partition& partition_;
  std::vector<Boundary> all_;
  std::vector<std::unordered_set<const void*>> seen_;
  std::unordered_map<const Node*, size_t> places_;
  /// The one engine that uses a value, or kFallback.
  std::unordered_map<const Value*, size_t> soleUser_;
};

}  // namespace

std::vector<Boundary> boundariesOf(const graph::Model& model, const Partition& partition) {
  return Boundaries(model, partition).find();
}

}  // namespace graft::compiler
