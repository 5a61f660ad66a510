#include "graph/onnx_file.h"

#include <google/protobuf/unknown_field_set.h>

#include <cstdlib>

#include "graph/shapes.h"
#include "helpers/models.h"
#include "helpers/properties.h"
#include "support/files.h"

namespace graft::test {
namespace {

namespace fs = std::filesystem;

// Has every feature that a graph form might forget.
onnx::ModelProto richModel() {
  onnx::ModelProto model = parseModel(R"(
    rich (float[n,3] x, bool flag, float[3] listed = {1, 2, 3}) => (float[n,3] y, float[n,3] x)
    <float[3] w = {4, 5, 6}, int64[1] unused = {7}, float[n,3] sum, float[9] stale> {
      sum = Add(x, w)
      dead = Neg(listed)
      clipped = Clip(sum, , )
      y = If(flag) <
        then_branch = a () => (float[n,3] t) {
          t = If(flag) <then_branch = b () => (float[n,3] u) { u = Mul(clipped, w) },
                        else_branch = c () => (float[n,3] u) { u = Identity(x) }>
        },
        else_branch = d () => (float[n,3] t) <float k = {2}> { t = local.Twice(sum) }>
    }
    <domain: "local", opset_import: ["" : 17]>
    Twice (a) => (b) { b = Add(a, a) })");
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_doc_string("about the graph");
  graph.mutable_node(0)->set_doc_string("about a node");
  graph.mutable_node(0)->add_metadata_props()->set_key("layer");
  graph.mutable_node(1)->set_domain("");
  graph.add_quantization_annotation()->set_tensor_name("sum");
  auto& sparse = *graph.add_sparse_initializer();
  sparse.mutable_values()->set_name("sparse");
  sparse.add_dims(4);
  model.add_metadata_props()->set_key("author");
  for (auto* fields : {model.mutable_unknown_fields(), graph.mutable_unknown_fields(),
                       graph.mutable_node(0)->mutable_unknown_fields(),
                       graph.mutable_input(0)->mutable_unknown_fields(),
                       graph.mutable_initializer(1)->mutable_unknown_fields()}) {
    fields->AddVarint(999, 5);
  }
  return model;
}

class OnnxFile : public testing::Test {
 protected:
  graph::Model read(const onnx::ModelProto& proto) {
    writeBytes(path_, proto.SerializeAsString());
    return graph::readModel(path_);
  }

  static onnx::ModelProto withExternal(const std::string& location,
                                       const std::string& offset = "4") {
    onnx::ModelProto model =
        parseModel("g () => (float[2] y) <float[2] w = {0, 0}> { y = Neg(w) }");
    onnx::TensorProto& tensor = *model.mutable_graph()->mutable_initializer(0);
    tensor.clear_float_data();
    tensor.set_data_location(onnx::TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair{"location", location}, {"offset", offset}}) {
      auto* entry = tensor.add_external_data();
      entry->set_key(key);
      entry->set_value(value);
    }
    return model;
  }

  static void writeFloats(const fs::path& path) {
    const std::array<float, 3> values = {9, 1.5F, -2};
    writeBytes(path, {reinterpret_cast<const char*>(values.data()), sizeof values});
  }

