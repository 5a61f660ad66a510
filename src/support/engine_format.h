// The Engine node, as the compiler writes it and libgraft_engine reads it. docs/formats.md has the
// format.
#pragma once

#include <array>
#include <cstdint>

namespace graft::engine_format {

inline constexpr const char* kDomain = "ai.graft.engine";
inline constexpr const char* kOp = "Engine";
/// A node has the oldest version that can run it. Version 2 added quantisers to the native back
/// end.
inline constexpr int64_t kFirstVersion = 1;
inline constexpr int64_t kQuantisedVersion = 2;
inline constexpr int64_t kVersion = kQuantisedVersion;

// Attributes. A list with an entry for each input has each entry's length in front of it.
inline constexpr const char* kVersionKey = "version";
inline constexpr const char* kSubgraph = "subgraph";
inline constexpr const char* kTarget = "target";
inline constexpr const char* kPrecision = "precision";
inline constexpr const char* kWorkspace = "workspace";
inline constexpr const char* kInputNames = "input_names";
inline constexpr std::array<const char*, 3> kShapes = {"min_shapes", "opt_shapes", "max_shapes"};
inline constexpr std::array<const char*, 3> kValues = {"min_values", "opt_values", "max_values"};
inline constexpr const char* kBackend = "backend";
inline constexpr const char* kShapeInputs = "shape_inputs";
inline constexpr const char* kBf16Nodes = "bf16_nodes";

inline constexpr const char* kCpuTarget = "cpu";
inline constexpr const char* kNativeBackend = "native";

inline constexpr const char* kNoBf16 =
    "the model was compiled for bfloat16, which this CPU does not have; it runs in float32";

// Entries of the session's configuration.
inline constexpr const char* kProviderEntry = "graft.engine.provider";
inline constexpr const char* kCacheEntry = "graft.engine.cache";
inline constexpr const char* kThreadsEntry = "graft.engine.threads";
inline constexpr const char* kOptimiseEntry = "graft.engine.optimise";
inline constexpr const char* kConvolutionEntry = "graft.engine.convolution";
inline constexpr const char* kBf16Entry = "graft.engine.bf16";
inline constexpr const char* kInt8Entry = "graft.engine.int8";
inline constexpr const char* kProfileEntry = "graft.engine.profile";

}  // namespace graft::engine_format
