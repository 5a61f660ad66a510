#include <fmt/format.h>

#include <memory>

#include "cli/commands.h"
#include "graft/triton.h"

namespace graft::cli {
namespace {

struct ExportTritonArguments {
  std::filesystem::path model;
  std::filesystem::path repository;
  TritonOptions options;
  std::vector<std::string> shapes;
};

void printText(const TritonReport& report) {
  printLine("Wrote " + report.folder.string());
  printTensors("input", report.inputs);
  printTensors("output", report.outputs);
  printField("batching", report.maxBatch > 0 ? fmt::format("up to {}", report.maxBatch) : "none");
  for (const std::string& library : report.libraries) printField("library", library);
  printVerification(report.verification);
}

}  // namespace

Action addExportTriton(CLI::App& command) {
  const auto arguments = std::make_shared<ExportTritonArguments>();
  TritonOptions& options = arguments->options;
  command.description(
      "Add a model to a Triton repository, with dynamic batching and its libraries");
  command.footer("Example:\n  graft export-triton det.onnx -o models --mount /models");
  addModelArgument(command, "model", arguments->model);
  command
      .add_option("-o,--output", arguments->repository,
                  "The repository, which may hold other models")
      ->required()
      ->type_name("DIR");
  command.add_option("--name", options.name, "The name to serve it under (default: the file's)")
      ->type_name("NAME");
  command.add_option("--max-batch", options.maxBatch,
                     "The most images in a batch, or 0 to serve the model as it is (default: 8)");
  command.add_option("--queue-delay", options.queueDelay,
                     "Microseconds that a request may wait for others (default: 100)");
  command.add_option("--instances", options.instances, "Copies that run at once (default: 1)");
  command
      .add_option("--mount", options.mount,
                  "Where the server will see the repository (default: where it is written)")
      ->type_name("DIR");
  addProviderOption(command, options.provider);
  command.get_option("--provider")
      ->description(
          "Where it runs (default: as the model was compiled, else on a GPU if there is one)")
      ->type_name("cpu|cuda|tensorrt");
  command
      .add_option("--shape", arguments->shapes,
                  "For TensorRT: the least, usual and largest shape of an input")
      ->type_name("NAME=MIN,OPT,MAX")
      ->allow_extra_args(false);
  command
      .add_option("--cache-dir", options.cacheFolder,
                  "For TensorRT: where the server keeps the built engine (default: /tmp)")
      ->type_name("DIR");
  addPathsOption(command, "--sample", options.samples,
                 "Pictures, folders or NumPy files to verify on")
      ->type_name("FILE");
  addBatchAxisOption(command, options.batchAxes);
  return [arguments](const Common& common) {
    arguments->options.ort = common.ort;
    for (const std::string& shape : arguments->shapes) addShape(shape, arguments->options.shapes);
    const TritonReport report =
        exportTriton(arguments->model, arguments->repository, arguments->options);
    printWarnings(report.warnings);
    return printReport(common, toJson(report), [&] { printText(report); });
  };
}

}  // namespace graft::cli
