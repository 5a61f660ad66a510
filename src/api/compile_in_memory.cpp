#include "api/compile_in_memory.h"

#include "graft/compile.h"
#include "graph/onnx_file.h"
#include "passes/engines.h"
#include "passes/shape_ranges.h"
#include "runtime/library.h"
#include "runtime/providers.h"
#include "support/files.h"
#include "support/memory.h"

namespace graft::api {
namespace {

// Meanwhile the model waits in a file, since compiling takes several copies of it.
void compileInPlace(load::LoadedModel& loaded, const CompileOptions& options) {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder.path() / "model.onnx";
  graph::writeModel(loaded.model.release(), file);
  loaded.model = graph::Model({});
  releaseFreedMemory();
  const auto readBack = [&] {
    loaded.model = graph::readModel(file);
    loaded.changed();
    releaseFreedMemory();
  };
  try {
    compile(file, file, options);
  } catch (const Error&) {
    readBack();
    throw;
  }
  readBack();
}

}  // namespace

void compileIfOnTensorRt(load::LoadedModel& loaded, std::span<const graph::InputShapes> shapes,
                         std::span<const std::filesystem::path> samples) {
  if (loaded.session.provider != Provider::kTensorRt) return;
  const runtime::Library& library = runtime::loadLibrary(loaded.session.ort);
  runtime::requireProvider(library, Provider::kTensorRt);
  loaded.session.provider = Provider::kCuda;
  if (passes::needsTensorRt(loaded.model)) return;

  CompileOptions options{
      .target = library.version.starts_with("1.17.") ? "tensorrt-8.6" : "tensorrt-10",
      .verify = false,
      .ort = loaded.session.ort,
      .batchAxes = loaded.evidence.batchAxes};
  for (const auto& [name, usual] : shapes.front()) {
    passes::ShapeRange range{{usual, usual, usual}};
    for (const graph::InputShapes& others : shapes) range.widen(others.at(name));
    options.shapes[name] = range.shapes;
  }
  std::ranges::copy_if(samples, std::back_inserter(options.samples), isNumpyFile);
  compileInPlace(loaded, options);
}

void compileIfOnCpu(load::LoadedModel& loaded, const graph::InputShapes& shapes,
                    Warnings& warnings) {
  if (loaded.session.provider.value_or(Provider::kCpu) != Provider::kCpu ||
      !passes::findEngines(loaded.model).empty()) {
    return;
  }
  CompileOptions options{.ort = loaded.session.ort};
  for (const auto& [name, shape] : shapes) options.shapes[name] = {shape, shape, shape};
  try {
    compileInPlace(loaded, options);
  } catch (const Error& error) {
    warnings.push_back("it runs without Graft's engine, which is slower: " + error.message());
  }
}

}  // namespace graft::api
