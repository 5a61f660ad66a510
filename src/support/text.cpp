#include "support/text.h"

#include <utf8.h>

#include <algorithm>
#include <charconv>

#include "support/error.h"

namespace graft {
namespace {

constexpr char32_t kEscapedBytes = 0xDC00;

// C0, DEL and C1; then the separators of lines, and the marks that reorder the text after them.
bool isControl(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
         (c >= 0x2066 && c <= 0x2069);
}

}  // namespace

std::u32string decodeUtf8(std::string_view text) {
  return utf8::utf8to32(utf8::replace_invalid(text));
}

void appendUtf8(std::string& text, char32_t character) {
  try {
    utf8::append(character, text);
  } catch (const utf8::exception&) {
    throw badInput("U+{:04X} is no character", static_cast<uint32_t>(character));
  }
}

std::string toUtf8(std::u32string_view characters) {
  std::string text;
  for (const char32_t character : characters) appendUtf8(text, character);
  return text;
}

std::string toUtf8(std::u16string_view units) {
  try {
    return utf8::utf16to8(units);
  } catch (const utf8::exception&) {
    throw badInput("it has half of a UTF-16 surrogate pair");
  }
}

std::string escapeControls(std::string_view text, std::string (*escape)(char32_t)) {
  std::string safe;
  for (auto at = text.begin(); at != text.end();) {
    for (const auto invalid = utf8::find_invalid(at, text.end()); at != invalid;) {
      const char32_t character = utf8::next(at, invalid);
      if (isControl(character)) {
        safe += escape(character);
      } else {
        utf8::append(character, safe);
      }
    }
    if (at != text.end()) safe += escape(kEscapedBytes + static_cast<uint8_t>(*at++));
  }
  return safe;
}

std::string printable(std::string_view text) {
  return escapeControls(text, [](char32_t c) -> std::string {
    if (c == '\n') return "\\n";
    if (c == '\t') return "\\t";
    const auto code = static_cast<uint32_t>(c);
    return c < 0x80 || c >= kEscapedBytes ? fmt::format("\\x{:02x}", code & 0xFF)
                                          : fmt::format("\\u{:04x}", code);
  });
}

std::string escapeMarkup(std::string_view text) {
  std::string safe;
  for (const char32_t c : decodeUtf8(text)) {
    if (c == '<' || c == '>' || c == '&' || c == '"') {
      safe += fmt::format("&#{};", static_cast<int>(c));
    } else {
      appendUtf8(safe, c < ' ' ? U' ' : c);
    }
  }
  return safe;
}

std::string shellWord(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return c >= 0x80 || std::isalnum(c) != 0 ||
           std::string_view("/._-+").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, plain)) return std::string(text);
#ifdef _WIN32  // a path holds no quote, but a backslash at its end would escape one
  return fmt::format("\"{}{}\"", text, text.ends_with('\\') ? "\\" : "");
#else
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
#endif
}

std::string lowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string_view trim(std::string_view text) {
  constexpr const char* kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
}

std::vector<std::string_view> splitAt(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.push_back(trim(text.substr(0, end)));
  }
  return parts;
}

bool parseInteger(std::string_view text, int64_t& value, int base) {
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return result.ec == std::errc() && result.ptr == text.data() + text.size();
}

std::vector<double> numbersIn(std::string_view text) {
  std::vector<double> numbers;
  for (size_t at = 0; (at = text.find_first_of("-.0123456789", at)) != std::string_view::npos;) {
    double number = 0;
    const auto result = std::from_chars(text.data() + at, text.data() + text.size(), number);
    if (result.ec == std::errc()) numbers.push_back(number);
    at = std::max<size_t>(at + 1, result.ptr - text.data());
  }
  return numbers;
}

std::string textOf(std::string_view bytes) {
  std::string text(bytes.substr(utf8::starts_with_bom(bytes) ? 3 : 0));
  const bool little = bytes.starts_with("\xFF\xFE");
  if (little || bytes.starts_with("\xFE\xFF")) {
    std::u16string units;
    for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
      const auto high = static_cast<uint8_t>(bytes[at + (little ? 1 : 0)]);
      const auto low = static_cast<uint8_t>(bytes[at + (little ? 0 : 1)]);
      units += static_cast<char16_t>(high << 8 | low);
    }
    text = toUtf8(units);
  }
  if (!utf8::is_valid(text) || text.find('\0') != std::string::npos) {
    throw badInput("it is not UTF-8 text; save it as UTF-8");
  }
  return text;
}

}  // namespace graft
