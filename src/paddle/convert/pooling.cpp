// Pooling. ONNX's own ops serve where their windows are Paddle's. Any other windows are gathered,
// one axis at a time.
#include <algorithm>
#include <limits>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

class Pooling {
 public:
  Pooling(const NodeContext& context, SymbolicValue x, size_t axes)
      : context_(context),
        x_(std::move(x)),
        axes_(static_cast<int64_t>(axes)),
        kernel_(context.has(1) ? context.vector(1)
                               : context.emitter.ints(context.op.ints("kernel_size"))),
        algorithm_(context.op.text("padding_algorithm", "EXPLICIT")),
        maximum_(context.op.text("pooling_type", "max") == "max"),
        exclusive_(context.op.flag("exclusive", true)) {}

  SymbolicValue result() {
    const bool adaptive = context_.op.flag("adaptive");
    if (context_.op.flag("global_pooling") || (adaptive && kernel_.ints() == Ints(axes_, 1))) {
      return emit(maximum_ ? "GlobalMaxPool" : "GlobalAveragePool", {x_});
    }
    if (const auto known = kernel_.ints();
        lengthOf(kernel_) != axes_ ||
        (known && (std::ranges::min(*known) < 1 || std::ranges::max(*known) > INT32_MAX))) {
      throw badInput("its kernel is not {} positive sizes", axes_);
    }
    return adaptive ? adapted() : slid();
  }

 private:
  // `settings` has the strides and the padding.
  SymbolicValue native(const Ints& kernel, Settings settings, bool countsPadding = false) const {
    settings.push_back({"kernel_shape", kernel});
    if (countsPadding) settings.push_back({"count_include_pad", 1});
    return emit(maximum_ ? "MaxPool" : "AveragePool", {x_}, settings);
  }

  // Pools the places from each of `begins` up to each of `ends`, none of them more than `longest`.
  SymbolicValue gathered(const SymbolicValue& x, int64_t axis, const SymbolicValue& begins,
                         const SymbolicValue& ends, const SymbolicValue& longest,
                         const SymbolicValue& divisors) const {
    const SymbolicValue places = unsqueeze(begins, {1}) + iota(longest);
    const SymbolicValue windows = gather(x, minimum(places, dim(x, axis) - 1), axis);
    Sizes sizes = {shapeOf(places)};
    sizes.insert(sizes.end(), x.rank() - axis - 1, 1);
    const SymbolicValue inside = reshape(less(places, unsqueeze(ends, {1})), sizes);
    if (maximum_) {
      return reduce("ReduceMax", where(inside, windows, std::numeric_limits<float>::lowest()),
                    Ints{axis + 1});
    }
    return reduce("ReduceSum", where(inside, windows, 0), Ints{axis + 1}) /
           alongAxis(cast(divisors, x.type()), axis, x.rank());
  }

  SymbolicValue adapted() const {
    const SymbolicValue sizes = dims(x_, 2, 2 + axes_);
    if (modulo(sizes, kernel_).ints() == Ints(axes_, 0) && !std::ranges::count(x_.shape(), 0)) {
      const Ints each = (sizes / kernel_).ints().value();
      return native(each, {{"strides", each}});
    }
    SymbolicValue y = x_;
    for (int64_t i = 0; i < axes_; ++i) {
      const SymbolicValue size = element(sizes, i);
      const SymbolicValue count = element(kernel_, i);
      const SymbolicValue begins = iota(count) * size / count;
      const SymbolicValue ends = ((iota(count) + 1) * size + count - 1) / count;
      y = gathered(y, 2 + i, begins, ends, reduce("ReduceMax", ends - begins, Ints{0}, true),
                   ends - begins);
    }
    return y;
  }

  struct Axis {
    int64_t stride;
    SymbolicValue length;
    SymbolicValue before;
    /// With what ceil_mode adds: rounding up is rounding down after a stride less one.
    SymbolicValue after;
    SymbolicValue count;
  };

