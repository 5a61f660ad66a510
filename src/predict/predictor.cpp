#include "predict/predictor.h"

#include <algorithm>
#include <cmath>

#include "detect/quantised_head.h"
#include "detect/refute.h"
#include "passes/engines.h"
#include "passes/feeds.h"
#include "predict/class_map.h"
#include "predict/final_head.h"
#include "support/files.h"
#include "support/stopwatch.h"
#include "verify/batch_check.h"

namespace graft::predict {
namespace {

constexpr int kMaxBatch = 4096;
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

// Heads that end in results, or that several families share, show less than the others.
std::string sourceOfPreprocess(const load::LoadedModel& loaded, const detect::Head& head,
                               Warnings& warnings) {
  if (!loaded.origin.preprocessFile.empty()) return loaded.origin.preprocessFile.string();
  if (loaded.settings.preprocess) return "the model's metadata";
  if (loaded.model.metadata("task")) return "Ultralytics' metadata";
  if (head.kind == nullptr) return "its last layers";
  const std::string_view name = detect::usualPreprocess(loaded.model, head);
  if (!name.empty() && (head.isFinal() || head.kind->decode != nullptr)) {
    warnings.push_back(fmt::format(
        "the model does not store its pre-processing, so `{}` is used, as is usual for a {} "
        "head; `graft convert --preprocess` stores another",
        name, head.kind->name));
  }
  return fmt::format("its {} head", head.kind->name);
}

float thresholdOf(const load::LoadedModel& loaded, const detect::Head& found,
                  const detect::Head& head, const Options& options) {
  const bool classifies = head.extras.task == Task::kClassify;
  if (options.nms && !classifies) return options.nms->confidence;
  const bool filtered = !found.isFinal() || loaded.settings.nms ||
                        head.kind->rows == detect::RowFormat::kPlugin || classifies;
  return options.confidence.value_or(filtered ? -INFINITY : detect::NmsRules{}.confidence);
}

void checkTile(int side, Task task) {
  constexpr int kMinSide = 32;
  if (side == 0) return;
  if (side < kMinSide) {
    throw badInput("--tile is {}", side).expected(fmt::format("{} pixels or more", kMinSide));
  }
  if (task == Task::kClassify || task == Task::kSemantic) {
    throw badInput("--tile is for models that find objects, and this one's task is '{}'",
                   nameOf(task));
  }
}

// TensorRT builds an engine for a range of sizes, which a picture's own might leave.
bool isOpenToAnySize(load::LoadedModel& loaded) {
  const passes::Input* input = loaded.inputs().image();
  if (input == nullptr || loaded.session.provider == Provider::kTensorRt ||
      passes::needsTensorRt(loaded.model)) {
    return false;
  }
  const size_t height = image::heightAxis(input->shape);
  return input->declared[height] == kDynamic && input->declared[height + 1] == kDynamic;
}

}  // namespace

Predictor Predictor::open(load::LoadedModel& loaded, const Options& options) {
  if (options.batch < 0 || options.batch > kMaxBatch) {
    throw badInput("--batch is {}", options.batch).expected(fmt::format("1 to {}", kMaxBatch));
  }
  if (!options.raw && loaded.textRole() != passes::TextRole::kNone) {
    throw badInput("the model is a text {}, which is one step of OCR",
                   passes::roleName(loaded.textRole()))
        .hint(
            "`graft ocr PICTURES --det DETECTOR --rec RECOGNISER` reads text, and `graft eval` "
            "takes the same options");
  }
  loaded.evidence.needsValues = false;
  Warnings warnings = loaded.origin.warnings;
  for (const Finding& fault : loaded.mendOpenSize()) warnings.push_back(fault.message);
  const passes::Inputs inputs = loaded.inputs();
  const std::optional<Finding> ruin =
      options.raw ? std::nullopt : detect::mendRuinedScores(loaded.model);
  if (ruin) {
    warnings.push_back(ruin->message + "; they are read before that");
    loaded.changed();
  }
  const detect::Head found = options.raw ? loaded.decodedHeadIfAny().value_or(detect::Head{})
                                         : loaded.decodedHead(warnings);
  const std::string source =
      inputs.image() == nullptr ? "" : sourceOfPreprocess(loaded, found, warnings);
  const std::optional<image::Preprocess> preprocess =
      loaded.preprocessFor(found.kind == nullptr ? nullptr : &found);
  const bool takesAnySize = isOpenToAnySize(loaded);
  const size_t batch = options.raw ? 1 : chooseBatch(loaded, found, options.batch, warnings);
  const detect::Head head = options.raw ? detect::Head{.extras = {.task = Task::kRaw}}
                                        : makeFinal(loaded, found, options, warnings);
  checkTile(options.tile, head.extras.task);
  const float confidence = options.raw ? 0 : thresholdOf(loaded, found, head, options);
  detect::Names names =
      detect::storedNames(loaded.model.metadata(detect::kNamesKey), head.classes, warnings);
  const int64_t full = inputs.hasOpenBatch() ? static_cast<int64_t>(batch) : inputs.batch();
  if (options.finish) {
    options.finish(loaded, std::array{inputs.shapes(full), inputs.shapes(inputs.batch())});
  }
  const bool usesGpu = loaded.session.provider.value_or(Provider::kCpu) != Provider::kCpu ||
                       passes::needsTensorRt(loaded.model);
  const auto sessions = std::make_shared<Sessions>(loaded.model.release(), loaded.session, usesGpu);
  sessions->on(Cores::kAll);  // a model that does not load says so now
  uint64_t bytes = loaded.origin.bytes;
  for (size_t i = 1; i < loaded.origin.files.size() && !loaded.origin.isPaddle; ++i) {
    bytes += sizeOfFile(loaded.origin.files[i]);
  }
  std::vector<std::filesystem::path> files = loaded.origin.files;
  files.push_back(loaded.origin.preprocessFile);
  return {.inputs = inputs,
          .sessions = sessions,
          .head = head,
          .confidence = confidence,
          .preprocess = preprocess,
          .preprocessSource = source,
          .takesAnySize = takesAnySize,
          .tile = options.tile,
          .names = std::move(names),
          .batch = batch,
          .warnings = warnings,
          .files = std::move(files),
          .bytes = bytes};
}

std::vector<NamedTensor> Predictor::rawOutputs(Cores cores, const runtime::Tensors& feeds) const {
  const bool repeats =
      inputs.batch() > 1 && std::ranges::all_of(inputs.all(), [&](const passes::Input& input) {
        return !input.batchAxis || feeds.at(input.name).shape()[*input.batchAxis] == 1;
      });
  runtime::Tensors values = sessions->on(cores).run(
      repeats ? passes::joinFeeds(std::vector(inputs.batch(), feeds), inputs) : feeds,
      sessions->outputs());
  std::vector<NamedTensor> outputs;
  for (const std::string& name : sessions->outputs()) {
    const auto entry = values.extract(name);
    if (entry.empty()) continue;
    const Tensor& tensor = entry.mapped();
    const bool hasBatch = repeats && !tensor.shape().empty() && tensor.shape()[0] == inputs.batch();
    outputs.push_back({name, hasBatch ? tensor.rows(0, 1) : tensor});
  }
  return outputs;
}

const image::Preprocess& Predictor::requirePreprocess() const {
  if (!preprocess) throw load::unknownPreprocess(warnings);
  return *preprocess;
}

std::string Predictor::describePreprocess() const {
  if (!preprocess || inputs.image() == nullptr) return "";
  return fmt::format("{}; from {}", image::inWords(*preprocess), preprocessSource);
}

Prepared Predictor::prepare(ImageView picture, const image::Preprocess& how) const {
  const auto refuse = [] {
    return badInput("the model takes something other than one batch of pictures")
        .hint("give its inputs as a .npy or .npz file");
  };
  const passes::Input* main = inputs.image();
  if (main == nullptr) throw refuse();
  image::requirePicture(picture);
  const image::Layout layout = (takesAnySize ? image::layOutOpen : image::layOut)(
      {picture.height, picture.width}, how, inputs.imageSize().value());

  Prepared prepared{.width = picture.width, .height = picture.height};
  for (const passes::Input& input : inputs.all()) {
    if (&input == main) {
      Shape shape = input.shapeFor(1);
      const size_t height = image::heightAxis(shape);
      shape[height] = layout.input.height;
      shape[height + 1] = layout.input.width;
      const Tensor& tensor = prepared.feeds[input.name] = Tensor(input.type, shape);
      prepared.placement = image::letterbox(picture, how, tensor, layout);
    } else if (const auto size = passes::sizeFeed(input, layout.input)) {
      prepared.feeds[input.name] = *size;
    } else {
      throw refuse();
    }
  }
  return prepared;
}

std::vector<std::vector<Detection>> Predictor::infer(Cores cores, std::span<const Prepared> images,
                                                     std::vector<double>* seconds) const {
  std::vector<std::string> outputs = head.sources;
  if (!head.extras.prototypes.empty()) outputs.push_back(head.extras.prototypes);
  std::vector<std::vector<Detection>> results;
  while (results.size() < images.size()) {
    const auto rest = images.subspan(results.size());
    std::vector<runtime::Tensors> feeds = {rest[0].feeds};
    while (feeds.size() < std::min(batch, rest.size()) &&
           passes::shapesOf(rest[feeds.size()].feeds) == passes::shapesOf(feeds[0])) {
      feeds.push_back(rest[feeds.size()].feeds);
    }
    const size_t count = feeds.size();
    if (!inputs.hasOpenBatch()) feeds.resize(inputs.batch(), rest[0].feeds);
    const runtime::Tensors joined = passes::joinFeeds(feeds, inputs);
    const Stopwatch watch;
    const runtime::Tensors values = sessions->on(cores).run(joined, outputs);
    if (seconds != nullptr) {
      seconds->insert(seconds->end(), count, watch.seconds() / static_cast<double>(feeds.size()));
    }
    std::vector<detect::Rows> rows = detect::readRows(values, head, std::ssize(feeds));
    for (size_t i = 0; i < count; ++i) {
      results.push_back(decode(std::move(rows[i]), values, i, rest[i]));
    }
  }
  return results;
}

std::vector<Detection> Predictor::decode(detect::Rows rows, const runtime::Tensors& outputs,
                                         size_t index, const Prepared& image) const {
  if (head.extras.task == Task::kSemantic) {
    std::vector<Detection> classes =
        decodeClassMap(outputs.at(head.sources[0]).rows(static_cast<int64_t>(index), 1), head,
                       frameOf(image, nullptr));
    for (Detection& one : classes) one.name = nameOfClass(one.classId);
    return classes;
  }
  if (const std::optional<std::string> fault = detect::refuteRows(head, rows)) {
    throw ImpossibleResults(
        badInput("the model's results are impossible, so it is read as the wrong kind of head")
            .found(*fault)
            .hint("`graft inspect` on the model as it was exported shows the kinds that fit, if "
                  "any"));
  }
  std::erase_if(rows, [&](const detect::Row& row) { return !(row.score > confidence); });
  std::ranges::stable_sort(rows, std::greater(), &detect::Row::score);
  if (head.extras.task == Task::kClassify && rows.size() > kTopClasses) rows.resize(kTopClasses);
  std::optional<Tensor> prototypes;
  if (!head.extras.prototypes.empty() && !rows.empty()) {
    prototypes = outputs.at(head.extras.prototypes)
                     .rows(static_cast<int64_t>(index), 1)
                     .cast(ElementType::kFloat);
    if (prototypes->shape().size() != 4 || prototypes->shape()[1] != head.extras.count ||
        prototypes->size() == 0) {
      throw badInput("the mask prototypes '{}' have the shape {}", head.extras.prototypes,
                     describe(prototypes->shape()));
    }
  }
  std::vector<Detection> detections;
  for (const detect::Row& row : rows) {
    detections.push_back(toDetection(row, image, prototypes ? &*prototypes : nullptr));
  }
  return detections;
}

}  // namespace graft::predict
