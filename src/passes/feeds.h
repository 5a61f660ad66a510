// The input tensors of one image, and batches of them.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "passes/inputs.h"
#include "runtime/session.h"

namespace graft::passes {

/// The array for each input in a NumPy file, as it is. See readFeeds().
runtime::Tensors readArrays(const std::filesystem::path& file, const Inputs& inputs);

graph::InputShapes shapesOf(const runtime::Tensors& feeds);

/// Splits the arrays of a NumPy file into images. A .npz file names the inputs, unless there is
/// only one. The batch axis may have any size, or be left out.
std::vector<runtime::Tensors> readFeeds(const std::filesystem::path& file, const Inputs& inputs);

/// Some detectors take the picture's size beside it. For such an input, this is one image's value
/// that makes the boxes come out in the network's pixels, times `zoom`.
std::optional<Tensor> sizeFeed(const Input& input, ImageSize size, float zoom = 1);

/// Stacks the inputs that have a batch axis. The others are those of the first image.
runtime::Tensors joinFeeds(std::span<const runtime::Tensors> images, const Inputs& inputs);

}  // namespace graft::passes
