#include "ocr/network.h"

#include <bit>

#include "passes/engines.h"
#include "passes/execution.h"
#include "passes/shape_ranges.h"

namespace graft::ocr {
namespace {

passes::Input pictureInputOf(load::LoadedModel& loaded) {
  const passes::Inputs inputs = loaded.declaredInputs();
  const passes::Input* picture = inputs.image();
  const size_t outputs = loaded.model.graph().outputs().size();
  if (picture == nullptr || inputs.all().size() != 1 || outputs != 1) {
    throw badInput("it is no model for text")
        .found(fmt::format("{} inputs and {} outputs", inputs.all().size(), outputs))
        .expected("one input that takes pictures, and one output");
  }
  return *picture;
}

}  // namespace

int64_t bucketOf(int64_t size, int64_t unit) {
  const int64_t units = std::max<int64_t>((size + unit - 1) / unit, 1);
  const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(units)));
  return unit * (power >= 4 && units <= power / 4 * 3 ? power / 4 * 3 : power);
}

Network::Network(load::LoadedModel& loaded, const image::Preprocess& usual)
    : input_(pictureInputOf(loaded)), preprocess_(loaded.settings.preprocess.value_or(usual)) {
  readLimits(loaded);
}

void Network::readLimits(const load::LoadedModel& loaded) {
  const bool hasProfile = passes::needsTensorRt(loaded.model);
  const passes::ShapeRanges ranges =
      hasProfile ? passes::readShapeRanges(loaded.model) : passes::ShapeRanges();
  const auto range = ranges.find(input_.name);
  const auto extentOf = [&](size_t axis) -> Extent {
    if (const int64_t size = input_.declared[axis]; size != kDynamic) return {size, size};
    if (range == ranges.end() || range->second.shapes[0].size() != input_.shape.size()) return {};
    return {std::max<int64_t>(range->second.shapes[0][axis], 1),
            std::max<int64_t>(range->second.shapes[2][axis], 1)};
  };
  const size_t height = image::heightAxis(input_.shape);
  limits_ = {extentOf(0), extentOf(height), extentOf(height + 1),
             hasProfile || loaded.session.provider.value_or(Provider::kCpu) != Provider::kCpu};
}

Shape Network::shapeOf(BatchSize size) const {
  Shape shape = input_.shape;
  const size_t height = image::heightAxis(shape);
  shape[0] = limits_.batch.nearest(size[0]);
  shape[height] = limits_.height.nearest(size[1]);
  shape[height + 1] = limits_.width.nearest(size[2]);
  return shape;
}

Tensor Network::input(BatchSize size) const { return {input_.type, shapeOf(size)}; }

BatchSize Network::sizeOf(const Tensor& input) const {
  const size_t height = image::heightAxis(input_.shape);
  return {input.shape()[0], input.shape()[height], input.shape()[height + 1]};
}

Tensor Network::probe(const load::LoadedModel& loaded, image::Size size) const {
  const std::string& output = loaded.model.graph().outputs()[0].value->name();
  const runtime::Tensors results =
      passes::openSession(loaded.model.toProto(),
                          {.ort = loaded.session.ort, .threads = 1, .optimise = false})
          .run({{input_.name, input({1, size.height, size.width})}}, {output});
  if (results.empty()) throw badInput("its output '{}' is no tensor", output);
  return results.at(output).cast(ElementType::kFloat);
}

void Network::compile(load::LoadedModel& loaded, const Compile& how,
                      std::array<BatchSize, 3> sizes) {
  if (!how) return;
  std::vector<graph::InputShapes> shapes;
  shapes.reserve(sizes.size());
  for (const BatchSize& size : sizes) shapes.push_back({{input_.name, shapeOf(size)}});
  how(loaded, shapes);
  readLimits(loaded);
}

void Network::open(onnx::ModelProto model, const runtime::SessionOptions& options) {
  const predict::Sessions& opened =
      sessions_.emplace(std::move(model), options, limits_.wantsFewShapes);
  // A provider that does not load must say so now. The CPU's session waits until it is known
  // whether it will have one core or all.
  if (opened.usesGpu()) opened.on(Cores::kAll);
}

void Network::place(ImageView picture, image::Size size, const Tensor& batch, int64_t index) const {
  const auto axis = [](int source, int64_t length) {
    const auto count = static_cast<int>(length);
    return image::LayoutAxis{
        .resize = {source, count, static_cast<double>(source) / count, 0, count}};
  };
  image::Preprocess how = preprocess_;
  // OpenCV's filters skip pixels in a strong reduction, and with them thin strokes.
  if (picture.height > 2 * size.height) how.interpolation = image::Interpolation::kPillowBilinear;
  const auto [count, height, width] = sizeOf(batch);
  image::letterbox(
      picture, how, batch.rows(index, 1),
      image::Layout{
          {height, width}, axis(picture.width, size.width), axis(picture.height, size.height)});
}

std::vector<Tensor> Network::run(const Tensor& batch, Cores cores) const {
  const std::vector<std::string>& names = sessions().outputs();
  const runtime::Tensors results =
      sessions().on(cores).run({{input_.name, batch.cast(input_.type)}}, names);
  std::vector<Tensor> outputs;
  outputs.reserve(names.size());
  for (const std::string& name : names) outputs.push_back(results.at(name));
  return outputs;
}

}  // namespace graft::ocr
