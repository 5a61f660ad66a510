#include "detect/names.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::detect {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{1} << 24;

size_t parseNumber(std::string_view text, int base, const char* what) {
  size_t value = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (result.ec != std::errc() || result.ptr != text.data() + text.size()) {
    throw badInput("'{}' is not {}", text, what);
  }
  return value;
}

class NumberedNames {
 public:
  void add(std::string_view key, std::string name) {
    const size_t index = parseNumber(key, 10, "a class number");
    if (!names_.emplace(index, std::move(name)).second) {
      throw badInput("the class {} is named twice", index);
    }
  }

  Names inOrder() const {
    Names names;
    for (const auto& [index, name] : names_) {
      if (index != names.size()) throw badInput("the class {} has no name", names.size());
      names.push_back(name);
    }
    return names;
  }

 private:
  std::map<size_t, std::string> names_;
};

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

// Windows tools write a byte order mark, and some of them UTF-16.
std::string asUtf8(std::string_view bytes) {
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

// An empty entry is refused: skipping it would shift every later class.
Names split(std::string_view text, char separator, const char* entry) {
  Names names;
  while (!trim(text).empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    names.emplace_back(trim(text.substr(0, end)));
    if (names.back().empty()) throw badInput("{} {} is empty", entry, names.size());
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return names;
}

Names fromYaml(const std::string& text) {
  try {
    const YAML::Node root = YAML::Load(text);
    const YAML::Node list = root.IsMap() && root["names"] ? root["names"] : root;
    if (!list.IsSequence() && !(list.IsMap() && (!list.is(root) || list[0]))) {
      throw badInput("it has no list of `names`");
    }
    NumberedNames names;
    size_t index = 0;
    for (const auto& entry : list) {
      const YAML::Node name = list.IsMap() ? entry.second : YAML::Node(entry);
      names.add(list.IsMap() ? entry.first.as<std::string>() : std::to_string(index++),
                name.as<std::string>());
    }
    return names.inOrder();
  } catch (const YAML::Exception& error) {
    throw badInput("line {}: {}", error.mark.line + 1, error.msg);
  }
}

bool isLiteral(std::string_view text) {
  text = trim(text);
  return (text.starts_with('{') && text.ends_with('}')) ||
         (text.starts_with('[') && text.ends_with(']'));
}

Names fromFile(const std::filesystem::path& path, int64_t classes) {
  const std::string text = asUtf8(readFile(path, kMaxFileBytes));
  const std::string extension = extensionOf(path);
  const bool keyed = text.find("\"names\"") != std::string::npos;
  if (extension == ".yaml" || extension == ".yml" || keyed) return fromYaml(text);
  if (extension == ".json" || isLiteral(text)) return parseNames(text);
  const Names lines = split(text, text.find('\n') == std::string::npos ? '\r' : '\n', "line");
  return lines.size() == 1 && classes != 1 ? split(lines[0], ',', "name") : lines;
}

bool looksLikePath(const std::string& text) {
  constexpr std::array kExtensions = {".txt", ".names", ".yaml", ".yml", ".json", ".csv"};
  return text.find(',') == std::string::npos &&
         (text.find('/') != std::string::npos ||
          std::ranges::count(kExtensions, extensionOf(text)) > 0);
}

}  // namespace

std::string formatNames(std::span<const std::string> names) {
  std::vector<std::string> entries;
  for (const std::string& name : names) {
    entries.push_back(fmt::format("{}: {}", entries.size(), pythonString(name)));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ", "));
}

Names parseNames(std::string_view literal) { return LiteralReader(literal).read(); }

Names readNames(const std::string& fileOrList, int64_t classes) {
  std::error_code ignored;
  const bool isFile = std::filesystem::is_regular_file(fileOrList, ignored) ||
                      (looksLikePath(fileOrList) && !isLiteral(fileOrList));
  const std::string source = isFile ? fileOrList : "--names";
  Names names;
  try {
    if (isFile) {
      names = fromFile(fileOrList, classes);
    } else {
      names =
          isLiteral(fileOrList) ? parseNames(fileOrList) : split(asUtf8(fileOrList), ',', "name");
    }
    if (names.empty()) throw badInput("there are none");
  } catch (const Error& error) {
    throw badInput("the class names in {} cannot be used: {}", source, error.message());
  }
  if (classes != 0 && std::ssize(names) != classes) {
    throw badInput("{} does not have one name for each class of the model", source)
        .found(
            fmt::format("{} names, from '{}' to '{}'", names.size(), names.front(), names.back()))
        .expected(std::to_string(classes));
  }
  return names;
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
