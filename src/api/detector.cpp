#include <algorithm>

#include "api/loaded_detector.h"
#include "detect/rows.h"
#include "detect/settings.h"
#include "detect/tail.h"
#include "graph/onnx_file.h"
#include "passes/execution.h"
#include "passes/feeds.h"

namespace graft {
namespace api {
namespace {

constexpr int kMaxBatch = 4096;
constexpr int kMaxThreads = 1024;

// The outputs of a model that others gave a TensorRT plugin, or that lost our metadata.
std::vector<std::string> outputsOfForeignNms(const graph::Node& nms) {
  const bool plugin = nms.op() == "EfficientNMS_TRT" || nms.op() == "EfficientIdxNMS_TRT" ||
                      nms.op() == "BatchedNMS_TRT" || nms.op() == "BatchedNMSDynamic_TRT";
  if (!plugin && nms.op() != "DetectionNMS") {
    throw badInput("the model has NMS inside, {}, whose outputs Graft cannot read", nms.describe())
        .hint("run the export without NMS, or give it Graft's with `graft convert --nms`");
  }
  std::vector<std::string> names;
  for (size_t i = 0; i < (plugin ? 4 : 1); ++i) {
    if (!nms.output(i).isOutput()) {
      throw badInput("the results of {} are not the model's outputs", nms.describe());
    }
    names.push_back(nms.output(i).name());
  }
  return names;
}

size_t chooseBatch(const graph::Model& model, const passes::Inputs& inputs, int requested,
                   Warnings& warnings) {
  const auto couplesImages = [](const graph::Node* node) {
    return node->is("DynamicQuantizeLinear");
  };
  if (inputs.hasOpenBatch() && requested > 1 &&
      std::ranges::any_of(model.graph().nodes(), couplesImages)) {
    warnings.emplace_back(
        "dynamic quantisation makes the images of a batch affect each other, so they run one at a "
        "time");
    return 1;
  }
  // On a CPU, one image at a time stays in the cache and is at least as fast.
  if (inputs.hasOpenBatch()) return std::max(requested, 1);
  if (requested != 0 && requested != inputs.batch()) {
    warnings.push_back(
        fmt::format("the model's batch is fixed at {}, so that is used; `graft convert "
                    "--dynamic-batch` frees it",
                    inputs.batch()));
  }
  if (inputs.batch() > kMaxBatch) {
    throw badInput("the model's batch is {}; the limit is {}", inputs.batch(), kMaxBatch);
  }
  return inputs.batch();
}

Detection toDetection(const detect::Row& row, const Prepared& image, const detect::Names& names) {
  const auto label = static_cast<int>(row.label);
  const bool named = label >= 0 && label < std::ssize(names);
  Detection detection{row.box, row.score, label, named ? names[label] : std::to_string(label)};
  if (!image.placement) return detection;
  const auto unplace = [](float& value, int offset, float scale, int size) {
    value =
        std::clamp((value - static_cast<float>(offset)) / scale, 0.0F, static_cast<float>(size));
  };
  for (const size_t corner : {0, 2}) {
    unplace(detection.box[corner], image.placement->left, image.placement->scaleX, image.width);
    unplace(detection.box[corner + 1], image.placement->top, image.placement->scaleY, image.height);
  }
  return detection;
}

}  // namespace

LoadedDetector LoadedDetector::load(const std::filesystem::path& file,
                                    const DetectorOptions& options) {
  if (options.batch < 0 || options.batch > kMaxBatch) {
    throw badInput("--batch is {}", options.batch).expected(fmt::format("1 to {}", kMaxBatch));
  }
  if (options.threads < 0 || options.threads > kMaxThreads) {
    throw badInput("--threads is {}", options.threads)
        .expected(fmt::format("1 to {}", kMaxThreads));
  }
  const runtime::SessionOptions session{.ort = options.ort, .threads = options.threads};
  graph::Model model = graph::readModel(file);
  model.graph().sort();
  detect::Settings settings = detect::readSettings(model);
  const passes::Inputs inputs(model, settings.imageSize.value_or(passes::ImageSize{}));
  Warnings warnings;

  std::vector<std::string> outputs;
  if (settings.nms) {
    outputs = detect::outputNames(settings.nms->form);
  } else if (const graph::Node* nms = detect::findNms(model)) {
    outputs = outputsOfForeignNms(*nms);
    if (!settings.stored && inputs.image() != nullptr) {
      warnings.emplace_back(
          "the model does not store its pre-processing, so YOLOv5's is used; `graft convert "
          "--preprocess` stores another");
    }
  } else {
    const detect::Head head =
        detect::findHead(model, passes::survey(model, inputs, session),
                         {settings.head, settings.headTensor, settings.imageSize}, warnings);
    detect::addNmsTail(model, inputs, head, detect::planNms({}, warnings));
    outputs = detect::outputNames(NmsOptions{}.form);
    settings.classes = head.classes;
    if (!settings.stored) settings.preprocess = detect::preprocessNamed(head.kind->preprocess);
  }
  detect::Names names =
      detect::storedNames(model.metadata(detect::kNamesKey), settings.classes, warnings);
  const size_t batch = chooseBatch(model, inputs, options.batch, warnings);
  onnx::ModelProto proto = model.toProto();
  return {.options = options,
          .inputs = inputs,
          .session = passes::openSession(proto, session),
          .model = std::move(proto),
          .outputs = outputs,
          .preprocess = settings.preprocess,
          .names = std::move(names),
          .batch = batch,
          .warnings = warnings};
}

Prepared LoadedDetector::prepare(ImageView picture) const {
  const passes::Input* input = inputs.image();
  if (input == nullptr || inputs.all().size() != 1) {
    throw badInput("the model takes something other than one batch of pictures")
        .hint("give its inputs as a .npy or .npz file");
  }
  const Tensor tensor(input->type, inputs.shapes(1).at(input->name));
  return {{{input->name, tensor}},
          image::letterbox(picture, preprocess, tensor),
          picture.width,
          picture.height};
}

std::vector<std::vector<Detection>> LoadedDetector::infer(const runtime::Session& runner,
                                                          std::span<const Prepared> images) const {
  std::vector<std::vector<Detection>> results;
  for (size_t first = 0; first < images.size(); first += batch) {
    const auto group = images.subspan(first, std::min(batch, images.size() - first));
    std::vector<runtime::Tensors> feeds;
    for (const Prepared& image : group) feeds.push_back(image.feeds);
    if (!inputs.hasOpenBatch()) feeds.resize(batch, group[0].feeds);
    const auto rows =
        detect::readRows(runner.run(passes::joinFeeds(feeds, inputs), outputs), outputs);
    if (rows.size() != feeds.size()) {
      throw badInput("the model gives results for {} images in a batch of {}", rows.size(),
                     feeds.size())
          .hint("mend it with `graft convert --dynamic-batch`");
    }
    for (size_t i = 0; i < group.size(); ++i) {
      auto& detections = results.emplace_back();
      for (const detect::Row& row : rows[i]) {
        detections.push_back(toDetection(row, group[i], names));
      }
    }
  }
  return results;
}

}  // namespace api

Detector::Detector(const std::filesystem::path& model, const DetectorOptions& options)
    : state_(std::make_shared<State>(State{api::LoadedDetector::load(model, options)})) {}

const std::vector<std::string>& Detector::warnings() const { return state_->warnings; }

std::vector<std::vector<Detection>> Detector::detect(std::span<const ImageView> pictures) const {
  std::vector<std::vector<Detection>> results;
  for (size_t first = 0; first < pictures.size(); first += state_->batch) {
    std::vector<api::Prepared> images;
    for (const ImageView& picture :
         pictures.subspan(first, std::min(state_->batch, pictures.size() - first))) {
      images.push_back(state_->prepare(picture));
    }
    std::ranges::move(state_->infer(state_->session, images), std::back_inserter(results));
  }
  return results;
}

}  // namespace graft
