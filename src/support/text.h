#pragma once

#include <string>
#include <string_view>

namespace graft {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

/// Each malformed byte becomes kReplacementCharacter.
std::u32string decodeUtf8(std::string_view text);
void appendUtf8(std::string& text, char32_t character);
/// Joins surrogate pairs; a lone surrogate becomes kReplacementCharacter.
std::string toUtf8(std::u32string_view units);

/// Without white space at either end.
std::string_view trim(std::string_view text);

}  // namespace graft
