#include "graft/triton.h"

#include <algorithm>
#include <cctype>

#include "compile/trials.h"
#include "detect/names.h"
#include "graft/convert.h"
#include "graft/inspect.h"
#include "graph/onnx_file.h"
#include "inspect/inspection.h"
#include "passes/engines.h"
#include "passes/shape_ranges.h"
#include "runtime/installation.h"
#include "runtime/time_limit.h"
#include "serve/batching.h"
#include "serve/tensorrt.h"
#include "serve/triton_config.h"
#include "support/files.h"
#include "support/paths.h"
#include "support/shared_library.h"
#include "verify/compare.h"

namespace graft {
namespace {

class TritonExport {
 public:
  using Path = std::filesystem::path;

  TritonExport(const Path& model, const Path& repository, const TritonOptions& options)
      : model_(model),
        repository_(plain(repository)),
        options_(options),
        config_{.name = options.name.empty() ? nameOfModel(model) : options.name,
                .maxBatch = options.maxBatch.value_or(kUsualBatch),
                .queueDelay = options.queueDelay,
                .instances = options.instances,
                .provider = options.provider} {}

  TritonReport run() {
    checkOptions();
    requireWritable(repository_ / config_.name / "config.pbtxt");
    const TemporaryFolder scratch;
    const Path file = scratch.path() / "1/model.onnx";
    const bool compiled = examineEngines();
    ConvertReport converted = convert(model_, file,
                                      {.dynamicBatch = config_.maxBatch > 0 && !compiled,
                                       .samples = options_.samples,
                                       .ort = options_.ort,
                                       .batchAxes = batchAxes_});
    const bool forTensorRt = config_.provider == Provider::kTensorRt;
    if (forTensorRt) prepareForTensorRt(file, compiled, converted);
    load::LoadedModel loaded(file, {.ort = options_.ort});
    loaded.takeEvidence(options_.samples, batchAxes_);
    const auto session = runtime::Session::fromFile(file, loaded.session);
    describePorts(loaded, session);
    if (config_.provider == Provider::kTensorRt || passes::needsTensorRt(loaded.model)) {
      addWarmUp(loaded, session, scratch.path(), converted.warnings);
    }
    addNames(loaded, scratch.path());
    addLibraries(loaded.model, file.parent_path());
    if (config_.maxBatch > 0 && !forTensorRt) checkBatching(loaded, file, compiled);
    write(scratch.path() / "config.pbtxt", config_.text());
    publish(scratch.path());
    return {.folder = repository_ / config_.name,
            .name = config_.name,
            .maxBatch = config_.maxBatch,
            .inputs = converted.inputs,
            .outputs = converted.outputs,
            .libraries = config_.libraries,
            .verification = converted.verification,
            .warnings = converted.warnings};
  }

 private:
  static constexpr int64_t kUsualBatch = 8;
  static constexpr const char* kUnbatched = "--max-batch 0 serves it without batching";

  static Path plain(const Path& path) {
    const Path normal = normalPath(absolutePath(path.empty() ? "." : path));
    return normal.has_filename() ? normal : normal.parent_path();
  }

  static std::string nameOfModel(const Path& model) {
    const Path path = plain(model);
    return (std::filesystem::is_directory(path) ? path.filename() : path.stem()).string();
  }

  static void write(const Path& path, std::string_view text) {
    AtomicFile file(path);
    file.write(text);
    file.commit(false);
  }

  bool hasTensorRtOptions() const {
    return !options_.shapes.empty() || !options_.cacheFolder.empty();
  }

