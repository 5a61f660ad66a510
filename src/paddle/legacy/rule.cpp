#include "paddle/legacy/rule.h"

#include "paddle/read/element_types.h"
#include "support/error.h"
#include "support/text.h"

namespace graft::paddle::legacy {
namespace {

Slot absent() { return {0, std::make_shared<Type>()}; }

std::pair<std::string_view, std::string_view> cutAt(std::string_view text, char separator) {
  const size_t place = text.find(separator);
  if (place == std::string_view::npos) return {text, {}};
  return {text.substr(0, place), text.substr(place + 1)};
}

}  // namespace

std::vector<Slot> Rewrite::inputs(std::string_view slot) {
  std::vector<Slot> values;
  const auto found = source_.inputs.find(slot);
  if (found == source_.inputs.end()) return values;
  read_.emplace(slot);
  for (const std::string& variable : found->second) values.push_back(scope.read(variable));
  return values;
}

Slot Rewrite::alternative(std::string_view notation) {
  if (notation.starts_with('@') || notation.starts_with('#')) {
    const auto [key, fallback] = cutAt(notation.substr(1), '=');
    if (const auto found = source_.settings.find(key); found != source_.settings.end()) {
      read_.emplace(key);
      std::vector<Slot> values;
      for (const std::string& variable : found->second) values.push_back(scope.read(variable));
      return values.size() == 1 ? values[0] : scope.list(values);
    }
    const std::vector<double> usual = numbersIn(fallback);
    if (notation[0] == '@') return scope.ints(op.ints(key, Ints(usual.begin(), usual.end())));
    if (usual.empty() && !op.attributes.contains(key)) throw badInput("it lacks '{}'", key);
    return real(op.real(key, usual.empty() ? 0 : usual[0]));
  }
  const bool isList = notation.ends_with('*');
  const std::vector<Slot> values = inputs(notation.substr(0, notation.size() - (isList ? 1 : 0)));
  if (values.empty()) return absent();
  if (!isList && values.size() > 1) throw badInput("its '{}' is not one variable", notation);
  return isList ? scope.list(values) : values[0];
}

Slot Rewrite::operand(std::string_view notation) {
  Slot chosen = absent();
  for (const std::string_view one : splitAt(notation, '|')) {
    if (chosen.id == 0) chosen = alternative(one);
    read_.emplace(cutAt(one, '*').first);
  }
  return chosen;
}

Slot Rewrite::input(std::string_view notation) {
  Slot value = operand(notation);
  if (value.id == 0) throw badInput("it lacks the input '{}'", notation);
  return value;
}

const std::vector<std::string>& Rewrite::outputs(std::string_view slot) const {
  static const std::vector<std::string> kNone;
  const auto found = source_.outputs.find(slot);
  return found == source_.outputs.end() ? kNone : found->second;
}

const std::string& Rewrite::outputName(std::string_view slot) const {
  if (outputs(slot).empty()) throw badInput("it lacks the output '{}'", slot);
  return outputs(slot)[0];
}

void Rewrite::give(std::string_view slot, const Slot& value) {
  for (const std::string& variable : outputs(slot)) {
    const Type type = shaped(*value.type, scope.declaration(variable).type.shape);
    Slot result{value.id, std::make_shared<Type>(type)};
    // Before Paddle 2.5, a single number had one axis. Paddle 3's ops give it none.
    if (type.kind == Type::Kind::kTensor && type.shape == Shape{1}) {
      result = scope.add("flatten", {result}, type,
                         {{"start_axis", number(0)}, {"stop_axis", number(-1)}});
    }
    scope.assign(variable, result);
  }
}

// Declared element types are not always true, and Paddle's kernels do not read them.
Type Rewrite::elementOf(std::string_view notation, const std::vector<Slot>& operands) const {
  const auto* named = std::ranges::find(kElementTypes, notation, &ElementFacts::name);
  if (named != kElementTypes.end()) return typeWithCode(static_cast<int64_t>(named->code));
  if (notation.starts_with('@') && op.integer(notation.substr(1), -1) >= 0) {
    return typeWithCode(op.integer(notation.substr(1), -1));
  }
  int64_t index = 0;
  parseInteger(notation, index);
  if (index >= std::ssize(operands) || operands[index].id == 0) {
    throw badInput("it lacks an input, or its element type");
  }
  const Type& source = *operands[index].type;
  Type type = source.items.empty() ? source : source.items[0];
  type.kind = Type::Kind::kTensor;
  return type;
}

void Rewrite::write(const std::string& name, const std::vector<Slot>& operands,
                    std::string_view results) {
  std::vector<std::pair<std::string_view, Slot>> made;
  for (const std::string_view notation : splitAt(results, ' ')) {
    const auto [slot, element] = cutAt(notation, ':');
    Type type{.kind = Type::Kind::kList};
    for (const std::string& variable : outputs(cutAt(slot, '*').first)) {
      type.items.push_back(
          shaped(elementOf(element, operands), scope.declaration(variable).type.shape));
    }
    if (type.items.empty() && made.empty()) throw badInput("it lacks the output '{}'", slot);
    if (type.items.empty()) {
      made.emplace_back("-", absent());
    } else {
      made.emplace_back(slot, scope.newValue(slot.ends_with('*') ? type : type.items[0]));
    }
  }
  Op& added = scope.addOp(name, operands, op.attributes);
  for (const auto& [slot, value] : made) added.results.push_back(value);
  for (const auto& [slot, value] : made) {
    if (!slot.ends_with('*')) {
      give(slot, value);
      continue;
    }
    std::vector<Slot> items;
    for (const Type& item : value.type->items) items.push_back(scope.newValue(item));
    scope.addOp("builtin.split", {value}).results = items;
    for (size_t i = 0; i < items.size(); ++i) {
      scope.assign(outputs(cutAt(slot, '*').first)[i], items[i]);
    }
  }
}

void Rewrite::write(const std::string& name, std::string_view operands, std::string_view results) {
  std::vector<Slot> values;
  for (const std::string_view notation : splitAt(operands, ' ')) {
    if (!notation.empty()) values.push_back(operand(notation));
  }
  write(name, values, results);
}

Slot Rewrite::step(const std::string& name, std::vector<Slot> operands, Attributes attributes,
                   int64_t addedAxes) {
  const int64_t rank = std::max<int64_t>(operands[0].type->rank() + addedAxes, 0);
  if (rank > static_cast<int64_t>(kMaxRank)) throw badInput("it needs {} axes", rank);
  Type type = shaped(*operands[0].type, Shape(rank, kDynamic));
  return scope.add(name, std::move(operands), std::move(type), std::move(attributes));
}

Slot Rewrite::real(double value) { return scope.scalar(number(value), typeWithCode(kFloat64Code)); }

void Rewrite::rename(const std::string& from, const std::string& to) {
  if (auto entry = op.attributes.extract(from)) op.attributes[to] = std::move(entry.mapped());
}

void Rewrite::requireAllRead() const {
  static const std::set<std::string_view> kOnlyForTraining = {
      "InAccum", "InState", "Iter", "MomentumTensor", "Seed", "ZeroPoint"};
  for (const OpDesc::Slots* slots : {&source_.inputs, &source_.settings}) {
    for (const auto& [slot, variables] : *slots) {
      if (!read_.contains(slot) && !kOnlyForTraining.contains(slot)) {
        throw badInput("its input '{}' is not converted", slot);
      }
    }
  }
  for (const char* key : {"fuse_activation", "fuse_relu", "fuse_relu_before_depthwise_conv",
                          "fuse_residual_connection", "fuse_with_relu"}) {
    if (!op.text(key).empty() || op.ints(key) == Ints{1}) {
      throw badInput("Paddle has optimised it ('{}'); use the model as it was exported", key);
    }
  }
}

void Rules::add(std::string_view ops, const Rule& rule) {
  for (const std::string_view op : splitAt(ops, ' ')) all_[std::string(op)] = rule;
}

void Rules::add(std::string_view ops, const std::string& name, const std::string& operands,
                const std::string& results, const Renames& renames) {
  for (const std::string_view op : splitAt(ops, ' ')) {
    const std::string target = name.empty() ? std::string(op) : name;
    add(op, {target, [=](Rewrite& rewrite) {
               for (const auto& [from, to] : renames) rewrite.rename(from, to);
               rewrite.write(target, operands, results);
             }});
  }
}

const Rules& rules() {
  static const Rules kAll = [] {
    Rules table;
    for (const auto addFamily :
         {addArithmeticRules, addLayerRules, addQuantisationRules, addTensorRules}) {
      addFamily(table);
    }
    return table;
  }();
  return kAll;
}

}  // namespace graft::paddle::legacy
