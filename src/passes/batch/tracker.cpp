#include "passes/batch/tracker.h"

#include <algorithm>

namespace graft::passes::batch {
namespace {

using graph::Node;
using graph::Value;

bool repeatsAlong(const Tensor& tensor, size_t axis) {
  const int64_t count = tensor.shape()[axis];
  const auto bytes = tensor.bytes();
  const size_t run =
      elementCount(std::span(tensor.shape()).subspan(axis + 1)) * sizeOf(tensor.type());
  for (size_t at = 0; at < bytes.size(); at += run * count) {
    if (!std::ranges::equal(bytes.subspan(at, run * (count - 1)),
                            bytes.subspan(at + run, run * (count - 1)))) {
      return false;
    }
  }
  return true;
}

}  // namespace

void refuse(const Node& node, std::string_view reason) {
  throw badInput("the batch cannot be made dynamic: {} {}", node.describe(), reason)
      .hint("leave out --dynamic-batch, or export the model again with a dynamic batch");
}

size_t axisIndex(const Node& node, int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    throw badInput("{} names the axis {} of a tensor of rank {}", node.describe(), axis, rank);
  }
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

Tracker::Tracker(graph::Rewriter& rewriter, const Inputs& inputs, graph::ShapeTable& shapes)
    : builder_(rewriter), inputs_(inputs), shapes_(shapes) {
  for (const Input& input : inputs.all()) {
    if (input.batched) axes_[input.name] = {};
  }
}

std::optional<BatchAxis> Tracker::find(const Value* value) const {
  const auto found = value == nullptr ? axes_.end() : axes_.find(value->name());
  if (found == axes_.end()) return std::nullopt;
  return found->second;
}

BatchAxis Tracker::only(const Node& node) const {
  const auto at = find(&node.input(0));
  if (!at || std::ranges::any_of(node.inputs().subspan(1),
                                 [&](Value* v) { return find(v).has_value(); })) {
    refuse(node, "takes a setting or weight that depends on the image");
  }
  return *at;
}

void Tracker::mark(const Node& node, BatchAxis at) {
  for (const Value* output : node.outputs()) {
    if (output == nullptr) continue;
    const Shape& dims = shape(*output);
    if (at.axis >= dims.size() || dims[at.axis] % (at.outer * exportBatch()) != 0) {
      refuse(node,
             fmt::format("gives the shape {}, which has no room for the batch", describe(dims)));
    }
    axes_[output->name()] = at;
  }
}

void Tracker::replace(Value& old, Value& replacement) {
  shapes_[replacement.name()] = shapes_.at(old);
  if (const auto at = find(&old)) axes_[replacement.name()] = *at;
  rewriter().replace(old, replacement);
}

Value* Tracker::batchSize() {
  if (batchSize_ == nullptr) {
    const auto input = std::ranges::find_if(inputs_.all(), &Input::batched);
    batchSize_ = builder_.dim(rewriter().model().graph().find(input->name), 0);
  }
  return batchSize_;
}

Value* Tracker::shareOfOne(const Node& node, Value& operand, size_t axis) {
  const int64_t size = shape(operand)[axis];
  if (size == 1 && !hasOpenSize()) return &operand;
  const std::optional<Tensor> constant = operand.constant();
  if (size == 1 && constant) return &operand;
  if (size != exportBatch() || (constant && !repeatsAlong(*constant, axis))) {
    refuse(node, fmt::format("uses '{}', which differs along the batch axis", operand.name()));
  }
  return builder_.slice(&operand, static_cast<int64_t>(axis), 0, 1);
}

Value* Tracker::repeated(const Node& node, Value& operand, size_t axis) {
  // Expand aligns shapes at their ends, so the axes before the batch need no entry.
  std::vector<Value*> target = {batchSize()};
  if (const size_t after = shape(operand).size() - axis - 1; after > 0) {
    target.push_back(builder_.ints(Shape(after, 1)));
  }
  return builder_.op("Expand", {shareOfOne(node, operand, axis), builder_.concat(target, 0)});
}

void followFirstAxis(Node& node, Tracker& tracker) {
  std::optional<BatchAxis> at;
  int64_t size = 0;
  for (const Value* input : node.inputs()) {
    const auto here = tracker.find(input);
    if (!here) continue;
    if (here->axis != 0 || (at && at != here)) refuse(node, "needs the batch on its first axis");
    at = here;
    size = tracker.shape(*input)[0];
  }
  for (const Value* output : node.outputs()) {
    if (output != nullptr &&
        (tracker.shape(*output).empty() || tracker.shape(*output)[0] != size)) {
      refuse(node, "gives an output without a batch axis");
    }
  }
  tracker.mark(node, at.value_or(BatchAxis{}));
}

}  // namespace graft::passes::batch
