// The options that an Engine node gives ORT's TensorRT provider, in the form that ORT documents.
#include "engine/provider/tensorrt.h"

#include <gmock/gmock.h>

namespace graft::test {
namespace {

using engine::tensorRtOptions;
using testing::IsSupersetOf;

engine::Node example() {
  return {.target = "tensorrt-10",
          .precision = "fp16",
          .workspace = 1 << 20,
          .profile = {{"images", {{{1, 3, 32, 32}, {2, 3, 64, 64}, {8, 3, 96, 96}}}},
                      {"fixed", {{{4}, {4}, {4}}}},
                      {"sizes", {{{2}, {2}, {2}}}, {{{1, -1}, {5, -1}, {9, -1}}}}},
          .subgraph = "graph"};
}

TEST(TensorRtOptions, HoldTheProfileThePrecisionAndTheWorkspace) {
  const engine::ProviderOptions expected = {
      {"trt_fp16_enable", "1"},
      {"trt_max_workspace_size", "1048576"},
      {"trt_profile_min_shapes", "images:1x3x32x32,sizes:1x-1"},
      {"trt_profile_opt_shapes", "images:2x3x64x64,sizes:5x-1"},
      {"trt_profile_max_shapes", "images:8x3x96x96,sizes:9x-1"}};
  EXPECT_EQ(tensorRtOptions(example(), ""), expected);
  EXPECT_THAT(tensorRtOptions(example(), "c"), IsSupersetOf(expected));
}

TEST(TensorRtOptions, KeyTheEngineCacheByContent) {
  std::vector<engine::Node> nodes(6, example());
  nodes[1].subgraph = "grapH";
  nodes[2].precision = "fp32";
  nodes[3].profile[0].shapes[2][0] = 9;
  nodes[4].workspace = 0;
  std::set<std::string> folders;
  for (const engine::Node& node : nodes) {
    const engine::ProviderOptions options = tensorRtOptions(node, "c");
    folders.insert(options.at("trt_engine_cache_path"));
    EXPECT_EQ(options.at("trt_timing_cache_path"), "c/timing");
  }
  EXPECT_EQ(folders.size(), 5);
}

}  // namespace
}  // namespace graft::test
