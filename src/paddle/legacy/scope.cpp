#include "paddle/legacy/scope.h"

#include "paddle/read/element_types.h"
#include "support/error.h"

namespace graft::paddle::legacy {

Attribute numbers(const Ints& values) {
  Attribute attribute;
  for (const int64_t value : values) attribute.addInteger(value);
  return attribute;
}

Attribute number(double value) {
  Attribute attribute;
  attribute.addReal(value);
  return attribute;
}

Type shaped(Type like, Shape shape) {
  like.shape = std::move(shape);
  return like;
}

Scope::Scope(const BlockDesc& source, Block& target, Scope* outer)
    : source_(source),
      target_(target),
      outer_(outer),
      lastId_(outer != nullptr ? outer->lastId_ : std::make_shared<int64_t>(0)) {}

const VarDesc& Scope::declaration(const std::string& variable) const {
  const auto found = source_.variables.find(variable);
  if (found != source_.variables.end()) return found->second;
  if (outer_ == nullptr) throw badInput("the variable '{}' is not declared", variable);
  return outer_->declaration(variable);
}

// Weights are loaded into the main block, whichever block declares them again.
const Slot* Scope::find(const std::string& variable) const {
  if (const auto found = values_.find(variable); found != values_.end()) return &found->second;
  const bool isOwn = source_.variables.contains(variable) && !declaration(variable).persistable;
  return outer_ == nullptr || isOwn ? nullptr : outer_->find(variable);
}

Slot Scope::read(const std::string& variable) const {
  const Slot* value = find(variable);
  if (value == nullptr) {
    throw badInput("it reads '{}', which is not set, or is a spare result such as statistics",
                   variable);
  }
  return *value;
}

// A weight keeps its storage, so that the translation sees what a run leaves for the next.
void Scope::assign(const std::string& variable, const Slot& value) {
  if (declaration(variable).persistable && isSet(variable)) {
    add("assign_out_", {value, read(variable)}, *value.type);
  } else {
    bind(variable, value);
  }
}

Slot Scope::newValue(Type type) { return {++*lastId_, std::make_shared<Type>(std::move(type))}; }

Op& Scope::addOp(const std::string& name, std::vector<Slot> operands, Attributes attributes) {
  attributes["struct_name"].text = layer;
  return target_.ops.emplace_back(
      Op{.name = name.find('.') == std::string::npos ? "pd_op." + name : name,
         .operands = std::move(operands),
         .attributes = std::move(attributes)});
}

Slot Scope::add(const std::string& name, std::vector<Slot> operands, Type type,
                Attributes attributes) {
  return addOp(name, std::move(operands), std::move(attributes))
      .results.emplace_back(newValue(std::move(type)));
}

Slot Scope::ints(const Ints& values) {
  return add("full_int_array", {}, shaped(typeWithCode(kInt64Code), {std::ssize(values)}),
             {{"value", numbers(values)}});
}

Slot Scope::list(const std::vector<Slot>& items) {
  Type type{.kind = Type::Kind::kList};
  for (const Slot& item : items) type.items.push_back(*item.type);
  return add("builtin.combine", items, std::move(type));
}

Slot Scope::scalar(Attribute value, Type type) {
  return add("full", {}, shaped(std::move(type), {}), {{"value", std::move(value)}});
}

}  // namespace graft::paddle::legacy
