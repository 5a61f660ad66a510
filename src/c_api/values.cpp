#include "c_api/values.h"

#include "support/text.h"

namespace graft::c_api {

std::filesystem::path optionalPath(const char* utf8) {
  if (utf8 == nullptr) return {};
  return std::u8string(utf8, utf8 + std::strlen(utf8));
}

std::filesystem::path requiredPath(const char* utf8, const char* name) {
  if (required(utf8, name) == '\0') throw badInput("`{}` is empty", name).expected("a path");
  return optionalPath(utf8);
}

std::optional<Provider> providerOf(graft_provider provider) {
  switch (provider) {
    case GRAFT_PROVIDER_DEFAULT:
      return std::nullopt;
    case GRAFT_PROVIDER_CPU:
      return Provider::kCpu;
    case GRAFT_PROVIDER_CUDA:
      return Provider::kCuda;
    case GRAFT_PROVIDER_TENSORRT:
      return Provider::kTensorRt;
    case GRAFT_PROVIDER_ROCM:
      return Provider::kRocm;
    case GRAFT_PROVIDER_MIGRAPHX:
      return Provider::kMigraphx;
    default:
      throw badInput("`provider` is {}", provider).expected("a GRAFT_PROVIDER_ constant");
  }
}

std::string validUtf8(std::string_view text) { return toUtf8(decodeUtf8(text)); }

std::vector<std::string> validUtf8(std::vector<std::string> texts) {
  for (std::string& text : texts) text = validUtf8(text);
  return texts;
}

const char* textAt(const std::vector<std::string>& texts, int32_t index) {
  const std::string* text = elementAt(texts, index);
  return text == nullptr ? nullptr : text->c_str();
}

void checkOptionsSize(const void* options, uint32_t size, size_t known, const char* type) {
  constexpr uint32_t kMaxSize = 1024;  // more is a field that was never set
  if (size < known || size > kMaxSize) {
    throw badInput("the options' `struct_size` is {}", size)
        .expected(fmt::format("sizeof({}), which is {} in this release", type, known))
        .hint(fmt::format("call {}_init(&options, sizeof options) first", type));
  }
  const auto later = std::span(static_cast<const uint8_t*>(options), size).subspan(known);
  if (std::ranges::any_of(later, [](uint8_t byte) { return byte != 0; })) {
    throw badInput("the options set a field that Graft {} does not have", graft_version())
        .hint("use the release of the library that the program's graft/c_api.h is from");
  }
}

}  // namespace graft::c_api
