// Ops that only make a new view. They cost nothing until a kernel needs another layout.
#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

void giveReshaped(Planner& p, const Dims& dims) { p.give(0, p.reshaped(p.view(0), dims)); }

void convertIdentity(Planner& p) { p.give(0, p.view(0)); }

void convertReshape(Planner& p) {
  giveReshaped(p, reshapedDims(p.dims(0), p.known(1), p.node().integer("allowzero", 0) != 0));
}

void convertFlatten(Planner& p) {
  const Dims dims = p.dims(0);
  const int64_t given = p.node().integer("axis", 1);
  const int64_t axis = given == dims.rank() ? given : dims.place(given);
  giveReshaped(p, {dims.part(0, axis).count(), dims.part(axis, dims.rank()).count()});
}

void convertSqueeze(Planner& p) {
  Dims marked = p.dims(0);
  const std::span<const int64_t> axes = p.integers("axes", 1);
  for (const int64_t axis : axes) {
    if (std::abs(marked[axis]) != 1) {
      fail("the axis ", axis, " of ", p.dims(0).shape(), " is not of the size 1");
    }
    marked[axis] = -1;
  }
  Dims dims;
  for (const int64_t size : marked) {
    if (size != (axes.empty() ? 1 : -1)) dims.append(size);
  }
  giveReshaped(p, dims);
}

void convertUnsqueeze(Planner& p) {
  const Dims given = p.dims(0);
  const std::span<const int64_t> axes = p.integers("axes", 1);
  Dims dims = Dims::filled(given.rank() + std::ssize(axes), -1);
  for (const int64_t axis : axes) dims[axis] = 1;
  int64_t next = 0;
  for (int64_t& size : dims) size = size == 1 ? 1 : given[next++];
  giveReshaped(p, dims);
}

void convertTranspose(Planner& p) {
  const View x = p.view(0);
  Dims axes(p.node().integers("perm"));
  if (axes.rank() == 0) std::ranges::reverse(axes = plainOrder(x.rank()));
  p.give(0, x.transposed(axes));
}

View slicedBetween(const View& x, int64_t axis, int64_t begin, int64_t end, int64_t step) {
  if (step == 0) fail("it has a step of 0");
  const int64_t size = x.dims[axis];
  if (size == 0) return x;
  // ORT takes the largest integers for "to the end", even backwards.
  if (end == INT64_MAX || end == INT32_MAX) end = step < 0 ? -size - 1 : size;
  const auto place = [&](int64_t index, int64_t minimum) {
    return std::clamp(index < 0 ? index + size : index, minimum, step > 0 ? size : size - 1);
  };
  begin = place(begin, 0);
  end = place(end, step > 0 ? 0 : -1);
  step = std::clamp(step, -size, size);
  const int64_t gap = std::max<int64_t>(step > 0 ? end - begin : begin - end, 0);
  return x.sliced(axis, begin, ceilDiv(gap, std::abs(step)), step);
}

void convertSlice(Planner& p) {
  View x = p.view(0);
  const Dims begins(p.integers("starts", 1));
  const Dims ends(p.integers("ends", 2));
  const Dims axes(p.integers("axes", 3));
  const Dims steps(p.integers("steps", 4));
  for (int64_t i = 0; i < begins.rank(); ++i) {
    x = slicedBetween(x, axes.rank() > 0 ? axes[i] : i, begins[i], ends[i],
                      steps.rank() > 0 ? steps[i] : 1);
  }
  p.give(0, x);
}

void convertSplit(Planner& p) {
  const View x = p.view(0);
  const int64_t axis = p.node().integer("axis", 0);
  const std::span<const int64_t> sizes = p.integers("split", 1);
  const auto parts = std::ssize(p.node().outputs);
  if (!sizes.empty() && std::ssize(sizes) != parts) {
    fail("it has ", sizes.size(), " sizes for ", parts, " outputs");
  }
  int64_t first = 0;
  for (int64_t i = 0; i < parts; ++i) {
    const int64_t size =
        sizes.empty() ? std::min(ceilDiv(x.dims[axis], parts), x.dims[axis] - first) : sizes[i];
    p.give(i, x.sliced(axis, first, size));
    first += size;
  }
  if (first != x.dims[axis]) fail("its parts add up to ", first, ", not to ", x.dims[axis]);
}

void convertExpand(Planner& p) {
  const View x = p.view(0);
  p.give(0, x.broadcast(broadcastDims(x.dims, Dims(p.known(1).ints()))));
}

// Both are a reshape, a transposition and a reshape.
void regroup(Planner& p, const Dims& parts, const Dims& axes, const Dims& result) {
  const View moved = p.reshaped(p.view(0), parts).transposed(axes);
  p.give(0, p.reshaped(moved, result));
}

int64_t blockOf(Planner& p) {
  const int64_t block = p.node().integer("blocksize", 0);
  if (block < 1 || block > 1024 || p.dims(0).rank() != 4) {
    fail("it has blocks of ", block, " and an input of the shape ", p.dims(0).shape());
  }
  return block;
}

void convertDepthToSpace(Planner& p) {
  const int64_t b = blockOf(p);
  const Dims d = p.dims(0);
  const int64_t c = d[1] / (b * b);
  const bool blocksFirst = p.node().text("mode", "DCR") == "DCR";
  regroup(p, blocksFirst ? Dims{d[0], b, b, c, d[2], d[3]} : Dims{d[0], c, b, b, d[2], d[3]},
          blocksFirst ? Dims{0, 3, 4, 1, 5, 2} : Dims{0, 1, 4, 2, 5, 3},
          {d[0], c, d[2] * b, d[3] * b});
}

void convertSpaceToDepth(Planner& p) {
  const int64_t b = blockOf(p);
  const Dims d = p.dims(0);
  regroup(p, {d[0], d[1], d[2] / b, b, d[3] / b, b},
          p.node().text("mode", "DCR") == "DCR" ? Dims{0, 3, 5, 1, 2, 4} : Dims{0, 1, 3, 5, 2, 4},
          {d[0], d[1] * b * b, d[2] / b, d[3] / b});
}

}  // namespace

void addViews(OpTable& table) {
  const auto add = [&](const char* type, void (*convert)(Planner&)) -> Op& {
    return table[type] = {.convert = convert,
                          .takesIntegers = true,
                          .firstSetting = 1,
                          .selects = alwaysSelects};
  };
  add("Identity", convertIdentity);
  add("Reshape", convertReshape);
  add("Flatten", convertFlatten);
  add("Squeeze", convertSqueeze);
  add("Unsqueeze", convertUnsqueeze);
  add("Transpose", convertTranspose);
  add("Slice", convertSlice);
  add("Split", convertSplit).severalOutputs = true;
  add("Expand", convertExpand).selects = nullptr;  // it repeats them without a copy
  add("Dropout", convertIdentity).conditions = {
      {"it has a `training_mode`",
       [](const NodeContext& context) { return context.inputs.contains(2); }}};
  table["DepthToSpace"] = {
      .convert = convertDepthToSpace, .takesIntegers = true, .selects = alwaysSelects};
  table["SpaceToDepth"] = {
      .convert = convertSpaceToDepth, .takesIntegers = true, .selects = alwaysSelects};
}

}  // namespace graft::engine::cpu
