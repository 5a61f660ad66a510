// Constants, shapes, slices, indices and lists.
#include <cmath>

#include "paddle/legacy/rule.h"
#include "paddle/read/element_types.h"
#include "support/error.h"
#include "support/text.h"

namespace graft::paddle::legacy {
namespace {

// The text has more digits than the float32 attribute.
void settleValue(Rewrite& r) {
  const std::string text = r.op.text("str_value");
  if (int64_t integer = 0; parseInteger(text, integer)) {
    r.op.attributes["value"] = numbers({integer});
  } else if (text == "inf" || text == "-inf" || text == "nan") {
    r.op.attributes["value"] = number(text == "nan" ? NAN : (text == "inf" ? 1 : -1) * HUGE_VAL);
  } else if (const std::vector<double> parsed = numbersIn(text); parsed.size() == 1) {
    r.op.attributes["value"] = number(parsed[0]);
  }
  r.op.attributes.try_emplace("value", number(0));
  r.op.attributes.try_emplace("dtype", number(kFloat32Code));
}

void fill(Rewrite& r) {
  settleValue(r);
  const Slot value = r.has("ValueTensor") ? r.input("ValueTensor")
                                          : r.scope.scalar(r.op.attributes["value"],
                                                           typeWithCode(r.op.integer("dtype", 0)));
  r.write("full_with_tensor", {value, r.operand("ShapeTensor|ShapeTensorList*|@shape")},
          "Out:@dtype");
}

void fillLikeBatch(Rewrite& r) {
  settleValue(r);
  r.write("full_batch_size_like", "Input", "Out:@dtype");
}

// Older files have an attribute for each element type.
void settleValues(Rewrite& r) {
  for (const char* key : {"bool_values", "fp16_values", "fp32_values", "fp64_values",
                          "int32_values", "int64_values", "int8_values"}) {
    if (!r.op.reals(key).empty()) r.rename(key, "values");
  }
}

void copy(Rewrite& r) {
  const Slot x = r.input("X");
  const std::string& target = r.outputName("Out");
  if (r.scope.isSet(target) && r.scope.read(target).id == x.id) return;
  if (x.type->kind == Type::Kind::kArray) throw badInput("it copies a list");
  r.write("assign", {x}, "Out");
}

void assignValue(Rewrite& r) {
  settleValues(r);
  r.write("assign_value", "", "Out:@dtype");
}

void setValue(Rewrite& r) {
  settleValues(r);
  const std::string ranges =
      "StartsTensorList*|@starts EndsTensorList*|@ends StepsTensorList*|@steps";
  if (!r.has("ValueTensor")) return r.write("set_value", "Input " + ranges, "Out");
  r.write("set_value_with_tensor", "Input ValueTensor " + ranges, "Out");
}

void slice(Rewrite& r) {
  const std::string starts = "Input StartsTensor|StartsTensorList*|@starts";
  if (r.input("Input").type->kind != Type::Kind::kArray) {
    return r.write("slice", starts + " EndsTensor|EndsTensorList*|@ends", "Out");
  }
  if (r.op.ints("decrease_axis").empty()) throw badInput("it takes a range of a list");
  r.operand("EndsTensor|EndsTensorList*");
  r.write("array_read", starts, "Out");
}

void split(Rewrite& r) {
  if (r.op.integer("num", 0) > 0) return r.write("split_with_num", "X AxisTensor|@axis=0", "Out*");
  r.write("split", "X SectionsTensorList*|@sections AxisTensor|@axis=0", "Out*");
}

// To a matrix, whose rows are the axes before `axis`.
void flattenToMatrix(Rewrite& r) {
  const int64_t axis = r.op.integer("axis", 1);
  const Slot x = r.input("X");
  if (axis < 0 || axis > x.type->rank()) throw badInput("its axis is {}", axis);
  const Slot framed = r.step("unsqueeze", {x, r.scope.ints({0, -1})}, {}, 2);
  const Slot rows = r.step("flatten", {framed},
                           {{"start_axis", number(0)}, {"stop_axis", numbers({axis})}}, -axis);
  r.op.attributes = {{"start_axis", number(1)}, {"stop_axis", number(-1)}};
  r.write("flatten", {rows}, "Out");
}

// The first versions take their ids with a last axis of 1.
Slot withoutLastAxis(Rewrite& r, const Slot& ids) {
  return r.step("squeeze", {ids, r.scope.ints({-1})}, {}, -1);
}

void writeToArray(Rewrite& r) {
  const Slot array = r.scope.read(r.outputName("Out"));
  r.scope.add("array_write_", {array, r.input("X"), r.input("I")}, *array.type);
}

void repeat(Rewrite& r) {
  r.rename("dim", "axis");
  r.rename("Repeats", "repeats");
  if (!r.has("RepeatsTensor")) return r.write("repeat_interleave", "X", "Out");
  r.write("repeat_interleave_with_tensor_index", "X RepeatsTensor", "Out");
}

void addConstants(Rules& table) {
  table.add("assign share_data", {"assign", copy});
  table.add("assign_value", {"assign_value", assignValue});
  table.add("cast", "", "X", "Out:@out_dtype");
  table.add("empty", "", "ShapeTensor|ShapeTensorList*|@shape", "Out:@dtype");
  table.add("eye", "", "@num_rows @num_columns=-1", "Out:@dtype");
  table.add("fill_any_like fill_zeros_like", "full_like", "X #value=0", "Out:@dtype");
  table.add("fill_constant", {"full_with_tensor", fill});
  table.add("fill_constant_batch_size_like", {"full_batch_size_like", fillLikeBatch});
  table.add("linspace", "", "Start Stop Num", "Out:@dtype");
  table.add("range", "arange", "Start End Step");
}

void addShapes(Rules& table) {
  table.add("channel_shuffle flip pixel_shuffle pixel_unshuffle shuffle_channel temporal_shift", "",
            "X");
  table.add("concat", "", "X* AxisTensor|@axis=0");
  table.add("expand", "tile", "X ExpandTimes|expand_times_tensor*|@expand_times");
  table.add("expand_as_v2", "expand_as", "X Y|target_tensor");
  table.add("expand_v2", "expand", "X Shape|expand_shapes_tensor*|@shape");
  table.add("flatten flatten2", {"flatten", flattenToMatrix});
  table.add("flatten_contiguous_range", "flatten", "X");
  table.add("meshgrid", "", "X*", "Out*");
  table.add("repeat_interleave", {"repeat_interleave", repeat});
  table.add("reshape reshape2", "reshape", "X ShapeTensor*|Shape|@shape");
  table.add("roll", "", "X ShiftsTensor|@shifts");
  table.add("shape", "", "Input", "Out:int32");
  table.add("size", "numel", "Input", "Out:int64");
  table.add("squeeze squeeze2", "squeeze", "X @axes");
  table.add("stack", "", "X*", "Y");
  table.add("tile", "", "X RepeatTimes|repeat_times_tensor*|@repeat_times");
  table.add("transpose transpose2", "transpose", "X", "Out", {{"axis", "perm"}});
  table.add("unsqueeze unsqueeze2", "unsqueeze", "X AxesTensorList*|AxesTensor|@axes");
}

void addIndexing(Rules& table) {
  table.add("gather", "", "X Index Axis|@axis=0");
  table.add("gather_nd index_sample index_select", "", "X Index", "Out", {{"dim", "axis"}});
  table.add("index_put", "", "x indices* value", "out");
  table.add("lookup_table", {"embedding", [](Rewrite& r) {
                               r.write("embedding",
                                       {withoutLastAxis(r, r.input("Ids")), r.input("W")}, "Out:1");
                             }});
  table.add("lookup_table_v2", "embedding", "Ids W", "Out:1");
  table.add("masked_select", "", "X Mask", "Y");
  table.add("one_hot", {"one_hot", [](Rewrite& r) {
                          r.write(
                              "one_hot",
                              {withoutLastAxis(r, r.input("X")), r.operand("depth_tensor|@depth")},
                              "Out:float32");
                        }});
  table.add("one_hot_v2", "one_hot", "X depth_tensor|@depth", "Out:float32");
  table.add("put_along_axis", "", "Input Index Value", "Result",
            {{"Axis", "axis"}, {"Reduce", "reduce"}, {"Include_self", "include_self"}});
  table.add("scatter", "", "X Ids Updates");
  table.add("scatter_nd_add", "", "X Index Updates");
  table.add("take_along_axis", "", "Input Index", "Result", {{"Axis", "axis"}});
  table.add("tril_triu", {"tril, triu", [](Rewrite& r) {
                            r.write(r.op.flag("lower") ? "tril" : "triu", "X", "Out");
                          }});
  table.add("where_index", "nonzero", "Condition", "Out:int64");
}

}  // namespace

void addTensorRules(Rules& table) {
  addConstants(table);
  addShapes(table);
  addIndexing(table);
  table.add("set_value", {"set_value", setValue});
  table.add("slice", {"slice", slice});
  table.add("split", {"split", split});
  table.add("strided_slice", "",
            "Input StartsTensorList*|StartsTensor|@starts EndsTensorList*|EndsTensor|@ends "
            "StridesTensorList*|StridesTensor|@strides");
  table.add("unbind", "", "X", "Out*");
  table.add("unstack", "", "X", "Y*");

  table.add("lod_array_length", "array_length", "X", "Out:int64");
  table.add("read_from_array", "array_read", "X I");
  table.add("tensor_array_to_tensor", "array_to_tensor", "X");
  table.add("write_to_array", {"array_write_", writeToArray});
}

}  // namespace graft::paddle::legacy
