#include "paddle/legacy/program_desc.h"

#include <google/protobuf/unknown_field_set.h>

#include <bit>

#include "paddle/read/element_types.h"
#include "support/error.h"

namespace graft::paddle::legacy {
namespace {

using Field = google::protobuf::UnknownField;

class Message {
 public:
  explicit Message(std::string_view bytes) {
    if (!fields_.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      throw badInput("it is cut short, or no protobuf message");
    }
  }

  std::vector<const Field*> all(int number, Field::Type type) const {
    std::vector<const Field*> found;
    for (int i = 0; i < fields_.field_count(); ++i) {
      const Field& one = fields_.field(i);
      if (one.number() != number) continue;
      if (one.type() != type) throw badInput("a field {} is of the wrong kind", number);
      found.push_back(&one);
    }
    return found;
  }

  std::vector<std::string_view> texts(int number) const {
    std::vector<std::string_view> found;
    for (const Field* one : all(number, Field::TYPE_LENGTH_DELIMITED)) {
      found.emplace_back(one->length_delimited());
    }
    return found;
  }

  Ints integers(int number) const {
    Ints found;
    for (const Field* one : all(number, Field::TYPE_VARINT)) {
      found.push_back(static_cast<int64_t>(one->varint()));
    }
    return found;
  }

  std::string_view text(int number) const { return lastOf(texts(number)); }
  int64_t integer(int number) const { return lastOf(integers(number)); }

 private:
  template <class T>
  static T lastOf(const std::vector<T>& values) {
    return values.empty() ? T() : values.back();
  }

  google::protobuf::UnknownFieldSet fields_;
};

VarDesc variableFrom(const Message& message) {
  constexpr int64_t kTensor = 7;
  constexpr int64_t kArray = 13;
  const Message holder(message.text(2));
  const int64_t kind = holder.integer(1);
  VarDesc variable{{.kind = Type::Kind::kOther, .name = fmt::format("number {}", kind)},
                   message.integer(3) != 0};
  if (kind != kTensor && kind != kArray) return variable;
  const Message tensor(holder.text(kind == kTensor ? 3 : 4));
  const Message description(tensor.text(1));
  variable.type = typeWithCode(description.integer(1));
  if (kind == kArray) variable.type.kind = Type::Kind::kArray;
  for (const int64_t size : description.integers(2)) {
    variable.type.shape.push_back(std::max(size, kDynamic));
  }
  if (variable.type.shape.size() > kMaxRank) {
    throw badInput("a tensor has {} axes", variable.type.shape.size());
  }
  variable.hasLod = tensor.integer(2) > 0;
  return variable;
}

void addNumbers(Attribute& attribute, const Message& message, std::initializer_list<int> integers,
                std::initializer_list<int> floats, std::initializer_list<int> doubles) {
  for (const int number : integers) {
    for (const int64_t value : message.integers(number)) attribute.addInteger(value);
  }
  for (const int number : floats) {
    for (const Field* one : message.all(number, Field::TYPE_FIXED32)) {
      attribute.addReal(std::bit_cast<float>(one->fixed32()));
    }
  }
  for (const int number : doubles) {
    for (const Field* one : message.all(number, Field::TYPE_FIXED64)) {
      attribute.addReal(std::bit_cast<double>(one->fixed64()));
    }
  }
}

// Each kind of value has a field of its own, and only one is set.
void addAttribute(OpDesc& op, const Message& message) {
  const std::string name(message.text(1));
  for (const int variables : {17, 18}) {
    for (const std::string_view one : message.texts(variables)) op.settings[name].emplace_back(one);
  }
  Attribute& attribute = op.head.attributes[name] = {.text = std::string(message.text(5))};
  addNumbers(attribute, message, {3, 6, 10, 11, 12, 13, 15}, {4, 7}, {16, 19});
  for (const int scalars : {20, 21}) {
    for (const std::string_view one : message.texts(scalars)) {
      addNumbers(attribute, Message(one), {2, 3}, {}, {4});
    }
  }
}

OpDesc opFrom(const Message& message) {
  OpDesc op{{.name = std::string(message.text(3))}};
  for (const auto& [number, slots] : {std::pair(1, &op.inputs), std::pair(2, &op.outputs)}) {
    for (const std::string_view bytes : message.texts(number)) {
      const Message slot(bytes);
      for (const std::string_view variable : slot.texts(2)) {
        (*slots)[std::string(slot.text(1))].emplace_back(variable);
      }
    }
  }
  for (const std::string_view bytes : message.texts(4)) addAttribute(op, Message(bytes));
  return op;
}

BlockDesc blockFrom(const Message& message) {
  BlockDesc block;
  for (const std::string_view bytes : message.texts(3)) {
    const Message variable(bytes);
    block.variables[std::string(variable.text(1))] = variableFrom(variable);
  }
  for (const std::string_view bytes : message.texts(4)) block.ops.push_back(opFrom(Message(bytes)));
  return block;
}

}  // namespace

Type typeWithCode(int64_t code) {
  const auto* facts =
      std::ranges::find(kElementTypes, static_cast<uint64_t>(code), &ElementFacts::code);
  if (facts == kElementTypes.end()) {
    return {.kind = Type::Kind::kTensor, .name = fmt::format("the type {}", code)};
  }
  return {.kind = Type::Kind::kTensor, .element = facts->type, .name = std::string(facts->name)};
}

ProgramDesc parseProgramDesc(std::string_view bytes, const std::string& file) {
  ProgramDesc program;
  try {
    const Message message(bytes);
    for (const std::string_view block : message.texts(1)) {
      program.push_back(blockFrom(Message(block)));
    }
    if (program.empty()) throw badInput("it has no block");
  } catch (const Error& error) {
    throw badInput("{} is damaged, or no Paddle graph: {}", file, error.message())
        .hint("download or export it again");
  }
  return program;
}

}  // namespace graft::paddle::legacy
