#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include "cli/commands.h"
#include "graft/error.h"
#include "support/system.h"

namespace graft::cli {
namespace {

int fail(const Error& error, bool asJson) {
  const bool checkFailed = error.kind() == Error::Kind::kCheckFailed;
  printError(error.what());
  if (checkFailed) fmt::print(stderr, "Nothing was written.\n");
  if (asJson && std::ferror(stdout) == 0) printJson(toJson(error));
  return checkFailed ? kCheckFailed : kBadInput;
}

int run(const std::vector<std::string>& arguments) {
  CLI::App app("Makes exported models deployable on ONNX Runtime and TensorRT.", "graft");
  app.set_version_flag("--version", "graft " GRAFT_VERSION);
  app.require_subcommand(0, 1);
  app.footer(
      "Example:\n  graft convert yolov8n.onnx -o det.onnx --dynamic-batch --nms fused\n"
      "  graft run det.onnx photos/ --draw out/");
  app.get_formatter()->enable_footer_formatting(false);

  Common common;
  std::vector<std::filesystem::path> opLibraries;
  std::map<const CLI::App*, Action> actions;
  for (const auto& [name, add] : {std::pair{"convert", &addConvert},
                                  {"compile", &addCompile},
                                  {"run", &addRun},
                                  {"ocr", &addOcr},
                                  {"eval", &addEval},
                                  {"inspect", &addInspect},
                                  {"verify", &addVerify},
                                  {"bench", &addBench},
                                  {"doctor", &addDoctor},
                                  {"new-op", &addNewOp},
                                  {"export-triton", &addExportTriton},
                                  {"completion", &addCompletion}}) {
    CLI::App* command = app.add_subcommand(name);
    actions[command] = add(*command);
    command->add_flag("--json", common.json, "Print only JSON on standard output");
    if (add == &addNewOp || add == &addCompletion) continue;
    command
        ->add_option(
            "--ort", common.ort,
            "ONNX Runtime's library or folder (default: ONNXRUNTIME_DIR, else Graft's own)")
        ->type_name("PATH");
    if (add == &addDoctor) continue;
    command
        ->add_option("--op-library", opLibraries,
                     "A library with the model's custom ops; repeat it for others")
        ->allow_extra_args(false)
        ->type_name("FILE");
  }

  // Parsing may fail before it has come to that flag.
  const bool asJson = std::ranges::count(arguments, "--json") > 0;
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));  // CLI11 takes them from the back
    if (app.get_subcommands().empty()) {
      fmt::print(stderr, "{}", app.help());
      return kBadInput;
    }
    std::ranges::for_each(opLibraries, loadOpLibrary);
    return actions.at(app.get_subcommands()[0])(common);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::string command =
        app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    return fail(Error(error.what()).hint("see `graft " + command + "--help`"), asJson);
  } catch (const Error& error) {
    return fail(error, asJson);
  } catch (const std::bad_alloc&) {
    return fail(Error("there is not enough memory"), common.json);
  } catch (const std::exception& error) {
    return fail(Error(error.what()), common.json);
  }
}

}  // namespace
}  // namespace graft::cli

int main(int argc, char** argv) {
  try {
    graft::useBinaryStreams();
    return graft::cli::run(graft::argumentsOf(argc, argv));
  } catch (...) {  // even the error could not be printed
    return graft::cli::kBadInput;
  }
}
