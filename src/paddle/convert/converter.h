// A converter writes one Paddle op as ONNX nodes. Its check comes first, and refuses with a
// sentence. Each family of ops has a file, and a function that fills the table.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "paddle/emit/layout.h"
#include "support/error.h"

namespace graft::paddle {

/// `squeeze` without axes drops an open axis on a run where its size is 1.
enum class Ranks : uint8_t {
  kMayVary,
  kVarying,  ///< such an op has been written, so a declared rank may be untrue from here on
  kFixed,    ///< some converter needs its operands' ranks, so such a run is to fail
};

/// An op, with the values that its operands have become.
struct NodeContext {
  const Op& op;
  Emitter& emitter;
  SymbolicValues operands;
  Warnings& warnings;
  Ranks& ranks;
  /// DeformConv may be written as itself, though that needs opset 19.
  bool keepDeformConv = false;

  bool has(size_t index) const { return index < operands.size() && operands[index]; }
  /// These throw if the operand is absent, or of another kind.
  const SymbolicValue& operand(size_t index, Type::Kind kind) const;
  const SymbolicValue& tensor(size_t index = 0) const {
    return operand(index, Type::Kind::kTensor);
  }
  const SymbolicValues& list(size_t index = 0) const;
  /// A setting that is a tensor, or a list of single numbers, as a vector of int64.
  SymbolicValue vector(size_t index) const;
  /// Omitted if the operand is absent.
  SymbolicValue optional(size_t index) const {
    return has(index) ? tensor(index) : SymbolicValue();
  }

  /// The declared element type of a result.
  ElementType resultType(size_t index = 0) const { return op.resultType(index).element; }
  /// An attribute, for an ONNX node.
  float real(std::string_view key, double fallback) const {
    return static_cast<float>(op.real(key, fallback));
  }
  /// One that ONNX's inference divides by, or sizes a tensor with. Throws unless it is from 1 to
  /// 2^31.
  int64_t count(std::string_view key, int64_t fallback) const;
  /// `length` numbers up to 2^31, none below `smallest`; all of them `fallback` if there are none.
  Ints counts(std::string_view key, size_t length, int64_t smallest, int64_t fallback) const;
  void warn(const std::string& sentence) const;
};

/// Empty if the op is accepted.
using Refusal = std::string;

struct Converter {
  /// For the support table: what is written.
  std::string form;
  /// Results that only training needs may be left off the end.
  std::function<SymbolicValues(const NodeContext&)> convert;
  /// It sees the attributes and the declared types.
  std::function<Refusal(const Op&)> check;
  /// For the support table: what the check refuses.
  std::string refuses;

  /// The operand whose storage the first result shares.
  std::optional<size_t> shares;
  /// Whether it changes that storage.
  bool writes = false;
  /// Paddle's kernel gives the element type that `convert` does, whatever the op declares.
  bool ownType = false;
  std::string family;
};

class Converters {
 public:
  /// The converters that follow belong to it.
  void beginFamily(std::string family) { family_ = std::move(family); }
  /// A name without a dialect is of `pd_op`.
  Converter& add(const std::string& name, Converter converter);
  /// Adds the in-place form too, whose name ends with an underscore.
  void addWithInPlace(const std::string& name, const Converter& converter);

  /// The same for an op that only changes the shape. In place, its result is a view of the operand.
  void addWithView(const std::string& name, const Converter& converter);

  const Converter* find(const std::string& name) const;
  const std::map<std::string, Converter>& all() const { return all_; }

 private:
  std::map<std::string, Converter> all_;
  std::string family_;
};

/// All families.
const Converters& converters();

void addActivations(Converters& table);
void addArithmetic(Converters& table);
void addConvolutions(Converters& table);
void addCreation(Converters& table);
void addDetection(Converters& table);
void addIndexing(Converters& table);
void addLists(Converters& table);
void addMatrixNms(Converters& table);
void addNms(Converters& table);
void addNormalisation(Converters& table);
void addPadding(Converters& table);
void addPooling(Converters& table);
void addPriors(Converters& table);
void addProducts(Converters& table);
void addProposals(Converters& table);
void addQuantisation(Converters& table);
void addRecurrent(Converters& table);
void addReductions(Converters& table);
void addResizing(Converters& table);
void addShapes(Converters& table);
void addSlicing(Converters& table);
void addTransformer(Converters& table);

/// The converter of an op that is one ONNX node on the same operands.
Converter direct(const std::string& onnxOp);
/// A refusal unless the attribute is one of the choices. The first is its default.
Refusal unlessOneOf(const Op& op, std::string_view key, std::vector<std::string_view> choices);

// What several families compute.
/// The numbers of an attribute, as a constant.
SymbolicValue listed(const NodeContext& context, std::string_view key, const Shape& shape,
                     ElementType type);
/// Over the axes from `axis` on. `scale` and `bias` may be omitted.
SymbolicValue layerNorm(const SymbolicValue& x, const SymbolicValue& scale,
                        const SymbolicValue& bias, int64_t axis, float epsilon);
/// The op's attribute "paddings": the beginning of each of `axes` axes, then each end.
Ints paddingsOf(const NodeContext& context, size_t axes);
/// What the algorithm SAME adds to both ends of an axis together.
SymbolicValue samePadding(const SymbolicValue& size, const Operand& extent, int64_t stride);
/// x and y of each cell of a feature map, as [height, width, 2].
SymbolicValue cellsOf(const SymbolicValue& x);
/// Of boxes along the last axis, which stays. An inverted one has none. `margin` adds to each side.
SymbolicValue areasOf(const SymbolicValue& boxes, double margin);
/// The image that each of `rows` rows belongs to, if each image has one of `counts`.
SymbolicValue imagesOfRows(const SymbolicValue& counts, const SymbolicValue& rows);
/// With the op's attribute for the mode, as at inference.
SymbolicValue dropout(const NodeContext& context, const SymbolicValue& x, const SymbolicValue& rate,
                      std::string_view modeKey);

}  // namespace graft::paddle
