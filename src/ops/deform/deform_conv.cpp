// Deformable convolution as MMCV, NVIDIA's plugin and the standard op spell it.
#include <optional>

#include "ops/common/contract.h"
#include "ops/deform/convolve.h"
#include "ops/deform/deform_ops.h"
#include "ops/deform/gpu.h"

namespace graft::ops::deform {
namespace {

struct Dialect {
  const char* stride;
  const char* padding;
  const char* dilation;
  const char* groups;
  const char* offsetGroups;
  size_t weightInput;
  bool modulated;
  bool standard;
};

constexpr Dialect kPlain{"stride",        "padding", "dilation", "groups",
                         "deform_groups", 2,         false,      false};
constexpr Dialect kModulated{"stride",        "padding", "dilation", "groups",
                             "deform_groups", 3,         true,       false};
constexpr Dialect kNvidia{"stride",           "padding", "dilation", "group",
                          "deformable_group", 3,         true,       false};
constexpr Dialect kStandard{"strides", "pads", "dilations", "group", "offset_group", 1, true, true};

// One number stands for both axes.
op::Shape readList(const op::Attributes& attributes, const char* name, int64_t minimum) {
  auto list = attributes.find<op::Shape>(name);
  op::Shape values = list ? *std::move(list) : op::Shape{attributes.get(name, minimum)};
  if (values.size() == 1) values.push_back(values[0]);
  if (values.size() != 2 && (values.size() != 4 || minimum != 0)) {
    op::fail("the attribute '", name, "' has ", values.size(), " numbers; expected 2",
             minimum == 0 ? " or 4" : "");
  }
  for (const int64_t value : values) checkedRange(name, value, minimum, kMaxSide);
  return values;
}

Geometry readGeometry(const op::Attributes& attributes, const Dialect& dialect) {
  const auto count = [&](const char* name) {
    return checkedRange(name, attributes.get<int64_t>(name, 1), 1, kMaxSide);
  };
  const op::Shape stride = readList(attributes, dialect.stride, 1);
  const op::Shape dilation = readList(attributes, dialect.dilation, 1);
  op::Shape pads = readList(attributes, dialect.padding, 0);
  if (pads.size() == 2) {
    pads = {pads[0], pads[1], pads[0], pads[1]};
  } else if (!dialect.standard) {
    std::swap(pads[1], pads[2]);
  }
  return {{stride[0], stride[1]}, {dilation[0], dilation[1]}, {pads[0], pads[1]},
          {pads[2], pads[3]},     count(dialect.groups),      count(dialect.offsetGroups)};
}

template <class T, const Dialect& kDialect>
class DeformConv : public gpu::AnyDevice {
 public:
  explicit DeformConv(const op::Attributes& attributes)
      : geometry_(readGeometry(attributes, kDialect)) {
    if (kDialect.standard) checkFormatVersion(attributes);
    if (attributes.device() != op::Device::kCpu) return;  // it reads the weights where they lie
    const auto weights = attributes.constantInput<T>(kDialect.weightInput);
    if (!weights) return;
    checkWeights(weights->shape());
    if constexpr (std::is_same_v<T, Half>) {
      std::vector<float> wide(static_cast<size_t>(weights->size()));
      widen(weights->data(), weights->size(), wide.data());
      filters_.emplace(wide.data(), weights->shape(), geometry_.groups, geometry_.offsetGroups);
    } else {
      filters_.emplace(weights->data(), weights->shape(), geometry_.groups, geometry_.offsetGroups);
    }
  }

  void operator()(op::Call& call) const {
    Floats floats(call, "X");
    const op::Shape w = floats.shapeOf("W");
    checkWeights(w);
    const auto x = floats.input("X", {op::kAny, w[1] * geometry_.groups, op::kAny, op::kAny});
    if (x.dim(1) % geometry_.offsetGroups != 0) {
      op::fail("the attribute '", kDialect.offsetGroups, "' is ", geometry_.offsetGroups,
               ", which does not divide ", x.dim(1), " channels");
    }
    checkedPixels("X", x.shape());
    const int64_t height = outputSize(x.dim(2), w[2], 0);
    const int64_t width = outputSize(x.dim(3), w[3], 1);
    const int64_t planes = geometry_.offsetGroups * w[2] * w[3];
    const auto offsets = floats.input("offset", {x.dim(0), 2 * planes, height, width});
    FloatTensor<const float> mask{{nullptr, {}}, {}};
    FloatTensor<const float> bias = mask;
    if (kDialect.modulated && (!kDialect.standard || call.hasInput("mask"))) {
      mask = floats.input("mask", {x.dim(0), planes, height, width});
    }
    if (kDialect.modulated && call.hasInput("bias")) bias = floats.input("bias", {w[0]});
    const auto y = floats.output("Y", {x.dim(0), w[0], height, width});
    if (y.size() == 0) return;
    if (gpu::serves(call)) {
      return gpu::launch(call, ConvolveJob{geometry_,
                                           x.array,
                                           floats.input("W").array,
                                           offsets.array,
                                           mask.array,
                                           bias.array,
                                           y.array,
                                           x.dim(0),
                                           x.dim(1),
                                           w[0],
                                           {x.dim(2), x.dim(3)},
                                           {w[2], w[3]},
                                           {height, width}});
    }
    const auto apply = [&](const Filters& filters) {
      convolve(call, {geometry_, filters, x, offsets.data(), mask.data(), bias.data(), y});
    };
    if (filters_) {
      apply(*filters_);
    } else {
      apply(Filters(floats.input("W").data(), w, geometry_.groups, geometry_.offsetGroups));
    }
    floats.finish();
  }

