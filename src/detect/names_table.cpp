#include "detect/names_table.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <set>
#include <utility>

#include "support/text.h"

namespace graft::detect {
namespace {

using TableRow = std::vector<std::string>;

constexpr size_t kMaxTitleRows = 10;

// As plainKey() spells them. Of several that hold names, the first counts.
constexpr std::array<std::string_view, 14> kNameKeys = {
    "displayname", "classname", "name",   "categoryname", "labelname", "classlabel", "classnames",
    "names",       "label",     "labels", "class",        "classes",   "category",   "categories"};
constexpr std::array<std::string_view, 11> kNumberKeys = {
    "index", "idx",     "classindex", "classidx", "labelindex", "classid",
    "id",    "labelid", "categoryid", "no",       "number"};

// "Class ID", "class_id" and "classId" are one key.
std::string plainKey(std::string_view key) {
  std::string plain;
  for (const unsigned char c : key) {
    if (std::isalnum(c) != 0 || c > 0x7F) plain += static_cast<char>(std::tolower(c));
  }
  return plain;
}

bool isNumberHeading(std::string_view text) {
  return std::ranges::count(kNumberKeys, plainKey(text)) > 0;
}

// Spreadsheets and pandas may write 2 as 2.0.
std::optional<int64_t> classNumberIn(std::string_view text) {
  text = trim(text);
  const size_t point = text.find_last_not_of('0');
  if (point != std::string_view::npos && (text[point] == '.' || text[point] == ',')) {
    text = text.substr(0, point);
  }
  int64_t number = 0;
  return parseInteger(text, number) ? std::optional(number) : std::nullopt;
}

struct TableColumn {
  std::string heading;
  TableRow cells;

  size_t numberCount() const {
    return std::ranges::count_if(cells, [](const auto& c) { return classNumberIn(c).has_value(); });
  }
  bool isNumeric() const { return numberCount() == cells.size(); }

