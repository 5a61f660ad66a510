#include "api/subject.h"

#include <algorithm>

#include "detect/plugins/plugin.h"
#include "passes/engines.h"
#include "passes/feeds.h"
#include "passes/repair.h"
#include "passes/shape_ranges.h"
#include "support/engine_format.h"
#include "support/numpy_files.h"
#include "support/simd.h"

namespace graft::api {
namespace {

TensorInfo describeValue(const graph::Declaration& declaration) {
  TensorInfo info{declaration.value->name(), nameOf(declaration.type()), {}};
  for (const auto& dim : declaration.proto.type().tensor_type().shape().dim()) {
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    info.dimensions.emplace_back(fixed ? std::to_string(dim.dim_value())
                                       : std::string(dim.dim_param()));
    if (info.dimensions.back().empty()) info.dimensions.back() = "?";
  }
  return info;
}

std::optional<float> numberIn(const graph::Value* value) {
  const auto tensor = value == nullptr ? std::nullopt : value->constant();
  if (!tensor || tensor->size() != 1) return std::nullopt;
  return tensor->cast(ElementType::kFloat).values<float>()[0];
}

}  // namespace

Subject::Subject(const std::filesystem::path& file, runtime::SessionOptions options,
                 const ImportOptions& import)
    : model(readSource(file, import, origin)), session(std::move(options)) {
  model.graph().sort();
  settings = detect::readSettings(model);
  for (const graph::Node* engine : passes::findEngines(model)) passes::subgraphOf(*engine);
  // The engine says so too, but in ORT's log, which is off here.
  if (session.onTargets && passes::usesBf16(model) && !simd::gainsByBf16()) {
    origin.warnings.emplace_back(engine_format::kNoBf16);
  }
  if (passes::needsTensorRt(model)) fitProfile();
}

// Pictures get the usual size of the profile, unless the stored size lies within that.
void Subject::fitProfile() {
  const passes::ShapeRanges ranges = passes::readShapeRanges(model);
  const passes::Input* input = inputs().image();
  const auto range = input == nullptr ? ranges.end() : ranges.find(input->name);
  if (range == ranges.end() || range->second.shapes[1].size() != input->shape.size()) return;
  const auto& [least, usual, largest] = range->second.shapes;
  const size_t first = image::heightAxis(input->shape);
  const auto within = [&](size_t axis) {
    return input->shape[axis] >= least[axis] && input->shape[axis] <= largest[axis];
  };
  if (!settings.head.imageSize || !within(first) || !within(first + 1)) {
    settings.head.imageSize = {usual[first], usual[first + 1]};
  }
  changed();
}

const passes::Inputs& Subject::inputs() {
  if (inputs_) return *inputs_;
  return inputs_.emplace(model, settings.head.imageSize.value_or(passes::ImageSize{}), example_);
}

const passes::Survey& Subject::survey() {
  if (survey_) return *survey_;
  return survey_.emplace(passes::survey(model, inputs(), session));
}

void Subject::changed() {
  inputs_.reset();
  survey_.reset();
}

void Subject::chooseSize(passes::ImageSize size) {
  if (size.height == 0 && size.width == 0) return;
  if (std::min(size.height, size.width) < 1 ||
      std::max(size.height, size.width) > detect::kLargestSide) {
    throw badInput("--imgsz is {}x{}", size.height, size.width)
        .expected(fmt::format("sides from 1 to {}", detect::kLargestSide));
  }
  settings.head.imageSize = size;
  changed();
  if (const auto actual = inputs().imageSize(); actual && *actual != size) {
    throw badInput("--imgsz is {}x{}, but the model's input is fixed at {}x{}", size.height,
                   size.width, actual->height, actual->width);
  }
}

void Subject::followSamples(std::span<const std::filesystem::path> files) {
  const auto file = std::ranges::find_if(files, isNumpyFile);
  if (file != files.end()) followExample(passes::shapesOf(passes::readArrays(*file, inputs())));
}

void Subject::followExample(graph::InputShapes shapes) {
  example_ = std::move(shapes);
  changed();
}

std::vector<Finding> Subject::mendRowCounts() {
  const graph::Node* nms = detect::findNms(model);
  if (settings.nms || nms == nullptr || !detect::isStandardNms(*nms)) return {};
  try {
    return passes::repairRowCounts(model, survey().shapes);
  } catch (const Error&) {
    return {};  // whatever needs a run will say why there is none
  }
}

detect::Head Subject::outputHead(Warnings& notes) {
  if (!settings.nms && !passes::findEngines(model).empty()) {
    graph::Model plain(model.toProto());  // engines hide what tells one head from another
    passes::expandEngines(plain);
    return detect::findHead(plain, passes::survey(plain, inputs(), session), settings.head, notes);
  }
  if (!settings.nms) return detect::findHead(model, survey(), settings.head, notes);
  // Graft declares these outputs truly, so nothing need be run.
  passes::Survey declared{inputs(), {}, session};
  for (const graph::Declaration& output : model.graph().outputs()) {
    Shape shape = output.shape().value_or(Shape{});
    std::ranges::replace(shape, kDynamic, 1);
    declared.shapes[output.value->name()] = {output.type(), shape};
  }
  detect::Head head = detect::findHead(model, declared, settings.outputHead(), notes);
  head.classes = settings.classes;
  return head;
}

std::optional<detect::Head> Subject::outputHeadIfAny() {
  try {
    Warnings ignored;
    return outputHead(ignored);
  } catch (const Error&) {
    return std::nullopt;
  }
}

image::Preprocess Subject::preprocessFor(const detect::Head* head) const {
  if (settings.preprocess || head == nullptr) {
    return settings.preprocess.value_or(image::Preprocess{});
  }
  return detect::preprocessNamed(detect::usualPreprocess(model, *head));
}

verify::Samples Subject::samplesFrom(std::span<const std::filesystem::path> files) {
  const std::optional<detect::Head> head = outputHeadIfAny();
  return {inputs(), preprocessFor(head ? &*head : nullptr), files};
}

std::optional<detect::NmsRules> Subject::nmsRules() const {
  if (settings.nms) return settings.nms;
  if (const auto plugins = detect::findPlugins(model); !plugins.empty()) return plugins[0].rules;
  const graph::Node* nms = detect::findNms(model);
  const auto iou = nms == nullptr || !detect::isStandardNms(*nms) ? std::nullopt
                                                                  : numberIn(nms->optionalInput(3));
  if (!iou) return std::nullopt;
  return detect::NmsRules{.form = NmsForm::kOnnx,
                          .confidence = numberIn(nms->optionalInput(4)).value_or(0),
                          .iou = *iou,
                          .maxDetections = 0};
}

std::vector<TensorInfo> Subject::describeInputs() const {
  std::vector<TensorInfo> infos;
  for (const graph::Declaration* input : model.graph().feeds()) {
    infos.push_back(describeValue(*input));
  }
  return infos;
}

std::vector<TensorInfo> Subject::describeOutputs() const {
  std::vector<TensorInfo> infos;
  std::ranges::transform(model.graph().outputs(), std::back_inserter(infos), describeValue);
  return infos;
}

}  // namespace graft::api
