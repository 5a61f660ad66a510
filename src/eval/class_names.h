// Which class names mean the same, however they are spelled.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace graft::eval {

inline constexpr int32_t kUnpaired = -1;

/// For each of `wanted`, its place in `among`: by its WordNet synset, by the same text, or by the
/// same words in any letter case and with any punctuation. Where several fit, the one at its
/// `likely` place counts, if that is given. No two get the same place: all claims to one are
/// kUnpaired.
std::vector<int32_t> matchNames(std::span<const std::string> wanted,
                                std::span<const std::string> among,
                                std::span<const int32_t> likely = {});

/// The number in a name like "7", "class7" or "LABEL_7"; otherwise kUnpaired.
int32_t numberInName(const std::string& name);

}  // namespace graft::eval
