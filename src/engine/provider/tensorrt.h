// ORT's TensorRT provider, as an Engine node configures it.
#pragma once

#include <map>
#include <string>

#include "engine/node.h"

namespace graft::engine {

using ProviderOptions = std::map<std::string, std::string>;

/// Built engines lie in a folder below `cache` that is named after all that they depend on; the
/// provider's own file names tell GPUs apart. There are no caches if `cache` is empty.
ProviderOptions tensorRtOptions(const Node& node, const std::string& cache);

/// Then CUDA, for the nodes that the provider leaves. `stream` may be null. Throws, with the cause,
/// if TensorRT does not load.
void appendTensorRt(const OrtApi& api, OrtSessionOptions* session, const ProviderOptions& options,
                    int device, void* stream);

void appendCuda(const OrtApi& api, OrtSessionOptions* session, int device, void* stream);

/// Between two places on a CUDA device, in the order of the stream.
void copyOnDevice(void* to, const void* from, size_t bytes, void* stream);

}  // namespace graft::engine
