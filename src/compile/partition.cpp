#include "compile/partition.h"

#include <algorithm>
#include <numeric>

#include "compile/cpu/marker.h"
#include "compile/cpu/worth.h"
#include "compile/tensorrt/precision.h"
#include "support/error.h"

namespace graft::compiler {
namespace {

using graph::Node;
using graph::Value;

constexpr size_t kLargestCopy = 1 << 10;  // bytes
constexpr size_t kMaxRounds = 16;

class Partitioner {
 public:
  Partitioner(const ValueInfo& info, const Target& target, const PartitionOptions& options,
              ValueSet held)
      : info_(info),
        target_(target),
        options_(options),
        worth_(target.isCpu() ? std::optional(CpuWorth(info, options)) : std::nullopt),
        held_(std::move(held)),
        result_{.nodes = info.model().graph().nodes(), .unusedOptions = options.disabled},
        count_(result_.nodes.size()),
        sources_(count_),
        marked_(count_),
        constant_(count_) {
    for (size_t i = 0; i < count_; ++i) places_[result_.nodes[i]] = i;
  }

  // Giving up a group can join two others, so the grouping is repeated while that happens.
  Partition run() {
    mark();
    group();
    for (size_t round = 1; giveUp(); ++round) {
      if (round < kMaxRounds) group();
    }
    number();
    placeConstants();
    return std::move(result_);
  }

 private:
  void group() {
    const bool parted = target_.isWeaklyTyped() && std::ranges::count(precisions_, kHalfColour) > 0;
    result_.stages =
        parted ? stagesOf(sources_, marked_, precisions_) : stagesOf(sources_, marked_);
  }

  Refusal disabled(const Node& node) {
    for (const std::string& op : options_.disabled) {
      if (isNamedBy(node, op)) {
        std::erase(result_.unusedOptions, op);
        return {fmt::format("--disable-op names {}", op), "leave that option out"};
      }
    }
    for (const Node::Nested& nested : node.nested()) {
      for (const Node* inner : nested.graph->nodes()) {
        if (Refusal refusal = disabled(*inner)) return refusal;
      }
    }
    return {};
  }

  bool isCopied(const Value& value) const {
    const std::optional<Tensor> tensor = value.view();
    return tensor && (tensor->bytes().size() <= kLargestCopy || held_.contains(&value));
  }

  // A node that only makes a constant is no vertex here: it goes where its users go.
  void mark() {
    for (const Value* value : info_.model().graph().initializers()) {
      if (isCopied(*value)) result_.portable.insert(value);
    }
    const std::vector<bool> live = liveNodes();
    for (size_t i = 0; i < count_; ++i) {
      const Node& node = *result_.nodes[i];
      Refusal& refusal = result_.refusals.emplace_back(disabled(node));
      if (!refusal) refusal = target_.mark(node, info_, result_.portable);
      if (!refusal && options_.thresholds.contains(&node)) {
        refusal = {"it holds a score threshold, which --conf must be able to lower"};
      }
      if (!refusal && !live[i]) refusal = {"no output depends on it"};
      bool portable = !refusal && (!node.is("Constant") || isCopied(node.output()));
      for (const Value* input : node.dependencies()) {
        portable &= result_.portable.contains(input);
        if (input->producer() != nullptr && !info_.isConstant(*input)) {
          sources_[i].push_back(places_.at(input->producer()));
        }
      }
      constant_[i] = std::ranges::any_of(
          node.outputs(), [&](const Value* v) { return v != nullptr && info_.isConstant(*v); });
      if (constant_[i] && portable) {
        result_.portable.insert(node.outputs().begin(), node.outputs().end());
      }
      marked_[i] = !refusal && !constant_[i];
      precisions_.push_back(target_.isCpu() ? Colour::kAny : precisionOf(node, info_));
    }
  }

