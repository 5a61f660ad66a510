// A Paddle 3 program (PIR), as its graph file has it. Legacy programs are rewritten to this.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "support/tensor.h"

namespace graft::paddle {

using Ints = std::vector<int64_t>;

inline constexpr int kMaxNesting = 24;  // protobuf reads ONNX graphs only some 30 deep
inline constexpr size_t kMaxRank = 16;

struct Type {
  enum class Kind : uint8_t {
    kNone,
    kTensor,
    kList,   ///< a fixed number of tensors
    kArray,  ///< a list that can grow
    kOther,
  };

  Kind kind = Kind::kNone;
  /// Unknown for one that ONNX Runtime cannot compute with; `name` then says which.
  ElementType element = ElementType::kUnknown;
  std::string name;
  Shape shape;
  std::vector<Type> items;

  int64_t rank() const { return std::ssize(shape); }
};

/// An operand, a result or a block's argument. An absent one has the id 0.
struct Slot {
  int64_t id = 0;
  std::shared_ptr<const Type> type;
};

/// Format versions differ in the widths of numbers, so each number is held in both widest forms. A
/// single one is a list of one.
struct Attribute {
  Ints integers;
  std::vector<double> reals;
  std::string text;

  void addInteger(int64_t value);
  void addReal(double value);
};

struct Block;

struct Op {
  /// Like "pd_op.conv2d".
  std::string name;
  std::vector<Slot> operands;
  std::vector<Slot> results;
  std::map<std::string, Attribute, std::less<>> attributes;
  std::vector<Block> blocks;
  /// Set for a legacy op that could not be rewritten: the reason.
  std::string refusal;

  /// The path of the layer that made it, like "/Net/Conv2D/". It may be empty.
  std::string layer() const { return text("struct_name"); }
  /// For messages: "pd_op.conv2d in /Net/Conv2D/".
  std::string describe() const;

  bool has(size_t operand) const { return operand < operands.size() && operands[operand].id != 0; }
  /// The declared types. Both throw if there is no such slot.
  const Type& operandType(size_t index) const;
  const Type& resultType(size_t index = 0) const;

  // An attribute that is missing has the fallback. One of another kind throws.
  int64_t integer(std::string_view key, int64_t fallback) const;
  double real(std::string_view key, double fallback) const;
  bool flag(std::string_view key, bool fallback = false) const;
  std::string text(std::string_view key, std::string_view fallback = "") const;
  Ints ints(std::string_view key, const Ints& fallback = {}) const;
  std::vector<double> reals(std::string_view key) const;
};

struct Block {
  std::vector<Slot> arguments;
  std::vector<Op> ops;

  /// Visits the ops of nested blocks too, each after the op that holds it.
  template <class Visit>
  void forEachOp(const Visit& visit) const {
    for (const Op& op : ops) {
      visit(op);
      for (const Block& block : op.blocks) block.forEachOp(visit);
    }
  }
};

struct Program {
  int64_t version = 0;
  Block main;
};

inline constexpr std::string_view kParameterOp = "builtin.parameter";

/// Whether its result is in the weight file, under its attribute "name": a parameter, or data that
/// is flagged persistable.
bool isWeight(const Op& op);
bool isInput(const Op& op);

/// Weights by name.
using Weights = std::map<std::string, Tensor>;

}  // namespace graft::paddle
