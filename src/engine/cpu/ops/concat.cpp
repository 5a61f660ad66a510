// Ops whose output is put together from pieces: Concat, Pad and Tile.
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

Dims joinedDims(std::span<const View> pieces, int64_t axis) {
  Dims dims = pieces[0].dims;
  dims[axis] = 0;
  for (const View& piece : pieces) {
    Dims others = piece.dims;
    others[axis] = dims[axis];
    if (others != dims) {
      fail("the shapes ", pieces[0].dims.shape(), " and ", piece.dims.shape(), " do not join");
    }
    dims[axis] += piece.dims[axis];
  }
  return dims;
}

const View& largestOf(std::span<const View> pieces) {
  return *std::ranges::max_element(pieces, {}, [](const View& v) { return v.dims.count(); });
}

// Such a piece goes into ONNX's order at no further cost, and a Reshape that follows is then free.
bool isCopiedByRows(const Planner& p, const View& piece) {
  return piece.dims.count() < p.sizeOf(piece.buffer) && piece.dims[-1] >= kLineFloats &&
         piece.isDenseAlong(-1);
}

// That of the largest piece, whose axes of size 1 go where they would be in its kind of layout.
Dims orderOfJoin(std::span<const View> pieces, const Dims& dims) {
  const View& largest = largestOf(pieces);
  const auto sameOrder = [&](const Dims& order) {
    return View::dense(largest.dims, order).order() == largest.order();
  };
  if (dims.rank() == 4 && largest.dims[1] > 1 && sameOrder(channelsLastOrder())) {
    return channelsLastOrder();
  }
  return sameOrder(plainOrder(dims.rank())) ? plainOrder(dims.rank()) : largest.order();
}

// Inputs that follow each other and make up one whole buffer are not copied: the buffer moves into
// the output. That covers the halves of a Split too. Returns how many inputs have moved.
size_t moveInputs(Planner& p, size_t first, const View& out, const Dims& order, int64_t axis,
                  int64_t place) {
  const int buffer = p.view(first).buffer;
  if (out.dims.count() == 0) return 0;
  Dims dims = out.dims;
  dims[axis] = 0;
  size_t last = first;
  while (last < p.node().inputs.size() && p.view(last).buffer == buffer &&
         dims.count() < p.sizeOf(buffer)) {
    dims[axis] += p.dims(last++)[axis];
  }
  if (dims.count() != p.sizeOf(buffer) || dims.count() == 0) return 0;
  const View whole = View::dense(dims, order);
  int64_t at = 0;
  for (size_t i = first; i < last; at += p.dims(i++)[axis]) {
    if (!p.view(i).hasLayoutOf(whole.sliced(axis, at, p.dims(i)[axis]))) return 0;
  }
  const int64_t unit = out.strides[axis];
  return p.move(buffer, unit * dims[axis], out.sliced(axis, place, dims[axis]),
                unit * out.dims[axis])
             ? last - first
             : 0;
}

void convertConcat(Planner& p) {
  std::vector<View> pieces = {p.view(0)};
  while (pieces.size() < p.node().inputs.size()) pieces.push_back(p.view(pieces.size()));
  const int64_t axis = pieces[0].dims.place(p.node().integer("axis", 0));
  const Dims dims = joinedDims(pieces, axis);
  const Dims order =
      isCopiedByRows(p, largestOf(pieces)) ? plainOrder(dims.rank()) : orderOfJoin(pieces, dims);
  const View out = p.fresh(dims, order, pieces[0].type);
  int64_t place = 0;
  for (size_t i = 0, moved = 0; i < pieces.size(); place += pieces[i++].dims[axis]) {
    if (moved == 0) moved = moveInputs(p, i, out, order, axis, place);
    if (moved > 0) {
      --moved;
    } else {
      p.copy(out.sliced(axis, place, pieces[i].dims[axis]), p.view(i));
    }
  }
  p.give(0, out);
}

