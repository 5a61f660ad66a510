#include "detect/names.h"

#include <algorithm>
#include <cctype>

#include "support/error.h"
#include "support/text.h"

namespace graft::detect {
namespace {

size_t parseNumber(std::string_view text, int base, const char* what) {
  int64_t value = 0;
  if (!parseInteger(text, value, base) || value < 0) throw badInput("'{}' is not {}", text, what);
  return value;
}

bool isWordCharacter(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; }

class LiteralReader {
 public:
  explicit LiteralReader(std::string_view text) : rest_(text) {}

  Names read() {
    Names names = collection();
    take(';');
    skipSpace();
    if (!rest_.empty()) throw badInput("text follows the closing bracket");
    return names;
  }

  std::vector<NamesConstant> constants() {
    inSource_ = true;
    std::vector<NamesConstant> found;
    for (skipSpace(); !rest_.empty(); skipSpace()) {
      const bool isKey = startsString();
      NamesConstant constant{.identifier = token()};
      if (isKey ? !take(':') : !takeAssignment()) continue;
      LiteralReader value = *this;
      try {
        constant.names = value.assigned();
        if (constant.names.empty()) continue;
        rest_ = value.rest_;
      } catch (const Error& error) {
        constant.fault = error.message();
      }
      found.push_back(std::move(constant));
    }
    return found;
  }

 private:
  struct Scalar {
    std::string text;
    bool quoted;
  };

  Names collection() {
    char close = '}';
    if (!take('{')) close = take('(') ? ')' : ']';
    if (close == ']') require('[');
    NumberedNames names;
    for (size_t index = 0; !take(close); ++index) {
      Scalar key = close == '}' ? scalar(close) : Scalar{std::to_string(index), false};
      if (close == '}') require(':');
      Scalar name = scalar(close);
      // {'cat': 0} is as common as {0: 'cat'}.
      if (int64_t number = 0; key.quoted && !name.quoted && !parseInteger(key.text, number)) {
        std::swap(key, name);
      }
      if (inSource_ && !name.quoted) throw badInput("{} is not a quoted name", name.text);
      names.add(key.text, std::move(name.text));
      if (take(',')) continue;
      require(close);
      break;
    }
    return names.inOrder();
  }

  // The value of an assignment; empty if that is no collection. Only calls that keep the order may
  // stand around it, and no operator after it.
  Names assigned() {
    constexpr std::array<std::string_view, 4> kCalls = {"np.array(", "numpy.array(", "list(",
                                                        "tuple("};
    skipSpace();
    const bool wrapped =
        std::ranges::any_of(kCalls, [&](auto call) { return rest_.starts_with(call); });
    if (wrapped) next(rest_.find('(') + 1);
    skipSpace();
    if (rest_.substr(0, 1).find_first_of("[({") != 0) {
      if (rest_.empty() || startsString()) return {};
      const std::string callee = token();
      if (callee == "len" || !rest_.starts_with('(')) return {};
      throw badInput("the names come from a call of {}, and nothing is run", callee);
    }
    Names names = collection();
    if (wrapped) take(')');
    if (const size_t end = rest_.find_first_not_of(" \t\r");
        end != std::string_view::npos && rest_.find_first_of("\n#,;)]}", end) != end) {
      throw badInput("the names are part of an expression");
    }
    return names;
  }

  // The "=" after a variable, with any annotation before it.
  bool takeAssignment() {
    constexpr size_t kLongestAnnotation = 100;
    const size_t end = rest_.substr(0, kLongestAnnotation).find_first_of("=\n'\"(#");
    if (end == std::string_view::npos || rest_[end] != '=') return false;
    const std::string_view between = trim(rest_.substr(0, end));
    if (!between.empty() && !between.starts_with(':')) return false;
    next(end + 1);
    return true;
  }

  // A string, a word, or one other character. Strings are not decoded, so that none can fail.
  std::string token() {
    if (!startsString()) {
      const auto length = std::ranges::find_if_not(rest_, isWordCharacter) - rest_.begin();
      return std::string(next(std::max<size_t>(length, 1)));
    }
    next(rest_.find_first_of("'\""));
    const bool triple = rest_.starts_with("\"\"\"") || rest_.starts_with("'''");
    const std::string_view quote = next(triple ? 3 : 1);
    std::string text;
    while (!rest_.starts_with(quote)) text += next(rest_.starts_with('\\') ? 2 : 1);
    next(quote.size());
    return text;
  }

  // A '#' starts a comment, except in a bare name like #1.
  void skipSpace() {
    rest_ = trim(rest_);
    while ((rest_.starts_with('#') || rest_.starts_with("//")) &&
           (inSource_ || rest_.find('\n') != std::string_view::npos || rest_.starts_with("# "))) {
      rest_ = trim(rest_.substr(std::min(rest_.find('\n'), rest_.size())));
    }
  }

  bool take(char mark) {
    skipSpace();
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void require(char mark) {
    if (!take(mark)) throw badInput("a '{}' is missing before \"{}\"", mark, context());
  }

  std::string context() const { return printable(rest_.substr(0, 20)); }

  std::string_view next(size_t count) {
    if (count > rest_.size()) throw badInput("a quoted name does not end");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  bool startsString() const {
    const std::string_view start = rest_.substr(0, 2);
    return start.find_first_of("'\"") == (start.starts_with('u') || start.starts_with('r') ? 1 : 0);
  }

  // A quoted string, or bare text up to the next mark.
  Scalar scalar(char close) {
    skipSpace();
    if (startsString()) {
      const bool raw = take('r');
      take('u');
      return {quoted(next(1)[0], raw), true};
    }
    const size_t end = rest_.find_first_of(close == ')' ? ",:[]{})" : ",:[]{}");
    const std::string_view bare = trim(next(std::min(end, rest_.size())));
    if (bare.empty()) throw badInput("a name is missing before \"{}\"", context());
    return {std::string(bare), false};
  }

  std::string quoted(char quote, bool raw) {
    std::string text;
    const std::array<char, 2> stops = {quote, '\\'};
    while (true) {
      text += next(rest_.find_first_of(stops.data(), 0, stops.size()));
      if (next(1)[0] == quote) return toUtf8(decodeUtf8(text));
      text += raw ? '\\' + std::string(next(1)) : escaped();
    }
  }

  // What follows a backslash, in Python or JSON.
  std::string escaped() {
    constexpr std::string_view kCodes = "nrtbfav'\"\\/";
    constexpr std::string_view kMeanings = "\n\r\t\b\f\a\v'\"\\/";
    const auto number = [&](size_t digits, int base) {
      return static_cast<char32_t>(parseNumber(next(digits), base, "a character code"));
    };
    if (const size_t digits = rest_.substr(0, 3).find_first_not_of("01234567"); digits != 0) {
      return toUtf8(std::u32string{number(std::min<size_t>(digits, 3), 8)});
    }
    const char code = next(1)[0];
    if (const size_t at = kCodes.find(code); at != std::string_view::npos) return {kMeanings[at]};
    if (code == 'x' || code == 'U') return toUtf8(std::u32string{number(code == 'x' ? 2 : 8, 16)});
    if (code != 'u') return {'\\', code};
    std::u16string units{static_cast<char16_t>(number(4, 16))};
    while (rest_.starts_with("\\u")) {  // JSON spells some characters as a pair
      next(2);
      units += static_cast<char16_t>(number(4, 16));
    }
    return toUtf8(units);
  }

  std::string_view rest_;
  bool inSource_ = false;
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

std::vector<NamesConstant> findConstants(std::string_view source) {
  return LiteralReader(source).constants();
}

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
