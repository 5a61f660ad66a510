// The readers of Paddle's files, on what its Python does not write.
#include <cmath>

#include "helpers/models.h"
#include "helpers/properties.h"
#include "paddle/check.h"
#include "paddle/emit/evaluate.h"
#include "paddle/fuzz/targets.h"
#include "paddle/read/graph_file.h"
#include "paddle/translate.h"
#include "passes/execution.h"

namespace graft::test {
namespace {

using testing::ElementsAre;

std::string result(int id, const char* sizes = "2") {
  return fmt::format(
      R"({{"%":{},"TT":{{"#":"0.t_dtensor","D":[{{"#":"0.t_f32"}},[{}],"NCHW",[],0]}}}})", id,
      sizes);
}

std::string attribute(const char* name, const char* kind, const char* data, const char* key = "D") {
  return fmt::format(R"({{"N":"{}","AT":{{"#":"{}","{}":{}}}}})", name, kind, key, data);
}

std::string op(const char* name, const std::vector<int>& operands, const std::string& results,
               const std::string& attributes = "") {
  std::vector<std::string> uses;
  uses.reserve(operands.size());
  for (const int id : operands) uses.push_back(fmt::format(R"({{"%":{}}})", id));
  return fmt::format(R"({{"#":"{}","I":[{}],"O":[{}],"A":[{}]}})", name, fmt::join(uses, ","),
                     results, attributes);
}

std::string graphOf(const std::vector<std::string>& ops, int version = 1) {
  return fmt::format(
      R"({{"base_code":{{"magic":"pir","version":{}}},"program":{{"regions":[{{"blocks":[{{"ops":[{}]}}]}}]}}}})",
      version, fmt::join(ops, ","));
}

// The ops go from value 1, which is [-2,3], to value 9.
std::vector<double> run(std::vector<std::string> ops, int version = 1) {
  ops.insert(ops.begin(), op("1.feed", {}, result(1), attribute("name", "0.a_str", R"("x")")));
  ops.push_back(op("1.fetch", {9}, result(10), attribute("name", "0.a_str", R"("y")")));
  const paddle::Program program = paddle::parseProgram(graphOf(ops, version), "m.json");
  paddle::checkProgram(program, "m.json");
  Warnings warnings;
  const graph::Model model = paddle::translate(program, {}, "m.json", false, warnings);
  return paddle::realsOf(passes::openSession(model.toProto(), {})
                             .run({{"x", Tensor::of<float>({2}, {-2, 3})}}, {"y"})
                             .at("y"));
}

TEST(PaddleGraph, ReadsNumbersOfAnyWidthInEveryVersion) {
  for (int version = 0; version <= paddle::kNewestVersion; ++version) {
    for (const char* kind : {"0.a_f32", "0.a_f64"}) {
      EXPECT_THAT(
          run({op("1.leaky_relu", {1}, result(9), attribute("negative_slope", kind, "0.25"))},
              version),
          ElementsAre(-0.5, 3));
    }
  }
  EXPECT_THAT(run({op("1.pow", {1}, result(9), attribute("y", "1.a_scalar", R"(["int32",3])"))}),
              ElementsAre(-8, 27));
}

TEST(PaddleGraph, GivesAMissingAttributeItsDefault) {
  EXPECT_THAT(run({op("1.thresholded_relu", {1}, result(9))}), ElementsAre(0, 3));
}

TEST(PaddleGraph, ReadsInfinityAndNaN) {
  const auto filled = [](const char* name) {
    const std::string value = attribute("value", "0.a_f64", name, "VD");
    return run({op("1.full", {}, result(9, "1"),
                   value + "," + attribute("shape", "1.a_intarray", "[1]"))})[0];
  };
  EXPECT_EQ(filled(R"("INF")"), INFINITY);
  EXPECT_EQ(filled(R"("-INF")"), -INFINITY);
  EXPECT_TRUE(std::isnan(filled(R"("NaN")")));
  EXPECT_TRUE(std::isnan(filled(R"("NAN")")));
}

TEST(PaddleGraph, TakesOneTensorOfAList) {
  const std::string list = R"({"%":3,"TT":{"#":"0.t_vec","D":[]}})";
  EXPECT_THAT(run({op("1.abs", {1}, result(2)), op("0.combine", {1, 2}, list),
                   op("0.slice", {3}, result(9), attribute("index", "0.a_i32", "1"))}),
              ElementsAre(2, 3));
}

TEST(PaddleGraph, NamesWhatIsWrongWithIt) {
  EXPECT_THAT([] { run({op("1.abs", {7}, result(9))}); },
              failsWith("value 7 is used, but not defined, at an op pd_op.abs"));
  EXPECT_THAT([] { run({op("1.abs", {1}, result(1))}); }, failsWith("value 1 is defined twice"));
  EXPECT_THAT([] { run({op("1.add", {1}, result(9)), op("1.where", {1}, result(2))}); },
              failsWith("pd_op.where: it lacks operand"));
  EXPECT_THAT([] { run({op("1.softmax", {1}, result(9), attribute("axis", "0.a_i32", "3"))}); },
              failsWith("pd_op.softmax: there is no axis 3 among 1"));
  EXPECT_THAT([] { run({op("1.elu", {1}, result(9), attribute("alpha", "0.a_str", R"("a")"))}); },
              failsWith("its 'alpha' is text"));
}

TEST(PaddleGraph, BoundsItsNesting) {
  std::string nested = R"({"#":"1.if"})";
  for (int i = 0; i < 10000; ++i) {
    nested.insert(0, R"({"#":"1.if","regions":[{"blocks":[{"ops":[)").append("]}]}]}");
  }
  EXPECT_THAT([&] { paddle::parseProgram(graphOf({nested}), "m.json"); },
              failsWith("nested more than"));
}

std::string sample(const char* name) { return readBytes(sourceFile("tests/paddle/sample") / name); }

RC_GTEST_PROP(PaddleFiles, AreReadOrRefusedWhenDamaged, ()) {
  tryGraph(withOtherValues(sample("inference.json"), pick<uint32_t>(0, 1 << 30)));
  tryGraph(damaged(sample("inference.json")));
  const std::string legacy = readBytes(sourceFile("tests/paddle/legacy_sample/model.pdmodel"));
  tryLegacyGraph(withOtherFields(legacy, pick<uint32_t>(0, 1 << 30)));
  tryLegacyGraph(damaged(legacy));
  tryWeights(damaged(sample("inference.pdiparams")));
  tryConfig(damaged(sample("inference.yml")));
}

}  // namespace
}  // namespace graft::test
