// What the commands share in reading their options.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands.h"
#include "support/paths.h"
#include "support/text.h"

namespace graft::cli {

std::array<int64_t, 2> parsePair(std::string_view text, const char* option, const char* expected) {
  const size_t cross = text.find_first_of("x,");
  std::array<int64_t, 2> pair{};
  if (!parseInteger(text.substr(0, cross), pair[0]) || pair[0] == 0 ||
      !parseInteger(cross == std::string_view::npos ? text : text.substr(cross + 1), pair[1])) {
    throw Error(fmt::format("{} is '{}'", option, text)).expected(expected);
  }
  return pair;
}

void parseSize(std::string_view text, int64_t& height, int64_t& width) {
  const auto size = parsePair(text, "--imgsz", "a size like 640, or height and width like 384x640");
  height = size[0];
  width = size[1];
}

void addBatchAxisOption(CLI::App& command, BatchAxesOption& axes) {
  const auto take = [&axes](const std::vector<std::string>& entries) {
    for (const std::string& entry : entries) {
      const size_t equals = entry.rfind('=');  // a name may hold one itself
      const std::string_view value = std::string_view(entry).substr(equals + 1);
      int64_t axis = 0;
      if (equals == std::string::npos || (value != "none" && !parseInteger(value, axis))) {
        throw Error(fmt::format("--batch-axis is '{}'", entry))
            .expected("NAME=AXIS, like state=1; or NAME=none");
      }
      axes[entry.substr(0, equals)] = value == "none" ? std::nullopt : std::optional(axis);
    }
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--batch-axis", take,
          "The axis of an input or output that holds the batch, or none; repeat it for others")
      ->allow_extra_args(false)
      ->type_name("NAME=AXIS");
}

void addPreprocessOption(CLI::App& command, std::string& preprocess, const std::string& help) {
  command
      .add_option("--preprocess", preprocess,
                  help +
                      ": a name like letterbox or imagenet-crop, or a preprocessor_config.json, "
                      "timm config.json or Paddle yml")
      ->type_name("NAME_OR_FILE");
}

void addAccuracyOptions(CLI::App& command, AccuracyOptions& options) {
  command
      .add_option("--data", options.data,
                  "Labelled pictures that guard a lower precision, as for graft eval")
      ->type_name("PATH");
  command.add_option("--max-drop", options.maxDrop,
                     "What mAP or top-1 may lose in a lower precision (default: 0.01)");
  command
      .add_option("--det", options.textDetector,
                  "For a text recogniser: the model that cuts the lines from the pictures")
      ->type_name("PATH");
  command
      .add_option("--dict", options.dictionary,
                  "For a text recogniser with --data: its characters, if it has none")
      ->type_name("FILE");
}

void addDrawOptions(CLI::App& command, DrawOptions& draw, const std::string& help) {
  CLI::Option* folder = command.add_option("--draw", draw.folder, help)->type_name("DIR");
  command
      .add_option("--font", draw.font,
                  "A font for characters that the built-in one lacks, such as Chinese")
      ->type_name("FILE")
      ->needs(folder);
}

void addProviderOption(CLI::App& command, std::optional<Provider>& provider) {
  command
      .add_option_function<std::string>(
          "--provider", [&](const std::string& name) { provider = providerNamed(name); },
          "Where it runs; it is an error if that does not load")
      ->type_name("cpu|cuda|tensorrt|rocm|migraphx");
}

void addModelArgument(CLI::App& command, const std::string& name, std::filesystem::path& model) {
  command.add_option(name, model, "An ONNX file, or a Paddle folder, .json or .pdmodel")
      ->required()
      ->type_name("FILE");
}

CLI::Option* addPathsOption(CLI::App& command, const std::string& name,
                            std::vector<std::filesystem::path>& paths, const std::string& help) {
  const auto take = [&paths](const std::vector<std::string>& arguments) {
    for (const std::string& argument : arguments) {
      std::ranges::copy(expandWildcards(argument), std::back_inserter(paths));
    }
  };
  return command.add_option_function<std::vector<std::string>>(name, take, help);
}

// A name may hold '=' and ':' itself. One shape stands for all three.
void addShape(std::string_view text, std::map<std::string, MinOptMax>& shapes) {
  const auto wrong = [&] {
    return Error(fmt::format("--shape is '{}'", text))
        .expected("NAME=MIN,OPT,MAX, like x=1x3x320x320,4x3x640x640,8x3x960x960");
  };
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos) throw wrong();
  const std::vector<std::string_view> three = splitAt(text.substr(equals + 1), ',');
  if (three.size() != 1 && three.size() != 3) throw wrong();
  MinOptMax range;
  for (size_t i = 0; i < range.size(); ++i) {
    for (const std::string_view size : splitAt(three[i % three.size()], 'x')) {
      if (!parseInteger(size, range[i].emplace_back()) || range[i].back() < 0) throw wrong();
    }
  }
  if (!shapes.emplace(text.substr(0, equals), range).second) {
    throw Error(fmt::format("--shape names '{}' twice", text.substr(0, equals)));
  }
}

}  // namespace graft::cli
