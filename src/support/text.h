#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace graft {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

/// Each malformed byte becomes kReplacementCharacter.
std::u32string decodeUtf8(std::string_view text);
void appendUtf8(std::string& text, char32_t character);
/// Joins surrogate pairs; a lone surrogate becomes kReplacementCharacter.
std::string toUtf8(std::u32string_view units);

/// The UTF-8 text of a file. Windows tools write a byte order mark, and some of them UTF-16. Throws
/// for any other encoding.
std::string textOf(std::string_view bytes);

/// Without white space at either end.
std::string_view trim(std::string_view text);
/// The trimmed parts between the separators.
std::vector<std::string_view> splitAt(std::string_view text, char separator);
/// Whether all of the text is one whole number.
bool parseWhole(std::string_view text, int64_t& value, int base = 10);
/// All decimal numbers in a text, whatever stands between them.
std::vector<double> numbersIn(std::string_view text);

}  // namespace graft
