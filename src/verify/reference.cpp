#include "verify/reference.h"

#include <algorithm>
#include <numeric>

#include "support/error.h"

namespace graft::verify {
namespace {

struct Share {
  const Tensor* tensor;
  int64_t image;
};

// Seen from the batch axis, a tensor is [blocks, batch, run].
Tensor assemble(std::span<const Share> shares, passes::BatchAxis at, int64_t sourceBatch,
                const std::string& name) {
  const auto shapeOf = [](const Share& share) {
    return share.tensor->shape().empty() ? Shape{1} : share.tensor->shape();
  };
  Shape shape = shapeOf(shares[0]);
  int64_t total = 0;
  const auto fits = [&](const Share& share) {
    Shape own = shapeOf(share);
    if (own.size() != shape.size() || at.axis >= own.size()) return false;
    total += own[at.axis] / sourceBatch;
    if (at.list != 0) own[at.axis] = shape[at.axis];
    return own == shape && own[at.axis] % (at.outer * sourceBatch) == 0;
  };
  if (!std::ranges::all_of(shares, fits)) {
    throw checkFailed("the shape of '{}' depends on the image, so it cannot have a batch axis",
                      name);
  }
  const int64_t blocks = elementCount(std::span(shape).first(at.axis)) * at.outer;
  shape[at.axis] = total;
  Tensor whole(shares[0].tensor->type(), shape);
  if (whole.size() == 0) return whole;
  auto out = whole.bytes().begin();
  for (int64_t block = 0; block < blocks; ++block) {
    for (const Share& share : shares) {
      const size_t run = share.tensor->bytes().size() / blocks / sourceBatch;
      out = std::ranges::copy(
                share.tensor->bytes().subspan((block * sourceBatch + share.image) * run, run), out)
                .out;
    }
  }
  return whole;
}

}  // namespace

Reference::Reference(Runner runner, int64_t size, const passes::BatchResult* batch)
    : runner_(std::move(runner)), size_(static_cast<size_t>(size)), batch_(batch) {}

runtime::Tensors Reference::run(const Samples& samples, std::span<const size_t> indices) const {
  const runtime::Tensors feeds = samples.batch(indices);
  try {
    return runner_(feeds);
  } catch (const Error& error) {
    const bool onlyDeclared = samples.inputs().hasOpenBatch() && indices.size() > 1;
    throw badInput("the original model does not run on a batch of {}, so nothing can be verified",
                   indices.size())
        .found(error.message())
        .hint(onlyDeclared ? "if its batch is dynamic in name only, add --dynamic-batch"
                           : "give inputs that suit it with --sample, or use --no-verify");
  }
}

runtime::Tensors Reference::expected(const Samples& samples, std::span<const size_t> indices) {
  if (batch_ == nullptr) return run(samples, indices);
  // Where the original couples its images, an image is alone only among copies of itself.
  const bool copies = batch_->loopedNodes > 0;
  const auto firstOf = [&](size_t index) { return copies ? index : index - index % size_; };
  for (const size_t index : indices) {
    std::vector<size_t> group(size_, index);
    if (!copies) std::iota(group.begin(), group.end(), firstOf(index));
    if (!groups_.contains(group[0])) groups_[group[0]] = run(samples, group);
  }
  runtime::Tensors result;
  for (const auto& [name, any] : groups_.at(firstOf(indices[0]))) {
    std::vector<Share> shares;
    for (const size_t index : indices) {
      shares.push_back(
          {&groups_.at(firstOf(index)).at(name), static_cast<int64_t>(index - firstOf(index))});
    }
    const auto at = batch_->axes.find(name);
    result[name] = at == batch_->axes.end()
                       ? any
                       : assemble(shares, at->second, static_cast<int64_t>(size_), name);
    for (const auto& [counts, rows] : batch_->counts) {
      if (rows != name) continue;
      std::vector<int32_t> sizes;
      sizes.reserve(shares.size());
      for (const Share& share : shares) {
        sizes.push_back(static_cast<int32_t>(share.tensor->shape()[at->second.axis]));
      }
      result[counts] = Tensor::of<int32_t>({std::ssize(sizes)}, sizes);
    }
  }
  return result;
}

}  // namespace graft::verify
