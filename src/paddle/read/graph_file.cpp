#include "paddle/read/graph_file.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <unordered_set>

#include "paddle/read/element_types.h"
#include "support/error.h"

namespace graft::paddle {
namespace {

using Json = nlohmann::json;

const Json& field(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end()) throw badInput("the key '{}' is missing", key);
  return *found;
}

const Json::array_t& listOf(const Json& json, const char* what, size_t minimum = 0) {
  if (!json.is_array()) throw badInput("{} are not a list", what);
  if (json.size() < minimum) throw badInput("{} are fewer than {}", what, minimum);
  return json.get_ref<const Json::array_t&>();
}

const Json::array_t& optionalList(const Json& object, const char* key, const char* what) {
  static const Json::array_t kNone;
  return object.contains(key) ? listOf(object[key], what) : kNone;
}

const std::string& textOf(const Json& json, const char* what) {
  if (!json.is_string()) throw badInput("{} is not text", what);
  return json.get_ref<const std::string&>();
}

int64_t integerOf(const Json& json, const char* what) {
  if (!json.is_number_integer()) throw badInput("{} is not an integer", what);
  return json.get<int64_t>();
}

Type typeFrom(const Json& json, bool inList = false) {
  Type type{.kind = Type::Kind::kOther, .name = textOf(field(json, "#"), "a type's name")};
  if (type.name == "NULL") return {};
  if (type.name == "0.t_vec" && !inList) {
    type.kind = Type::Kind::kList;
    for (const Json& item : listOf(field(json, "D"), "a list's types")) {
      type.items.push_back(typeFrom(item, true));
    }
  } else if (type.name == "0.t_dtensor" || type.name == "1.t_dense_tensor_array") {
    type.kind = type.name == "0.t_dtensor" ? Type::Kind::kTensor : Type::Kind::kArray;
    const auto& parts = listOf(field(json, "D"), "the parts of a tensor's type", 2);
    type.name = textOf(field(parts[0], "#"), "an element type");
    const auto* info = std::ranges::find(kElementTypes, type.name, &ElementFacts::tag);
    if (info != kElementTypes.end()) {
      type.element = info->type;
      type.name = info->name;
    }
    for (const Json& size : listOf(parts[1], "a tensor's sizes")) {
      type.shape.push_back(std::max(integerOf(size, "a size"), kDynamic));
    }
    if (type.shape.size() > kMaxRank) throw badInput("a tensor has {} axes", type.shape.size());
  }
  return type;
}

void addNumber(Attribute& attribute, const Json& json) {
  if (json.is_number_float()) {
    attribute.addReal(json.get<double>());
  } else if (json.is_number() || json.is_boolean()) {
    attribute.addInteger(json.is_boolean() ? int64_t{json.get<bool>()} : json.get<int64_t>());
  } else if (json.is_null()) {
    // Reading it as some number could be wrong; as text, it fails the op that needs it.
    attribute.text = "infinity or NaN, of which Paddle saved neither";
  }
}

double specialNumber(const std::string& name) {
  if (name == "NaN" || name == "NAN") return std::numeric_limits<double>::quiet_NaN();
  if (name != "INF" && name != "-INF") throw badInput("'{}' is not a number", name);
  return (name == "INF" ? 1 : -1) * std::numeric_limits<double>::infinity();
}

// Kinds of attribute that no converter reads stay empty.
void addValue(Attribute& attribute, const Json& tagged, bool inList = false) {
  const std::string& tag = textOf(field(tagged, "#"), "an attribute's kind");
  if (tagged.contains("VD")) {
    attribute.addReal(specialNumber(textOf(tagged["VD"], "a special number")));
    return;
  }
  if (!tagged.contains("D")) return;
  const Json& data = tagged["D"];
  if (tag == "0.a_array") {
    if (inList) return;
    for (const Json& item : listOf(data, "an attribute's items")) addValue(attribute, item, true);
  } else if (tag == "1.a_intarray") {
    for (const Json& item : listOf(data, "an attribute's integers")) addNumber(attribute, item);
  } else if (tag == "1.a_scalar") {
    addNumber(attribute, listOf(data, "the parts of a scalar", 2)[1]);
  } else if (data.is_string()) {
    attribute.text = data.get<std::string>();
  } else {
    addNumber(attribute, data);
  }
}

std::string fullName(const std::string& name) {
  constexpr std::array kDialects = {"builtin", "pd_op", "cf", "custom_op", "dist_op"};
  if (name == "p") return std::string(kParameterOp);
  if (name.size() < 2 || name[1] != '.' || name[0] < '0' || name[0] > '4') return name;
  return kDialects.at(name[0] - '0') + name.substr(1);
}

class Reader {
 public:
  Block region(const Json& json, int depth) {
    if (depth > kMaxNesting) throw badInput("blocks are nested more than {} deep", kMaxNesting);
    const auto& blocks = listOf(field(json, "blocks"), "a region's blocks");
    if (blocks.size() > 1) throw badInput("a region has {} blocks", blocks.size());
    Block block;
    if (blocks.empty()) return block;
    for (const Json& argument : optionalList(blocks[0], "args", "a block's arguments")) {
      block.arguments.push_back(define(argument, "#"));
    }
    for (const Json& op : listOf(field(blocks[0], "ops"), "a block's ops")) {
      block.ops.push_back(read(op, depth));
    }
    for (const Slot& argument : block.arguments) visible_.erase(argument.id);
    for (const Op& op : block.ops) {
      for (const Slot& result : op.results) visible_.erase(result.id);
    }
    return block;
  }