  void checkOptions() const {
    const auto within = [](const char* option, int64_t value, int64_t minimum, int64_t maximum) {
      if (value >= minimum && value <= maximum) return;
      throw badInput("{} is {}", option, value).expected(fmt::format("{} to {}", minimum, maximum));
    };
    within("--max-batch", config_.maxBatch, 0, 4096);
    within("--queue-delay", config_.queueDelay, 0, 60'000'000);
    within("--instances", config_.instances, 1, 1024);
    const std::string& name = config_.name;
    const auto allowed = [](unsigned char c) {
      return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
    };
    if (name.empty() || name[0] == '.' || !std::ranges::all_of(name, allowed)) {
      throw badInput("a served model cannot be named '{}'", name)
          .expected("letters, digits, '_', '-', and '.' after the first")
          .hint("choose one with --name");
    }
    if (config_.provider == Provider::kRocm || config_.provider == Provider::kMigraphx) {
      throw badInput("Triton has no provider for AMD's GPUs").expected("cpu, cuda or tensorrt");
    }
    for (const auto& [option, path] :
         {std::pair{"--mount", options_.mount}, {"--cache-dir", options_.cacheFolder}}) {
      if (path.empty() || path.has_root_directory()) continue;
      throw badInput("{} is '{}'", option, path.string())
          .expected("an absolute path, as the server will see it");
    }
    if (hasTensorRtOptions() && config_.provider != Provider::kTensorRt) {
      throw badInput("--shape and --cache-dir are for TensorRT").hint("add --provider tensorrt");
    }
    if (std::error_code code; std::filesystem::exists(repository_ / name, code)) {
      throw badInput("{} exists already", (repository_ / name).string())
          .hint("choose another --name, or remove it");
    }
  }

  // Triton joins requests on the first axis, so the batch goes there wherever that has room.
  void chooseBatchAxes(load::LoadedModel& source) {
    batchAxes_ = options_.batchAxes;
    const passes::Inputs inputs = source.declaredInputs();
    if (config_.maxBatch == 0 || inputs.hasOpenBatch() || inputs.batch() != 1) return;
    for (const passes::Input& input : inputs.all()) {
      if (input.batchAxis > 0 && input.declared[0] == 1) batchAxes_.try_emplace(input.name, 0);
    }
    for (const graph::Declaration& output : source.model.graph().outputs()) {
      const Shape shape = output.shape().value_or(Shape{});
      if (!shape.empty() && shape[0] == 1) batchAxes_.try_emplace(output.value->name(), 0);
    }
  }

  // Returns whether there are any. They decide the device, and TensorRT's bound the batch.
  bool examineEngines() {
    load::LoadedModel source(model_, {.ort = options_.ort});
    source.takeEvidence({}, options_.batchAxes);
    chooseBatchAxes(source);
    if (passes::findEngines(source.model).empty()) return false;
    const bool tensorRt = passes::needsTensorRt(source.model);
    if (!config_.provider) config_.provider = tensorRt ? Provider::kCuda : Provider::kCpu;
    if (tensorRt) {
      if (hasTensorRtOptions()) {
        throw badInput("--shape and --cache-dir do not apply to a model that is compiled already")
            .hint(
                "`graft compile --shape` sets its ranges, and GRAFT_ENGINE_CACHE on the server its "
                "cache");
      }
      // The engines start TensorRT themselves, and the nodes outside them are not for it.
      if (config_.provider == Provider::kTensorRt) config_.provider = Provider::kCuda;
      ranges_ = passes::readShapeRanges(source.model);
    }
    if (config_.maxBatch == 0) return true;
    if (!source.inputs().hasOpenBatch()) {
      throw badInput("the model is compiled for a batch of {}", source.inputs().batch())
          .hint(fmt::format(
              "`graft convert --lower --dynamic-batch` frees it for compiling again; {}",
              kUnbatched));
    }
    if (tensorRt) boundBatch(ranges_, "compile it with a wider --shape");
    return true;
  }

  void boundBatch(const passes::ShapeRanges& ranges, const char* remedy) {
    for (const auto& [input, range] : ranges) {
      const auto& [minimum, usual, largest] = range.shapes;
      if (minimum.empty()) continue;
      if (!options_.maxBatch) config_.maxBatch = std::min(config_.maxBatch, largest[0]);
      if (minimum[0] <= 1 && largest[0] >= config_.maxBatch) continue;
      throw badInput("the engines take batches of {} to {} in '{}', and Triton would send 1 to {}",
                     minimum[0], largest[0], input, config_.maxBatch)
          .hint(fmt::format("{}; {}", remedy, kUnbatched));
    }
  }

