// Convolutions: plain, transposed, deformable and fused.
#include <algorithm>

#include "paddle/convert/converter.h"

namespace graft::paddle {
namespace {

struct Geometry {
  Geometry(const Site& site, const Term& filter)
      : axes(filter.rank() - 2),
        algorithm(site.op.text("padding_algorithm", "EXPLICIT")),
        strides(site.counts("strides", axes, 1, 1)),
        dilations(algorithm == "SAME" ? Ints(axes, 1) : site.counts("dilations", axes, 1, 1)),
        pads(algorithm == "EXPLICIT" ? paddingsOf(site, axes) : Ints(2 * axes, 0)),
        groups(site.count("groups", 1)) {}

  Settings settings() const {
    return {{"strides", strides}, {"dilations", dilations}, {"group", groups}, {"pads", pads}};
  }

  /// The beginning of each spatial axis, then each end.
  Term padsFor(const Term& x, const Term& filter) const {
    if (algorithm != "SAME") return x.emitter().ints(pads);
    Sizes all(2 * axes, 0);
    for (int64_t i = 0; i < axes; ++i) {
      if (filter.size(2 + i) == 1) continue;
      const Term total = samePadding(dim(x, 2 + i), dim(filter, 2 + i), strides[i]);
      all[i] = total / 2;
      all[axes + i] = total - total / 2;
    }
    return join(x.emitter(), all);
  }