  TemporaryFolder root_;
  fs::path folder_ = (fs::create_directory(root_.path() / "model"), root_.path() / "model");
  fs::path path_ = folder_ / "m.onnx";
};

TEST_F(OnnxFile, RoundTripKeepsEveryByte) {
  const onnx::ModelProto proto = richModel();
  graph::Model model = read(proto);
  model.graph().sort();
  graph::writeModel(model.toProto(), folder_ / "copy.onnx");
  EXPECT_EQ(readBytes(folder_ / "copy.onnx"), proto.SerializeAsString());
}

TEST_F(OnnxFile, RoundTripKeepsEveryByteOfTheCorpus) {
  const char* corpus = std::getenv("GRAFT_CORPUS");
  if (corpus == nullptr || *corpus == '\0') GTEST_SKIP() << "GRAFT_CORPUS is not set";
  int count = 0;
  for (const auto& entry : fs::directory_iterator(fs::path(corpus) / "onnx")) {
    if (entry.path().extension() != ".onnx") continue;
    EXPECT_TRUE(graph::readModel(entry).toProto().SerializeAsString() == readBytes(entry)) << entry;
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST_F(OnnxFile, NestedGraphsUseTheValuesTheyCapture) {
  const graph::Model model = read(richModel());
  const graph::Value& clipped = *model.graph().find("clipped");
  ASSERT_EQ(clipped.uses().size(), 1U);
  EXPECT_EQ(clipped.uses()[0].node->op(), "Mul");
  EXPECT_THAT(model.graph().find("y")->producer()->dependencies(), testing::Contains(&clipped));
  EXPECT_EQ(model.graph().feeds().size(), 2U);
}

TEST_F(OnnxFile, ReadsExternalData) {
  fs::create_directory(folder_ / "below");
  writeFloats(folder_ / "below/w.bin");
  const auto weight = read(withExternal("below/w.bin")).graph().find("w")->constant();
  EXPECT_THAT(weight.value_or(Tensor()).values<float>(), testing::ElementsAre(1.5F, -2));
}

TEST_F(OnnxFile, ExternalDataStaysInsideTheFolderAndTheFile) {
  writeFloats(root_.path() / "outside.bin");
  writeFloats(folder_ / "w.bin");
  fs::create_symlink("../outside.bin", folder_ / "link.bin");
  for (const std::string& location : {std::string("../outside.bin"), std::string("link.bin"),
                                      (root_.path() / "outside.bin").string()}) {
    EXPECT_THAT([&] { read(withExternal(location)); }, failsWith("outside the model's folder"));
  }
  EXPECT_THAT([&] { read(withExternal("absent.bin")); },
              failsWith("'absent.bin' with its weights is missing"));
  EXPECT_THAT([&] { read(withExternal("w.bin", "8")); }, failsWith("which has only 12"));
  EXPECT_THAT([&] { read(withExternal("w.bin", "-4")); }, failsWith("offset '-4'"));
}

TEST_F(OnnxFile, ALargeModelGetsAWeightsFileOfItsOwn) {
  onnx::ModelProto proto = parseModel("g () => (float[999] y) { y = Neg(w) }");
  onnx::TensorProto& tensor = *proto.mutable_graph()->add_initializer();
  tensor.set_name("w");
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  tensor.add_dims(999);
  tensor.set_raw_data(std::string(3996, 'a'));
  graph::writeModel(proto, path_, /*inlineLimit=*/1000);
  const std::string first = readBytes(path_);
  const std::string whole = proto.SerializeAsString();
  EXPECT_LT(first.size(), 1000U);

  // Writing other weights to the same path must not touch those of the first model.
  tensor.set_raw_data(std::string(3996, 'b'));
  graph::writeModel(proto, path_, /*inlineLimit=*/1000);
  EXPECT_EQ(graph::readModel(path_).toProto().SerializeAsString(), proto.SerializeAsString());
  writeBytes(path_, first);
  EXPECT_EQ(graph::readModel(path_).toProto().SerializeAsString(), whole);
}

TEST_F(OnnxFile, NamesWhatIsWrongWithTheGraph) {
  const auto reading = [&](const char* text) {
    return [this, text] { read(parseModel(text)).graph().sort(); };
  };
  EXPECT_THAT(reading("g () => (float y) { y = Neg(z) }"), failsWith("'z', which nothing defines"));
  EXPECT_THAT(reading("g (float x) => (float y) { y = Neg(x)\n y = Abs(x) }"),
              failsWith("'y' is defined twice"));
  EXPECT_THAT(reading("g () => (float y) { y = Neg(z)\n z = Neg(y) }"), failsWith("cycle"));
  EXPECT_THAT(reading("g (float x) => (float y) { y = MaxPool<strides=[1, 0]>(x) }"),
              failsWith("below 1 in 'strides'"));
  EXPECT_THAT(reading("g () => (float y) <float[1000000000000] w = {1}> { y = Neg(w) }"),
              failsWith("'w' holds 4 bytes"));
}

TEST_F(OnnxFile, NestingIsBounded) {
  onnx::ModelProto proto;
  onnx::GraphProto* graph = proto.mutable_graph();
  for (int depth = 0; depth < 200; ++depth) graph = graph->add_node()->add_attribute()->mutable_g();
  EXPECT_THAT([&] { read(proto); }, failsWith("nests graphs"));
}

RC_GTEST_PROP(DamagedOnnxFile, GivesAnErrorOrAModelThatCanBeWritten, ()) {
  const TemporaryFolder folder;
  writeBytes(folder.path() / "m.onnx", damaged(richModel().SerializeAsString()));
  try {
    const graph::Model model = graph::readModel(folder.path() / "m.onnx");
    model.graph().sort();
    graph::inferShapes(model);
    RC_ASSERT(graph::Model(model.toProto()).graph().nodes().size() == model.graph().nodes().size());
  } catch (const Error& error) {
    RC_ASSERT(!error.message().empty());
  }
}

}  // namespace
}  // namespace graft::test
