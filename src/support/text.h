#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace graft {

/// Each malformed sequence becomes U+FFFD.
std::u32string decodeUtf8(std::string_view text);
/// These three throw for what is no character, such as half a surrogate pair.
void appendUtf8(std::string& text, char32_t character);
std::string toUtf8(std::u32string_view characters);
std::string toUtf8(std::u16string_view units);

/// The UTF-8 text of a file. Windows tools write a byte order mark, and some of them UTF-16. Throws
/// for any other encoding.
std::string textOf(std::string_view bytes);

/// Replaces each character that could steer a terminal or end a line by what `escape` makes of it.
/// A byte that is not UTF-8 is passed as U+DC00 plus its value, like Python's "surrogateescape".
std::string escapeControls(std::string_view text, std::string (*escape)(char32_t));
/// One line that is safe to print, with escapes like \n, \x1b and \u202e.
std::string printable(std::string_view text);

/// Safe inside an HTML or SVG element, or an attribute in double quotes.
std::string escapeMarkup(std::string_view text);
/// One word of a POSIX shell's command line.
std::string shellWord(std::string_view text);

/// Only ASCII letters change.
std::string lowerCase(std::string_view text);
/// Without white space at either end.
std::string_view trim(std::string_view text);
/// The trimmed parts between the separators.
std::vector<std::string_view> splitAt(std::string_view text, char separator);
/// Whether all of the text is one integer.
bool parseInteger(std::string_view text, int64_t& value, int base = 10);
/// All decimal numbers in a text, whatever stands between them.
std::vector<double> numbersIn(std::string_view text);

}  // namespace graft
