#include "load/loaded_model.h"

#include <algorithm>

#include "detect/plugins/plugin.h"
#include "image/presets.h"
#include "passes/discovery/trial_runs.h"
#include "passes/engines.h"
#include "passes/feeds.h"
#include "passes/repair.h"
#include "passes/shape_ranges.h"
#include "support/engine_format.h"
#include "support/simd.h"

namespace graft::load {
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

LoadedModel::LoadedModel(const std::filesystem::path& file, runtime::SessionOptions options,
                         const ImportOptions& import)
    : model(readSource(file, import, origin)), session(std::move(options)) {
  model.graph().sort();
  settings = detect::readSettings(model);
  const std::optional<image::Size> size = declaredPictureSize();
  // Ultralytics' metadata is the model's own word, while a file may belong to its neighbour.
  if (size && !origin.isPaddle && !settings.preprocess && !model.metadata("task")) {
    if (const auto config = findPictureConfig(file, *size, searchWarnings_)) adopt(*config);
    std::ranges::copy(searchWarnings_, std::back_inserter(origin.warnings));
  }
  for (const graph::Node* engine : passes::findEngines(model)) passes::subgraphOf(*engine);
  // The engine says so too, but in ORT's log, which is off here.
  if (session.onTargets && passes::usesBf16(model) && !simd::gainsByBf16()) {
    origin.warnings.emplace_back(engine_format::kNoBf16);
  }
  if (passes::needsTensorRt(model)) fitProfile();
  textRole_ = passes::textRoleOf(model);
  if (textRole_ != passes::TextRole::kNone) {
    evidence.suggestedSize = textRole_ == passes::TextRole::kRecogniser
                                 ? passes::kTextLineSize
                                 : image::Size{passes::kTextPageSide, passes::kTextPageSide};
  }
}

LoadedModel::LoadedModel(const LoadedModel& like, graph::Model version)
    : model(std::move(version)),
      session(like.session),
      settings(like.settings),
      evidence(like.evidence),
      textRole_(like.textRole_),
      inputs_(like.inputs_),
      edited_(true) {}

std::optional<image::Size> LoadedModel::declaredPictureSize() const {
  for (const graph::Declaration* feed : model.graph().feeds()) {
    Shape shape = feed->shape().value_or(Shape{});
    if (shape.size() == 4 && !image::colourAxis(shape) && shape[1] == kDynamic) shape[1] = 3;
    if (!image::colourAxis(shape)) continue;
    return image::Size{shape[image::heightAxis(shape)], shape[image::heightAxis(shape) + 1]};
  }
  return std::nullopt;
}

void LoadedModel::adopt(const PictureConfig& config) {
  settings.preprocess = config.preprocess;
  const image::Size declared = declaredPictureSize().value_or(image::Size{});
  if (config.size && (declared.height == kDynamic || declared.width == kDynamic) &&
      !passes::needsTensorRt(model)) {
    settings.head.imageSize = config.size;
  }
  if (!config.names.empty() && !model.metadata(detect::kNamesKey)) {
    model.setMetadata(detect::kNamesKey, detect::formatNames(config.names));
  }
  if (config.textBoxes) settings.textBoxes = config.textBoxes;
  origin.preprocessFile = config.file;
  detect::writeSettings(model, settings);
}

void LoadedModel::choosePreprocess(const std::string& nameOrFile) {
  if (nameOrFile.empty()) return;
  if (settings.embedsPreprocess()) {
    throw badInput("--preprocess does not apply: the model has its pre-processing inside");
  }
  for (const std::string& outdated : searchWarnings_) std::erase(origin.warnings, outdated);
  std::error_code ignored;
  if (std::ranges::count(image::presets(), nameOrFile, &image::Preset::name) == 0 &&
      (nameOrFile.find_first_of("./") != std::string::npos ||
       std::filesystem::exists(nameOrFile, ignored))) {
    const image::Size size = declaredPictureSize().value_or(image::Size{kDynamic, kDynamic});
    return adopt(readPictureConfig(nameOrFile, size, origin.warnings));
  }
  const image::Preset& preset = image::presetNamed(nameOrFile);
  adopt({preset.preprocess, settings.head.imageSize ? std::nullopt : preset.size});
}

// Pictures get the usual size of the profile, unless the stored size lies within that.
void LoadedModel::fitProfile() {
  const passes::ShapeRanges ranges = passes::readShapeRanges(model);
  const passes::Inputs declared = declaredInputs();
  const passes::Input* input = declared.image();
  const auto range = input == nullptr ? ranges.end() : ranges.find(input->name);
  if (range == ranges.end() || range->second.shapes[1].size() != input->shape.size()) return;
  const auto& [minimum, usual, largest] = range->second.shapes;
  const size_t first = image::heightAxis(input->shape);
  const auto within = [&](size_t axis) {
    return input->shape[axis] >= minimum[axis] && input->shape[axis] <= largest[axis];
  };
  if (!settings.head.imageSize || !within(first) || !within(first + 1)) {
    settings.head.imageSize = {usual[first], usual[first + 1]};
  }
}

void LoadedModel::takeEvidence(std::span<const std::filesystem::path> samples,
                               BatchAxesOption batchAxes) {
  evidence.samples = passes::readSampleFiles(samples);
  evidence.batchAxes = std::move(batchAxes);
}

passes::Inputs LoadedModel::declaredInputs() {
  evidence.imageSize = settings.head.imageSize;
  return passes::Inputs(model, evidence);
}

const passes::Inputs& LoadedModel::inputs() {
  if (!inputs_) {
    evidence.imageSize = settings.head.imageSize;
    inputs_ = passes::discoverInputs(model, evidence, session);
  } else if (edited_) {
    inputs_ = inputs_->after(model);
  }
  edited_ = false;
  return *inputs_;
}

const passes::MeasuredShapes& LoadedModel::measurement() {
  if (measurement_) return *measurement_;
  return measurement_.emplace(passes::measurement(model, inputs(), session));
}

void LoadedModel::changed() {
  edited_ = true;
  measurement_.reset();
}

void LoadedModel::chooseSize(passes::ImageSize size) {
  if (size.height == 0 && size.width == 0) return;
  if (std::min(size.height, size.width) < 1 ||
      std::max(size.height, size.width) > image::kLargestSide) {
    throw badInput("--imgsz is {}x{}", size.height, size.width)
        .expected(fmt::format("sides from 1 to {}", image::kLargestSide));
  }
  settings.head.imageSize = size;
  evidence.imageSize = size;
  if (auto& preprocess = settings.preprocess; preprocess && preprocess->shortestEdge > 0) {
    preprocess->multiple = preprocess->shortestEdge = preprocess->longestEdge = 0;
  }
  if (const auto actual = declaredInputs().imageSize(); actual && *actual != size) {
    throw badInput("--imgsz is {}x{}, but the model's input is fixed at {}x{}", size.height,
                   size.width, actual->height, actual->width);
  }
}

std::vector<Finding> LoadedModel::mendOpenSize() {
  const auto mayBeOpenPicture = [](const graph::Declaration* feed) {
    const Shape shape = feed->shape().value_or(Shape{});
    return shape.size() == 4 && !isStatic({shape.begin() + 1, shape.end()});
  };
  if (std::ranges::none_of(model.graph().feeds(), mayBeOpenPicture)) return {};
  const passes::Inputs found = inputs();
  const passes::Input* picture = found.image();
  const auto isFixed = [&](const passes::Input& input) {
    return &input == picture || !input.hasOpenSize();
  };
  if (picture == nullptr || !found.hasOneSize() || !std::ranges::all_of(found.all(), isFixed) ||
      passes::Samples(found, {}, evidence.samples).groups().size() > 1) {
    return {};
  }
  graph::Rewriter(model, "").redeclare([&](const graph::Value& value, onnx::TypeProto& type) {
    if (value.name() != picture->name) return;
    auto& dims = *type.mutable_tensor_type()->mutable_shape()->mutable_dim();
    for (int axis = 1; axis < dims.size(); ++axis) dims[axis].set_dim_value(picture->shape[axis]);
  });
  changed();
  const passes::ImageSize size = found.imageSize().value();
  return {
      {"false-dynamic-size", Finding::Severity::kError,
       fmt::format("the height and width of '{}' are open in name only: it runs at {}x{}, and at "
                   "none of the larger and smaller sizes that were tried",
                   picture->name, size.height, size.width)}};
}

std::vector<Finding> LoadedModel::mendRowCounts() {
  const graph::Node* nms = detect::findNms(model);
  if (settings.nms || nms == nullptr || !detect::isStandardNms(*nms)) return {};
  try {
    return passes::repairRowCounts(model, measurement().shapes);
  } catch (const Error&) {
    return {};  // whatever needs a run will say why there is none
  }
}

detect::Head LoadedModel::findHead(const detect::HeadRequest& request, Warnings& notes) {
  if (passes::findEngines(model).empty()) {
    return detect::findHead(model, measurement(), request, notes);
  }
  graph::Model plain(model.toProto());
  passes::expandEngines(plain);
  return detect::findHead(plain, passes::measurement(plain, inputs(), session), request, notes);
}

detect::Head LoadedModel::outputHead(Warnings& notes) {
  if (!settings.nms) return findHead(settings.head, notes);
  // Graft declares these outputs truly, so nothing need be run.
  passes::MeasuredShapes declared{inputs(), {}, session};
  for (const graph::Declaration& output : model.graph().outputs()) {
    Shape shape = output.shape().value_or(Shape{});
    std::ranges::replace(shape, kDynamic, 1);
    declared.shapes[output.value->name()] = {output.type(), shape};
  }
  detect::Head head = detect::findHead(model, declared, settings.outputHead(), notes);
  head.classes = settings.classes;
  return head;
}

std::optional<detect::Head> LoadedModel::outputHeadIfAny() {
  if (textRole_ != passes::TextRole::kNone) return std::nullopt;
  try {
    Warnings ignored;
    const detect::Head head = outputHead(ignored);
    return head.extras.task == Task::kSemantic ? std::nullopt : std::optional(head);
  } catch (const Error&) {
    return std::nullopt;
  }
}

detect::Head LoadedModel::decodedHead(Warnings& notes) {
  detect::HeadRequest request = settings.head;
  request.mayBeMap = textRole_ == passes::TextRole::kNone;
  return settings.nms ? outputHead(notes) : findHead(request, notes);
}

std::optional<detect::Head> LoadedModel::decodedHeadIfAny() try {
  Warnings ignored;
  return decodedHead(ignored);
} catch (const Error&) {
  return std::nullopt;
}

std::optional<image::Preprocess> LoadedModel::preprocessFor(const detect::Head* head) {
  if (!settings.preprocess && textRole_ != passes::TextRole::kNone) {
    return passes::textPreprocess(textRole_);
  }
  if (settings.preprocess || head == nullptr) return settings.preprocess;
  const std::string_view name = detect::usualPreprocess(model, *head);
  if (name.empty()) return std::nullopt;
  image::Preprocess usual = image::presetNamed(name).preprocess;
  // Ultralytics stretches for a classifier whose input is not square.
  if (const auto size = inputs().imageSize();
      usual.crops() && size && size->height != size->width) {
    usual.fit = image::Fit::kStretch;
  }
  return usual;
}

passes::Samples LoadedModel::samples(const detect::Head* head) {
  passes::Inputs found = inputs();
  for (const passes::Input& input : inputs().all()) {
    // Where a head is fed as it is, its scores and sizes cannot be negative.
    if (head == nullptr || input.contents.low >= 0 || !input.contents.isPlainNoise()) continue;
    passes::Contents positive = input.contents;
    positive.low = 0;
    found.setContents(input.name, positive);
  }
  // Generated pictures need only be in a likely range.
  const bool classifies = head != nullptr && head->extras.task == Task::kClassify;
  const image::Preprocess likely =
      image::presetNamed(classifies ? "imagenet" : "letterbox").preprocess;
  return {std::move(found), preprocessFor(head).value_or(likely), evidence.samples};
}

void LoadedModel::requirePreprocess(const detect::Head* head) {
  const auto isPicture = [](const passes::SampleFile& file) { return file.arrays.empty(); };
  if (std::ranges::none_of(evidence.samples, isPicture) || preprocessFor(head)) return;
  const passes::Inputs declared = declaredInputs();
  // Plain pixels suit a uint8 input, and for a sample their placement does not matter.
  if (declared.image() != nullptr && declared.image()->type != ElementType::kUint8) {
    throw unknownPreprocess(searchWarnings_);
  }
}

Error unknownPreprocess(const Warnings& warnings) {
  Error error =
      badInput("nothing says how this model's pictures are prepared, and a guess costs accuracy");
  if (!warnings.empty()) {
    error = std::move(error).found(fmt::format("{}", fmt::join(warnings, "; ")));
  }
  return std::move(error)
      .expected(fmt::format("--preprocess with one of {}; or with the model's "
                            "preprocessor_config.json, timm config.json or Paddle yml",
                            image::presetNames()))
      .hint(
          "`graft convert --preprocess NAME` stores the choice; with labelled pictures, `graft "
          "eval "
          "--preprocess auto` finds the best; .npy files are fed as they are");
}

std::optional<detect::NmsRules> LoadedModel::nmsRules() const {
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

std::vector<TensorInfo> LoadedModel::describeInputs() const {
  std::vector<TensorInfo> infos;
  for (const graph::Declaration* input : model.graph().feeds()) {
    infos.push_back(describeValue(*input));
  }
  return infos;
}

std::vector<TensorInfo> LoadedModel::describeOutputs() const {
  std::vector<TensorInfo> infos;
  std::ranges::transform(model.graph().outputs(), std::back_inserter(infos), describeValue);
  return infos;
}

}  // namespace graft::load