  // Whether the cells are 0 to n - 1, or 1 to n, in any order.
  bool counts() const {
    std::set<int64_t> numbers;
    for (const std::string& cell : cells) numbers.insert(classNumberIn(cell).value_or(-1));
    const int64_t first = numbers.empty() ? -1 : *numbers.begin();
    return (first == 0 || first == 1) && numbers.size() == cells.size() &&
           *numbers.rbegin() - first + 1 == std::ssize(cells);
  }
};

// Ids may have gaps, as COCO's do: models number the categories in the order of their ids. A gap in
// an index is a class without a name.
Names orderedBy(const TableColumn& numbers, const TableColumn& names) {
  std::map<int64_t, std::string> sorted;
  for (size_t i = 0; i < names.cells.size(); ++i) {
    const std::optional<int64_t> number = classNumberIn(numbers.cells[i]);
    if (!number) {
      throw badInput("the `{}` of '{}' is '{}', which is not a class number", numbers.heading,
                     names.cells[i], numbers.cells[i]);
    }
    if (!sorted.emplace(*number, names.cells[i]).second) {
      throw badInput("the class {} is named twice", *number);
    }
  }
  const std::string key = plainKey(numbers.heading);
  const bool sparse = key == "id" || key == "categoryid";
  int64_t expected = sorted.begin()->first == 1 ? 1 : 0;
  Names ordered;
  for (const auto& [number, name] : sorted) {
    if (!sparse && number != expected++) throw badInput("the class {} has no name", expected - 1);
    ordered.push_back(name);
  }
  return ordered;
}

// `label` and `class` hold the name in some files, and the number in others.
const TableColumn& nameColumnOf(const std::vector<TableColumn>& columns) {
  for (const bool numeric : {false, true}) {
    for (const std::string_view key : kNameKeys) {
      for (const TableColumn& column : columns) {
        if (plainKey(column.heading) == key && column.isNumeric() == numeric) return column;
      }
    }
  }
  const auto isText = [](const TableColumn& column) { return column.numberCount() == 0; };
  if (std::ranges::count_if(columns, isText) == 1) return *std::ranges::find_if(columns, isText);
  throw badInput("its entries need a `name` or a `label`");
}

Names namesOfColumns(const std::vector<TableColumn>& columns) {
  const TableColumn& names = nameColumnOf(columns);
  if (const auto empty = std::ranges::find(names.cells, ""); empty != names.cells.end()) {
    throw badInput("entry {} has no `{}`", empty - names.cells.begin() + 1, names.heading);
  }
  std::vector<const TableColumn*> numberings;
  for (const TableColumn& column : columns) {
    if (&column != &names &&
        (isNumberHeading(column.heading) ? column.numberCount() > 0
                                         : isNameHeading(column.heading) && column.isNumeric())) {
      numberings.push_back(&column);
    }
  }
  if (numberings.empty()) {  // under a heading that we do not know, a column must count the rows
    for (const TableColumn& column : columns) {
      if (&column != &names && column.counts()) numberings.push_back(&column);
    }
  }
  if (numberings.empty()) return names.cells;
  if (std::ranges::any_of(numberings, &TableColumn::counts)) {
    std::erase_if(numberings, [](const TableColumn* column) { return !column->counts(); });
  }
  Names ordered = orderedBy(*numberings[0], names);
  for (const TableColumn* other : numberings) {
    if (orderedBy(*other, names) == ordered) continue;
    throw badInput("`{}` and `{}` put the names in different orders; remove one of them",
                   numberings[0]->heading, other->heading);
  }
  return ordered;
}

// One cell as RFC 4180 has it, up to its separator or line break.
std::string takeCell(std::string_view& text, char separator) {
  std::string quoted;
  if (const size_t start = text.find_first_not_of(' ');
      start != std::string_view::npos && text[start] == '"') {
    for (size_t at = start + 1; at < text.size(); ++at) {
      const bool quote = text[at] == '"';
      if (quote) ++at;
      if (quote && !text.substr(at).starts_with('"')) {
        text.remove_prefix(at);
        break;
      }
      quoted += text[at];
      if (at + 1 == text.size()) return std::string(std::exchange(text, {}));
    }
  }
  const size_t end = std::min(text.find_first_of(std::string{separator, '\n'}), text.size());
  quoted += trim(text.substr(0, end));
  text.remove_prefix(end);
  return quoted;
}

// Without empty rows, and without the empty cells that end a row.
std::vector<TableRow> splitRows(std::string_view text, char separator) {
  std::vector<TableRow> rows;
  for (TableRow row; !text.empty();) {
    row.push_back(takeCell(text, separator));
    const bool goesOn = text.size() > 1 && text[0] == separator;
    text.remove_prefix(std::min<size_t>(text.size(), 1));
    if (goesOn) continue;
    while (!row.empty() && row.back().empty()) row.pop_back();
    if (!row.empty()) rows.push_back(std::exchange(row, {}));
  }
  return rows;
}

std::vector<TableColumn> columnsOf(const TableRow& headings, std::span<const TableRow> rows) {
  std::vector<TableColumn> columns;
  for (const std::string& heading : headings) {
    TableColumn column{heading};
    const size_t at = columns.size();
    for (const TableRow& row : rows) column.cells.push_back(at < row.size() ? row[at] : "");
    columns.push_back(std::move(column));
  }
  return columns;
}

// A title, comments or Excel's "sep=;" may stand above the header.
std::optional<Names> namesUnderHeader(std::span<const TableRow> rows, bool isCsv) {
  for (size_t i = 0; i + 1 < rows.size() && i <= kMaxTitleRows; ++i) {
    const TableRow& header = rows[i];
    if (header.size() < 2 || std::ranges::none_of(header, isNameHeading) ||
        std::ranges::any_of(header, [](const auto& c) { return classNumberIn(c).has_value(); }) ||
        !(isCsv || std::ranges::any_of(header, isNumberHeading))) {
      continue;
    }
    for (const TableRow& row : rows.subspan(i + 1)) {
      if (row.size() <= header.size()) continue;
      throw badInput(
          "the row that starts with '{}' has {} cells under {} headings; put a name "
          "that holds the separator in double quotes",
          row[0], row.size(), header.size());
    }
    return namesOfColumns(columnsOf(header, rows.subspan(i + 1)));
  }
  return std::nullopt;
}

// Two columns with no header, or with one in other words: one must number the other.
std::optional<Names> namesBesideNumbers(std::span<const TableRow> rows, bool isCsv) {
  if (rows.size() < 2 || std::ranges::any_of(rows, [](const auto& r) { return r.size() != 2; })) {
    return std::nullopt;
  }
  const bool headed = !classNumberIn(rows[0][0]) && !classNumberIn(rows[0][1]);
  const auto columns = columnsOf({"id", "id"}, rows.subspan(headed ? 1 : 0));
  for (const size_t at : {0, 1}) {
    if (columns[at].counts() || (isCsv && columns[at].isNumeric() && at == 0)) {
      return orderedBy(columns[at], columns[1 - at]);
    }
  }
  return std::nullopt;
}

// A single column. Lower down, a heading could also be a name, so the rest must then be the
// classes.
std::optional<Names> namesUnderHeading(std::span<const TableRow> rows, int64_t classes) {
  for (size_t i = 0; i + 1 < rows.size() && i <= kMaxTitleRows; ++i) {
    const auto below = rows.subspan(i + 1);
    if (rows[i].size() == 1 && isNameHeading(rows[i][0]) &&
        std::isalpha(static_cast<unsigned char>(rows[i][0].back())) != 0 &&
        (i == 0 || std::ssize(below) == classes) &&
        std::ranges::all_of(below, [](const TableRow& row) { return row.size() == 1; })) {
      return columnsOf({""}, below)[0].cells;
    }
  }
  return std::nullopt;
}

}  // namespace

bool isNameHeading(std::string_view text) {
  return std::ranges::count(kNameKeys, plainKey(text)) > 0;
}

Names namesOfRecords(const std::vector<NameRecord>& records) {
  std::set<std::string> keys;
  for (const NameRecord& record : records) {
    for (const auto& [key, value] : record) {
      if (isNameHeading(key) || isNumberHeading(key)) keys.insert(key);
    }
  }
  if (std::ranges::none_of(keys, isNameHeading)) {
    throw badInput("its entries need a `name` or a `label`");
  }
  std::vector<TableColumn> columns;
  for (const std::string& key : keys) {
    TableColumn& column = columns.emplace_back(TableColumn{key});
    for (const NameRecord& record : records) {
      column.cells.push_back(record.contains(key) ? record.at(key) : "");
    }
  }
  return namesOfColumns(columns);
}

std::optional<Names> namesOfTable(std::string_view text, bool isCsv, int64_t classes) {
  std::vector<std::vector<TableRow>> readings;
  for (const char separator : {'\t', ';', ',', '|'}) readings.push_back(splitRows(text, separator));
  for (const auto read : {namesUnderHeader, namesBesideNumbers}) {
    for (const std::vector<TableRow>& rows : readings) {
      if (std::optional<Names> names = read(rows, isCsv)) return names;
    }
  }
  if (!isCsv) return std::nullopt;
  for (const std::vector<TableRow>& rows : readings) {
    const auto fits = [&](const TableRow& row) { return row.size() == rows[0].size(); };
    if (rows.size() < 2 || !std::ranges::all_of(rows, fits) || rows[0].size() == 1) continue;
    throw badInput("it has {} columns, and no header that calls one `name` or `label`",
                   rows[0].size());
  }
  for (const std::vector<TableRow>& rows : readings) {
    if (std::optional<Names> names = namesUnderHeading(rows, classes)) return names;
  }
  return std::nullopt;
}

}  // namespace graft::detect
