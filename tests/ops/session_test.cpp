// The library inside ORT, where the sanitizers can watch it. The Python tests hold it against
// oracles.
#include "runtime/session.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <random>
#include <thread>

#include "helpers/models.h"
#include "helpers/properties.h"
#include "support/error.h"

namespace graft::test {
namespace {

using runtime::Session;
using runtime::Tensors;

// Every op, on inputs of any shape.
Session allOps(const char* type, const std::string& only = "") {
  constexpr const char* kBatched =
      "<shareLocation=1, backgroundLabelId=-1, numClasses=3, topK=40, keepTopK=20, "
      "scoreThreshold=0.3, iouThreshold=0.5>";
  const std::vector<std::string> nodes = {
      "a = ai.graft.DetectionNMS<objectness=1, max_detections=20>(head, grid)",
      "b = ai.graft.DetectionNMS<channels_first=1, multi_label=1, top_k=50>(head)",
      fmt::format("c0, c, c2, c3 = TRT.BatchedNMS_TRT{}(boxes, scores)", kBatched),
      fmt::format("d0, d1, d, d3 = TRT.BatchedNMSDynamic_TRT{}(boxes, scores)", kBatched),
      "e0, e, e2, e3 = TRT.EfficientNMS_TRT<box_coding=1>(boxes, scores, anchors)",
      "f0, f1, f2, f3, f = TRT.EfficientIdxNMS_TRT<score_activation=1>(boxes, scores)",
      "g = TRT.EfficientNMS_ONNX_TRT<max_output_boxes_per_class=9>(boxes, scores)"};
  std::vector<std::string> chosen;
  std::ranges::copy_if(nodes, std::back_inserter(chosen),
                       [&](const std::string& node) { return node.starts_with(only); });
  onnx::ModelProto model = parseModel(fmt::format(
      "g ({0}[] head, float[] grid, {0}[] boxes, {0}[] scores, {0}[] anchors) => () {{ {1} }}",
      type, fmt::join(chosen, "\n")));
  for (const std::string& node : chosen) {
    model.mutable_graph()->add_output()->set_name(node.substr(0, 1));
  }
  return Session::fromBytes(model.SerializeAsString(), {.threads = 3});
}

Tensor noise(const Shape& shape, ElementType type, std::mt19937& random, bool odd) {
  const Tensor tensor(ElementType::kFloat, shape);
  for (float& value : tensor.values<float>()) {
    value = odd && random() % 8 == 0 ? std::array{NAN, INFINITY, -3e38F}[random() % 3]
                                     : static_cast<float>(random() % 1000) / 1000;
  }
  return tensor.cast(type);
}

Tensors feeds(int64_t batch, int64_t boxes, ElementType type, uint32_t seed, bool odd = false) {
  std::mt19937 random(seed);
  return {{"head", noise({batch, boxes, 9}, type, random, odd)},
          {"grid", noise({boxes, 3}, ElementType::kFloat, random, odd)},
          {"boxes", noise({batch, boxes, 4}, type, random, odd)},
          {"scores", noise({batch, boxes, 3}, type, random, odd)},
          {"anchors", noise({1, boxes, 4}, type, random, odd)}};
}

TEST(OpsInOrt, ConcurrentRunsGiveWhatLoneRunsGive) {
  const std::vector<std::string> outputs = {"a", "b", "c", "d", "e", "f", "g"};
  for (const auto& [name, type] :
       {std::pair{"float", ElementType::kFloat}, {"float16", ElementType::kHalf}}) {
    const Session session = allOps(name);
    std::vector<std::pair<Tensors, Tensors>> cases;
    for (int i = 0; i < 6; ++i) {
      const Tensors inputs = feeds(1 + i, 50 + 37 * i, type, i);
      cases.emplace_back(inputs, session.run(inputs, outputs));
    }
    std::atomic<int> equal = 0;
    std::vector<std::jthread> threads;
    threads.reserve(cases.size());
    for (size_t t = 0; t < cases.size(); ++t) {
      threads.emplace_back([&, t] {
        for (size_t turn = 0; turn < 30; ++turn) {
          const auto& [inputs, expected] = cases[(t + turn) % cases.size()];
          for (const auto& [output, tensor] : session.run(inputs, outputs)) {
            equal += std::ranges::equal(tensor.bytes(), expected.at(output).bytes()) ? 1 : 0;
          }
        }
      });
    }
    threads.clear();
    EXPECT_EQ(equal, 6 * 30 * 7) << name;
  }
}

// ctest gives each test a process of its own, so these are its first sessions.
TEST(OpsInOrt, FirstSessionsMayOpenAtOnce) {
  std::vector<std::future<Session>> sessions;
  sessions.reserve(8);
  for (int i = 0; i < 8; ++i) {
    sessions.push_back(std::async(std::launch::async, [] { return allOps("float"); }));
  }
  for (auto& session : sessions) EXPECT_NO_THROW(session.get());
}

RC_GTEST_PROP(OpsInOrt, AnyShapesGiveAResultOrAnErrorThatNamesTheInput, ()) {
  const std::string output(1, static_cast<char>(pick<int>('a', 'g')));
  const bool half = pick(0, 1) == 1;
  const int64_t batch = pick<int64_t>(0, 3);
  Tensors inputs = feeds(batch, pick<int64_t>(0, 40),
                         half ? ElementType::kHalf : ElementType::kFloat, pick(0, 999), true);
  Tensor& changed = std::next(inputs.begin(), pick(0, 4))->second;
  Shape shape = changed.shape();
  if (pick(0, 2) == 0) shape.resize(pick(0, 5), 1);
  if (!shape.empty() && pick(0, 1) == 0) {
    shape[pick<size_t>(0, shape.size() - 1)] = pick<int64_t>(0, 6);
  }
  if (shape != changed.shape()) changed = Tensor(changed.type(), shape);
  const Session session = allOps(half ? "float16" : "float", output);
  try {
    RC_ASSERT(session.run(inputs, {output}).at(output).shape().size() >= 2U);
  } catch (const Error& error) {
    RC_ASSERT(error.message().find("the input '") != std::string::npos);
  }
}

}  // namespace
}  // namespace graft::test
