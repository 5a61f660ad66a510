// readNames(): the lists and files in which users keep class names.
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "detect/names.h"
#include "detect/names_table.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::detect {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{1} << 30;  // COCO's annotations are large

std::string_view unquoted(std::string_view name) {
  const bool quoted =
      name.size() > 2 && (name[0] == '"' || name[0] == '\'') && name.back() == name[0];
  return quoted ? name.substr(1, name.size() - 2) : name;
}

// A separator inside quotes is part of the name.
Names splitList(std::string_view text, char separator = ',') {
  Names names;
  while (!(text = trim(text)).empty()) {
    size_t end = 0;
    if (text[0] == '"' || text[0] == '\'') end = text.find(text[0], 1);
    end = std::min(text.find(separator, end == std::string_view::npos ? 0 : end), text.size());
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

Names fromRecords(const YAML::Node& list) {
  std::vector<NameRecord> records;
  for (const auto& entry : list) {
    NameRecord& record = records.emplace_back();
    if (!entry.IsMap()) continue;
    for (const auto& field : entry) {
      if (field.second.IsScalar()) record[field.first.Scalar()] = field.second.Scalar();
    }
  }
  return namesOfRecords(records);
}

Names fromYaml(const std::string& text) {
  try {
    const YAML::Node root = YAML::Load(text);
    const YAML::Node list = findList(root, 2).value_or(root);
    if (!list.IsSequence() && !(list.IsMap() && (!list.is(root) || list[0]))) {
      throw badInput("it has no list of `names` or `label_list`");
    }
    if (list.IsSequence() && list.size() > 0 && list[0].IsMap()) return fromRecords(list);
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

using Document = nlohmann::json;

std::string nameIn(const Document& json) {
  if (!json.is_string() && !json.is_number()) throw badInput("a name is {}", json.type_name());
  return json.is_string() ? json.get<std::string>() : json.dump();
}

// The records of an object are numbered by their keys.
Names fromRecords(const Document& list) {
  std::vector<NameRecord> records;
  for (const auto& [number, entry] : list.items()) {
    NameRecord& record = records.emplace_back();
    if (list.is_object()) record["id"] = number;
    if (!entry.is_object()) continue;
    for (const auto& [key, value] : entry.items()) {
      if (value.is_string() || value.is_number()) record[key] = nameIn(value);
    }
  }
  return namesOfRecords(records);
}

// Nothing if the text is not JSON; it may be a Python literal.
std::optional<Names> fromJson(const std::string& text) {
  constexpr int kDeepest = 32;
  const auto wanted = [](int depth, Document::parse_event_t event, const Document& parsed) {
    if (depth > kDeepest) throw badInput("it nests over {} deep", int{kDeepest});
    return event != Document::parse_event_t::key || depth != 1 ||
           (parsed != "annotations" && parsed != "images");
  };
  const Document root =
      Document::parse(text, wanted, /*allow_exceptions=*/false, /*ignore_comments=*/true);
  if (!root.is_structured()) return std::nullopt;
  const auto* key = std::ranges::find_if(
      kListKeys, [&](const char* k) { return root.contains(k) && root[k].is_structured(); });
  const Document& list = key == kListKeys.end() ? root : root[*key];
  if (!list.empty() && std::ranges::all_of(list, &Document::is_object)) return fromRecords(list);
  // {"cat": 0} is as common as {"0": "cat"}, and ImageNet's has {"0": ["n01440764", "tench"]}.
  const bool inverse = list.is_object() && std::ranges::all_of(list, &Document::is_number_integer);
  NumberedNames names;
  for (const auto& [number, name] : list.items()) {
    if (inverse) {
      names.add(name.dump(), number);
    } else {
      names.add(number,
                nameIn(list.is_object() && name.is_array() && !name.empty() ? name.back() : name));
    }
  }
  return names.inOrder();
}

// People also save Python's literals as .json. If it is none either, JSON's fault is named.
Names fromLiteral(const std::string& text, bool calledJson) {
  try {
    return parseNames(text);
  } catch (const Error&) {
    if (!calledJson) throw;
    try {
      std::ignore = Document::parse(text, nullptr, true, /*ignore_comments=*/true);
    } catch (const Document::exception& error) {
      const std::string_view cause = error.what();
      throw badInput("it is not JSON: {}", cause.substr(cause.find(' ') + 1));  // without its id
    }
    throw;
  }
}

bool holdsNames(std::string identifier) {
  std::ranges::transform(identifier, identifier.begin(),
                         [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return std::ranges::any_of(std::array{"name", "class", "label", "categor"}, [&](const char* w) {
    return identifier.find(w) != std::string::npos;
  });
}

// A file may define other lists too, such as colours or the names of another data set.
Names fromSource(std::string_view text, int64_t classes) {
  std::vector<NamesConstant> found = findConstants(text);
  const auto prefer = [&](const auto& wanted) {
    if (std::ranges::any_of(found, wanted)) std::erase_if(found, std::not_fn(wanted));
  };
  prefer([](const NamesConstant& one) { return holdsNames(one.identifier); });
  prefer([](const NamesConstant& one) { return one.fault.empty(); });
  prefer([&](const NamesConstant& one) { return std::ssize(one.names) == classes; });
  if (found.empty()) throw badInput("it defines no list, tuple or dictionary of names");
  if (!found[0].fault.empty()) throw badInput("in `{}`, {}", found[0].identifier, found[0].fault);
  for (const NamesConstant& other : found) {
    if (other.names == found[0].names) continue;
    throw badInput("both `{}` and `{}` could be them; copy one into a file of its own",
                   found[0].identifier, other.identifier);
  }
  const std::string& identifier = found[0].identifier;
  for (const std::string& edit :
       {identifier + ".sort(", identifier + ".reverse(", "sorted(" + identifier + ")"}) {
    if (text.find(edit) == std::string_view::npos) continue;
    throw badInput("it reorders `{}`, and nothing is run; list the names in their order",
                   identifier);
  }
  return found[0].names;
}

// Without the comments above it.
std::string_view firstStatement(std::string_view text) {
  while ((text = trim(text)).starts_with('#')) {
    text.remove_prefix(std::min(text.find('\n'), text.size()));
  }
  return text;
}

bool isLiteral(std::string_view text) {
  text = firstStatement(text);
  const bool opensQuote = !text.empty() && trim(text.substr(1)).find_first_of("'\"#") == 0;
  return (text.starts_with('{') && text.ends_with('}')) ||
         (text.starts_with('[') && (text.ends_with(']') || opensQuote)) ||
         (text.starts_with('(') && opensQuote);
}

// Whether a line starts like `names = [`.
bool hasAssignment(std::string_view text) {
  return std::ranges::any_of(splitAt(text, '\n'), [](std::string_view line) {
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos) return false;
    const std::string_view value = trim(line.substr(equals + 1));
    return line.find_first_of("'\"") > equals &&
           (value.find_first_of("[({") == 0 || value.find("([") != std::string_view::npos);
  });
}

// Whether a line starts like `names:`.
bool hasYamlList(std::string_view text) {
  return std::ranges::any_of(splitAt(text, '\n'), [](std::string_view line) {
    const size_t colon = line.find(':');
    return colon != std::string_view::npos &&
           std::ranges::count(kListKeys, line.substr(0, colon)) > 0 &&
           (colon + 1 == line.size() || trim(line.substr(colon + 1)).find_first_of("[{") == 0);
  });
}

Names fromFile(const std::filesystem::path& path, int64_t classes) {
  std::string text = textOf(readFile(path, kMaxFileBytes));
  if (trim(text).empty()) return {};
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  const std::string extension = extensionOf(path);
  if (extension == ".yaml" || extension == ".yml") return fromYaml(text);
  if (extension == ".json" || isLiteral(text)) {
    std::optional<Names> names = fromJson(text);
    return names ? *std::move(names) : fromLiteral(text, extension == ".json");
  }
  if (extension == ".py" || hasAssignment(text)) return fromSource(text, classes);
  if (hasYamlList(text)) return fromYaml(text);
  if (std::optional<Names> names =
          namesOfTable(text, extension == ".csv" || extension == ".tsv", classes)) {
    return *std::move(names);
  }
  Names lines = splitLines(text, classes);
  if (classes > 0 && std::ssize(lines) == classes + 1 && isNameHeading(lines[0])) {
    lines.erase(lines.begin());
  }
  if (lines.size() != 1) return lines;
  if (classes == 1) return {std::string(unquoted(lines[0]))};
  const size_t other = lines[0].find_first_of(";\t|");
  const bool commas = other == std::string::npos || lines[0].find(',') != std::string::npos;
  return splitList(lines[0], commas ? ',' : lines[0][other]);
}

Names fromArgument(const std::string& text, int64_t classes) {
  if (isLiteral(text)) return parseNames(text);
  return hasAssignment(text) ? fromSource(text, classes) : splitList(textOf(text));
}

bool looksLikePath(const std::string& text) {
  constexpr std::array kExtensions = {".txt",  ".names", ".yaml", ".yml",
                                      ".json", ".csv",   ".tsv",  ".py"};
  return text.find(',') == std::string::npos &&
         (std::filesystem::path(text).has_parent_path() ||
          std::ranges::count(kExtensions, extensionOf(text)) > 0);
}

}  // namespace

Names readNames(const std::string& fileOrList, int64_t classes, bool background) {
  std::error_code ignored;
  const bool isFile = std::filesystem::is_regular_file(fileOrList, ignored) ||
                      (looksLikePath(fileOrList) && !isLiteral(fileOrList));
  const std::string source = isFile ? fileOrList : "--names";
  Names names;
  try {
    names = isFile ? fromFile(fileOrList, classes) : fromArgument(fileOrList, classes);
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

}  // namespace graft::detect
