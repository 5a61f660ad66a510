#include "support/text.h"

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

}  // namespace graft