void fillPadding(Planner& p, const View& padding, const View& inside, int64_t axis, bool before) {
  const std::string_view mode = p.node().text("mode", "constant");
  const int64_t count = padding.dims[axis];
  const int64_t size = inside.dims[axis];
  if (padding.dims.count() == 0) return;
  if (mode == "edge") return p.copy(padding, inside.sliced(axis, before ? 0 : size - 1, 1));
  if (mode == "reflect") {
    return p.copy(padding, inside.sliced(axis, before ? count : size - 2, count, -1));
  }
  p.copy(padding, p.has(2) ? p.reshaped(p.view(2), {}) : filled(p, {}, p.node().real("value", 0)));
}

// A negative pad crops.
void convertPad(Planner& p) {
  View x = p.view(0);
  const std::span<const int64_t> pads = p.integers("pads", 1);
  const Dims axes = p.has(3) ? Dims(p.known(3).ints()) : plainOrder(x.rank());
  if (std::ssize(pads) != 2 * axes.rank()) {
    fail("it has ", pads.size(), " pads for ", axes.rank(), " axes");
  }
  Dims dims = x.dims;
  Dims places = Dims::filled(x.rank(), 0);
  for (int64_t i = 0; i < axes.rank(); ++i) {
    const auto [before, after] = std::pair(pads[i], pads[i + axes.rank()]);
    if (std::min(before, after) < INT32_MIN || std::max(before, after) > INT32_MAX) {
      fail("a pad is too large");
    }
    const int64_t cut = std::max<int64_t>(-before, 0);
    dims[axes[i]] += before + after;
    places[axes[i]] = before + cut;
    x = x.sliced(axes[i], cut,
                 std::max<int64_t>(x.dims[axes[i]] - cut + std::min<int64_t>(after, 0), 0));
  }
  if (dims == x.dims) return p.give(0, x);
  const View out = p.fresh(dims, orderOfJoin({&x, 1}, dims), x.type);
  std::vector<View> shells = {out};  // each is without the padding of one more axis
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    places[axis] = std::min(places[axis], dims[axis]);
    shells.push_back(shells.back().sliced(axis, places[axis], x.dims[axis]));
  }
  p.copy(shells.back(), x);
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    const int64_t end = places[axis] + x.dims[axis];
    fillPadding(p, shells[axis].sliced(axis, 0, places[axis]), shells[axis + 1], axis, true);
    fillPadding(p, shells[axis].sliced(axis, end, dims[axis] - end), shells[axis + 1], axis, false);
  }
  p.give(0, out);
}

// Each axis takes a step of its own. One of the size 1 repeats without a copy.
void convertTile(Planner& p) {
  View x = p.view(0);
  const Dims repeats(p.known(1).ints());
  if (repeats.rank() != x.rank()) {
    fail("it has ", repeats.rank(), " repeats for ", x.rank(), " axes");
  }
  repeats.count();
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    Dims split = x.dims.part(0, axis);
    split.append(1);
    for (const int64_t size : x.dims.part(axis, x.rank())) split.append(size);
    const View once = p.reshaped(x, split);
    split[axis] = repeats[axis];
    const View repeated = once.broadcast(split);
    Dims dims = x.dims;
    dims[axis] *= repeats[axis];
    x = p.reshaped(repeated, dims);
  }
  p.give(0, x);
}

}  // namespace

void addConcat(OpTable& table) {
  table["Concat"] = {.convert = convertConcat, .takesIntegers = true};
  table["Pad"] = {.convert = convertPad,
                  .takesIntegers = true,
                  .conditions = {{"its mode is `wrap`",
                                  [](const NodeContext& context) {
                                    return context.node.text("mode", "constant") == "wrap";
                                  }}},
                  .firstSetting = 1};
  table["Tile"] = {.convert = convertTile, .takesIntegers = true, .firstSetting = 1};
}

}  // namespace graft::engine::cpu