  // All inputs get the same batches: those that Triton sends, of which --shape gives the usual.
  void findRanges(load::LoadedModel& plain, CompileOptions& wanted) {
    const passes::Inputs inputs = plain.declaredInputs();
    ranges_ = compiler::findRanges(plain.model, inputs, options_.shapes, plain.evidence.samples,
                                   /*required=*/false);
    if (config_.maxBatch > 0) {
      passes::ShapeRanges asked;
      for (const auto& [name, shapes] : options_.shapes) asked[name] = {shapes};
      boundBatch(asked, "give a wider --shape");
      const Shape usual = asked.empty() ? Shape{} : asked.begin()->second.shapes[1];
      serve::spanBatches(ranges_, inputs, usual.empty() ? config_.maxBatch : usual[0],
                         config_.maxBatch);
    }
    for (const passes::Input& input : inputs.all()) {
      if (isStatic(input.declared) || !ranges_.contains(input.name)) continue;
      wanted.shapes[input.name] = ranges_.at(input.name).shapes;
    }
    compiler::findRanges(plain.model, inputs, wanted.shapes, {}, /*required=*/true);
  }

  // Triton's own accelerator gets a model that TensorRT takes whole. Any other is served compiled:
  // ORT would want profiles for the inner tensors at which it parts the model.
  void prepareForTensorRt(const Path& file, bool hasEngines, ConvertReport& converted) {
    load::LoadedModel plain(file, {.ort = options_.ort});
    plain.takeEvidence(options_.samples, batchAxes_);
    const bool standard = inspection::customOpsOf(plain.model).empty();
    if (config_.maxBatch > 0) checkBatching(plain, file, hasEngines);
    CompileOptions wanted{.target = "tensorrt-10",
                          .samples = options_.samples,
                          .minSubgraphSize = 1,
                          .ort = options_.ort,
                          .batchAxes = batchAxes_};
    findRanges(plain, wanted);
    const TemporaryFolder folder;
    const CompileReport report = compile(file, folder.path() / "model.onnx", wanted);
    graph::Model compiled = graph::readModel(folder.path() / "model.onnx");
    if (standard && !hasEngines && serve::isOneUnchangedEngine(plain.model, compiled)) {
      config_.tensorRt =
          serve::tensorRtParameters(file, plain.declaredInputs(), ranges_,
                                    options_.cacheFolder.empty() ? "/tmp" : options_.cacheFolder);
      return;
    }
    graph::writeModel(compiled.release(), file);
    config_.provider = Provider::kCuda;
    verify::append(converted.verification, report.verification);
    converted.warnings.push_back(fmt::format(
        "Triton's accelerator cannot take this model as one engine, so it is served compiled, with "
        "{} of its {} nodes in TensorRT{}",
        report.nodes - std::ssize(report.fallbacks), report.nodes,
        options_.cacheFolder.empty()
            ? ""
            : "; in place of --cache-dir, set GRAFT_ENGINE_CACHE on the server"));
  }

  // A request that fails would keep Triton from loading the model, so it is tried here.
  void addWarmUp(load::LoadedModel& loaded, const runtime::Session& session, const Path& folder,
                 Warnings& warnings) {
    const runtime::Tensors request =
        serve::warmUpRequest(loaded.inputs(), ranges_, config_.maxBatch > 0);
    try {
      session.fetch(request, graph::namesOf(loaded.model.graph().outputs()));
    } catch (const Error& error) {
      warnings.push_back(fmt::format(
          "there is no warm-up, so the first request waits for TensorRT's build; --sample gives "
          "inputs for one. Those that were tried fail: {}",
          error.message()));
      return;
    }
    for (const serve::TritonConfig::Port& input : config_.inputs) {
      const Tensor& tensor = request.at(input.name);
      const std::string name = fmt::format("input_{}", config_.warmUp.size());
      config_.warmUp.push_back({input.name, input.type, tensor.shape(), name});
      write(folder / "warmup" / name,
            {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()});
    }
  }

