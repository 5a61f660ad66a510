#include "verify/runner.h"

#include <algorithm>

#include "passes/feeds.h"

namespace graft::verify {
namespace {

using passes::BatchAxis;

// One piece's tensor. A scalar counts as a vector of one.
struct Share {
  Tensor tensor;
  int64_t used;
  int64_t fed;

  int64_t usedOn(size_t axis) const { return tensor.shape()[axis] / fed * used; }
};

std::vector<Share> sharesOf(const Pieces& pieces, const std::string& name, size_t part) {
  std::vector<Share> shares;
  for (const Piece& piece : pieces) {
    const Tensor& tensor = piece.values.at(name).at(part);
    shares.push_back({tensor.shape().empty() ? tensor.reshaped({1}) : tensor,
                      static_cast<int64_t>(piece.used), std::ssize(piece.places)});
  }
  return shares;
}

// Nothing if their shapes do not allow it.
std::optional<Shape> joinedShape(std::span<const Share> shares, BatchAxis at) {
  Shape joined = shares[0].tensor.shape();
  if (at.axis >= joined.size()) return std::nullopt;
  joined[at.axis] = 0;
  for (const Share& share : shares) {
    Shape own = share.tensor.shape();
    if (own.size() != joined.size() || own[at.axis] % (at.outer * share.fed) != 0) {
      return std::nullopt;
    }
    joined[at.axis] += share.usedOn(at.axis);
    own[at.axis] = joined[at.axis];
    if (own != joined) return std::nullopt;
  }
  return joined;
}

std::optional<BatchAxis> axisIn(std::span<const Share> shares, const Tensor& whole,
                                std::optional<BatchAxis> hint, bool isList) {
  if (hint && joinedShape(shares, *hint) == whole.shape()) return hint;
  const Share& first = shares[0];
  const auto isPlain = [&](size_t axis) { return first.tensor.shape()[axis] == first.fed; };
  for (size_t axis = 0; axis < whole.shape().size(); ++axis) {
    // A Reshape to [1,-1] keeps all the numbers of a batch, but not as a batch.
    if (joinedShape(shares, {axis}) == whole.shape() && (isList || isPlain(axis) || !isPlain(0))) {
      return BatchAxis{axis};
    }
  }
  const bool same = std::max(whole.size(), int64_t{1}) == first.tensor.size() &&
                    (whole.shape().empty() || whole.shape() == first.tensor.shape());
  return same && !hint ? std::nullopt : std::optional(hint.value_or(BatchAxis{}));
}

// Seen from the batch axis, a tensor is [blocks, batch * run].
int64_t blocksOf(const Shape& shape, BatchAxis at) {
  return elementCount(std::span(shape).first(at.axis)) * at.outer;
}

Tensor joinShares(std::span<const Share> shares, const Tensor& whole, std::optional<BatchAxis> at) {
  const std::optional<Shape> shape = at ? joinedShape(shares, *at) : std::nullopt;
  if (!at || !shape) {
    // It must be the same for each sample, so one for which it is not is the one to show.
    const auto odd = std::ranges::find_if(shares, [&](const Share& share) {
      return !std::ranges::equal(share.tensor.bytes(), shares[0].tensor.bytes());
    });
    const Tensor& tensor = (odd == shares.end() ? shares[0] : *odd).tensor;
    return whole.shape().empty() && tensor.size() == 1 ? tensor.reshaped({}) : tensor;
  }
  if (elementCount(*shape) == 0) return {shares[0].tensor.type(), *shape};
  const int64_t blocks = blocksOf(*shape, *at);
  std::vector<Tensor> lines;
  for (const Share& share : shares) {
    const int64_t length = share.tensor.size() / blocks;
    const Tensor line = share.tensor.reshaped({blocks, length});
    lines.push_back(share.used == share.fed ? line
                                            : line.slice(1, 0, length / share.fed * share.used));
  }
  return Tensor::stack(lines, 1).reshaped(*shape);
}

}  // namespace

Runner::Runner(std::function<runtime::Session()> open, passes::Inputs inputs,
               std::map<std::string, std::string> sources, Names names)
    : session_(std::async(std::launch::async, std::move(open))),
      inputs_(std::move(inputs)),
      sources_(std::move(sources)),
      names_(std::move(names)) {}

std::optional<Error> Runner::loadError() const {
  try {
    session_.get();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  }
}

Pieces Runner::piecesFor(size_t count, Grouping grouping) const {
  const bool whole = grouping == Grouping::kTogether && inputs_.hasOpenBatch();
  const size_t size = whole ? count : static_cast<size_t>(inputs_.batch());
  const size_t step = grouping == Grouping::kAsCopies ? 1 : size;
  Pieces pieces;
  for (size_t first = 0; first < count; first += step) {
    Piece& piece = pieces.emplace_back(Piece{.used = std::min(step, count - first)});
    for (size_t i = 0; i < size; ++i) piece.places.push_back(first + i % piece.used);
  }
  return pieces;
}

runtime::Results Runner::fetch(const Batch& batch, const Piece& piece, const Extras& extras) const {
  std::vector<runtime::Tensors> samples;
  for (const size_t place : piece.places) {
    runtime::Tensors& own = samples.emplace_back();
    for (const passes::Input& input : inputs_.all()) {
      const auto source = sources_.find(input.name);
      const std::string& name = source == sources_.end() ? input.name : source->second;
      own[input.name] = batch.samples[place].at(name).cast(input.type);
    }
  }
  runtime::Tensors feeds = passes::joinFeeds(samples, inputs_);
  if (extras) feeds.merge(extras(piece.places));
  return session_.get().fetch(feeds, names_);
}

Pieces Runner::run(const Batch& batch, Grouping grouping, const Extras& extras) const {
  const bool isOnePiece = batch.ids.empty() && batch.samples.size() == 1;
  Pieces pieces =
      isOnePiece ? Pieces{{.places = {0}, .used = 1}} : piecesFor(batch.samples.size(), grouping);
  for (Piece& piece : pieces) piece.values = fetch(batch, piece, extras);
  return pieces;
}

Pieces Runner::recall(const Batch& batch, Grouping grouping) {
  constexpr size_t kMaxBytes = size_t{1} << 28;
  if (batch.ids.empty()) return run(batch, grouping);
  Pieces pieces = piecesFor(batch.samples.size(), grouping);
  for (Piece& piece : pieces) {
    std::vector<size_t> key;
    key.reserve(piece.places.size());
    for (const size_t place : piece.places) key.push_back(batch.ids[place]);
    const auto kept = kept_.find(key);
    piece.values = kept != kept_.end() ? kept->second : fetch(batch, piece, nullptr);
    if (kept != kept_.end() || keptBytes_ > kMaxBytes) continue;
    for (const auto& [name, parts] : kept_[key] = piece.values) {
      for (const Tensor& part : parts) keptBytes_ += part.bytes().size();
    }
  }
  return pieces;
}

std::optional<BatchAxis> findBatchAxis(const Pieces& pieces, const std::string& name,
                                       const Tensor& whole, std::optional<BatchAxis> hint,
                                       bool isList) {
  return axisIn(sharesOf(pieces, name, 0), whole, hint, isList);
}

runtime::Parts joinPieces(const Pieces& pieces, const std::string& name,
                          const runtime::Parts& whole, std::optional<BatchAxis> hint, bool isList) {
  const runtime::Parts& first = pieces[0].values.at(name);
  const bool isWhole = pieces.size() == 1 && pieces[0].used == pieces[0].places.size();
  const bool gainsAxis = first.size() == 1 && whole.size() == 1 && first[0].shape().empty();
  if (isWhole && !gainsAxis) return first;
  const auto hasAsMany = [&](const Piece& piece) {
    return piece.values.at(name).size() == whole.size();
  };
  runtime::Parts joined;
  if (!std::ranges::all_of(pieces, hasAsMany)) {  // a sequence with entries for each sample
    for (const Piece& piece : pieces) {
      const runtime::Parts& own = piece.values.at(name);
      std::copy_n(own.begin(), own.size() / piece.places.size() * piece.used,
                  std::back_inserter(joined));
    }
    return joined;
  }
  for (size_t part = 0; part < whole.size(); ++part) {
    const std::vector<Share> shares = sharesOf(pieces, name, part);
    joined.push_back(joinShares(shares, whole[part], axisIn(shares, whole[part], hint, isList)));
  }
  return joined;
}

Tensor takeSamples(const Tensor& whole, BatchAxis at, size_t count,
                   std::span<const size_t> places) {
  Shape shape = whole.shape();
  shape.at(at.axis) = shape[at.axis] / static_cast<int64_t>(count) * std::ssize(places);
  if (whole.size() == 0) return {whole.type(), shape};
  const int64_t blocks = blocksOf(shape, at);
  const int64_t run = whole.size() / blocks / static_cast<int64_t>(count);
  const Tensor lines = whole.reshaped({blocks, whole.size() / blocks});
  std::vector<Tensor> taken;
  for (const size_t place : places) {
    taken.push_back(lines.slice(1, static_cast<int64_t>(place) * run, run));
  }
  return Tensor::stack(taken, 1).reshaped(shape);
}

}  // namespace graft::verify
