#include "graph/rewriter.h"

#include <onnx/checker.h>

#include <algorithm>
#include <random>

#include "graph/builder.h"
#include "graph/shapes.h"
#include "helpers/models.h"
#include "helpers/properties.h"
#include "support/error.h"

namespace graft::test {
namespace {

using graph::Model;
using graph::Rewriter;
using graph::Value;
using testing::ElementsAre;

std::vector<std::string> opsOf(const Model& model) {
  onnx::checker::check_model(model.toProto(), /*full_check=*/true);
  std::vector<std::string> ops;
  model.graph().forEachNode([&](const graph::Node& node) { ops.push_back(node.op()); });
  return ops;
}

TEST(Rewriter, AnOutputKeepsItsName) {
  Model model(parseModel("g (float[2] x) => (float[2] y) { a = Relu(x)\n y = Relu(a) }"));
  Rewriter rewriter(model, "t/");
  rewriter.replace(*model.graph().find("y"), *model.graph().find("a"));
  rewriter.finish();
  EXPECT_THAT(opsOf(model), ElementsAre("Relu"));
  EXPECT_EQ(model.toProto().graph().node(0).output(0), "y");
}

TEST(Rewriter, AnInputThatBecomesAnOutputKeepsItsNameToo) {
  Model model(parseModel("g (float[2] x) => (float[2] y) { y = Relu(x) }"));
  Rewriter rewriter(model, "t/");
  rewriter.replace(*model.graph().find("y"), *model.graph().find("x"));
  rewriter.finish();
  EXPECT_THAT(opsOf(model), ElementsAre("Identity"));
  EXPECT_EQ(model.toProto().graph().input(0).name(), "x");
  EXPECT_EQ(model.toProto().graph().output(0).name(), "y");
}

TEST(Rewriter, EditsTheBytesOfAConstantNodeWhereTheyLie) {
  Model model(parseModel(
      "g (float[64] x) => (float[64] y) { c = Constant<value_float = 0.0>()\n y = Add(x, c) }"));
  Value& constant = *model.graph().find("c");
  Rewriter::setConstant(constant, Tensor::of<float>({64}, std::vector<float>(64, 2)));
  Rewriter::editConstant(constant, [](const Tensor& tensor) { tensor.values<float>()[0] = 3; });
  const Tensor edited = constant.constant().value();
  EXPECT_THAT(std::vector({edited.values<float>()[0], edited.values<float>()[63]}),
              ElementsAre(3, 2));
}

TEST(Rewriter, RemovesOnlyWhatItLeftUnused) {
  Model model(parseModel(R"(g (float[2] x, float[2] w = {1, 2}) => (float[2] y)
      <float[2] spare = {3, 4}, float[2] a> { dead = Abs(x)  a = Add(x, w)  y = Neg(a) })"));
  Rewriter rewriter(model, "t/");
  rewriter.replace(*model.graph().find("a"), *model.graph().find("x"));
  rewriter.finish();
  EXPECT_THAT(opsOf(model), ElementsAre("Abs", "Neg"));
  const onnx::GraphProto graph = model.toProto().graph();
  EXPECT_EQ(graph.input_size(), 1);
  EXPECT_EQ(graph.value_info_size(), 0);
  ASSERT_EQ(graph.initializer_size(), 1);
  EXPECT_EQ(graph.initializer(0).name(), "spare");
}

constexpr const char* kWithBranches = R"(g (float[2] x, bool c) => (float[2] y) {
  a = Abs(x)
  y = If(c) <then_branch = p () => (float[2] t) { t = Neg(a) },
             else_branch = q () => (float[2] t) { t = Relu(x) }>
})";

TEST(Rewriter, ReachesIntoNestedGraphs) {
  Model model(parseModel(kWithBranches));
  Rewriter rewriter(model, "t/");
  Value& a = *model.graph().find("a");
  rewriter.replace(a, *graph::Builder(rewriter).op("Exp", {&a}));
  rewriter.finish();
  EXPECT_THAT(opsOf(model), ElementsAre("Abs", "Exp", "If", "Neg", "Relu"));
  EXPECT_EQ(model.toProto().graph().node(2).attribute(0).g().node(0).input(0), "t/Exp_output_0");
}

TEST(Rewriter, EditsANestedGraph) {
  Model model(parseModel(kWithBranches));
  graph::Graph& branch = *model.graph().find("y")->producer()->nested()[0].graph;
  Rewriter rewriter(model, "t/", &branch);
  rewriter.replace(*branch.find("t"), *graph::Builder(rewriter).op("Exp", {branch.find("x")}));
  rewriter.finish();
  EXPECT_THAT(opsOf(model), ElementsAre("If", "Exp", "Relu"));
}

TEST(Rewriter, RemovingANodeFreesWhatItCaptured) {
  Model model(parseModel(kWithBranches));
  Rewriter rewriter(model, "t/");
  rewriter.replace(*model.graph().find("y"), *model.graph().find("x"));
  rewriter.finish();
  EXPECT_THAT(opsOf(model), ElementsAre("Identity"));
}

TEST(Rewriter, ANewOutputTakesItsNameFromAnInnerValueButNotFromAnInput) {
  Model model(parseModel("g (float[2] x) => (float[2] y) { a = Abs(x)\n y = Neg(a) }"));
  Rewriter rewriter(model, "t/");
  Value& y = *model.graph().find("y");
  const onnx::TypeProto type = graph::tensorType(ElementType::kFloat, {2});
  EXPECT_THAT([&] { rewriter.addOutput(y, "x", type); },
              failsWith("has an input or output of that name"));
  rewriter.clearOutputs();
  rewriter.addOutput(y, "a", type);
  rewriter.finish();
  EXPECT_THAT(opsOf(model), ElementsAre("Abs", "Neg"));
  EXPECT_EQ(model.graph().find("a"), &y);
}

RC_GTEST_PROP(Rewriter, AnyOrderAndAnyEditsLeaveAValidGraph, ()) {
  const int count = pick(1, 25);
  std::vector<std::string> lines;
  for (int i = 1; i <= count; ++i) {
    lines.push_back(fmt::format("v{} = Add(v{}, v{})", i, pick(0, i - 1), pick(0, i - 1)));
  }
  std::ranges::shuffle(lines, std::mt19937(pick(0, 1000)));
  Model model(parseModel(
      fmt::format("g (float[2] v0) => (float[2] v{}) {{ {} }}", count, fmt::join(lines, "\n"))));

  std::vector<Value*> values;
  for (int i = 0; i <= count; ++i) values.push_back(model.graph().find(fmt::format("v{}", i)));
  Rewriter rewriter(model, "t/");
  for (int edits = pick(0, 6); edits > 0; --edits) {
    const int later = pick(1, count);
    rewriter.replace(*values[later], *values[pick(0, later - 1)]);
  }
  rewriter.finish();

  RC_ASSERT(!opsOf(model).empty());
  RC_ASSERT(model.graph().outputs()[0].value->name() == fmt::format("v{}", count));
  size_t uses = 0;
  size_t inputs = 0;
  for (graph::Node* node : model.graph().nodes()) {
    for (size_t i = 0; i < node->inputs().size(); ++i, ++inputs) {
      RC_ASSERT(std::ranges::count(node->input(i).uses(), graph::Use{node, i}) == 1);
    }
    uses += node->output().uses().size();
  }
  RC_ASSERT(uses + values[0]->uses().size() == inputs);
}

TEST(Graph, SortsAChainLongerThanTheCallStack) {
  constexpr int kLength = 100000;
  onnx::ModelProto proto = parseModel("g (float v0) => () {}");
  for (int i = kLength; i > 0; --i) {
    onnx::NodeProto& node = *proto.mutable_graph()->add_node();
    node.add_input(fmt::format("v{}", i - 1));
    node.add_output(fmt::format("v{}", i));
  }
  const Model model(std::move(proto));
  model.graph().sort();
  EXPECT_EQ(model.graph().nodes().front()->output().name(), "v1");
  EXPECT_EQ(model.graph().nodes().back()->output().name(), "v100000");
}

TEST(Shapes, ComeFromTheInputsAndNotFromStaleDeclarations) {
  const Model model(parseModel(R"(g (float[n,6] x) => (float[7] y)
      <int64[3] target = {0, 2, -1}, float[5,5] a> { a = Relu(x)  y = Reshape(a, target) })"));
  const Value& y = *model.graph().find("y");
  EXPECT_THAT(graph::inferShapes(model, {{"x", {4, 6}}}).of(y), ElementsAre(4, 2, 3));
  EXPECT_EQ(graph::inferShapes(model).find(y), nullptr);
}

}  // namespace
}  // namespace graft::test