  // Triton holds the outputs against what ORT infers, which may be more than the file declares.
  void describePorts(load::LoadedModel& loaded, const runtime::Session& session) {
    for (const passes::Input& input : loaded.inputs().all()) {
      config_.inputs.push_back({input.name, input.declaredType, input.declared});
    }
    for (const graph::Declaration& output : loaded.model.graph().outputs()) {
      const Shape shape = session.outputShape(config_.outputs.size());
      if (shape.empty() && !output.shape()) {
        throw badInput("Triton cannot serve '{}': its rank is not known", output.value->name())
            .hint("`graft convert --dynamic-batch` declares it");
      }
      config_.outputs.push_back({output.value->name(), output.type(), shape});
    }
  }

  // Clients read the names and the pre-processing from the configuration.
  void addNames(load::LoadedModel& loaded, const Path& folder) {
    for (const char* key : {detect::kNamesKey, detect::kSettingsKey}) {
      if (const auto value = loaded.model.metadata(key)) config_.parameters[key] = *value;
    }
    const std::optional<detect::Head> head = loaded.outputHeadIfAny();
    if (!head || head->extras.task != Task::kClassify || config_.outputs.size() != 1) return;
    Warnings ignored;
    const detect::Names names =
        detect::storedNames(loaded.model.metadata(detect::kNamesKey), head->classes, ignored);
    if (names.empty()) return;
    config_.outputs[0].file = "labels.txt";
    write(folder / "labels.txt", serve::labelsText(names));
  }

  // Triton gives these paths to the loader as they are, so they must be absolute.
  void addLibraries(const graph::Model& model, const Path& folder) {
    const Path served =
        (options_.mount.empty() ? repository_ : options_.mount) / config_.name / "1";
    const auto add = [&](const Path& file) {
      std::filesystem::copy_file(file, folder / file.filename());
      config_.libraries.push_back((served / file.filename()).generic_string());
    };
    if (inspection::customOpsOf(model).empty() && !model.hasFunctions()) return;
    add(runtime::opsLibrary());
    std::ranges::for_each(runtime::userOpLibraries(), add);
    if (!passes::findEngines(model).empty()) add(runtime::engineLibrary());
  }

  // convert() has mended a false batch, but it cannot look into engines.
  void checkBatching(load::LoadedModel& loaded, const Path& file, bool compiled) const {
    if (compiled) {
      for (const Finding& finding : inspect(file, {.ort = options_.ort}).findings) {
        if (finding.id != "false-dynamic-batch") continue;
        throw Error(finding.message).hint(kUnbatched);
      }
      passes::expandEngines(loaded.model);
      loaded.changed();
    }
    if (const auto why = serve::whyNotBatchable(loaded.model, loaded.measurement())) {
      throw badInput("Triton cannot join requests for this model: {}", *why)
          .hint(fmt::format(
              "{}; a detector's `graft convert --nms` gives each image equally many rows",
              kUnbatched));
    }
  }

  // A server that polls the repository sees the model whole or not at all.
  void publish(const Path& made) const {
    try {
      std::filesystem::create_directories(repository_);
      const TemporaryFolder beside(repository_);
      const Path copy = beside.path() / config_.name;
      std::filesystem::create_directory(copy);
      // MinGW's copy() takes any two folders on a drive for the same.
      for (const Path& part : glob(made, "*")) {
        std::filesystem::copy(part, copy / part.filename(),
                              std::filesystem::copy_options::recursive);
      }
      std::filesystem::rename(copy, repository_ / config_.name);
    } catch (const std::filesystem::filesystem_error& error) {
      throw badInput("cannot write {}: {}", (repository_ / config_.name).string(),
                     error.code().message());
    }
  }

  const Path& model_;
  Path repository_;
  const TritonOptions& options_;
  serve::TritonConfig config_;
  BatchAxesOption batchAxes_;
  /// Of the inputs, if TensorRT runs the model.
  passes::ShapeRanges ranges_;
};

}  // namespace

TritonReport exportTriton(const std::filesystem::path& model,
                          const std::filesystem::path& repository,
                          const TritonOptions& options) try {
  return TritonExport(model, repository, options).run();
} catch (const runtime::TimeLimitExceeded& exceeded) {
  throw Error(exceeded.error);
}

}  // namespace graft
