// The standard forms of the ops that normalise, resize, index or scan a tensor.
#include <array>

#include "passes/substitute/lower.h"

namespace graft::passes {
namespace {

using graph::Builder;
using graph::intAttribute;
using graph::stringAttribute;
using graph::Value;
using enum ElementType;

Values instanceNorm(Builder& build, const NodeContext& context) {
  return {context.narrow(
      build, build.op("InstanceNormalization",
                      {context.wide(build, 0), context.wide(build, 1), context.wide(build, 2)},
                      {graph::floatAttribute("epsilon", context.real("epsilon", 1e-5F))}))};
}

Verdict checkBicubic(const NodeContext& context) {
  return {13, context.numbers("scale_factor").size() == 2 ? "" : "it lacks two scale factors"};
}

Values bicubic(Builder& build, const NodeContext& context) {
  const std::vector<double> given = context.numbers("scale_factor");
  Value* factors = build.constant(Tensor::of<float>({2}, {given.begin(), given.end()}));
  Value* shape = build.op("Shape", {context.input(0)});
  Value* sides = build.mul(build.cast(build.slice(shape, 0, 2, 4), kFloat), factors);
  Value* sizes =
      build.concat({build.slice(shape, 0, 0, 2), build.cast(build.plus(sides, 1e-3F), kInt64)}, 0);
  const bool aligned = context.integer("align_corners", 1) != 0;
  return {build.op("Resize", {context.input(0), nullptr, nullptr, sizes},
                   {stringAttribute("mode", "cubic"),
                    stringAttribute("coordinate_transformation_mode",
                                    aligned ? "align_corners" : "half_pixel")})};
}

Verdict checkGather(const NodeContext& context) {
  return {12, context.rank(1) < 1 ? "the rank of its indices is not known" : ""};
}

Values gatherTopk(Builder& build, const NodeContext& context) {
  Value* indices = build.unsqueeze(build.cast(context.input(1), kInt64), context.rank(1));
  return {build.op("GatherND", {context.input(0), indices},
                   {intAttribute("batch_dims", context.rank(1) - 1)})};
}

Values gridPriors(Builder& build, const NodeContext& context) {
  Value* height = build.dim(context.input(1), 0);
  Value* width = build.dim(context.input(2), 0);
  const auto shifts = [&](Value* count, const char* stride, Value* ones, float forX) {
    return build.mul(shaped(build, ramp(build, count, context.real(stride, 1)), {count, ones}),
                     build.constant(Tensor::of<float>({4}, {forX, 1 - forX, forX, 1 - forX})));
  };
  Value* cells = build.add(shifts(height, "stride_h", build.ints({1, 1, 1}), 0),
                           shifts(width, "stride_w", build.ints({1, 1}), 1));
  Value* rows = build.mul(build.mul(height, width), build.dim(context.input(0), 0));
  return {context.narrow(
      build, shaped(build, build.add(cells, context.wide(build, 0)), {rows, build.ints({4})}))};
}

Values dotProductAttention(Builder& build, const NodeContext& context) {
  Value* root = build.op("Sqrt", {build.cast(build.dim(context.input(0), 2), kFloat)});
  Value* scores = build.div(
      build.op("MatMul",
               {context.wide(build, 0), build.transpose(context.wide(build, 1), {0, 2, 1})}),
      root);
  if (Value* mask = context.wide(build, 3)) scores = build.add(scores, mask);
  Value* shares = build.op("Softmax", {scores}, {intAttribute("axis", 2)});
  return {context.narrow(build, build.op("MatMul", {shares, context.wide(build, 2)})),
          context.narrow(build, shares)};
}

Verdict checkCornerPool(const NodeContext& context) {
  const int64_t mode = context.integer("mode", -1);
  return {13, mode < 0 || mode > 3 ? "its mode is out of range" : ""};
}

// Each step doubles how far a pixel has looked. An open size takes a Loop of them.
Values cornerPool(Builder& build, const NodeContext& context) {
  const int64_t mode = context.integer("mode", 0);
  const int64_t axis = mode < 2 ? 2 : 3;
  Value* x = context.input(0);
  Value* size = build.dim(x, axis);
  Value* places = build.iota(size);
  Value* last = build.sub(size, build.ints({1}));
  const auto step = [&](Value* map, Value* reach) {
    Value* others = mode % 2 == 0 ? build.op("Min", {build.add(places, reach), last})
                                  : build.op("Max", {build.sub(places, reach), build.ints({0})});
    return build.op("Max", {map, build.gather(map, others, axis)});
  };
  if (const int64_t known = context.size(0, axis); context.info.fixedSizes && known >= 0) {
    for (int64_t reach = 1; reach < std::max<int64_t>(known, 2); reach *= 2) {
      x = step(x, build.ints({reach}));
    }
    return {x};
  }
  graph::Rewriter& rewriter = build.rewriter();
  Value* one = build.ints({1});
  graph::Node& loop = rewriter.add({"Loop", {nullptr, build.less(one, size), x, one}, {}, 2});
  graph::Graph& outer = rewriter.enter(rewriter.addNested(loop, "body"));
  const std::array types = {
      graph::tensorType(kBool, {1}),
      graph::tensorType(context.type(0) == kHalf ? kHalf : kFloat, Shape(4, kDynamic)),
      graph::tensorType(kInt64, {1})};
  rewriter.addInput(graph::tensorType(kInt64, {}));
  rewriter.addInput(types[0]);
  Value* map = &rewriter.addInput(types[1]);
  Value* reach = &rewriter.addInput(types[2]);
  Value* further = build.add(reach, reach);
  rewriter.addOutput(*build.less(further, size), types[0]);
  rewriter.addOutput(*step(map, reach), types[1]);
  rewriter.addOutput(*further, types[2]);
  rewriter.enter(outer);
  return {&loop.output(0)};
}

}  // namespace

void addTensorLowerings(Rules& rules) {
  rules.push_back({"TRTInstanceNormalization",
                   {"mmdeploy"},
                   "`InstanceNormalization`",
                   narrowing(7),
                   instanceNorm});
  rules.push_back({"TRTBicubicInterpolate", {"mmdeploy"}, "`Resize`", checkBicubic, bicubic});
  rules.push_back({"GatherTopk", {"mmdeploy"}, "`GatherND`", checkGather, gatherTopk});
  rules.push_back({"GridPriorsTRT", {"mmdeploy"}, "`Range` and `Add`", narrowing(14), gridPriors});
  rules.push_back({"ScaledDotProductAttentionTRT",
                   {"mmdeploy"},
                   "`MatMul` and `Softmax`",
                   narrowing(7),
                   dotProductAttention});
  rules.push_back({"MMCVCornerPool",
                   {"mmcv"},
                   "`Gather` and `Max`; in a `Loop` if the size is open",
                   checkCornerPool,
                   cornerPool});
}

}  // namespace graft::passes
