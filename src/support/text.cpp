#include "support/text.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"

#include <array>
#include <bit>
#include <cstdint>

namespace graft {
namespace {

bool isScalar(char32_t c) { return c <= 0x10FFFF && (c < 0xD800 || c > 0xDFFF); }

}  // namespace

std::u32string decodeUtf8(std::string_view text) {
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  std::u32string characters;
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at]);
    const auto length = static_cast<size_t>(std::countl_one(lead));
    char32_t value = lead & (0x7FU >> length);
    bool valid = length != 1 && length <= 4 && at + length <= text.size();
    for (size_t i = 1; valid && i < length; ++i) {
      const auto next = static_cast<uint8_t>(text[at + i]);
      valid = (next & 0xC0U) == 0x80;
      value = value << 6 | (next & 0x3FU);
    }
    valid = valid && value >= kSmallest[length] && isScalar(value);
    characters += valid ? value : kReplacementCharacter;
    at += valid && length > 0 ? length : 1;
  }
  return characters;
}

void appendUtf8(std::string& text, char32_t character) {
  if (character < 0x80) {
    text += static_cast<char>(character);
    return;
  }
  const int more =
      1 + static_cast<int>(character >= 0x800) + static_cast<int>(character >= 0x10000);
  text += static_cast<char>(0xFF80U >> more | character >> 6 * more);
  for (int i = more - 1; i >= 0; --i) {
    text += static_cast<char>(0x80U | (character >> 6 * i & 0x3FU));
  }
}

std::string toUtf8(std::u32string_view units) {
  std::string text;
  for (size_t i = 0; i < units.size(); ++i) {
    char32_t c = units[i];
    if (c >> 10 == 0x36 && i + 1 < units.size() && units[i + 1] >> 10 == 0x37) {
      c = 0x10000 + ((c & 0x3FF) << 10 | (units[++i] & 0x3FF));
    }
    appendUtf8(text, isScalar(c) ? c : kReplacementCharacter);
  }
  return text;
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

bool parseWhole(std::string_view text, int64_t& value, int base) {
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
  const bool little = bytes.starts_with("\xFF\xFE");
  if (little || bytes.starts_with("\xFE\xFF")) {
    std::u32string units;
    for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
      const auto high = static_cast<uint8_t>(bytes[at + (little ? 1 : 0)]);
      const auto low = static_cast<uint8_t>(bytes[at + (little ? 0 : 1)]);
      units += static_cast<char32_t>(high << 8 | low);
    }
    return toUtf8(units);
  }
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  if (toUtf8(decodeUtf8(bytes)) != bytes || bytes.find('\0') != std::string_view::npos) {
    throw badInput("it is not UTF-8 text; save it as UTF-8");
  }
  return std::string(bytes);
}

}  // namespace graft
