#include "passes/embed_preprocess.h"

#include "image/letterbox.h"
#include "passes/feeds.h"

namespace graft::passes {
namespace {

using graph::Builder;
using graph::Value;
using image::Interpolation;

std::vector<graph::Attribute> resizeAttributes(Interpolation interpolation) {
  using graph::intAttribute;
  using graph::stringAttribute;
  switch (interpolation) {
    case Interpolation::kOpenCvLinear:
      return {stringAttribute("mode", "linear")};
    case Interpolation::kOpenCvCubic:
      return {stringAttribute("mode", "cubic")};
    case Interpolation::kPillowBilinear:
      return {stringAttribute("mode", "linear"), intAttribute("antialias", 1),
              intAttribute("exclude_outside", 1)};
    case Interpolation::kPillowBicubic:
      return {stringAttribute("mode", "cubic"), intAttribute("antialias", 1),
              intAttribute("exclude_outside", 1), graph::floatAttribute("cubic_coeff_a", -0.5F)};
    default:
      throw badInput("--embed-preprocess cannot resize as {} does",
                     image::kInterpolationNames.at(static_cast<size_t>(interpolation)))
          .expected("a linear or cubic filter of OpenCV or Pillow")
          .hint("choose another with --preprocess");
  }
}

// The geometry of image::layOut(), on sizes that are int64 [2].
class GraphLayout {
 public:
  GraphLayout(Builder& build, Value* picture, const image::Preprocess& how, ImageSize size)
      : build_(build), how_(how) {
    const auto uncropped = [&](int64_t side) {
      return static_cast<int64_t>(static_cast<double>(side) / how.crop * (1 + 2e-7));
    };
    Value* input = build.ints({size.height, size.width});
    resized = fitted(picture, build.ints({uncropped(size.height), uncropped(size.width)}));
    count = build.minimum(resized, input);
    cut = quotient(build.sub(resized, count), build.ints({2}), how.cropRounding);
    before = how.fit == image::Fit::kTopLeft ? build.ints({0, 0})
                                             : build.div(build.sub(input, count), build.ints({2}));
    after = build.sub(build.sub(input, count), before);
  }

  Value* resized;
  /// Of that, `count` pixels from `cut` on are kept, and then padded.
  Value* cut;
  Value* count;
  Value* before;
  Value* after;

 private:
  // Halves go to the even number.
  Value* quotient(Value* a, Value* b, image::Rounding rounding) const {
    Value* down = build_.div(a, b);
    if (rounding == image::Rounding::kDown) return down;
    Value* two = build_.ints({2});
    Value* odd = build_.sub(down, build_.mul(build_.div(down, two), two));
    Value* excess = build_.add(build_.mul(build_.sub(a, build_.mul(down, b)), two), odd);
    return build_.add(down, build_.cast(build_.less(b, excess), ElementType::kInt64));
  }

  Value* fitted(Value* picture, Value* box) const {
    if (how_.fit == image::Fit::kStretch) return box;
    Value* swap = build_.ints({1, 0});
    // Each side's length if the other one fills the box.
    Value* free = quotient(build_.mul(picture, build_.gather(box, swap)),
                           build_.gather(picture, swap), how_.sizeRounding);
    if (how_.fit == image::Fit::kShortestEdge) {
      return build_.where(build_.less(free, box), box, free);
    }
    Value* one = build_.ints({1});
    return build_.minimum(build_.where(build_.less(free, one), one, free), box);
  }

