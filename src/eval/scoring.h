// Takes pictures through every contender. Each worker holds one batch of them at a time.
#pragma once

#include <functional>

#include "eval/contender.h"
#include "image/image.h"

namespace graft::eval {

struct Workers {
  size_t count = 1;
  /// Called from the calling thread, with the pictures that are done and their total. It may be
  /// empty, and may throw.
  std::function<void(size_t, size_t)> progress;
};

/// Adds these pictures of the data set to each contender's tallies, and sorts those. Throws, with
/// the file, for a picture that cannot be read.
void score(const Dataset& dataset, std::span<const size_t> pictures,
           std::span<Contender> contenders, const Workers& workers);

/// Throws if it has another size than its labels say.
image::Image readPicture(const Picture& picture);

}  // namespace graft::eval
