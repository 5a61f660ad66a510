#include "engine/cpu/passes/rewriter.h"

#include "engine/cpu/ops/op.h"

namespace graft::engine::cpu {

Rewriter::Rewriter(Subgraph& graph)
    : graph_(graph),
      removed_(graph.nodes.size()),
      producers_(graph.constants.size()),
      users_(graph.constants.size()) {
  for (const Node& node : graph.nodes) link(node);
  for (const Subgraph::Port& output : graph.outputs) users_[output.value].push_back(nullptr);
}

std::span<const Node* const> Rewriter::users(int value) const {
  return value == kAbsent ? std::span<const Node* const>() : users_[value];
}

const Node* Rewriter::soleUser(int value, std::string_view type) const {
  const Node* user = soleUser(value);
  return user != nullptr && user->type == type ? user : nullptr;
}

const Node* Rewriter::producer(int value, std::string_view type) const {
  const Node* node = hasOneUse(value) ? producer(value) : nullptr;
  return node != nullptr && node->type == type ? node : nullptr;
}

int Rewriter::addValue() {
  graph_.constants.emplace_back();
  producers_.emplace_back();
  users_.emplace_back();
  return static_cast<int>(users_.size() - 1);
}

const Node& Rewriter::replace(std::span<const Node* const> old, Node node) {
  for (const Node* one : old) {
    if (!removed_[indexOf(one)]) unlink(*one);
    removed_[indexOf(one)] = true;
  }
  const size_t index = indexOf(std::ranges::max(old));
  removed_[index] = false;
  link(graph_.nodes[index] = std::move(node));
  return graph_.nodes[index];
}

void Rewriter::expand(const Node& old, std::vector<Node> nodes) {
  unlink(old);
  removed_[indexOf(&old)] = true;
  for (const Node& node : nodes) {
    for (const int value : node.inputs) {
      if (value != kAbsent) users_[value].push_back(nullptr);
    }
  }
  inserted_[indexOf(&old)] = std::move(nodes);
}

void Rewriter::bypass(const Node& node, int value) {
  const int old = node.outputs[0];
  for (const Node* user : std::vector(users_[old])) {
    if (user == nullptr) continue;
    Node edited = *user;
    std::ranges::replace(edited.inputs, old, value);
    replace(*user, std::move(edited));
  }
  replace(node, {.type = "Identity",
                 .inputs = {value},
                 .outputs = {old},
                 .op = &opTable().at("Identity"),
                 .resultType = node.resultType});
}

void Rewriter::removeUnused() {
  for (size_t i = graph_.nodes.size(); i-- > 0;) {
    const auto isUsed = [&](int value) { return !users(value).empty(); };
    if (removed_[i] || std::ranges::any_of(graph_.nodes[i].outputs, isUsed)) continue;
    unlink(graph_.nodes[i]);
    removed_[i] = true;
  }
}

bool Rewriter::finish() {
  std::vector<Node> nodes;
  for (size_t i = 0; i < graph_.nodes.size(); ++i) {
    if (!removed_[i]) nodes.push_back(std::move(graph_.nodes[i]));
    if (inserted_.contains(i)) std::ranges::move(inserted_[i], std::back_inserter(nodes));
  }
  graph_.nodes = std::move(nodes);
  return changed_;
}

void Rewriter::link(const Node& node) {
  for (const int value : node.inputs) {
    if (value != kAbsent) users_[value].push_back(&node);
  }
  if (node.residual != kAbsent) users_[node.residual].push_back(nullptr);
  for (const int value : node.outputs) {
    if (value != kAbsent) producers_[value] = &node;
  }
}

void Rewriter::unlink(const Node& node) {
  changed_ = true;
  const auto drop = [&](int value, const Node* user) {
    if (value != kAbsent) users_[value].erase(std::ranges::find(users_[value], user));
  };
  for (const int value : node.inputs) drop(value, &node);
  drop(node.residual, nullptr);
  for (const int value : node.outputs) {
    if (value != kAbsent) producers_[value] = nullptr;
  }
}

PlanRewriter::PlanRewriter(Plan& plan) : plan_(plan), uses_(plan.buffers.size()) {
  for (size_t step = 0; step < plan.steps.size(); ++step) link(step);
}

void PlanRewriter::merge(std::span<const size_t> old, KernelCall call, std::vector<View> views) {
  for (const size_t step : old) {
    const KernelCall& own = plan_.steps[step].call;
    call.method += (step == old.front() ? "" : " + ") + own.method;
    call.flops += own.flops;
    call.divisible &= own.divisible;
    remove(step);
  }
  plan_.steps[old.back()] = {plan_.steps[old.front()].node, std::move(call), std::move(views)};
  link(old.back());
}

void PlanRewriter::setType(int buffer, ElementType type) {
  plan_.buffers[buffer].type = type;
  for (const size_t step : uses_[buffer]) {
    for (View& view : plan_.steps[step].views) {
      if (view.buffer == buffer) view.type = type;
    }
  }
}

void PlanRewriter::bypass(size_t step) {
  const int copy = plan_.steps[step].views[0].buffer;
  const int source = plan_.steps[step].views[1].buffer;
  remove(step);
  for (const size_t user : std::exchange(uses_[copy], {})) {
    for (View& view : plan_.steps[user].views) {
      if (view.buffer == copy) view.buffer = source;
    }
    uses_[source].insert(std::ranges::upper_bound(uses_[source], user), user);
  }
}

void PlanRewriter::finish() {
  std::erase_if(plan_.steps, [](const Plan::Step& step) { return !step.call.kernel; });
}

void PlanRewriter::link(size_t step) {
  for (const View& view : plan_.steps[step].views) {
    std::vector<size_t>& uses = uses_[view.buffer];
    uses.insert(std::ranges::upper_bound(uses, step), step);
  }
}

void PlanRewriter::remove(size_t step) {
  for (const View& view : plan_.steps[step].views) std::erase(uses_[view.buffer], step);
  plan_.steps[step].call = {};
}

}  // namespace graft::engine::cpu
