// The input tensors of one sample, and batches of them.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "passes/inputs.h"
#include "runtime/session.h"

namespace graft::passes {

/// Reads the arrays of those that are NumPy files.
std::vector<SampleFile> readSampleFiles(std::span<const std::filesystem::path> files);

/// The file's array for an input, or null. The only array of a file serves a `sole` input.
const Tensor* arrayFor(const SampleFile& file, const std::string& input, bool sole);

/// The file's array for each input, in the input's type. The batch axis may have any size, and is
/// added if it is left out. Throws if one is missing or does not fit.
runtime::Tensors fitArrays(const SampleFile& file, const Inputs& inputs);

graph::InputShapes shapesOf(const runtime::Tensors& feeds);

/// The same arrays, split into samples.
std::vector<runtime::Tensors> splitFeeds(const SampleFile& file, const Inputs& inputs);
std::vector<runtime::Tensors> readFeeds(const std::filesystem::path& file, const Inputs& inputs);

/// An input's samples in turn, until they are `batch`.
Tensor cycled(const Tensor& samples, const Input& input, int64_t batch);

/// Some detectors take the picture's size beside it. For such an input, this is one image's value
/// that makes the boxes come out in the network's pixels, times `zoom`. DETR's mask is all ones.
std::optional<Tensor> sizeFeed(const Input& input, ImageSize size, float zoom = 1);

/// Stacks the inputs that have a batch axis. The others are those of the first sample.
runtime::Tensors joinFeeds(std::span<const runtime::Tensors> samples, const Inputs& inputs);

}  // namespace graft::passes
