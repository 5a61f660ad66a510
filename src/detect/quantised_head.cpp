#include "detect/quantised_head.h"

namespace graft::detect {
namespace {

using graph::Node;
using graph::Value;

struct Rounding {
  Value* before;
  float step;
};

std::optional<Rounding> roundingOf(const Value& value) {
  const Node* last = value.producer();
  if (last == nullptr || last->op() != "DequantizeLinear") return std::nullopt;
  const Node* quantise = last->input(0).producer();
  if (quantise == nullptr || quantise->op() != "QuantizeLinear") return std::nullopt;
  const std::optional<Tensor> scale = last->input(1).constant();
  if (!scale || scale->size() != 1) return std::nullopt;
  return Rounding{&quantise->input(0), scale->cast(ElementType::kFloat).values<float>()[0]};
}

std::optional<Rounding> coarseRoundingOf(const Value& value) {
  constexpr float kCoarsestStep = 0.02F;
  const auto rounding = roundingOf(value);
  return rounding && rounding->step > kCoarsestStep ? rounding : std::nullopt;
}

// Some quantisers give the inputs of a Concat the scale of its output.
std::optional<std::pair<size_t, Rounding>> coarseScoreInput(const Value& head) {
  const Node* join = head.producer();
  for (size_t i = 0; join != nullptr && join->is("Concat") && i < join->inputs().size(); ++i) {
    const auto rounding = coarseRoundingOf(join->input(i));
    if (!rounding) continue;
    const auto finer = roundingOf(*rounding->before);
    const Node* source = (finer ? finer->before : rounding->before)->producer();
    if (source != nullptr && source->is("Sigmoid")) return std::pair(i, *rounding);
  }
  return std::nullopt;
}

}  // namespace

const Value& beforeCoarseQuantisation(const Value& value) {
  const auto rounding = coarseRoundingOf(value);
  return *(rounding ? rounding->before : &value);
}

std::optional<float> coarseScoreStep(const Value& head) {
  if (const auto rounding = coarseRoundingOf(head)) return rounding->step;
  if (const auto input = coarseScoreInput(head)) return input->second.step;
  return std::nullopt;
}

void refineScores(graph::Rewriter& rewriter, const Value& head) {
  while (const auto input = coarseScoreInput(head)) {
    rewriter.setInput(*head.producer(), input->first, input->second.before);
  }
}

}  // namespace graft::detect