  Axis axis(int64_t i) const {
    const Ints pads = algorithm_ == "EXPLICIT" ? paddingsOf(context_, axes_) : Ints(2 * axes_, 0);
    const SymbolicValue size = dim(x_, 2 + i);
    Axis axis{context_.counts("strides", axes_, 1, 1)[i], element(kernel_, i),
              context_.emitter.ints({pads[i]}), context_.emitter.ints({pads[axes_ + i]})};
    if (algorithm_ == "SAME") {
      const SymbolicValue total = samePadding(size, axis.length, axis.stride);
      axis.before = total / 2;
      axis.after = total - axis.before;
    }
    if (context_.op.flag("ceil_mode")) axis.after = axis.after + (axis.stride - 1);
    axis.count = (size + axis.before + axis.after - axis.length) / axis.stride + 1;
    if (axis.count.constant() != nullptr) {
      axis.after = maximum((axis.count - 1) * axis.stride + axis.length - size - axis.before, 0);
    }
    return axis;
  }

  // An average that is not exclusive counts padding, but after the end no more than there is before
  // the beginning.
  SymbolicValue slid() const {
    Ints kernel, strides, before, after;
    bool inside = true, balanced = true, covered = true;
    for (int64_t i = 0; i < axes_; ++i) {
      const Axis one = axis(i);
      kernel.push_back(one.length.integer().value_or(0));
      strides.push_back(one.stride);
      before.push_back(one.before.integer().value_or(INT64_MAX));
      after.push_back(one.after.integer().value_or(INT64_MAX));
      inside &= std::max(before[i], after[i]) < kernel[i];
      balanced &= after[i] <= before[i];
      covered &= kernel[i] >= strides[i];
    }
    const bool plain = maximum_ || exclusive_ || before == Ints(axes_, 0);
    if (inside && (plain || balanced)) {
      before.insert(before.end(), after.begin(), after.end());
      return native(kernel, {{"strides", strides}, {"pads", before}}, !plain);
    }
    if (algorithm_ == "SAME" && plain && covered) {
      return native(kernel, {{"strides", strides}, {"auto_pad", "SAME_UPPER"}});
    }
    SymbolicValue y = x_;
    for (int64_t i = 0; i < axes_; ++i) {
      const Axis one = axis(i);
      const SymbolicValue size = dim(x_, 2 + i);
      const SymbolicValue starts = iota(one.count) * one.stride - one.before;
      const SymbolicValue begins = maximum(starts, 0);
      const SymbolicValue ends = minimum(starts + one.length, size);
      const SymbolicValue divisors =
          exclusive_ ? ends - begins : minimum(starts + one.length, size + one.before) - starts;
      y = gathered(y, 2 + i, begins, ends, one.length, divisors);
    }
    return y;
  }

  const NodeContext& context_;
  SymbolicValue x_;
  int64_t axes_;
  SymbolicValue kernel_;
  std::string algorithm_;
  bool maximum_;
  bool exclusive_;
};

Converter pooling(size_t axes) {
  const auto convert = [axes](const NodeContext& context) {
    return SymbolicValues{
        channelsFirst(context.tensor(), context.op.text("data_format"),
                      [&](const SymbolicValue& x) { return Pooling(context, x, axes).result(); })};
  };
  const auto check = [axes](const Op& op) -> Refusal {
    if (op.operandType(0).shape.size() != axes + 2) {
      return fmt::format("its input has not {} axes", axes + 2);
    }
    return unlessOneOf(op, "pooling_type", {"max", "avg"}) +
           unlessOneOf(op, "padding_algorithm", {"EXPLICIT", "SAME", "VALID"});
  };
  return {"MaxPool, AveragePool or their global forms; for other windows Gather", convert, check};
}

}  // namespace

void addPooling(Converters& table) {
  table.beginFamily("Pooling");
  table.add("pool2d", pooling(2));
  table.add("pool3d", pooling(3));
  table.add("max_pool2d_with_index", pooling(2)).refuses = "Use of the indices";
  table.add("max_pool3d_with_index", pooling(3)).refuses = "Use of the indices";
}

}  // namespace graft::paddle
