#include <algorithm>
#include <cmath>

#include "api/loaded_detector.h"
#include "api/on_tensorrt.h"
#include "detect/quantised_head.h"
#include "detect/refute.h"
#include "detect/tail.h"
#include "detect/threshold.h"
#include "load/loaded_model.h"
#include "passes/engines.h"
#include "passes/execution.h"
#include "passes/feeds.h"
#include "runtime/time_limit.h"
#include "verify/batch_check.h"

namespace graft {
namespace api {
namespace {

constexpr int kMaxBatch = 4096;
constexpr int kMaxThreads = 1024;

constexpr size_t kTopClasses = 5;

size_t wantedBatch(const passes::Inputs& inputs, int requested, Warnings& warnings) {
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

// A declared batch is used only once it has been checked.
size_t chooseBatch(load::LoadedModel& loaded, const detect::Head& head, int requested,
                   Warnings& warnings) {
  const size_t wanted = wantedBatch(loaded.inputs(), requested, warnings);
  if (wanted == 1) return 1;
  const verify::BatchCheck check = verify::checkBatch(loaded.model, loaded.samples(&head),
                                                      static_cast<int64_t>(wanted), loaded.session);
  if (!check.fault && !check.doubt) return wanted;
  warnings.push_back(
      fmt::format("the images run one at a time, because the model's batch {}: {}; `graft convert "
                  "--dynamic-batch` gives it a true one",
                  check.fault ? "is not a true one" : "could not be checked",
                  check.fault.value_or(check.doubt.value_or(""))));
  return 1;
}

// The head that Graft's own NMS reads, if the graph still shows it as it was.
std::optional<detect::Head> storedHead(load::LoadedModel& loaded) try {
  if (!detect::showsStoredHead(loaded.model, loaded.settings)) return std::nullopt;
  Warnings ignored;
  detect::Head head =
      detect::findHead(loaded.model, loaded.measurement(), loaded.settings.head, ignored);
  return head.classes == loaded.settings.classes ? std::optional(head) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

// A lower threshold may let in more candidates than the file's NMS reads, so Graft's own makes way
// for the fused form, which has no cap. Returns the head that the outputs then have.
detect::Head withoutCaps(load::LoadedModel& loaded, const detect::Head& head, float confidence,
                         Warnings& warnings) {
  detect::NmsRules rules = loaded.settings.nms.value_or(detect::NmsRules{});
  const float stored = std::exchange(rules.confidence, confidence);
  if (rules.form == NmsForm::kFused || confidence >= stored || !detect::reachesCaps(rules)) {
    return head;
  }
  // Outside TensorRT, the standard op has no cap.
  const bool capped = detect::isPlugin(rules.form) || head.isRotated();
  if (capped && !detect::showsStoredHead(loaded.model, loaded.settings) &&
      !passes::findEngines(loaded.model).empty()) {
    passes::expandEngines(loaded.model);
    warnings.push_back(fmt::format(
        "with --conf {}, the model runs without its engines; to keep them, convert it with that "
        "threshold before compiling it",
        confidence));
  }
  loaded.changed();
  std::optional<detect::Head> dense = storedHead(loaded);
  if (!dense) {
    if (!capped) return head;
    throw badInput(
        "--conf {} cannot apply: the model's NMS may drop candidates, and its head is hidden",
        confidence)
        .hint(fmt::format("convert the export again with --conf {}, or with --nms fused",
                          confidence));
  }
  rules.form = NmsForm::kFused;
  detect::exposeHead(loaded.model, loaded.inputs(), *dense);
  return detect::addNmsTail(loaded.model, loaded.inputs(), *dense,
                            detect::planNms(rules, dense->extras, warnings));
}

// Gives a head that is not final the fused NMS, and returns the head that the outputs then have.
detect::Head finalHead(load::LoadedModel& loaded, detect::Head head, const DetectorOptions& options,
                       Warnings& warnings) {
  const detect::NmsRules rules = detect::resolve({.confidence = options.confidence});
  if (head.isFinal()) return head;
  detect::NmsPlan plan = detect::planNms(rules, head.extras, warnings);
  if (head.kind->needsNoNms) plan.iou = 1;
  detect::exposeHead(loaded.model, loaded.inputs(), head);
  return detect::addNmsTail(loaded.model, loaded.inputs(), head, plan);
}

// No graph shows the pre-processing, and these kinds are trained with several.
void warnOfPreprocess(const load::LoadedModel& loaded, const detect::Head& head,
                      Warnings& warnings) {
  const std::string_view name = detect::usualPreprocess(loaded.model, head);
  const bool settled =
      loaded.model.metadata("task") || (!head.isFinal() && head.kind->decode == nullptr);
  if (loaded.settings.preprocess || settled) return;
  warnings.push_back(fmt::format(
      "the model does not store its pre-processing, so `{}` is used, as is usual for a {} "
      "head; `graft convert --preprocess` stores another",
      name, head.kind->name));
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
  graft::load::LoadedModel loaded(file, {.ort = options.ort,
                                         .threads = options.threads,
                                         .onTargets = true,
                                         .provider = options.provider,
                                         .trial = false});
  loaded.evidence.needsValues = false;
  Warnings warnings = loaded.origin.warnings;
  for (const Finding& fault : loaded.mendOpenSize()) warnings.push_back(fault.message);
  const passes::Inputs inputs = loaded.inputs();
  if (const std::optional<Finding> ruin = detect::mendRuinedScores(loaded.model)) {
    warnings.push_back(ruin->message + "; they are read before that");
    loaded.changed();
  }
  const detect::Head found = loaded.outputHead(warnings);
  if (inputs.image() != nullptr) warnOfPreprocess(loaded, found, warnings);
  const image::Preprocess preprocess = loaded.preprocessFor(&found);
  const size_t batch = chooseBatch(loaded, found, options.batch, warnings);
  detect::Head head = finalHead(loaded, found, options, warnings);
  if (options.confidence && found.isFinal() && head.extras.task != Task::kClassify) {
    detect::lowerThresholds(loaded.model, head, *options.confidence);
    head = withoutCaps(loaded, head, *options.confidence, warnings);
  }
  const bool filtered = !found.isFinal() || loaded.settings.nms ||
                        head.kind->rows == detect::RowFormat::kPlugin ||
                        head.extras.task == Task::kClassify;

  detect::Names names =
      detect::storedNames(loaded.model.metadata(detect::kNamesKey), head.classes, warnings);
  const int64_t full = inputs.hasOpenBatch() ? static_cast<int64_t>(batch) : inputs.batch();
  compileIfOnTensorRt(loaded, std::array{inputs.shapes(full), inputs.shapes(inputs.batch())});
  onnx::ModelProto proto = loaded.model.release();
  return {.options = options,
          .inputs = inputs,
          .session = passes::openSession(proto, loaded.session),
          .model = std::move(proto),
          .head = head,
          .confidence =
              options.confidence.value_or(filtered ? -INFINITY : detect::NmsRules{}.confidence),
          .preprocess = preprocess,
          .names = std::move(names),
          .batch = batch,
          .warnings = warnings,
          .files = loaded.origin.files};
}

Prepared LoadedDetector::prepare(ImageView picture) const {
  const passes::Input* main = inputs.image();
  Prepared prepared{.width = picture.width, .height = picture.height};
  for (const passes::Input& input : inputs.all()) {
    if (&input == main) {
      const Tensor& tensor = prepared.feeds[input.name] =
          Tensor(input.type, inputs.shapes(1).at(input.name));
      prepared.placement = image::letterbox(picture, preprocess, tensor);
    } else if (const auto size =
                   passes::sizeFeed(input, inputs.imageSize().value_or(passes::ImageSize{}));
               size && main != nullptr) {
      prepared.feeds[input.name] = *size;
    } else {
      throw badInput("the model takes something other than one batch of pictures")
          .hint("give its inputs as a .npy or .npz file");
    }
  }
  return prepared;
}

std::vector<std::vector<Detection>> LoadedDetector::infer(const runtime::Session& runner,
                                                          std::span<const Prepared> images) const {
  std::vector<std::string> outputs = head.sources;
  if (!head.extras.prototypes.empty()) outputs.push_back(head.extras.prototypes);
  std::vector<std::vector<Detection>> results;
  for (size_t first = 0; first < images.size(); first += batch) {
    const auto group = images.subspan(first, std::min(batch, images.size() - first));
    std::vector<runtime::Tensors> feeds;
    for (const Prepared& image : group) feeds.push_back(image.feeds);
    if (!inputs.hasOpenBatch()) feeds.resize(inputs.batch(), group[0].feeds);
    const runtime::Tensors values = runner.run(passes::joinFeeds(feeds, inputs), outputs);
    std::vector<detect::Rows> rows = detect::readRows(values, head, std::ssize(feeds));
    for (size_t i = 0; i < group.size(); ++i) {
      if (const std::optional<std::string> fault = detect::refuteRows(head, rows[i])) {
        throw badInput(
            "the model's results are impossible, so it is read as the wrong kind of head")
            .found(*fault)
            .hint(
                "`graft inspect` on the model as it was exported shows the kinds that fit, if any");
      }
      std::erase_if(rows[i], [&](const detect::Row& row) { return !(row.score > confidence); });
      std::ranges::stable_sort(rows[i], std::greater(), &detect::Row::score);
      if (head.extras.task == Task::kClassify && rows[i].size() > kTopClasses) {
        rows[i].resize(kTopClasses);
      }
      std::optional<Tensor> prototypes;
      if (!head.extras.prototypes.empty() && !rows[i].empty()) {
        prototypes = values.at(head.extras.prototypes)
                         .rows(static_cast<int64_t>(i), 1)
                         .cast(ElementType::kFloat);
        if (prototypes->shape().size() != 4 || prototypes->shape()[1] != head.extras.count ||
            prototypes->size() == 0) {
          throw badInput("the mask prototypes '{}' have the shape {}", head.extras.prototypes,
                         describe(prototypes->shape()));
        }
      }
      auto& detections = results.emplace_back();
      for (const detect::Row& row : rows[i]) {
        detections.push_back(toDetection(row, group[i], prototypes ? &*prototypes : nullptr));
      }
    }
  }
  return results;
}

}  // namespace api

Detector::Detector(const std::filesystem::path& model, const DetectorOptions& options) try
    : state_(std::make_shared<State>(State{api::LoadedDetector::load(model, options)})) {
} catch (const runtime::TimeLimitExceeded& exceeded) {
  throw Error(exceeded.error);
}

Task Detector::task() const { return state_->head.extras.task; }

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
