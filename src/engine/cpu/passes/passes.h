// The optimisations, each in the order in which they run.
#pragma once

#include "engine/cpu/passes/rewriter.h"

namespace graft::engine::cpu {

// On the subgraph, once. Its nodes have their ops, and filters that are not packed yet.

/// Some exporters put an Identity after each node, which would hide it from the other passes.
void bypassIdentities(Subgraph& graph);
/// Moves quantisers past the ops that only select elements, shares equal ones, and turns what lies
/// between a dequantiser and a quantiser into a table, which is the second function.
void moveQuantisers(Subgraph& graph);
void tabulateFunctions(Rewriter& graph);
/// Reshape, InstanceNormalization and Reshape, and then perhaps Mul and Add, become one node.
void fuseGroupNorms(Rewriter& graph);
/// So do the nodes that spell a layer or RMS normalisation.
void fuseLayerNorms(Rewriter& graph);
/// And those that spell SiLU, hard swish, Mish or a kind of GELU: x times a function of x.
void fuseGatedActivations(Rewriter& graph);
/// A MatMul of two activations takes in the scalar factors around it, and a Softmax the IsNaN and
/// Where that PyTorch writes after it.
void fuseAroundAttention(Rewriter& graph);
/// Each layer takes in what alone uses its output: scales and biases into its weights, and an
/// activation and a residual into its epilogue.
void fuseEpilogues(Rewriter& graph);
/// A layer with 8-bit weights takes in the quantisers of its input, its residual and its output.
void fuseQuantisers(Rewriter& graph);
/// A last layer with many classes takes in a Softmax of which only ReduceMax and ArgMax are used.
void fuseTopClass(Rewriter& graph);
/// A detector's neck upsamples a map, concatenates it with another, and applies a 1x1 convolution.
/// This convolves the small map's channels before the Resize, and adds the result as a residual.
void hoistAboveResize(Rewriter& graph);

// On each plan.

/// Two GEMMs and the steps between them become one step, where nothing else reads the scores.
void fuseAttention(PlanRewriter& plan);
/// So does a depthwise layer with its neighbours, if that saves memory traffic. No result changes.
void fuseDepthFirst(PlanRewriter& plan, int64_t threads);
/// An activation that all its readers round to bfloat16 is stored so. No result changes.
void storeAsBf16(PlanRewriter& plan);

}  // namespace graft::engine::cpu