  std::vector<bool> liveNodes() const {
    std::vector<bool> live(count_);
    for (size_t i = count_; i-- > 0;) {
      const Node& node = *result_.nodes[i];
      const auto returned = [](const Value* value) {
        return value != nullptr && value->isOutput();
      };
      live[i] = live[i] || std::ranges::any_of(node.outputs(), returned);
      for (const Value* input : live[i] ? node.dependencies() : std::vector<Value*>()) {
        if (input->producer() != nullptr) live[places_.at(input->producer())] = true;
      }
    }
    return live;
  }

  void refuse(size_t node, Refusal refusal) {
    marked_[node] = false;
    result_.refusals[node] = std::move(refusal);
  }

  bool entersUnbounded(size_t node) const {
    return std::ranges::any_of(result_.nodes[node]->dependencies(), [&](const Value* input) {
      if (!info_.isUnbounded(*input)) return false;
      if (input->producer() == nullptr) return true;
      const size_t source = places_.at(input->producer());
      return !marked_[source] || result_.stages[source] != result_.stages[node];
    });
  }

  // Returns whether a node lost its mark.
  bool giveUp() {
    struct Group {
      bool computes = false;
      std::vector<const Node*> nodes;
      Refusal refusal;
    };
    std::vector<Group> groups(2 * count_);
    bool changed = false;
    for (size_t i = 0; i < count_; ++i) {
      if (marked_[i] && !target_.isCpu() && entersUnbounded(i)) {
        refuse(i, {"it takes a size that depends on the data from outside its engine, and no "
                   "profile bounds that",
                   "remove the fall-backs before it, or use an NMS form with a fixed size"});
        changed = true;
      }
      if (!marked_[i]) continue;
      const Node& node = *result_.nodes[i];
      Group& group = groups[result_.stages[i]];
      group.nodes.push_back(&node);
      group.computes |= !node.has(graph::Trait::kMovesData) &&
                        std::ranges::any_of(node.outputs(), [&](const Value* v) {
                          return v != nullptr && !info_.isFromShapes(*v);
                        });
    }
    for (Group& group : groups) {
      if (group.nodes.empty()) continue;
      if (!group.computes) {
        group.refusal = {"its group only moves data"};
      } else if (group.nodes.size() < options_.smallest) {
        group.refusal = {fmt::format("its group has fewer than {} nodes", options_.smallest),
                         "lower --min-subgraph-size"};
      } else if (worth_) {
        group.refusal = worth_->judge(group.nodes);
      }
    }
    for (size_t i = 0; i < count_; ++i) {
      if (!marked_[i] || !groups[result_.stages[i]].refusal) continue;
      refuse(i, groups[result_.stages[i]].refusal);
      changed = true;
    }
    return changed;
  }

  void number() {
    std::vector<size_t> before(2 * count_ + 1);
    for (size_t i = 0; i < count_; ++i) {
      if (marked_[i]) before[result_.stages[i] + 1] = 1;
    }
    std::partial_sum(before.begin(), before.end(), before.begin());
    result_.engines = before.back();
    result_.hasHalf.resize(result_.engines);
    for (size_t i = 0; i < count_; ++i) {
      result_.stages[i] = before[result_.stages[i]];
      result_.engineOf.push_back(marked_[i] ? result_.stages[i] : kFallback);
      if (marked_[i] && precisions_[i] == kHalfColour) result_.hasHalf[result_.stages[i]] = true;
    }
  }

