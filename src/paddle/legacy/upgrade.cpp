#include "paddle/legacy/upgrade.h"

#include "paddle/legacy/rule.h"
#include "paddle/read/element_types.h"
#include "support/error.h"

namespace graft::paddle::legacy {
namespace {

using Kind = Type::Kind;
using Names = std::vector<std::string>;

class Upgrader {
 public:
  explicit Upgrader(const ProgramDesc& source) : source_(source), entered_(source.size()) {}

  Block run() {
    Block main;
    Scope scope(source_[0], main, nullptr);
    for (const BlockDesc& block : source_) {
      for (const auto& [name, variable] : block.variables) {
        if (!variable.persistable || variable.type.kind != Kind::kTensor || scope.isSet(name)) {
          continue;
        }
        scope.bind(name, scope.add(std::string(kParameterOp), {}, variable.type,
                                   {{"name", {.text = name}}}));
      }
    }
    addInputs(scope);
    entered_[0] = true;
    walk(source_[0], scope);
    return main;
  }

 private:
  static const std::string& onlyIn(const OpDesc::Slots& slots, std::string_view slot) {
    const auto found = slots.find(slot);
    if (found == slots.end() || found->second.size() != 1) {
      throw badInput("its '{}' is not one variable", slot);
    }
    return found->second[0];
  }

  // The ops may stand in any order.
  void addInputs(Scope& scope) const {
    std::multimap<int64_t, std::string> inputs;
    for (const OpDesc& op : source_[0].ops) {
      if (op.head.name == "feed") {
        inputs.emplace(op.head.integer("col", 0), onlyIn(op.outputs, "Out"));
      }
    }
    for (const auto& [column, name] : inputs) {
      const VarDesc& variable = scope.declaration(name);
      Op& op = scope.addOp("feed", {}, {{"name", {.text = name}}});
      scope.bind(name, op.results.emplace_back(scope.newValue(variable.type)));
      if (variable.hasLod) {
        op.refusal = fmt::format("the input '{}' has a LoD, which ONNX lacks", name);
      }
    }
  }

  void walk(const BlockDesc& block, Scope& scope) {
    for (const auto& [name, variable] : block.variables) {
      if (variable.type.kind != Kind::kArray) continue;
      scope.bind(name, scope.add("create_array", {}, variable.type));
    }
    for (const OpDesc& op : block.ops) {
      const std::string layer = op.head.text("op_namescope");
      scope.layer = layer == "/" ? "" : layer;
      try {
        rewrite(op, scope);
      } catch (const Error& error) {
        refuse(op, scope, error.message());
      }
    }
  }

  // Its outputs get values, so that no later op is blamed.
  static void refuse(const OpDesc& op, Scope& scope, const std::string& why) {
    Op& refused = scope.addOp("", {});
    refused.name = op.head.name;
    refused.refusal = why;
    for (const auto& [slot, variables] : op.outputs) {
      for (const std::string& name : variables) {
        if (scope.isSet(name)) continue;
        const Type& type = scope.declaration(name).type;
        scope.bind(name, refused.results.emplace_back(scope.newValue(type)));
      }
    }
  }

  void rewrite(const OpDesc& op, Scope& scope) {
    const std::string& type = op.head.name;
    if (type == "feed") return;
    if (type == "while") return repeat(op, scope);
    if (type == "conditional_block" || type == "conditional_block_infer") return runIf(op, scope);
    if (type == "select_input") return select(op, scope);
    if (type == "fetch") {
      const std::string& name = onlyIn(op.inputs, "X");
      scope.addOp("fetch", {scope.read(name)},
                  {{"name", {.text = name}}, {"col", numbers({op.head.integer("col", 0)})}});
      return;
    }
    const auto rule = rules().all().find(type);
    if (rule == rules().all().end()) throw badInput("there is no converter");
    Rewrite one(op, scope);
    one.op.attributes["is_test"] = number(1);  // as Paddle Inference sets it
    rule->second.write(one);
    one.requireAllRead();
  }

  // Each block has one op, so that the work is linear in the file.
  const BlockDesc& enter(const OpDesc& op) {
    const int64_t index = op.head.integer("sub_block", -1);
    if (index < 0 || index >= std::ssize(source_) || entered_[index]) {
      throw badInput("its block {} is missing, or belongs to another op", index);
    }
    if (depth_ >= kMaxNesting) throw badInput("blocks are nested more than {} deep", kMaxNesting);
    entered_[index] = true;
    return source_[index];
  }

  // The tensors around a block that it assigns to. Lists and weights change in place.
  Names writtenBy(const BlockDesc& block, const Scope& scope) const {
    std::set<std::string> written;
    std::set<const BlockDesc*> seen;
    collectWrites(block, written, seen, 0);
    Names names;
    std::ranges::copy_if(written, std::back_inserter(names), [&](const std::string& name) {
      const VarDesc& variable = scope.declaration(name);
      return variable.type.kind == Kind::kTensor && !variable.persistable;
    });
    return names;
  }

