// The nodes that passes make, which ONNX does not have.
#pragma once

#include "engine/cpu/ops/op.h"

namespace graft::engine::cpu {

/// Its epilogue has the activation and a scale. A second input is one number that may add axes.
const Op& gatedActivationOp();

/// The inputs after InstanceNormalization's three. The last two are constants, and may be absent.
/// The attribute `allowzero` has an entry for each Reshape.
enum GroupNormInput : uint8_t { kGroupedShape = 3, kResultShape, kScale, kShift };
const Op& groupNormOp();

/// LayerNormalization or RMSNormalization over any `axes`. Its scale and its bias may each be
/// absent, and broadcast both ways.
const Op& spelledLayerNormOp();

const Op& softmaxOrZeroOp();

/// A MatMul, with its filter in Node::packed, that gives each row's highest softmax probability and
/// the class of that. It takes this many classes at a time.
const Op& topClassOp();
inline constexpr int64_t kClassBlock = 768;

/// A quantiser with constant parameters, a table, or both with what lies between: it has its ends,
/// its epilogue and its residual. The attribute asks for a channels-last output.
const Op& requantiseOp();
inline constexpr const char* kFeedsConvolution = "feeds_convolution";

/// These are true of such a node that does nothing else.
inline bool isQuantiser(const Node* node) {
  return node != nullptr && node->op == &requantiseOp() && node->ends.output && !node->ends.input &&
         node->epilogue.isIdentity();
}
inline bool isDequantiser(const Node* node) {
  return node != nullptr && node->op == &requantiseOp() && node->ends.input && !node->ends.output;
}
inline bool isTable(const Node* node) {
  return node != nullptr && node->op == &requantiseOp() && !node->ends.table.empty();
}

/// Further inputs of a MatMul, each of which may be absent: what A and B are multiplied by, and one
/// number that may add axes to the result. The attribute `alpha` scales the result.
enum MatMulInput : uint8_t { kScaleOfA = 2, kScaleOfB, kResultScale };

/// Whether a factor can change places with a GEMM without an overflow. A mask's lowest float
/// cannot.
inline bool isModerateScale(float factor) {
  return std::abs(factor) >= 0x1p-24F && std::abs(factor) <= 0x1p24F;
}

}  // namespace graft::engine::cpu