  // A constant's node joins the one engine that uses it. If several do, the first gets a small one,
  // and the others a copy.
  void placeConstants() {
    struct Users {
      size_t first = kFallback;
      bool several = false;
      bool outside = false;
    };
    std::vector<Users> users(count_);
    for (size_t i = count_; i-- > 0;) {
      const Node& node = *result_.nodes[i];
      Users own = users[i];
      if (constant_[i] && !result_.refusals[i]) {
        own.outside |= std::ranges::any_of(node.outputs(), [](const Value* v) {
          return v != nullptr &&
                 std::ranges::count(v->graph().outputs(), v, &graph::Declaration::value) > 0;
        });
        if (own.outside || (own.several && !result_.portable.contains(node.outputs()[0]))) {
          result_.refusals[i] = {"it makes a constant that is used outside one engine"};
        } else {
          result_.engineOf[i] = own.first;
        }
      }
      const size_t engine = result_.engineOf[i];
      for (const Value* input : node.dependencies()) {
        if (input->producer() == nullptr) continue;
        Users& source = users[places_.at(input->producer())];
        source.outside |= engine == kFallback;
        source.several |=
            (constant_[i] && own.several) || (source.first != kFallback && source.first != engine);
        source.first = std::min(source.first, engine);
      }
    }
  }

  const ValueInfo& info_;
  const Target& target_;
  const PartitionOptions& options_;
  std::optional<CpuWorth> worth_;
  /// The large constants that each engine gets a copy of.
  ValueSet held_;
  Partition result_;
  size_t count_;
  std::unordered_map<const Node*, size_t> places_;
  Sources sources_;
  std::vector<bool> marked_;
  std::vector<bool> constant_;
  std::vector<Colour> precisions_;
};

// The values that no engine shares with another one, or with ONNX Runtime.
ValueSet unsharedValues(const ValueInfo& info, const Partition& partition) {
  constexpr size_t kShared = kFallback - 1;
  std::unordered_map<const Value*, size_t> homes;
  const auto use = [&](const Value* value, size_t home) {
    size_t& known = homes.try_emplace(value, home).first->second;
    if (known != home) known = kShared;
  };
  for (const graph::Declaration& output : info.model().graph().outputs()) {
    use(output.value, kFallback);
  }
  for (size_t i = partition.nodes.size(); i-- > 0;) {
    const auto isShared = [&](const Value* output) {
      return partition.portable.contains(output) && homes.contains(output) &&
             homes.at(output) == kShared;
    };
    const bool copied = std::ranges::any_of(partition.nodes[i]->outputs(), isShared);
    for (const Value* input : partition.nodes[i]->dependencies()) {
      use(input, copied ? kShared : partition.engineOf[i]);
    }
  }
  ValueSet unshared;
  for (const Node* node : partition.nodes) {
    for (const Value* input : node->dependencies()) {
      if (homes.at(input) != kShared) unshared.insert(input);
    }
  }
  return unshared;
}

}  // namespace

// A CPU engine folds the constants that it holds. It is first given all, and then gives up those
// that the file would store twice, unless it must pack them.
Partition partition(const ValueInfo& info, const Target& target, const PartitionOptions& options) {
  if (!target.isCpu()) return Partitioner(info, target, options, {}).run();
  const ValueSet packed = packedWeights(info);
  ValueSet held;
  for (const Node* node : info.model().graph().nodes()) {
    std::ranges::copy_if(node->dependencies(), std::inserter(held, held.end()),
                         [](const Value* input) {
                           const std::optional<Tensor> tensor = input->view();
                           return tensor && tensor->bytes().size() > kLargestCopy;
                         });
  }
  for (size_t round = 1;; ++round) {
    Partition result = Partitioner(info, target, options, held).run();
    const ValueSet unshared = round < 3 ? unsharedValues(info, result) : ValueSet();
    const auto isStoredTwice = [&](const Value* x) {
      return !packed.contains(x) && !unshared.contains(x);
    };
    if (std::erase_if(held, isStoredTwice) == 0) return result;
  }
}

PaddleOrigin paddleOriginOf(const Node& node) {
  const std::string& name = node.name();
  const size_t begin = name.rfind("pd_op.");
  const size_t end = name.find('/', begin);
  if (end == std::string::npos) return {};
  return {name.substr(begin, end - begin), name.substr(0, begin)};
}

bool isNamedBy(const Node& node, const std::string& op) {
  const std::string paddle = paddleOriginOf(node).op;
  return op == node.op() || op == paddle || "pd_op." + op == paddle;
}

}  // namespace graft::compiler