  void collectWrites(const BlockDesc& block, std::set<std::string>& outer,
                     std::set<const BlockDesc*>& seen, int depth) const {
    if (depth > kMaxNesting || !seen.insert(&block).second) return;
    std::set<std::string> written;
    for (const OpDesc& op : block.ops) {
      const int64_t inner = op.head.integer("sub_block", -1);
      if (inner >= 0 && inner < std::ssize(source_)) {
        collectWrites(source_[inner], written, seen, depth + 1);
      } else if (op.head.name != "assign" || onlyIn(op.inputs, "X") != onlyIn(op.outputs, "Out")) {
        for (const auto& [slot, names] : op.outputs) written.insert(names.begin(), names.end());
      }
    }
    std::erase_if(written, [&](const std::string& name) { return block.variables.contains(name); });
    outer.merge(written);
  }

  // A variable that only the block sets starts as a filler of its declared type.
  static std::vector<Slot> valuesOf(const Names& names, Scope& scope) {
    std::vector<Slot> values;
    for (const std::string& name : names) {
      values.push_back(scope.isSet(name) ? scope.read(name)
                                         : scope.add("full", {}, scope.declaration(name).type,
                                                     {{"value", number(0)}}));
    }
    return values;
  }

  void walkInside(const BlockDesc& block, Scope& inner, const Names& yielded) {
    ++depth_;
    walk(block, inner);
    --depth_;
    inner.addOp("cf.yield", valuesOf(yielded, inner));
  }

  static void addHolder(const std::string& name, std::vector<Slot> operands,
                        std::vector<Block> blocks, const Names& results, Scope& scope) {
    const std::span yielded = std::span(blocks[0].ops.back().operands).last(results.size());
    std::vector<Slot> values;
    for (const Slot& one : yielded) values.push_back(scope.newValue(*one.type));
    Op& op = scope.addOp(name, std::move(operands));
    op.blocks = std::move(blocks);
    op.results = values;
    for (size_t i = 0; i < results.size(); ++i) scope.assign(results[i], values[i]);
  }

  void repeat(const OpDesc& op, Scope& scope) {
    const BlockDesc& source = enter(op);
    const Names carried = writtenBy(source, scope);
    Names all = carried;
    all.insert(all.begin(), onlyIn(op.inputs, "Condition"));
    scope.read(all[0]);
    std::vector<Slot> operands = valuesOf(all, scope);
    std::vector<Block> body(1);
    Scope inner(source, body[0], &scope);
    for (size_t i = 0; i < carried.size(); ++i) {
      inner.bind(carried[i], body[0].arguments.emplace_back(inner.newValue(*operands[i + 1].type)));
    }
    walkInside(source, inner, all);
    addHolder("while", std::move(operands), std::move(body), carried, scope);
  }

  void runIf(const OpDesc& op, Scope& scope) {
    if (!op.head.flag("is_scalar_condition")) throw badInput("its condition is not one flag");
    const Slot condition = scope.read(onlyIn(op.inputs, "Cond"));
    const BlockDesc& source = enter(op);
    const Names written = writtenBy(source, scope);
    std::vector<Block> branches(2);
    Scope taken(source, branches[0], &scope);
    walkInside(source, taken, written);
    Scope skipped(nothing_, branches[1], &scope);
    skipped.addOp("cf.yield", valuesOf(written, skipped));
    addHolder("if", {condition}, std::move(branches), written, scope);
  }

  // It follows the two blocks of a `cond`, and takes the result of the one that ran.
  void select(const OpDesc& op, Scope& scope) {
    const auto choices = op.inputs.find("X");
    if (choices == op.inputs.end() || choices->second.size() != 2) {
      throw badInput("it does not choose between two values");
    }
    std::vector<Block> branches(2);
    for (size_t i = 0; i < 2; ++i) {
      Scope branch(nothing_, branches[i], &scope);
      branch.addOp("cf.yield", valuesOf({choices->second[1 - i]}, branch));
    }
    addHolder("if", {scope.read(onlyIn(op.inputs, "Mask"))}, std::move(branches),
              {onlyIn(op.outputs, "Out")}, scope);
  }

  const ProgramDesc& source_;
  const BlockDesc nothing_;
  std::vector<bool> entered_;
  int depth_ = 0;
};

}  // namespace

Program upgrade(const ProgramDesc& source, const std::string& file) {
  try {
    return {.main = Upgrader(source).run()};
  } catch (const Error& error) {
    throw badInput("{} is damaged: {}", file, error.message());
  }
}

const std::map<std::string, std::string>& structuralOps() {
  static const std::map<std::string, std::string> kOps = {{"conditional_block", "if"},
                                                          {"conditional_block_infer", "if"},
                                                          {"feed", "feed"},
                                                          {"fetch", "fetch"},
                                                          {"select_input", "if"},
                                                          {"while", "while"}};
  return kOps;
}

}  // namespace graft::paddle::legacy
