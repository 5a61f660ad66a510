// Activations, arithmetic, comparisons and reductions.
#include "paddle/legacy/rule.h"
#include "paddle/read/element_types.h"
#include "support/error.h"

namespace graft::paddle::legacy {
namespace {

// `axis` is where the axes of the operand with fewer start, within those of the other.
Rule broadcasting(const std::string& name, const std::string& result = "Out") {
  return {name, [=](Rewrite& r) {
            std::vector<Slot> pair = {r.input("X"), r.input("Y")};
            Slot& smaller = pair[pair[0].type->rank() < pair[1].type->rank() ? 0 : 1];
            const int64_t spare = std::abs(pair[0].type->rank() - pair[1].type->rank());
            const int64_t axis = r.op.integer("axis", -1);
            if (axis > spare || axis < -spare - 1) {
              throw badInput("its axis {} does not fit the shapes of its inputs", axis);
            }
            if (const int64_t after = axis < 0 ? -1 - axis : spare - axis; after > 0) {
              smaller = r.step("unsqueeze", {smaller, r.scope.ints(Ints(after, -1))}, {}, after);
            }
            r.write(name, pair, result);
          }};
}

void hardSwish(Rewrite& r) {
  const double top = r.op.real("threshold", 6);
  const double divisor = r.op.real("scale", 6);
  const double offset = r.op.real("offset", 3);
  if (top == 6 && divisor == 6 && offset == 3) return r.write("hardswish", "X", "Out");
  const Slot x = r.input("X");
  const Slot shifted = r.step("scale", {x, r.real(1)}, {{"bias", number(offset)}});
  const Slot gate = r.step("clip", {shifted, r.real(0), r.real(top)});
  r.write("multiply", {x, r.step("scale", {gate, r.real(1 / divisor)})}, "Out");
}

void swish(Rewrite& r) {
  const Slot x = r.input("X");
  if (r.op.real("beta", 1) == 1) return r.write("swish", {x}, "Out");
  r.write("multiply", {x, r.step("sigmoid", {r.step("scale", {x, r.operand("#beta")})})}, "Out");
}

void relu6(Rewrite& r) {
  r.op.attributes["t_max"] = number(r.op.real("threshold", 6));
  r.write("hardtanh", "X", "Out");
}

void power(Rewrite& r) {
  r.rename("factor", "y");
  if (r.has("FactorTensor")) return r.write("elementwise_pow", "X FactorTensor", "Out");
  r.write("pow", "X", "Out");
}

Rule reducing(const std::string& name, const std::string& result = "Out") {
  return {name, [=](Rewrite& r) {
            r.rename("keep_dim", "keepdim");
            const bool all = r.op.flag("reduce_all");
            r.op.attributes["axis"] = numbers(all ? Ints{} : r.op.ints("dim", {0}));
            r.write(name, "X @dim=0", result);
          }};
}

Rule findingExtreme(const std::string& name) {
  return {name, [=](Rewrite& r) {
            if (r.op.integer("dtype", -1) < 0) r.op.attributes["dtype"] = number(kInt64Code);
            r.write(name, "X @axis=-1", "Out:@dtype");
          }};
}

void addActivations(Rules& table) {
  table.add(
      "abs acos acosh asin asinh atan atanh bitwise_not ceil celu cos cosh elu erf exp expm1 floor "
      "gelu log log10 log1p log2 logsigmoid reciprocal relu round rsqrt selu sigmoid sign silu sin "
      "sinh softplus softsign sqrt square stanh tan tanh tanh_shrink thresholded_relu trunc",
      "", "X");
  table.add("brelu", "hardtanh", "X");
  table.add("hard_shrink", "hardshrink", "X");
  table.add("hard_sigmoid", "hardsigmoid", "X");
  table.add("hard_swish", {"hardswish", hardSwish});
  table.add("leaky_relu", "", "X", "Out", {{"alpha", "negative_slope"}});
  table.add("mish", "", "X", "Out", {{"threshold", "lambda"}});
  table.add("prelu", "", "X Alpha");
  table.add("relu6", {"hardtanh", relu6});
  table.add("softshrink", "", "X", "Out", {{"lambda", "threshold"}});
  table.add("swish", {"swish", swish});
  for (const std::string test : {"isfinite", "isinf", "isnan"}) {
    table.add(test + "_v2", test, "X", "Out:bool");
  }
}

void addReductions(Rules& table) {
  for (const std::string name : {"max", "mean", "min", "prod"}) {
    table.add("reduce_" + name, reducing(name));
  }
  table.add("reduce_sum", reducing("sum", "Out:@out_dtype"));
  table.add("reduce_all", reducing("all", "Out:bool"));
  table.add("reduce_any", reducing("any", "Out:bool"));
  table.add("reduce_amax", reducing("amax"));
  table.add("reduce_amin", reducing("amin"));
  table.add("mean", "", "X @axis");
  table.add("arg_max", findingExtreme("argmax"));
  table.add("arg_min", findingExtreme("argmin"));
  table.add("argsort", "", "X", "Out Indices:int64");
  table.add("cumsum", "", "X @axis=-1");
  table.add("log_softmax logsumexp p_norm softmax", "", "X");
  table.add("top_k top_k_v2", "topk", "X K|@k=1", "Out Indices:int64");
}

}  // namespace

void addArithmeticRules(Rules& table) {
  addActivations(table);
  addReductions(table);
  for (const auto& [op, name] : {std::pair{"add", "add"},
                                 {"div", "divide"},
                                 {"floordiv", "floor_divide"},
                                 {"max", "maximum"},
                                 {"min", "minimum"},
                                 {"mod", "remainder"},
                                 {"mul", "multiply"},
                                 {"pow", "elementwise_pow"},
                                 {"sub", "subtract"}}) {
    table.add(std::string("elementwise_") + op, broadcasting(name));
  }
  for (const char* name :
       {"equal", "greater_equal", "greater_than", "less_equal", "less_than", "not_equal"}) {
    table.add(name, broadcasting(name, "Out:bool"));
  }
  table.add("logical_and logical_or logical_xor", "", "X Y", "Out:bool");
  table.add("logical_not", "", "X", "Out:bool");
  table.add("bitwise_and bitwise_or bitwise_xor", "", "X Y");
  table.add("atan2", "", "X1 X2");
  table.add("clip", "", "X Min|#min Max|#max");
  table.add("increment", "", "X", "Out", {{"step", "value"}});
  table.add("lerp", "", "X Y Weight");
  table.add("pow", {"pow", power});
  table.add("scale", "", "X ScaleTensor|#scale=1");
  table.add("sum", "add_n", "X*");
  table.add("where", "", "Condition X Y", "Out:1");
}

}  // namespace graft::paddle::legacy
