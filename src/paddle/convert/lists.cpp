// Lists of tensors. Those of a fixed length need no nodes; those that grow become sequences.
#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

using Kind = Type::Kind;

SymbolicValues combine(const NodeContext& context) {
  SymbolicValues items;
  for (size_t i = 0; i < context.operands.size(); ++i) items.push_back(context.tensor(i));
  return {context.emitter.list(items)};
}

SymbolicValues unpack(const NodeContext& context) {
  return context.operand(0, Kind::kList).info().items;
}

SymbolicValues take(const NodeContext& context) {
  return {context.list()[wrapAxis(context.op.integer("index", 0), std::ssize(context.list()))]};
}

const SymbolicValue& arrayOf(const NodeContext& context) {
  return context.operand(0, Kind::kArray);
}

SymbolicValue lengthOfArray(const SymbolicValue& array) {
  return array.emitter().sequenceNode("SequenceLength", {array}, {},
                                      {.type = ElementType::kInt64, .shape = Shape{}});
}

SymbolicValue changed(const std::string& onnxOp, const SymbolicValues& inputs) {
  return inputs[0].emitter().sequenceNode(onnxOp, inputs, {},
                                          {.kind = Kind::kArray, .type = inputs[0].type()});
}

SymbolicValues create(const NodeContext& context) {
  const ElementType type = context.resultType();
  return {context.emitter.sequenceNode("SequenceEmpty", {}, {{"dtype", static_cast<int64_t>(type)}},
                                       {.kind = Kind::kArray, .type = type})};
}

// It appends, or replaces.
SymbolicValues write(const NodeContext& context) {
  const SymbolicValue& array = arrayOf(context);
  const SymbolicValue place = asScalar(context.vector(2));
  const auto erased = [&] { return SymbolicValues{changed("SequenceErase", {array, place})}; };
  const SymbolicValue rest = context.emitter.branch(less(place, lengthOfArray(array)), 1, erased,
                                                    [&] { return SymbolicValues{array}; })[0];
  return {changed("SequenceInsert", {rest, cast(context.tensor(1), array.type()), place})};
}

SymbolicValues read(const NodeContext& context) {
  const SymbolicValue& array = arrayOf(context);
  return {context.emitter.sequenceNode("SequenceAt", {array, asScalar(context.vector(1))}, {},
                                       {.type = array.type()})};
}

SymbolicValues joinArray(const NodeContext& context) {
  const SymbolicValue& array = arrayOf(context);
  const Settings settings = {{"axis", context.op.integer("axis", 0)},
                             {"new_axis", int64_t{context.op.flag("use_stack")}}};
  return {context.emitter.sequenceNode("ConcatFromSequence", {array}, settings,
                                       {.type = array.type()})};
}

}  // namespace

void addLists(Converters& table) {
  table.beginFamily("Lists");
  table.add("builtin.combine", {"No node", combine});
  table.add("builtin.split", {"No node", unpack});
  table.add("builtin.slice", {"No node", take});
  table.add("create_array", {"SequenceEmpty", create});
  table.add("array_write_",
            {.form = "SequenceInsert", .convert = write, .shares = 0, .writes = true});
  table.add("array_read", {"SequenceAt", read});
  table.add("slice_array_dense", {"SequenceAt", read});
  table.add("array_length", {"SequenceLength", [](const NodeContext& context) {
                               return SymbolicValues{asVector(lengthOfArray(arrayOf(context)))};
                             }});
  table.add("array_to_tensor", {"ConcatFromSequence", joinArray});
}

}  // namespace graft::paddle
