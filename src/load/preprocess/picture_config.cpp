#include "load/preprocess/picture_config.h"

#include "load/preprocess/readers.h"
#include "paddle/read/config_file.h"
#include "support/files.h"
#include "support/paths.h"
#include "support/tensor.h"

namespace graft::load {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestConfig = 16 << 20;

bool isFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

nlohmann::json readObject(const fs::path& file) {
  static constexpr int kDeepest = 32;
  const auto limitDepth = [](int depth, auto&&...) {
    if (depth > kDeepest) throw badInput("it nests more than {} deep", kDeepest);
    return true;
  };
  const auto parsed = nlohmann::json::parse(readText(file, kLargestConfig), limitDepth);
  return parsed.is_object() ? parsed : nlohmann::json::object();
}

// The model's own config.json only adds names and a hint, so the processor serves without it.
nlohmann::json modelConfigBeside(const fs::path& processor) try {
  return readObject(processor.parent_path() / "config.json");
} catch (const std::exception&) {
  return nlohmann::json::object();
}

// Nothing if the file is about something else.
std::optional<PictureConfig> parseFile(const fs::path& file, image::Size input,
                                       Warnings& warnings) {
  std::optional<PictureConfig> config;
  if (extensionOf(file) == ".yml" || extensionOf(file) == ".yaml") {
    const paddle::Config found =
        paddle::parseConfig(readText(file, kLargestConfig), file.string(), warnings);
    if (found.preprocess) {
      config = {*found.preprocess, found.imageSize, found.labels, {}, found.textBoxes};
    }
  } else {
    sizeOfFile(file);
    try {
      const nlohmann::json parsed = readObject(file);
      config = readTimm(parsed, input);
      if (!config) config = readHuggingFace(parsed, modelConfigBeside(file));
      if (config) image::requireValid(config->preprocess);
    } catch (const std::exception& error) {
      throw badInput("the pre-processing in {} cannot be used: {}", file.string(), error.what());
    }
  }
  if (config) config->file = file;
  return config;
}

std::optional<PictureConfig> searchFolder(const fs::path& folder, image::Size input,
                                          Warnings& warnings) {
  for (const char* name : {"preprocessor_config.json", "processor_config.json", "config.json",
                           "inference.yml", "infer_cfg.yml", "deploy.yaml"}) {
    if (!isFile(folder / name)) continue;
    if (auto config = parseFile(folder / name, input, warnings)) return config;
  }
  return std::nullopt;
}

// Empty if the file suits the model.
std::string sizeConflict(const PictureConfig& config, image::Size input) {
  const auto fits = [](int64_t fixed, int64_t side) { return fixed == kDynamic || fixed == side; };
  if (!config.size || config.preprocess.multiple > 0 ||
      (fits(input.height, config.size->height) && fits(input.width, config.size->width))) {
    return "";
  }
  return fmt::format("{} is for an input of {}x{}, and the model's is {}", config.file.string(),
                     config.size->height, config.size->width,
                     describe(Shape{input.height, input.width}));
}

}  // namespace

image::PerChannel colourOf(const nlohmann::json& values, double unit) {
  const auto list =
      values.is_array() ? values.get<std::vector<double>>() : std::vector{values.get<double>()};
  if (list.size() != 1 && list.size() != 3) throw badInput("a colour has {} numbers", list.size());
  const auto at = [&](size_t c) { return static_cast<float>(list[c % list.size()] * unit); };
  return {at(0), at(1), at(2)};
}

int64_t sideOf(const nlohmann::json& value) {
  if (!value.is_number_integer() || value < 1 || value > image::kLargestSide) {
    throw badInput("a size is {}, where an integer from 1 to {} belongs", value.dump(),
                   image::kLargestSide);
  }
  return value.get<int64_t>();
}

detect::Names namesOf(const nlohmann::json& labels) try {
  return labels.is_null() ? detect::Names() : detect::parseNames(labels.dump());
} catch (const Error&) {
  return {};  // such as numbers with gaps, which name no row of the output
}

PictureConfig readPictureConfig(const fs::path& path, image::Size input, Warnings& warnings) {
  std::error_code ignored;
  const bool isFolder = fs::is_directory(path, ignored);
  auto config = isFolder ? searchFolder(path, input, warnings) : parseFile(path, input, warnings);
  if (!config) {
    throw badInput("{} holds no pre-processing of pictures", path.string())
        .expected(
            "Hugging Face's preprocessor_config.json, timm's config.json, or Paddle's "
            "inference.yml, infer_cfg.yml or deploy.yaml");
  }
  if (const std::string conflict = sizeConflict(*config, input); !conflict.empty()) {
    warnings.push_back(conflict + "; the model's size is used");
    config->size.reset();
  }
  return *config;
}

std::optional<PictureConfig> findPictureConfig(const fs::path& model, image::Size input,
                                               Warnings& warnings) try {
  const fs::path folder = model.parent_path();
  auto config = searchFolder(folder, input, warnings);
  // Hugging Face keeps its exports in onnx/.
  if (!config && absolutePath(model).parent_path().filename() == "onnx") {
    config = searchFolder(normalPath(folder / ".."), input, warnings);
  }
  const std::string conflict = config ? sizeConflict(*config, input) : "";
  if (conflict.empty()) return config;
  warnings.push_back(conflict + "; it is used only if --preprocess names it");
  return std::nullopt;
} catch (const Error& error) {
  warnings.push_back(error.message() + "; that file is ignored");
  return std::nullopt;
}

}  // namespace graft::load