  /// The op that was being read last.
  const std::string& place() const { return place_; }

 private:
  Slot define(const Json& json, const char* key) {
    Slot slot{integerOf(field(json, key), "an id"),
              std::make_shared<Type>(json.contains("TT") ? typeFrom(json["TT"]) : Type{})};
    if (slot.id == 0) return slot;
    if (!defined_.insert(slot.id).second) throw badInput("value {} is defined twice", slot.id);
    visible_[slot.id] = slot.type;
    return slot;
  }

  Slot use(const Json& json) const {
    const int64_t id = integerOf(field(json, "%"), "an id");
    if (id == 0) return {0, std::make_shared<Type>()};
    const auto found = visible_.find(id);
    if (found == visible_.end()) throw badInput("value {} is used, but not defined", id);
    return {id, found->second};
  }

  void readParameter(const Json& json, Op& op) {
    const auto& info = listOf(field(json, "A"), "a parameter's attributes", 4);
    op.attributes["name"].text = textOf(info[3], "a parameter's name");
    const auto& flags = optionalList(json, "OA", "a parameter's flags");
    if (!flags.empty()) addNumber(op.attributes["persistable"], flags[0]);
    op.results.push_back(define(field(json, "O"), "%"));
  }

  Op read(const Json& json, int depth) {
    Op op{.name = place_ = fullName(textOf(field(json, "#"), "an op's name"))};
    if (op.name == kParameterOp) {
      readParameter(json, op);
      return op;
    }
    for (const auto* key : {"A", "OA"}) {
      for (const Json& entry : optionalList(json, key, "the attributes")) {
        Attribute& attribute = op.attributes[textOf(field(entry, "N"), "an attribute's name")] = {};
        addValue(attribute, field(entry, "AT"));
      }
    }
    for (const Json& operand : optionalList(json, "I", "the operands")) {
      op.operands.push_back(use(operand));
    }
    for (const Json& inner : optionalList(json, "regions", "the regions")) {
      op.blocks.push_back(region(inner, depth + 1));
    }
    for (const Json& result : optionalList(json, "O", "the results")) {
      op.results.push_back(define(result, "%"));
    }
    return op;
  }

  std::unordered_map<int64_t, std::shared_ptr<const Type>> visible_;
  std::unordered_set<int64_t> defined_;
  std::string place_;
};

Json parseJson(std::string_view text, const std::string& file) {
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    if (error.byte > text.size()) {
      throw badInput("{} is cut short, at {} bytes", file, text.size());
    }
    throw badInput("{} is not a Paddle graph: it is not JSON from byte {} on", file, error.byte);
  } catch (const Json::exception&) {
    throw badInput("{} is damaged: it holds a number that is too large", file);
  }
}

}  // namespace

Program parseProgram(std::string_view text, const std::string& file) {
  const Json json = parseJson(text, file);
  const auto base = json.find("base_code");
  if (base == json.end() || !base->contains("magic") || (*base)["magic"] != "pir") {
    throw badInput("{} is JSON text, but not a Paddle graph", file)
        .hint("give an ONNX file, or the folder that Paddle exported");
  }
  Program program;
  Reader reader;
  try {
    program.version = integerOf(field(*base, "version"), "the version");
    if (program.version <= kNewestVersion) {
      const auto& regions = listOf(field(field(json, "program"), "regions"), "the regions", 1);
      program.main = reader.region(regions[0], 0);
    }
  } catch (const Error& error) {
    throw badInput("{} is damaged: {}{}{}", file, error.message(),
                   reader.place().empty() ? "" : ", at an op ", reader.place());
  }
  if (program.version > kNewestVersion) {
    throw badInput("{} has the format version {}, and this Graft reads up to version {}", file,
                   program.version, kNewestVersion)
        .hint("use a newer Graft, or export the model with Paddle 3.3 or older");
  }
  return program;
}

}  // namespace graft::paddle
