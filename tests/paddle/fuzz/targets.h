// What `make fuzz` and the tests throw damaged files at. Each may refuse one with an Error, which
// is caught here; anything else is a fault.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace graft::test {

/// Converts the graph too, with weights of ones.
void tryGraph(std::string_view text);
void tryLegacyGraph(std::string_view bytes);
/// As the weights of tests/paddle/sample.
void tryWeights(std::string_view bytes);
void tryConfig(std::string_view text);

/// The JSON text with a few values changed, dropped or repeated; other text as it is. Random bytes
/// seldom get past the JSON parser.
std::string withOtherValues(std::string_view text, uint32_t seed);

/// The same for a protobuf message.
std::string withOtherFields(std::string_view bytes, uint32_t seed);

}  // namespace graft::test