 private:
  void checkWeights(const op::Shape& shape) const {
    if (shape.size() != 4 || std::ranges::min(shape) < 1 || shape[0] % geometry_.groups != 0) {
      op::fail("the input 'W' has the shape ", shape, "; expected [O,C/groups,kh,kw], not empty, ",
               "where the ", geometry_.groups, " groups divide O");
    }
  }

  int64_t outputSize(int64_t size, int64_t kernel, size_t axis) const {
    const int64_t padded = size + geometry_.padBefore.at(axis) + geometry_.padAfter.at(axis);
    const int64_t reach = geometry_.dilation.at(axis) * (kernel - 1) + 1;
    if (reach > padded) {
      op::fail("the kernel spans ", reach, " pixels of an axis that has ", padded, " with padding");
    }
    return (padded - reach) / geometry_.stride.at(axis) + 1;
  }

  Geometry geometry_;
  std::optional<Filters> filters_;
};

void infer(op::Inference& in) {
  in.set("Y", {in.dim("X", 0), in.dim("W", 0), in.dim("offset", 2), in.dim("offset", 3)});
}

template <class T, const Dialect& kDialect>
void add(op::Registry& registry, std::initializer_list<const char*> domains, const char* name,
         const char* summary) {
  const op::Port x = op::port<T>("X", "[B,C,H,W]");
  const op::Port w = op::port<T>("W", "[O,C/groups,kh,kw]");
  const op::Port offset = op::port<T>("offset", "[B,2·D·kh·kw,h,w]");
  const op::Port bias = op::optionalPort<T>("bias", "[O]");
  op::Port mask = op::port<T>("mask", "[B,D·kh·kw,h,w]");
  mask.optional = kDialect.standard;
  op::Signature signature{
      {x, offset, w},
      {op::port<T>("Y", "[B,O,h,w]")},
      infer,
      summary,
      {{kDialect.stride, "1,1", "Down and across"},
       {kDialect.padding, "0,0",
        kDialect.standard ? "Top, left, bottom and right"
                          : "Down and across; or top, bottom, left and right"},
       {kDialect.dilation, "1,1", "Down and across"},
       {kDialect.groups, "1", "Groups of the convolution"},
       {kDialect.offsetGroups, "1", "D, the groups of channels that have offsets of their own"}}};
  if (kDialect.standard) {
    signature.inputs = {x, w, offset, bias, mask};
    signature.attributes.push_back(formatVersionNote());
  } else if (kDialect.modulated) {
    signature.inputs = {x, offset, mask, w, bias};
  }
  registry.add<DeformConv<T, kDialect>>(domains, name, signature);
}

template <class T>
void addFor(op::Registry& registry) {
  add<T, kPlain>(registry, {"mmdeploy", "mmcv"}, "MMCVDeformConv2d",
                 "A convolution whose taps move by `offset`, the row's before the column's.");
  add<T, kModulated>(registry, {"mmdeploy", "mmcv"}, "MMCVModulatedDeformConv2d",
                     "`MMCVDeformConv2d`, with each tap multiplied by `mask` as it stands.");
  add<T, kNvidia>(registry, {"", "TRT"}, "ModulatedDeformConv2d",
                  "NVIDIA's plugin for `MMCVModulatedDeformConv2d`.");
  add<T, kStandard>(registry, {"ai.graft"}, "DeformConv",
                    "The standard op of opset 19 in two dimensions, as `--fuse` writes it.");
}

}  // namespace

void addOps(op::Registry& registry) {
  addFor<float>(registry);
  addFor<Half>(registry);
}

}  // namespace graft::ops::deform
