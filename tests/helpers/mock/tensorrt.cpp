#include "tensorrt.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <optional>
#include <set>
#include <sstream>
#include <thread>

#include "engine/cpu/plan/wire.h"

namespace mock {
namespace {

namespace wire = graft::engine::cpu;

constexpr std::string_view kEnd = "\nend";

// By the numbers of onnx.proto.
std::vector<std::string> fields(const std::string& message, uint32_t number) {
  const auto all = wire::parseFields(message);
  if (!all) throw Failure(ORT_INVALID_PROTOBUF, "the model is damaged");
  std::vector<std::string> found;
  for (const wire::WireField& one : *all) {
    if (one.number == number) found.emplace_back(one.bytes);
  }
  return found;
}

std::string field(const std::string& message, uint32_t number) {
  const std::vector<std::string> found = fields(message, number);
  return found.empty() ? "" : found[0];
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::optional<std::string> readFile(const std::string& file) {
  const std::ifstream stream(file, std::ios::binary);
  if (!stream) return std::nullopt;
  std::ostringstream contents;
  contents << stream.rdbuf();
  return contents.str();
}

// In place, with no lock and no check, and slowly enough for another process to see half of it.
void writeFile(const std::string& file, const std::string& contents) {
  std::ofstream stream(file, std::ios::binary);
  stream << contents.substr(0, contents.size() / 2) << std::flush;
  if (const std::string fault = variable("MOCK_FAULT"); !fault.empty() && file.ends_with(fault)) {
    std::_Exit(9);
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(3));
  stream << contents.substr(contents.size() / 2);
}

std::string serialise(const std::string& contents) {
  return variable("MOCK_GPU") + '\n' + contents + std::string(kEnd);
}

std::string deserialise(const std::string& bytes, const std::string& what) {
  const std::string head = variable("MOCK_GPU") + '\n';
  if (!bytes.starts_with(head) || !bytes.ends_with(kEnd)) {
    throw Failure(ORT_EP_FAIL, "the cached " + what + " does not load");
  }
  return bytes.substr(head.size(), bytes.size() - head.size() - kEnd.size());
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void note(const std::string& event) { std::fprintf(stderr, "mock: %s\n", event.c_str()); }

// Of those that ORT 1.17 knows.
bool isTensorRtOption(const std::string& key) {
  static const std::set<std::string> kKeys = {"device_id",
                                              "trt_engine_cache_enable",
                                              "trt_engine_cache_path",
                                              "trt_fp16_enable",
                                              "trt_int8_enable",
                                              "trt_max_workspace_size",
                                              "trt_min_subgraph_size",
                                              "trt_profile_max_shapes",
                                              "trt_profile_min_shapes",
                                              "trt_profile_opt_shapes",
                                              "trt_timing_cache_enable",
                                              "trt_timing_cache_path"};
  return kKeys.contains(key);
}

TensorRt::TensorRt(Options options, std::string_view model)
    : options_(std::move(options)), model_(model) {
  for (const auto& [key, value] : options_) note(std::string(key).append("=").append(value));
  read();
  // The names are checked only in the pieces of a model that the parser does not take whole.
  if (hasUnnamedSize_ && std::ranges::count(nodes_, variable("MOCK_REFUSES"), &Node::op) > 0) {
    throw Failure(ORT_FAIL, "an input has a size with neither value nor name");
  }
  const auto minimum = profile("min");
  bool lacksProfile = hasOpenInnerInput();
  for (const auto& [name, shape] : inputs_) {
    const bool open = isShapeTensor(name) || std::ranges::count(shape, -1) > 0;
    lacksProfile = lacksProfile || (open && !minimum.contains(name));
  }
  if (lacksProfile && !minimum.empty()) throw Failure(ORT_EP_FAIL, "an open input has no profile");
  if (!lacksProfile) loadOrBuild();
}

void TensorRt::run() {
  const std::scoped_lock lock(mutex_);
  if (hasEngine_) return;
  note("the engine is needed in a run");
  loadOrBuild();
}

void TensorRt::read() {
  const std::string graph = field(model_, 7);
  for (const std::string& input : fields(graph, 11)) {
    Numbers& shape = inputs_[field(input, 1)];
    for (const std::string& size : fields(field(field(field(input, 2), 1), 2), 1)) {
      const Numbers value = wire::parseVarints(field(size, 1)).value_or(Numbers());
      shape.push_back(value.empty() ? -1 : value[0]);
      hasUnnamedSize_ = hasUnnamedSize_ || (value.empty() && field(size, 2).empty());
    }
  }
  for (const std::string& node : fields(graph, 1)) {
    const bool half = field(node, 4) == "Cast" && field(field(node, 5), 3) == "\x0a";
    nodes_.push_back({field(node, 4), fields(node, 1), field(node, 2), half});
  }
}

bool TensorRt::isShapeTensor(const std::string& input) const {
  return std::ranges::any_of(
      nodes_, [&](const Node& node) { return node.op == "Reshape" && node.inputs[1] == input; });
}

// What a refused node makes is an input of the next piece. It is taken to have an open size.
bool TensorRt::hasOpenInnerInput() const {
  std::set<std::string> outside;
  for (const Node& node : nodes_) {
    const auto isOutside = [&](const std::string& name) { return outside.contains(name); };
    if (std::ranges::any_of(node.inputs, isOutside)) return true;
    if (node.op == variable("MOCK_REFUSES")) outside.insert(node.output);
  }
  return false;
}

std::map<std::string, TensorRt::Numbers> TensorRt::profile(const std::string& which) const {
  std::map<std::string, Numbers> entries;
  const auto text = options_.find("trt_profile_" + which + "_shapes");
  for (const std::string& entry : split(text == options_.end() ? "" : text->second, ',')) {
    const std::vector<std::string> parts = split(entry, ':');
    if (parts.size() != 2) throw Failure(ORT_FAIL, "a profile has the entry " + entry);
    for (const std::string& size : split(parts[1], 'x')) {
      entries[parts[0]].push_back(std::stoi(size));
    }
  }
  return entries;
}

void TensorRt::checkProfile() const {
  auto minimum = profile("min");
  auto usual = profile("opt");
  auto largest = profile("max");
  for (const auto& [name, numbers] : minimum) {
    if (variable("MOCK_TENSORRT") == "10.11" && isShapeTensor(name)) {
      std::swap(usual[name], largest[name]);
    }
    if (!std::ranges::equal(numbers, usual[name], std::less_equal()) ||
        !std::ranges::equal(usual[name], largest[name], std::less_equal())) {
      throw Failure(ORT_EP_FAIL, "the profile of " + name + " is invalid");
    }
  }
  const auto count = [](const Numbers& shape) {
    return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
  };
  for (const Node& node : nodes_) {
    if (node.op != "Reshape") continue;
    if (!usual.contains(node.inputs[0]) || !usual.contains(node.inputs[1])) continue;
    if (count(usual[node.inputs[0]]) != count(usual[node.inputs[1]])) {
      throw Failure(ORT_EP_FAIL, "the opt shapes do not fit each other");
    }
  }
}

// An engine's name comes from the graph's names, and not from its weights. Empty without a cache.
std::string TensorRt::cacheFile(const std::string& extension) const {
  const std::string kind = extension == ".timing" ? "trt_timing_cache" : "trt_engine_cache";
  if (!options_.contains(kind + "_enable")) return "";
  std::string names;
  for (const Node& node : nodes_) names += extension == ".timing" ? "" : node.output;
  return options_.at(kind + "_path") + "/" + std::to_string(std::hash<std::string>()(names)) +
         extension;
}

void TensorRt::loadOrBuild() {
  const auto ranges = readFile(cacheFile(".profile"));
  if (ranges && !ranges->ends_with(kEnd)) std::abort();  // ORT reads it unchecked
  const auto engine = readFile(cacheFile(".engine"));
  if (engine && ranges) {
    model_ = deserialise(*engine, "engine");
    note("loaded");
  } else {
    build();
  }
  hasEngine_ = true;
}

void TensorRt::build() {
  if (const auto timings = readFile(cacheFile(".timing"))) {
    deserialise(*timings, "timing");
    note("used timings");
  }
  checkProfile();
  if (variable("MOCK_FAULT") == "build") throw Failure(ORT_EP_FAIL, "the builder has no tactic");
  if (variable("MOCK_TENSORRT") == "8.6" && options_["trt_fp16_enable"] != "1" &&
      std::ranges::any_of(nodes_, &Node::castsToHalf)) {
    throw Failure(ORT_EP_FAIL, "float16 is not enabled in the builder");
  }
  note("built");
  writeFile(cacheFile(".profile"), serialise("ranges"));
  writeFile(cacheFile(".engine"), serialise(model_));
  writeFile(cacheFile(".timing"), serialise("timings"));
}

}  // namespace mock
