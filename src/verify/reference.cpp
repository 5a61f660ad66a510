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
  Shape shape = shares[0].tensor->shape();
  const auto sameShape = [&](const Share& share) { return share.tensor->shape() == shape; };
  if (at.axis >= shape.size() || shape[at.axis] % (at.outer * sourceBatch) != 0 ||
      !std::ranges::all_of(shares, sameShape)) {
    throw checkFailed("the shape of '{}' depends on the image, so it cannot have a batch axis",
                      name);
  }
  const int64_t blocks = elementCount(std::span(shape).first(at.axis)) * at.outer;
  shape[at.axis] = shape[at.axis] / sourceBatch * std::ssize(shares);
  Tensor whole(shares[0].tensor->type(), shape);
  if (whole.size() == 0) return whole;
  const size_t run = whole.bytes().size() / blocks / shares.size();
  auto out = whole.bytes().begin();
  for (int64_t block = 0; block < blocks; ++block) {
    for (const Share& share : shares) {
      out = std::ranges::copy(
                share.tensor->bytes().subspan((block * sourceBatch + share.image) * run, run), out)
                .out;
    }
  }
  return whole;
}

}  // namespace

Reference::Reference(runtime::Session original, std::vector<std::string> names,
                     const passes::BatchAxes* axes)
    : session_(std::move(original)), names_(std::move(names)), axes_(axes) {}

runtime::Tensors Reference::run(const Samples& samples, std::span<const size_t> indices) const {
  const runtime::Tensors feeds = samples.batch(indices);
  try {
    return session_.run(feeds, names_);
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
  if (axes_ == nullptr) return run(samples, indices);
  const auto size = static_cast<size_t>(samples.inputs().batch());
  for (const size_t index : indices) {
    std::vector<size_t> group(size);
    std::iota(group.begin(), group.end(), index - index % size);
    if (!groups_.contains(group[0])) groups_[group[0]] = run(samples, group);
  }
  runtime::Tensors result;
  for (const std::string& name : names_) {
    std::vector<Share> shares;
    for (const size_t index : indices) {
      shares.push_back(
          {&groups_.at(index - index % size).at(name), static_cast<int64_t>(index % size)});
    }
    const auto at = axes_->find(name);
    result[name] = at == axes_->end()
                       ? *shares[0].tensor
                       : assemble(shares, at->second, samples.inputs().batch(), name);
  }
  return result;
}

}  // namespace graft::verify
