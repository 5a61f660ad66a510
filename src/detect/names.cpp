#include "detect/names.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::detect {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{1} << 30;  // COCO's annotations are large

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

std::string_view unquoted(std::string_view name) {
  const bool quoted =
      name.size() > 2 && (name[0] == '"' || name[0] == '\'') && name.back() == name[0];
  return quoted ? name.substr(1, name.size() - 2) : name;
}

// A separator inside quotes is part of the name.
Names splitList(std::string_view text) {
  Names names;
  while (!(text = trim(text)).empty()) {
    size_t end = 0;
    if (text[0] == '"' || text[0] == '\'') end = text.find(text[0], 1);
    end = std::min(text.find(',', end == std::string_view::npos ? 0 : end), text.size());
    names.emplace_back(unquoted(trim(text.substr(0, end))));
    if (names.back().empty()) throw badInput("name {} is empty", names.size());
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return names;
}

// "0 person", "1: bicycle": every line starts with its own number, from 0.
void dropNumbers(Names& lines) {
  Names rest;
  for (const std::string& line : lines) {
    const std::string number = std::to_string(rest.size());
    const size_t name = line.find_first_not_of(" \t:,;=", number.size());
    if (!line.starts_with(number) || name == number.size() || name == std::string::npos) return;
    rest.emplace_back(unquoted(std::string_view(line).substr(name)));
  }
  if (rest.size() > 1) lines = rest;
}

// Skipping a blank line would shift every later class if it stood for one. It does not where the
// other lines are as many as the classes, or where every name is followed by one.
Names splitLines(std::string_view text, int64_t classes) {
  const std::vector<std::string_view> lines = splitAt(trim(text), '\n');
  Names names;
  size_t blank = 0;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].empty() && blank == 0) blank = i + 1;
    std::string_view line = lines[i];
    if (lines.size() > 1 && line.size() > 1 && line.ends_with(',')) line.remove_suffix(1);
    if (!line.empty()) names.emplace_back(lines.size() == 1 ? line : unquoted(line));
  }
  if (!names.empty() && blank != 0 && std::ssize(lines) == classes) {
    throw badInput(
        "line {} is empty, and without the empty lines there are {} names for {} classes", blank,
        names.size(), classes);
  }
  dropNumbers(names);
  return names;
}

// The keys under which Ultralytics, PaddleX, MMDetection, COCO and Hugging Face keep their names.
constexpr std::array kListKeys = {"names",       "label_list", "labels",  "classes",
                                  "class_names", "categories", "id2label"};

std::optional<YAML::Node> findList(const YAML::Node& node, int depth) {
  if (!node.IsMap()) return std::nullopt;
  for (const char* key : kListKeys) {
    if (YAML::Node list = node[key]; list && (list.IsSequence() || list.IsMap())) return list;
  }
  for (const auto& entry : node) {
    if (auto list = depth > 0 ? findList(entry.second, depth - 1) : std::nullopt) return list;
  }
  return std::nullopt;
}

// yaml-cpp reads an unquoted null, Null or ~ as nothing, and forgets which it was.
std::string nameIn(const YAML::Node& node, const std::string& text) {
  if (!node.IsNull()) return node.as<std::string>();
  for (const std::string_view word : {"null", "Null", "NULL", "~"}) {
    if (std::string_view(text)
            .substr(std::min<size_t>(node.Mark().pos, text.size()))
            .starts_with(word)) {
      return std::string(word);
    }
  }
  throw badInput("line {} has no name", node.Mark().line + 1);
}

Names fromYaml(const std::string& text) {
  try {
    const YAML::Node root = YAML::Load(text);
    const YAML::Node list = findList(root, 2).value_or(root);
    if (!list.IsSequence() && !(list.IsMap() && (!list.is(root) || list[0]))) {
      throw badInput("it has no list of `names` or `label_list`");
    }
    NumberedNames names;
    size_t index = 0;
    for (const auto& entry : list) {
      const YAML::Node name = list.IsMap() ? entry.second : YAML::Node(entry);
      names.add(list.IsMap() ? entry.first.as<std::string>() : std::to_string(index++),
                nameIn(name, text));
    }
    return names.inOrder();
  } catch (const YAML::Exception& error) {
    throw badInput("line {}: {}", error.mark.line + 1, error.msg);
  }
}