  int64_t axes;
  std::string algorithm;
  Ints strides;
  Ints dilations;
  Ints pads;
  int64_t groups;
};

Term convolved(const Site& site, Term x, const Term& filter, const Term& bias = {}) {
  Geometry geometry(site, filter);
  const Term pads = geometry.padsFor(x, filter);
  geometry.pads = pads.ints().value_or(geometry.pads);
  Settings settings = geometry.settings();
  if (pads.constant() == nullptr) {
    // Runtimes disagree on SAME where a stride is longer than the filter.
    bool covered = true;
    for (int64_t i = 0; i < geometry.axes; ++i) {
      covered &= filter.size(2 + i) >= geometry.strides[i];
    }
    if (covered) {
      settings.back() = {"auto_pad", "SAME_UPPER"};
    } else {
      const int64_t axes = geometry.axes;
      x = pad(
          x,
          join(site.emitter, {0, 0, slice(pads, 0, 0, axes), 0, 0, slice(pads, 0, axes, 2 * axes)}),
          like(x, 0));
    }
  }
  return emit("Conv", {x, filter, bias}, settings);
}

Terms convolve(const Site& site) {
  return {channelsFirst(site.tensor(), site.op.text("data_format"),
                        [&](const Term& x) { return convolved(site, x, site.tensor(1)); })};
}

// The result is a window of the whole spread of the input, which goes on a stride past its end.
Term spread(const Site& site, const Term& x, const Term& wanted) {
  const Term& filter = site.tensor(1);
  Geometry geometry(site, filter);
  const int64_t axes = geometry.axes;
  const Term pads = geometry.padsFor(x, filter);
  const Term strides = site.emitter.ints(geometry.strides);
  const Term whole = (dims(x, 2, 2 + axes) - 1) * strides + 1 +
                     (dims(filter, 2, 2 + axes) - 1) * site.emitter.ints(geometry.dilations);
  const Term begin = slice(pads, 0, 0, axes);
  const Term usual = whole - begin - slice(pads, 0, axes, 2 * axes);
  const Term extra = lengthOf(wanted) > 0
                         ? wanted - usual
                         : site.emitter.ints(site.counts("output_padding", axes, 0, 0));
  const bool known = pads.constant() != nullptr && extra.constant() != nullptr;
  geometry.pads = known ? pads.ints().value() : Ints(2 * axes, 0);
  Settings settings = geometry.settings();
  settings.push_back({"output_padding", (known ? extra : strides - 1).ints().value()});
  Term y = emit("ConvTranspose", {x, filter}, settings);
  if (known) return y;
  return slice(y, (iota(site.emitter.ints({axes})) + 2).ints().value(), begin,
               begin + usual + extra);
}

Terms convolveTransposed(const Site& site) {
  const Term wanted = site.has(2) ? site.vector(2) : site.emitter.ints(site.op.ints("output_size"));
  return {channelsFirst(site.tensor(), site.op.text("data_format"),
                        [&](const Term& x) { return spread(site, x, wanted); })};
}

Terms deform(const Site& site) {
  const Term& filter = site.tensor(2);
  if (site.keepDeformConv) site.emitter.require(19);
  Settings settings = Geometry(site, filter).settings();
  settings.push_back({"offset_group", site.count("deformable_groups", 1)});
  const Term y = site.emitter.deformConv(
      {site.tensor(), filter, site.tensor(1), {}, site.optional(3)}, settings);
  return {site.emitter.sized(
      y, {site.tensor().size(0), filter.size(0), site.tensor(1).size(2), site.tensor(1).size(3)})};
}

Term activated(const Site& site, const Term& y) {
  const std::string name = site.op.text("activation", "relu");
  if (name == "relu") return emit("Relu", {y});
  if (name == "leaky_relu") return emit("LeakyRelu", {y}, {{"alpha", site.real("fuse_alpha", 0)}});
  if (name == "tanh") return emit("Tanh", {y});
  if (name == "sigmoid") return sigmoid(y);
  return name == "swish" ? y * sigmoid(y) : y;
}

// Here the filter has its channels last if the input has.
Terms convolveFused(const Site& site) {
  const std::string format = site.op.text("data_format");
  const bool last = isChannelsLast(format);
  const Term filter = last ? moveAxis(site.tensor(1), -1, 1) : site.tensor(1);
  Term y = channelsFirst(site.tensor(), format, [&](const Term& x) {
    return convolved(site, x, filter, site.has(2) ? asVector(site.tensor(2)) : Term());
  });
  y = activated(site, site.has(3) ? y + site.tensor(3) : y);
  Terms parts;
  int64_t begin = 0;
  for (const int64_t size :
       site.counts("split_channels", site.op.ints("split_channels").size(), 1, 1)) {
    parts.push_back(slice(y, last ? 3 : 1, begin, begin + size));
    begin += size;
  }
  return {y, site.emitter.list(parts)};
}

auto withAxes(int64_t axes, size_t filter = 1) {
  return [=](const Op& op) -> Refusal {
    if (op.operandType(0).rank() != axes + 2 || op.operandType(filter).rank() != axes + 2) {
      return fmt::format("its input and its filter need {} axes", axes + 2);
    }
    return unlessOneOf(op, "padding_algorithm", {"EXPLICIT", "SAME", "VALID"});
  };
}

Refusal checkFused(const Op& op) {
  const Refusal plain = withAxes(2)(op);
  return !plain.empty()
             ? plain
             : unlessOneOf(op, "activation",
                           {"relu", "identity", "leaky_relu", "sigmoid", "swish", "tanh"});
}

}  // namespace

void addConvolutions(Converters& table) {
  table.beginFamily("Convolutions");
  table.add("conv2d", {"Conv", convolve, withAxes(2)});
  table.add("depthwise_conv2d", {"Conv", convolve, withAxes(2)});
  table.add("conv3d", {"Conv", convolve, withAxes(3)});
  table.add("conv2d_transpose", {"ConvTranspose", convolveTransposed, withAxes(2)});
  table.add("depthwise_conv2d_transpose", {"ConvTranspose", convolveTransposed, withAxes(2)});
  table.add("conv3d_transpose", {"ConvTranspose", convolveTransposed, withAxes(3)});
  table.add("deformable_conv", {"GridSample, MatMul; with `--fuse` or `--opset` from 19 DeformConv",
                                deform, withAxes(2, 2)});
  table.add("fused_conv2d_add_act", {"Conv, Add and the activation", convolveFused, checkFused});
}

}  // namespace graft::paddle
