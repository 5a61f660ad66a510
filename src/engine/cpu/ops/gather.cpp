// Ops that pick elements by their indices.
#include "engine/cpu/kernels/gather.h"

#include "engine/cpu/ops/shared.h"

namespace graft::engine::cpu {
namespace {

// The output's axes, each with the axes of the data and of the indices that run along it.
struct Gathering {
  void appendData(const View& data, int64_t first, int64_t last) {
    for (int64_t axis = first; axis < last; ++axis) append(data.dims[axis], axis, -1);
  }
  void append(int64_t size, int64_t ofData, int64_t ofIndices) {
    dims.append(size);
    axes.ofData.append(ofData);
    axes.ofIndices.append(ofIndices);
  }

  View add(Planner& p, const View& data, const View& indices, const Dims& order) const {
    const View out = p.fresh(dims, order, data.type);
    p.add({.method = "gather",
           .kernel = [axes = axes](
                         std::span<const Tensor> t,
                         const Threads& threads) { gather(axes, t[0], t[1], t[2], threads); },
           .takesAnyType = true,
           .divisible = false},
          {out, data, p.cast(indices, kInt64)});
    return out;
  }

  GatherAxes axes;
  Dims dims;
};

Gathering gatheringAlong(const View& data, int64_t axis, const View& indices) {
  Gathering gathering{{.first = axis}};
  gathering.appendData(data, 0, axis);
  for (int64_t i = 0; i < indices.rank(); ++i) gathering.append(indices.dims[i], -1, i);
  gathering.appendData(data, axis + 1, data.rank());
  return gathering;
}

// One known index is a view. A list of indices keeps the data's layout.
void convertGather(Planner& p) {
  const View x = p.view(0);
  const View indices = p.view(1);
  const int64_t axis = x.dims.place(p.node().integer("axis", 0));
  const Gathering gathering = gatheringAlong(x, axis, indices);
  if (p.isKnown(1) && indices.dims.count() == 1) {
    const int64_t index = p.integer(1);
    return p.give(
        0, p.reshaped(x.sliced(axis, index < 0 ? index + x.dims[axis] : index, 1), gathering.dims));
  }
  p.give(0, gathering.add(p, x, indices,
                          indices.rank() == 1 ? x.order() : plainOrder(gathering.dims.rank())));
}

void convertGatherElements(Planner& p) {
  const View x = p.view(0);
  const View indices = p.view(1);
  Gathering gathering{{.first = x.dims.place(p.node().integer("axis", 0))}};
  for (int64_t axis = 0; axis < std::max(x.rank(), indices.rank()); ++axis) {
    const bool indexed = axis == gathering.axes.first;
    if (indices.dims[axis] > x.dims[axis] && !indexed) {
      fail("its indices have the shape ", indices.dims.shape(), ", and its data ", x.dims.shape());
    }
    gathering.append(indices.dims[axis], indexed ? -1 : axis, axis);
  }
  p.give(0, gathering.add(p, x, indices, plainOrder(x.rank())));
}

void convertGatherND(Planner& p) {
  const View x = p.view(0);
  const View indices = p.view(1);
  const int64_t batchAxes = p.node().integer("batch_dims", 0);
  const int64_t count = indices.dims[-1];
  if (batchAxes < 0 || batchAxes >= indices.rank() || count < 1 || count > x.rank() - batchAxes ||
      x.dims.part(0, batchAxes) != indices.dims.part(0, batchAxes)) {
    fail("its indices have the shape ", indices.dims.shape(), ", and its data ", x.dims.shape());
  }
  Gathering gathering{{.first = batchAxes, .count = count}};
  for (int64_t axis = 0; axis + 1 < indices.rank(); ++axis) {
    gathering.append(indices.dims[axis], axis < batchAxes ? axis : -1, axis);
  }
  gathering.appendData(x, batchAxes + count, x.rank());
  p.give(0, gathering.add(p, x, indices, plainOrder(gathering.dims.rank())));
}

}  // namespace

View gatheredRows(Planner& p, const View& table, const View& indices) {
  const Gathering gathering = gatheringAlong(table, table.dims.place(0), indices);
  return gathering.add(p, table, indices, plainOrder(gathering.dims.rank()));
}

void addGathers(OpTable& table) {
  table["Gather"] = {.convert = convertGather, .takesIntegers = true};
  table["GatherElements"] = {.convert = convertGatherElements, .takesIntegers = true};
  table["GatherND"] = {.convert = convertGatherND, .takesIntegers = true};
}

}  // namespace graft::engine::cpu
