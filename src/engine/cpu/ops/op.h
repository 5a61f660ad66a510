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

/// When a value's contents are known.
enum class Known : uint8_t { kAlways, kWithShapes, kInRun };

/// What is known of a node's input, whatever the engine is fed.
struct Operand {
  Known known = Known::kInRun;
  /// These may be missing where they are not known; a size that is not is -1.
  std::optional<ElementType> type;
  std::optional<Dims> dims;
  /// Of a constant that is one float.
  std::optional<float> scalar;
};

/// A node, with an entry for each input that is present.
struct Site {
  const Node& node;
  std::map<size_t, Operand> inputs;

  bool isConstant(size_t input) const;
  /// -1 if it is absent or not known.
  int64_t rank(size_t input) const;
};

struct Condition {
  /// Says what is wrong.
  const char* reason;
  bool (*fails)(const Site& site);
};

/// Whether an op has kernels, or is evaluated on small known values when a plan is made.
enum class Means : uint8_t { kKernel, kEvaluation, kBoth };

struct Op {
  void (*convert)(Planner& planner);
  Means means = Means::kKernel;
  std::vector<Condition> conditions;
  /// The inputs from this one on give sizes or settings, and must not depend on the data.
  size_t firstSetting = SIZE_MAX;
  /// Its inputs' shapes are all that it reads.
  bool readsOnlyShapes = false;
  bool severalOutputs = false;
  /// For an op of one tensor that a layer can take into its epilogue: what it computes, if the
  /// settings are known. An op with a constant operand may have either as the tensor.
  std::optional<Activation> (*activation)(const Node& node, const Constants& constants) = nullptr;
  /// For a layer with weights: its filter; null if they are not constant.
  std::shared_ptr<Filter> (*filter)(const Node& node, const Constants& constants) = nullptr;
  /// Its converter applies the node's epilogue.
  bool hasEpilogue = false;
  /// That may begin with a residual, as it may for any layer with weights.
  bool takesResidual = false;
};

using OpTable = std::map<std::string, Op, std::less<>>;

const OpTable& opTable();
/// For the nodes that joinGroupNorms() makes.
const Op& groupNormOp();
/// For those that joinGates() makes.
const Op& gateOp();

/// Why the back end cannot take a node; empty if it can.
std::string refusalOf(const Site& site);
/// For a node that it takes: whether no kernel is needed.
bool isEvaluated(const Site& site);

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

void addArithmetic(OpTable& table);
void addActivations(OpTable& table);
void addConvolutions(OpTable& table);
void addJoining(OpTable& table);
void addNormalisations(OpTable& table);
void addPooling(OpTable& table);
void addProducts(OpTable& table);
void addReductions(OpTable& table);
void addResizing(OpTable& table);
void addSizes(OpTable& table);
void addViews(OpTable& table);

}  // namespace graft::engine::cpu
