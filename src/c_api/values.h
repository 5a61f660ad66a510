// Values on their way from C to C++, and back.
#pragma once

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "graft/c_api.h"
#include "graft/provider.h"
#include "support/error.h"

namespace graft::c_api {

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw badInput("`{}` is NULL", name);
  return *pointer;
}

/// Where the caller wants an object. It is null until there is one.
template <class T>
T*& cleared(T** place, const char* name) {
  return required(place, name) = nullptr;
}

/// Null is the empty path.
std::filesystem::path optionalPath(const char* utf8);
std::filesystem::path requiredPath(const char* utf8, const char* name);
std::optional<Provider> providerOf(graft_provider provider);

/// Names in a model, and so the messages that quote them, need not be UTF-8.
std::string validUtf8(std::string_view text);
std::vector<std::string> validUtf8(std::vector<std::string> texts);

/// Null for an index out of range.
template <class T>
const T* elementAt(const std::vector<T>& elements, int32_t index) {
  return index >= 0 && index < std::ssize(elements) ? &elements[index] : nullptr;
}

const char* textAt(const std::vector<std::string>& texts, int32_t index);

/// The caller's struct may be of a later release. Zero is the default of each field that it adds.
template <class Options>
void initOptions(Options* options, uint32_t size, Options defaults) {
  if (options == nullptr) return;
  defaults.struct_size = size;
  std::memset(options, 0, size);
  std::memcpy(options, &defaults, std::min<size_t>(size, sizeof defaults));
}

/// Throws unless the struct has this release's `known` bytes, and only zeros after them.
void checkOptionsSize(const void* options, uint32_t size, size_t known, const char* type);

template <class Options>
Options readOptions(const Options* options, const Options& defaults, const char* type) {
  if (options == nullptr) return defaults;
  checkOptionsSize(options, options->struct_size, sizeof defaults, type);
  return *options;
}

/// The caller's array of results, which stays null unless all of them can be made.
template <class Result>
class ResultArray {
 public:
  ResultArray(Result** results, int32_t count) : results_(&required(results, "results")) {
    if (count < 1) throw badInput("`count` is {}", count).expected("at least one image");
    std::fill_n(results_, count, nullptr);
  }

  template <class Items>
  void store(std::vector<Items> perImage) const {
    std::vector<std::unique_ptr<Result>> made;
    made.reserve(perImage.size());
    for (Items& items : perImage) made.push_back(std::make_unique<Result>(std::move(items)));
    std::ranges::transform(made, results_, [](auto& result) { return result.release(); });
  }

 private:
  Result** results_;
};

}  // namespace graft::c_api
