// Lists of tensors. Those of a fixed length need no nodes; those that grow become sequences.
#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

using Kind = Type::Kind;

Terms combine(const Site& site) {
  Terms items;
  for (size_t i = 0; i < site.operands.size(); ++i) items.push_back(site.tensor(i));
  return {site.emitter.list(items)};
}

Terms unpack(const Site& site) { return site.operand(0, Kind::kList).facts().items; }

Terms take(const Site& site) {
  return {site.list()[wrapAxis(site.op.integer("index", 0), std::ssize(site.list()))]};
}

const Term& arrayOf(const Site& site) { return site.operand(0, Kind::kArray); }

Term lengthOfArray(const Term& array) {
  return array.emitter().sequenceNode("SequenceLength", {array}, {},
                                      {.type = ElementType::kInt64, .shape = Shape{}});
}

Term changed(const std::string& onnxOp, const Terms& inputs) {
  return inputs[0].emitter().sequenceNode(onnxOp, inputs, {},
                                          {.kind = Kind::kArray, .type = inputs[0].type()});
}

Terms create(const Site& site) {
  const ElementType type = site.resultType();
  return {site.emitter.sequenceNode("SequenceEmpty", {}, {{"dtype", static_cast<int64_t>(type)}},
                                    {.kind = Kind::kArray, .type = type})};
}

// It appends, or replaces.
Terms write(const Site& site) {
  const Term& array = arrayOf(site);
  const Term place = asScalar(site.vector(2));
  const auto erased = [&] { return Terms{changed("SequenceErase", {array, place})}; };
  const Term rest = site.emitter.branch(less(place, lengthOfArray(array)), 1, erased,
                                        [&] { return Terms{array}; })[0];
  return {changed("SequenceInsert", {rest, cast(site.tensor(1), array.type()), place})};
}

Terms read(const Site& site) {
  const Term& array = arrayOf(site);
  return {site.emitter.sequenceNode("SequenceAt", {array, asScalar(site.vector(1))}, {},
                                    {.type = array.type()})};
}

Terms joinArray(const Site& site) {
  const Term& array = arrayOf(site);
  const Settings settings = {{"axis", site.op.integer("axis", 0)},
                             {"new_axis", int64_t{site.op.flag("use_stack")}}};
  return {
      site.emitter.sequenceNode("ConcatFromSequence", {array}, settings, {.type = array.type()})};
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
  table.add("array_length", {"SequenceLength", [](const Site& site) {
                               return Terms{asVector(lengthOfArray(arrayOf(site)))};
                             }});
  table.add("array_to_tensor", {"ConcatFromSequence", joinArray});
}

}  // namespace graft::paddle
