#include "engine/node.h"

#include <algorithm>
#include <functional>
#include <sstream>

#include "graft/op/attributes.h"
#include "support/engine_format.h"

namespace graft::engine {
namespace {

namespace format = engine_format;

std::vector<Shape> entriesOf(const op::Attributes& attributes, const char* key, size_t count) {
  const auto flat = attributes.require<Shape>(key);
  std::vector<Shape> entries;
  for (auto next = flat.begin(); next != flat.end(); next += std::ssize(entries.back())) {
    const int64_t length = *next++;
    if (length < 0 || length > flat.end() - next) fail("the attribute '", key, "' is damaged");
    entries.emplace_back(next, next + length);
  }
  if (entries.size() != count) fail("the attribute '", key, "' has not one entry for each input");
  return entries;
}

std::vector<InputProfile> profileOf(const op::Attributes& attributes, size_t inputs) {
  std::vector<InputProfile> profile;
  std::istringstream names(attributes.require<std::string>(format::kInputNames));
  for (std::string name; std::getline(names, name, ',');) profile.push_back({name});
  if (profile.size() != inputs) fail("it has ", inputs, " inputs, and names ", profile.size());
  for (size_t i = 0; i < format::kShapes.size(); ++i) {
    const std::vector<Shape> shapes = entriesOf(attributes, format::kShapes[i], inputs);
    const std::vector<Shape> values = entriesOf(attributes, format::kValues[i], inputs);
    for (size_t k = 0; k < inputs; ++k) {
      profile[k].shapes[i] = shapes[k];
      profile[k].values[i] = values[k];
    }
  }
  return profile;
}

void readSubgraph(const OrtApi& api, const OrtKernelInfo* info, Node& node) {
  OrtAllocator* allocator = nullptr;
  check(api, api.GetAllocatorWithDefaultOptions(&allocator));
  node.storage = create(api, api.ReleaseValue, api.KernelInfoGetAttribute_tensor, info,
                        format::kSubgraph, allocator);
  const TensorType type(api, node.storage.get());
  if (type.element != ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8 || type.shape.size() != 1 ||
      type.shape[0] == 0) {
    fail("the attribute '", format::kSubgraph, "' is not a vector of bytes");
  }
  node.subgraph = {dataOf<char>(api, node.storage.get()), static_cast<size_t>(type.shape[0])};
}

bool isWithin(const Shape& numbers, const std::array<Shape, 3>& range) {
  return std::ranges::equal(range[0], numbers, std::less_equal()) &&
         std::ranges::equal(numbers, range[2], std::less_equal());
}

// Here -1 is a number, not an open size.
std::string listOf(const Shape& numbers) {
  std::string text;
  for (const int64_t number : numbers) text += (text.empty() ? "" : ",") + std::to_string(number);
  return "[" + text + "]";
}

void require(const InputProfile& input, const char* verb, const Shape& found,
             const std::array<Shape, 3>& range) {
  if (isWithin(found, range)) return;
  fail("the input '", input.name, "' ", verb, " ", listOf(found), ", outside the profile of ",
       listOf(range[0]), " to ", listOf(range[2]),
       "; compile the model with a wider --shape, or more --sample files");
}

}  // namespace

Node Node::read(const OrtApi& api, const OrtKernelInfo* info) {
  const op::Attributes attributes(api, info);
  if (const auto version = attributes.require<int64_t>(format::kVersionKey);
      version < format::kFirstVersion || version > format::kVersion) {
    fail("it has the format version ", version, ", and this library reads up to version ",
         format::kVersion, "; use a newer Graft");
  }
  Node node{.target = attributes.require<std::string>(format::kTarget),
            .precision = attributes.require<std::string>(format::kPrecision),
            .workspace = attributes.get<int64_t>(format::kWorkspace, 0),
            .native = attributes.get<std::string>(format::kBackend, "") == format::kNativeBackend,
            .shapeInputs = attributes.get<Shape>(format::kShapeInputs, {}),
            .bf16Nodes = attributes.get<Shape>(format::kBf16Nodes, {})};
  readSubgraph(api, info, node);
  check(api, api.KernelInfo_GetInputCount(info, &node.inputs));
  check(api, api.KernelInfo_GetOutputCount(info, &node.outputs));
  if (node.target != format::kCpuTarget) node.profile = profileOf(attributes, node.inputs);
  return node;
}

void checkProfile(const OrtApi& api, std::span<const InputProfile> profile,
                  std::span<const OrtValue* const> inputs,
                  const std::function<void(void*, const void*, size_t)>& copyToHost) {
  for (size_t i = 0; i < profile.size(); ++i) {
    const TensorType type(api, inputs[i]);
    require(profile[i], "has the shape", type.shape, profile[i].shapes);
    if (profile[i].values[0].empty() || type.shape.size() > 1) continue;
    const int64_t count = type.shape.empty() ? 1 : type.shape[0];
    const auto requireValues = [&]<class T>(const T* data) {
      std::vector<T> values(count);
      if (count > 0) copyToHost(values.data(), data, count * sizeof(T));
      require(profile[i], "holds", {values.begin(), values.end()}, profile[i].values);
    };
    if (type.element == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64) {
      requireValues(dataOf<int64_t>(api, inputs[i]));
    }
    if (type.element == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32) {
      requireValues(dataOf<int32_t>(api, inputs[i]));
    }
  }
}

}  // namespace graft::engine
