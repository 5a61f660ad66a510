// Reads the few fields of ONNX's messages that the back end needs.
#include <cstring>
#include <unordered_map>

#include "engine/cpu/plan/subgraph.h"
#include "engine/cpu/plan/wire.h"

namespace graft::engine::cpu {
namespace {

[[noreturn]] void damaged() { fail("its subgraph is not a valid protobuf message"); }

struct Field : WireField {
  int64_t integer() const {
    const auto numbers = parseVarints(bytes);
    if (!numbers || numbers->size() != 1) damaged();
    return numbers->front();
  }

  void appendTo(std::vector<int64_t>& list) const {
    const auto numbers = parseVarints(bytes);
    if (!numbers) damaged();
    list.insert(list.end(), numbers->begin(), numbers->end());
  }

  void appendTo(std::vector<float>& list) const {
    if (bytes.size() % sizeof(float) != 0) damaged();
    for (size_t at = 0; at < bytes.size(); at += sizeof(float)) {
      std::memcpy(&list.emplace_back(), &bytes[at], sizeof(float));
    }
  }
};

template <class Visit>
void forFields(std::string_view message, const Visit& visit) {
  const auto fields = parseFields(message);
  if (!fields) damaged();
  for (const WireField& field : *fields) visit(Field{field});
}

// The last field of that number, or nothing.
std::string_view fieldOf(std::string_view message, uint64_t number) {
  std::string_view found;
  forFields(message, [&](Field field) { found = field.number == number ? field.bytes : found; });
  return found;
}

// The numbers below are those of the fields in onnx.proto.
Constant readTensor(std::string_view message, void (*done)(std::string_view)) {
  std::vector<int64_t> sizes;
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::string_view raw;
  ElementType type{};
  forFields(message, [&](Field field) {
    if (field.number == 1) field.appendTo(sizes);
    if (field.number == 2) type = static_cast<ElementType>(field.integer());
    if (field.number == 4) field.appendTo(floats);
    if (field.number == 5 || field.number == 7) field.appendTo(ints);
    if (field.number == 9) raw = field.bytes;
    if (field.number == 14 && field.integer() != 0) fail("its subgraph names an external file");
  });
  const Dims dims(sizes);
  if (raw.empty() && type == kFloat32) return {dims, floats};
  if (raw.empty() && !isReal(type)) return Constant::ofInts(dims, ints).cast(type);
  const std::vector<uint16_t> halves(ints.begin(), ints.end());
  if (raw.empty() && std::ssize(halves) == dims.count()) {
    return Constant::fromBytes(type, dims, halves.data());
  }
  if (std::ssize(raw) != dims.count() * bytesOf(type)) {
    fail("a tensor of the shape ", sizes, " has ", raw.size(), " bytes");
  }
  Constant constant = Constant::fromBytes(type, dims, raw.data());
  done(raw);
  return constant;
}

Attribute readAttribute(std::string_view message, void (*done)(std::string_view)) {
  Attribute attribute;
  forFields(message, [&](Field field) {
    if (field.number == 2 || field.number == 7) field.appendTo(attribute.floats);
    if (field.number == 3 || field.number == 8) field.appendTo(attribute.ints);
    if (field.number == 4) attribute.text = field.bytes;
    if (field.number == 9) attribute.text.append(field.bytes).append(" ");
    if (field.number == 5) attribute.tensor = readTensor(field.bytes, done);
  });
  return attribute;
}

std::string_view tensorTypeOf(std::string_view info) { return fieldOf(fieldOf(info, 2), 1); }

ElementType elementOf(std::string_view info) {
  return static_cast<ElementType>(Field{{0, fieldOf(tensorTypeOf(info), 1)}}.integer());
}

bool isStandard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

class Reader {
 public:
  explicit Reader(void (*done)(std::string_view)) : done_(done) {}

  Subgraph read(std::string_view model) {
    forFields(model, [&](Field field) {
      if (field.number == 8 && isStandard(fieldOf(field.bytes, 1))) {
        opset_ = Field{{0, fieldOf(field.bytes, 2)}}.integer();
      }
    });
    const auto each = [graph = fieldOf(model, 7)](uint64_t number, const auto& visit) {
      forFields(graph, [&](Field field) {
        if (field.number == number) visit(field.bytes);
      });
    };
    each(5, [&](std::string_view tensor) {
      const int value = define(fieldOf(tensor, 8));
      graph_.constants[value] = readTensor(tensor, done_);
    });
    each(11, [&](std::string_view info) {
      bool first = true;
      forFields(fieldOf(tensorTypeOf(info), 2), [&](Field size) {
        graph_.hasFixedImages &= std::exchange(first, false) || !fieldOf(size.bytes, 1).empty();
      });
      graph_.inputs.push_back({define(fieldOf(info, 1)), elementOf(info)});
    });
    each(1, [&](std::string_view node) { readNode(node); });
    each(12, [&](std::string_view info) {
      graph_.outputs.push_back({use(fieldOf(info, 1)), elementOf(info)});
    });
    return std::move(graph_);
  }

 private:
  int define(std::string_view name) {
    const auto value = static_cast<int>(graph_.constants.size());
    if (!values_.emplace(name, value).second) fail("its subgraph defines '", name, "' twice");
    graph_.constants.emplace_back();
    return value;
  }

  int use(std::string_view name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) fail("its subgraph uses '", name, "' before it is defined");
    return found->second;
  }

  void readNode(std::string_view message) {
    Node& node = graph_.nodes.emplace_back();
    node.opset = opset_;
    forFields(message, [&](Field field) {
      if (field.number == 1) {
        node.inputs.push_back(field.bytes.empty() ? kAbsent : use(field.bytes));
      }
      if (field.number == 3) node.name = field.bytes;
      if (field.number == 4) node.type = field.bytes;
      if (field.number == 5) {
        node.attributes.emplace(fieldOf(field.bytes, 1), readAttribute(field.bytes, done_));
      }
    });
    if (const std::string_view domain = fieldOf(message, 7); !isStandard(domain)) {
      node.type = std::string(domain) + "." + node.type;
    }
    forFields(message, [&](Field field) {
      if (field.number == 2) {
        node.outputs.push_back(field.bytes.empty() ? kAbsent : define(field.bytes));
      }
    });
  }

  void (*done_)(std::string_view);
  Subgraph graph_;
  int64_t opset_ = 0;
  std::unordered_map<std::string_view, int> values_;
};

}  // namespace

Subgraph Subgraph::read(std::string_view model, void (*done)(std::string_view)) {
  return Reader(done).read(model);
}

}  // namespace graft::engine::cpu