using Json = nlohmann::json;

std::string nameIn(const Json& json) {
  if (!json.is_string() && !json.is_number()) throw badInput("a name is {}", json.type_name());
  return json.is_string() ? json.get<std::string>() : json.dump();
}

// COCO's ids have gaps and start at 1. Models number the categories in the order of their ids.
Names fromCategories(const Json& list) {
  std::multimap<int64_t, std::string> byId;
  for (const Json& category : list) {
    byId.emplace(category.value("id", int64_t{0}), nameIn(category.at("name")));
  }
  Names names;
  for (const auto& [id, name] : byId) names.push_back(name);
  return names;
}

// Nothing if the text is not JSON; it may be a Python literal.
std::optional<Names> fromJson(const std::string& text) {
  constexpr int kMaxDepth = 32;
  const auto wanted = [](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > kMaxDepth) throw badInput("it nests over {} deep", int{kMaxDepth});
    return event != Json::parse_event_t::key || depth != 1 ||
           (parsed != "annotations" && parsed != "images");
  };
  const Json root = Json::parse(text, wanted, /*allow_exceptions=*/false, /*ignore_comments=*/true);
  if (!root.is_structured()) return std::nullopt;
  const auto* key = std::ranges::find_if(
      kListKeys, [&](const char* k) { return root.contains(k) && root[k].is_structured(); });
  const Json& list = key == kListKeys.end() ? root : root[*key];
  try {
    if (list.is_array() && !list.empty() && list[0].is_object()) return fromCategories(list);
    // {"cat": 0} is as common as {"0": "cat"}, and ImageNet's has {"0": ["n01440764", "tench"]}.
    const bool inverse = list.is_object() && std::ranges::all_of(list, &Json::is_number_integer);
    NumberedNames names;
    for (const auto& [number, name] : list.items()) {
      if (inverse) {
        names.add(name.dump(), number);
      } else {
        names.add(number, nameIn(list.is_object() && name.is_array() && !name.empty() ? name.back()
                                                                                      : name));
      }
    }
    return names.inOrder();
  } catch (const Json::exception&) {
    throw badInput("its categories need an `id` and a `name`");
  }
}

bool isLiteral(std::string_view text) {
  text = trim(text);
  return (text.starts_with('{') && text.ends_with('}')) ||
         (text.starts_with('[') && text.ends_with(']'));
}

Names fromFile(const std::filesystem::path& path, int64_t classes) {
  std::string text = textOf(readFile(path, kMaxFileBytes));
  if (trim(text).empty()) return {};
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  const std::string extension = extensionOf(path);
  if (extension == ".yaml" || extension == ".yml") return fromYaml(text);
  if (extension == ".json" || isLiteral(text)) {
    std::optional<Names> names = fromJson(text);
    return names ? *std::move(names) : parseNames(text);
  }
  Names lines = splitLines(text, classes);
  if (lines.size() != 1) return lines;
  return classes == 1 ? Names{std::string(unquoted(lines[0]))} : splitList(lines[0]);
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

Names readNames(const std::string& fileOrList, int64_t classes, bool background) {
  std::error_code ignored;
  const bool isFile = std::filesystem::is_regular_file(fileOrList, ignored) ||
                      (looksLikePath(fileOrList) && !isLiteral(fileOrList));
  const std::string source = isFile ? fileOrList : "--names";
  Names names;
  try {
    if (isFile) {
      names = fromFile(fileOrList, classes);
    } else {
      names = isLiteral(fileOrList) ? parseNames(fileOrList) : splitList(textOf(fileOrList));
    }
    if (names.empty()) throw badInput("there are none");
  } catch (const Error& error) {
    throw badInput("the class names in {} cannot be used: {}", source, error.message());
  }
  if (background && std::ssize(names) == classes + 1) names.erase(names.begin());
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
