// libFuzzer's entry points. GRAFT_FUZZ names the file to damage: json, pdmodel, pdiparams or yml.
#include <algorithm>
#include <cstdlib>

#include "paddle/fuzz/targets.h"

namespace {

std::string_view kind() {
  const char* name = std::getenv("GRAFT_FUZZ");
  return name == nullptr ? "json" : name;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  if (kind() == "json") graft::test::tryGraph(bytes);
  if (kind() == "pdmodel") graft::test::tryLegacyGraph(bytes);
  if (kind() == "pdiparams") graft::test::tryWeights(bytes);
  if (kind() == "yml") graft::test::tryConfig(bytes);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  if ((kind() != "json" && kind() != "pdmodel") || seed % 8 == 0) {
    return LLVMFuzzerMutate(data, size, room);
  }
  const auto change =
      kind() == "json" ? graft::test::withOtherValues : graft::test::withOtherFields;
  const std::string text = change({reinterpret_cast<char*>(data), size}, seed);
  return std::copy_n(text.begin(), std::min(text.size(), room), data) - data;
}
// NOLINTEND(readability-identifier-naming)
