// The ops of the CPU back end. Each has its conditions beside its converter; the compiler's marker,
// the loader and docs/cpu-ops.md all read this one table.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "engine/cpu/plan/subgraph.h"

namespace graft::engine::cpu {

class Planner;
struct KernelOptions;

/// When a value's contents are known.
enum class Known : uint8_t { kAlways, kWithShapes, kInRun };

/// What is known of a node's input, whatever the engine is fed.
struct Operand {
  Known known = Known::kInRun;
  /// These may be missing where they are not known; a size that is not is -1.
  std::optional<ElementType> type;
  std::optional<Dims> dims;
};

/// A node, with an entry for each input that is present.
struct NodeContext {
  const Node& node;
  std::map<size_t, Operand> inputs;

  bool isConstant(size_t input) const;
  /// Float32 if it is absent or not known.
  ElementType type(size_t input) const;
  /// -1 if it is absent or not known.
  int64_t rank(size_t input) const;
};

struct Condition {
  /// Says what is wrong.
  const char* reason;
  bool (*fails)(const NodeContext& context);
};

struct Op {
  void (*convert)(Planner& planner);
  /// Otherwise its data must be real.
  bool takesIntegers = false;
  std::vector<Condition> conditions;
  /// The inputs from the first to the last give sizes or settings, and must not depend on the data.
  size_t firstSetting = SIZE_MAX;
  size_t lastSetting = SIZE_MAX;
  /// The inputs from this one on may be indices or masks, even if it takes no other integers.
  size_t firstIndex = SIZE_MAX;
  /// Null if each output has the type of input 0.
  ElementType (*resultType)(const NodeContext& context, size_t output) = nullptr;
  /// Its inputs' shapes are all that it reads.
  bool readsOnlyShapes = false;
  bool severalOutputs = false;
  /// For an op of one tensor that a layer can take into its epilogue: what it computes, if the
  /// settings are known. An op with a constant operand may have either as the tensor.
  std::optional<Activation> (*activation)(const Node& node, const Constants& constants) = nullptr;
  /// Whether each element of its outputs is one of input 0, so that it works on quantised ones too.
  bool (*selects)(const Node& node) = nullptr;
  /// For a layer with weights: its filter; null if they are not constant.
  std::shared_ptr<Filter> (*filter)(const Node& node, const Constants& constants) = nullptr;
  /// For any other op with weights: sets Node::packed, and drops those inputs.
  void (*pack)(Node& node, const Constants& constants, const KernelOptions& options) = nullptr;
  /// Its converter applies the node's epilogue.
  bool hasEpilogue = false;
  /// That may begin with a residual, as it may for any layer with weights.
  bool takesResidual = false;

  bool isSetting(size_t input) const { return input >= firstSetting && input <= lastSetting; }
};

using OpTable = std::map<std::string, Op, std::less<>>;

const OpTable& opTable();

inline constexpr const char* kOtherType = "it works on a type that the CPU engine does not have";

/// Why the back end cannot take a node; empty if it can.
std::string refusalOf(const NodeContext& context);
/// For a node that it takes: whether its results follow from shapes and constants; and their types.
bool isEvaluated(const NodeContext& context);
ElementType resultTypeOf(const NodeContext& context, size_t output);

/// Null if that input is absent or no constant.
const Constant* constantOf(const Node& node, size_t input, const Constants& constants);

/// A node that is an activation of one tensor. Its other inputs are constants.
struct Unary {
  int input = kAbsent;
  Activation activation;
  /// Of the constants that the tensor broadcasts with, the one with the most axes; may be absent.
  int widest = kAbsent;
  int64_t rank = 0;
};

std::optional<Unary> asUnary(const Node& node, const Constants& constants);

void addActivations(OpTable& table);
void addArithmetic(OpTable& table);
void addAttention(OpTable& table);
void addConcat(OpTable& table);
void addConvolutions(OpTable& table);
void addGathers(OpTable& table);
void addLogic(OpTable& table);
void addMatMuls(OpTable& table);
void addNormalisations(OpTable& table);
void addPooling(OpTable& table);
void addQuantisers(OpTable& table);
void addRecurrent(OpTable& table);
void addReductions(OpTable& table);
void addResizing(OpTable& table);
void addSamplers(OpTable& table);
void addScans(OpTable& table);
void addShapes(OpTable& table);
void addViews(OpTable& table);

}  // namespace graft::engine::cpu