  Builder& build_;
  const image::Preprocess& how_;
};

// From pixel values [B,3,h,w] in RGB, less the padding's colour.
Value* normalisedInGraph(Builder& build, Value* pixels, const GraphLayout& layout,
                         const image::Preprocess& how, bool isPlain) {
  const auto perChannel = [&](const auto& valueOf) {
    return build.constant(Tensor::of<float>({1, 3, 1, 1}, {valueOf(0), valueOf(1), valueOf(2)}));
  };
  const auto factorOf = [&](size_t c) { return isPlain ? 1 : 1 / how.deviation[c]; };
  const auto paddingOf = [&](size_t c) {
    return isPlain ? how.pad[c] : (how.pad[c] - how.mean[c]) / how.deviation[c];
  };
  if (how.bgr) pixels = build.gather(pixels, build.ints({2, 1, 0}), 1);
  // Pad has one colour for all channels.
  pixels = build.sub(pixels, perChannel([&](size_t c) { return how.pad[c]; }));
  if (how.fit == image::Fit::kCentre || how.fit == image::Fit::kTopLeft) {
    Value* none = build.ints({0, 0});
    pixels = build.op("Pad", {pixels, build.concat({none, layout.before, none, layout.after}, 0)});
  }
  return build.add(build.mul(pixels, perChannel(factorOf)), perChannel(paddingOf));
}

}  // namespace

int64_t opsetForEmbedding(const image::Preprocess& preprocess) {
  if (preprocess.fit == image::Fit::kNone) {
    throw badInput("the pre-processing is in the model already");
  }
  if (preprocess.fit == image::Fit::kCrop) {
    throw badInput("--embed-preprocess cannot crop before it resizes")
        .hint("name the pre-processing again with --preprocess");
  }
  return resizeAttributes(preprocess.interpolation).size() > 1 ? 18 : 13;
}

EmbeddedPlacement embedPreprocess(Builder& build, const Inputs& inputs,
                                  const image::Preprocess& preprocess) {
  graph::Rewriter& rewriter = build.rewriter();
  const graph::Graph& graph = rewriter.model().graph();
  const Input& picture = *inputs.image();
  const ImageSize size = inputs.imageSize().value();
  const size_t colours = image::colourAxis(picture.shape).value();
  Value& old = *graph.find(picture.name);
  onnx::TypeProto type = graph::tensorType(ElementType::kUint8, {kDynamic, kDynamic, kDynamic, 3});
  auto& dims = *type.mutable_tensor_type()->mutable_shape()->mutable_dim();
  for (const graph::Declaration* feed : graph.feeds()) {
    if (feed->value == &old) dims[0] = feed->proto.type().tensor_type().shape().dim(0);
  }
  dims[1].set_dim_param("picture_height");
  dims[2].set_dim_param("picture_width");
  Value* bytes = &rewriter.addInput(type);

  Value* shape = build.op("Shape", {bytes});
  Value* batch = inputs.hasOpenBatch() ? build.slice(shape, 0, 0, 1) : build.ints({inputs.batch()});
  Value* sides = build.slice(shape, 0, 1, 3);
  const GraphLayout layout(build, sides, preprocess, size);
  Value* x = build.transpose(build.cast(bytes, ElementType::kFloat), {0, 3, 1, 2});
  x = build.op("Resize",
               {x, nullptr, nullptr, build.concat({batch, build.ints({3}), layout.resized}, 0)},
               resizeAttributes(preprocess.interpolation));
  if (preprocess.crops()) {
    x = build.op("Slice", {x, layout.cut, build.add(layout.cut, layout.count), build.ints({2, 3})});
  }
  if (preprocess.interpolation == Interpolation::kOpenCvCubic ||
      preprocess.interpolation == Interpolation::kPillowBicubic) {
    x = build.op("Clip", {x, build.floatScalar(0), build.floatScalar(255)});
  }
  image::Preprocess how = preprocess;
  if (picture.shape[colours] == 1) {
    Value* luma = build.constant(Tensor::of<float>({1, 3, 1, 1}, {0.299F, 0.587F, 0.114F}));
    x = build.reduce("ReduceSum", build.mul(x, luma), {1}, true);
    how.bgr = false;
  }
  const bool isPlain = picture.type == ElementType::kUint8;
  x = normalisedInGraph(build, x, layout, how, isPlain);
  if (picture.shape[colours] == 1) x = build.slice(x, 1, 0, 1);
  if (colours == 3) x = build.transpose(x, {0, 2, 3, 1});
  // The layers, and whatever reads their shapes, keep a size that inference knows.
  Shape fixed = picture.shape;
  fixed[0] = inputs.hasOpenBatch() ? 0 : inputs.batch();
  x = build.reshape(isPlain ? build.plus(x, 0.5F) : x, fixed);
  if (picture.type != ElementType::kFloat) x = build.cast(x, picture.type);

  for (const Input& input : inputs.all()) {
    if (&input == &picture) continue;
    const Tensor value = sizeFeed(input, size).value();
    Value* times = build.concat({batch, build.ints(Shape(value.shape().size() - 1, 1))}, 0);
    rewriter.replaceInput(*graph.find(input.name),
                          *build.op("Expand", {build.constant(value), times}));
  }
  rewriter.replaceInput(old, *x);
  rewriter.claimName(*bytes, picture.name);
  return {sides, layout.resized, build.sub(layout.before, layout.cut), x};
}

}  // namespace graft::passes
