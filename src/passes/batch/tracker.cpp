#include "passes/batch/tracker.h"

#include <algorithm>

#include "passes/batch/placement.h"
#include "passes/probe.h"

namespace graft::passes::batch {
namespace {

using graph::Node;
using graph::Value;

// Whether the axis holds `count` equal parts.
bool repeatsAlong(const Tensor& tensor, size_t axis, int64_t count) {
  const auto bytes = tensor.bytes();
  const size_t run =
      elementCount(std::span(tensor.shape()).subspan(axis)) / count * sizeOf(tensor.type());
  for (size_t at = 0; at < bytes.size(); at += run * count) {
    if (!std::ranges::equal(bytes.subspan(at, run * (count - 1)),
                            bytes.subspan(at + run, run * (count - 1)))) {
      return false;
    }
  }
  return true;
}

}  // namespace

size_t axisIndex(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    refuse(fmt::format("names the axis {} of a tensor of rank {}", axis, rank));
  }
  return static_cast<size_t>(axis < 0 ? axis + count : axis);
}

Shape oneHot(size_t position, size_t length, bool invert) {
  Shape entries(length, invert ? 1 : 0);
  entries.at(position) = invert ? 0 : 1;
  return entries;
}

Tracker::Tracker(graph::Rewriter& rewriter, const MeasuredShapes& measurement)
    : builder_(rewriter), measurement_(measurement), openSize_(measurement.inputs.hasOpenSize()) {
  for (const Input& input : measurement.inputs.all()) {
    if (input.batchAxis) axes_[input.name] = {*input.batchAxis};
  }
}

const Shape& Tracker::shape(const Value& value) const {
  const Shape* found = measurement_.shapes.find(value);
  if (found == nullptr) refuse(fmt::format("has '{}', which is no tensor", value.name()));
  return *found;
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
    refuse("takes a setting or weight that depends on the image");
  }
  return *at;
}

bool Tracker::isPlain(const Value& value, BatchAxis at) const {
  const Shape& dims = shape(value);
  return at.list == 0 && at.axis < dims.size() && dims[at.axis] == exportBatch();
}

void Tracker::mark(const Node& node, BatchAxis at) {
  for (const Value* output : node.outputs()) {
    if (output == nullptr) continue;
    const Shape& dims = shape(*output);
    if (at.axis >= dims.size() || dims[at.axis] % (at.outer * exportBatch()) != 0) {
      refuse(fmt::format("gives the shape {}, which has no room for the batch", describe(dims)));
    }
    mark(*output, at);
  }
}

void Tracker::setInput(Node& node, size_t index, Value* value) {
  if (value == node.optionalInput(index)) return;
  edits_.push_back(
      {&node, [this, &node, index, value] { rewriter().setInput(node, index, value); }});
}

void Tracker::setAttribute(Node& node, const graph::Attribute& attribute) {
  edits_.push_back({&node, [&node, attribute] { graph::Rewriter::setAttribute(node, attribute); }});
}

void Tracker::replace(Value& old, Value* replacement) {
  edits_.push_back(
      {old.producer(), [this, &old, replacement] { rewriter().supersede(old, *replacement); }});
}

void Tracker::undo(const Node& node) {
  while (!edits_.empty() && edits_.back().node == &node) edits_.pop_back();
  for (const Value* output : node.outputs()) {
    if (output != nullptr) axes_.erase(output->name());
  }
}

// Last first: an edit may bring in a value of the original that an earlier edit replaces.
void Tracker::apply(const std::function<bool(const Node&)>& wanted) {
  for (; !edits_.empty(); edits_.pop_back()) {
    if (wanted(*edits_.back().node)) edits_.back().run();
  }
}

void Tracker::sweep() {
  rewriter().finish();
  batchSize_ = nullptr;
  lists_.clear();
}

Value* Tracker::batchSize() {
  if (batchSize_ == nullptr) {
    const auto input = std::ranges::find_if(measurement_.inputs.all(), &Input::batched);
    batchSize_ = builder_.dim(rewriter().model().graph().find(input->name),
                              static_cast<int64_t>(input->batchAxis.value()));
  }
  return batchSize_;
}

Value* Tracker::batchAt(size_t position, size_t length) {
  std::vector<Value*> parts = {batchSize()};
  if (position > 0) parts.insert(parts.begin(), builder_.ints(Shape(position, 1)));
  if (position + 1 < length) parts.push_back(builder_.ints(Shape(length - position - 1, 1)));
  return builder_.concat(parts, 0);
}

Tensor Tracker::evaluate(const Value& value) {
  if (std::optional<Tensor> constant = value.view()) return *std::move(constant);
  const runtime::Tensors feeds = measurement_.inputs.example(exportBatch());
  return Probe(rewriter().model())
      .run({&feeds, 1}, {value.name()}, measurement_.options)[0]
      .at(value.name());
}

Value* Tracker::shareOfOne(Value& operand, BatchAxis at) {
  const int64_t size = shape(operand).at(at.axis);
  if (exportBatch() == 1 || size == 1) return &operand;
  const Node* source = operand.producer();
  const bool uniform = source != nullptr && source->is("ConstantOfShape");
  if (at.outer != 1 || size % exportBatch() != 0 || (hasOpenSize() && size != exportBatch()) ||
      (!uniform && !repeatsAlong(evaluate(operand), at.axis, exportBatch()))) {
    refuseMixing(fmt::format("uses '{}', which differs along the batch axis", operand.name()));
  }
  return builder_.slice(&operand, static_cast<int64_t>(at.axis), 0, size / exportBatch());
}

Value* Tracker::repeated(Value& operand, BatchAxis at) {
  if (at.list != 0) refuse("joins a list of rows with a tensor of a fixed size");
  const Shape& dims = shape(operand);
  needOpset(8);
  if (isPlain(operand, at)) {
    // Expand aligns shapes at their ends, so the axes before the batch need no entry.
    return builder_.op("Expand", {shareOfOne(operand, at), batchAt(0, dims.size() - at.axis)});
  }
  if (at.outer != 1) return lower(*this, liftToAll(*this, operand), dims, at);
  return builder_.op("Tile", {shareOfOne(operand, at), batchAt(at.axis, dims.size())});
}

size_t Tracker::addList(Value* owners) {
  // The entry that belongs to no image keeps the sums from being empty.
  Value* padded = builder_.concat({owners, builder_.ints({INT32_MAX})}, 0);
  Value* images = builder_.unsqueeze(builder_.iota(batchSize()), 1);
  const auto count = [&](const char* relation) {
    Value* holds = builder_.cast(builder_.op(relation, {padded, images}), ElementType::kInt64);
    return builder_.reduce("ReduceSum", holds, {1}, false);
  };
  lists_.push_back({owners, count("Equal"), count("Less")});
  return lists_.size();
}

}  // namespace graft::passes::batch
