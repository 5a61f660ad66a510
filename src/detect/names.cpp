#include "detect/names.h"

#include "support/error.h"
#include "support/text.h"

namespace graft::detect {
namespace {

size_t parseNumber(std::string_view text, int base, const char* what) {
  int64_t value = 0;
  if (!parseWhole(text, value, base) || value < 0) throw badInput("'{}' is not {}", text, what);
  return value;
}

class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : rest_(text) {}

  Names read() {
    const bool dictionary = take('{');
    if (!dictionary) require('[');
    const char close = dictionary ? '}' : ']';
    NumberedNames names;
    for (size_t index = 0; !take(close); ++index) {
      const std::string key = dictionary ? scalar() : std::to_string(index);
      if (dictionary) require(':');
      names.add(key, scalar());
      if (take(',')) continue;
      require(close);
      break;
    }
    if (!trim(rest_).empty()) throw badInput("text follows the closing '{}'", close);
    return names.inOrder();
  }

 private:
  bool take(char mark) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void require(char mark) {
    if (!take(mark)) throw badInput("a '{}' is missing before \"{}\"", mark, rest_.substr(0, 20));
  }

  std::string_view next(size_t count) {
    if (count > rest_.size()) throw badInput("a quoted name does not end");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  // A quoted string, or bare text up to the next mark.
  std::string scalar() {
    for (const char quote : {'\'', '"'}) {
      if (take(quote)) return quoted(quote);
    }
    const std::string_view bare = trim(next(std::min(rest_.find_first_of(",:[]{}"), rest_.size())));
    if (bare.empty()) throw badInput("a name is missing before \"{}\"", rest_.substr(0, 20));
    return std::string(bare);
  }

  std::string quoted(char quote) {
    std::u32string units;
    const std::array<char, 2> stops = {quote, '\\'};
    while (true) {
      units += decodeUtf8(next(rest_.find_first_of(stops.data(), 0, stops.size())));
      if (next(1)[0] == quote) return toUtf8(units);
      units += escaped();
    }
  }

  char32_t escaped() {
    const auto hex = [&](size_t digits) {
      return static_cast<char32_t>(parseNumber(next(digits), 16, "a character code"));
    };
    switch (const char code = next(1)[0]) {
      case 'n':
        return '\n';
      case 'r':
        return '\r';
      case 't':
        return '\t';
      case 'b':
        return '\b';
      case 'f':
        return '\f';
      case 'x':
        return hex(2);
      case 'u':
        return hex(4);
      case 'U':
        return hex(8);
      default:
        return static_cast<unsigned char>(code);
    }
  }

  std::string_view rest_;
};

std::string pythonString(const std::string& name) {
  const char quote =
      name.find('\'') != std::string::npos && name.find('"') == std::string::npos ? '"' : '\'';
  std::string text(1, quote);
  for (const char c : name) {
    if (c == quote || c == '\\') text += '\\';
    const bool control = static_cast<unsigned char>(c) < ' ' || c == '\x7F';
    text += control ? fmt::format("\\x{:02x}", static_cast<int>(c)) : std::string(1, c);
  }
  return text + quote;
}

}  // namespace

void NumberedNames::add(std::string_view key, std::string name) {
  const size_t index = parseNumber(key, 10, "a class number");
  if (!names_.emplace(index, std::move(name)).second) {
    throw badInput("the class {} is named twice", index);
  }
}

Names NumberedNames::inOrder() const {
  Names names;
  for (const auto& [index, name] : names_) {
    if (index != names.size()) throw badInput("the class {} has no name", names.size());
    names.push_back(name);
  }
  return names;
}

std::string formatNames(std::span<const std::string> names) {
  std::vector<std::string> entries;
  for (const std::string& name : names) {
    entries.push_back(fmt::format("{}: {}", entries.size(), pythonString(name)));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

Names parseNames(std::string_view literal) { return LiteralReader(literal).read(); }

Names storedNames(const std::optional<std::string>& entry, int64_t classes, Warnings& warnings) {
  if (!entry) return {};
  try {
    Names names = parseNames(*entry);
    if (classes == 0 || std::ssize(names) == classes) return names;
    throw badInput("there are {} for {} classes", names.size(), classes);
  } catch (const Error& error) {
    warnings.push_back(fmt::format(
        "the class names in the model cannot be used ({}); `graft convert --names` replaces them",
        error.message()));
    return {};
  }
}

}  // namespace graft::detect
