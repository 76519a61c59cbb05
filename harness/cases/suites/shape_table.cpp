#include "harness/cases/suites/shape_table.h"

#include <array>

#include "reference/description/operator.h"
#include "support/files/csv.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

double read_decimal(std::string text) {
  if (std::count(text.begin(), text.end(), ',') == 1) text[text.find(',')] = '.';
  return parse_number(text);
}

std::string read_extent(const std::string& text) { return std::to_string(read_size(text)); }

std::string read_eps(const std::string& text) {
  const double eps = read_decimal(text);
  if (eps <= 0) reject("'{}' is not above zero; a spreadsheet may have rounded it", text);
  return to_text(eps);
}

std::string read_flag(const std::string& text) {
  const std::string word = lowercase(text);
  if (word == "yes" || word == "y" || word == "1") return "true";
  if (word == "no" || word == "n" || word == "0") return "false";
  return parse_flag(text) ? "true" : "false";
}

std::string read_op(const std::string& text) { return find_operator(lowercase(text)).name; }

struct Column {
  std::string_view name;
  std::string (*read)(const std::string&);
};

constexpr std::array kColumns = std::to_array<Column>({{"cols", read_extent},
                                                       {"op", read_op},
                                                       {"rows", read_extent},
                                                       {"eps", read_eps},
                                                       {"beta", read_flag},
                                                       {"zero_centered", read_flag}});

// These only say what a row is of. Any other column may have been meant to set something.
constexpr std::array<std::string_view, 9> kLabels = {"model",   "name",        "layer",  "note", "notes",
                                                     "comment", "description", "source", ""};

}  // namespace

ShapeTable read_shape_table(const std::filesystem::path& path) {
  ShapeTable table;
  std::vector<std::string> unread;
  CsvColumns columns;
  for (const Column& column : kColumns) columns.names.push_back(column.name);
  read_csv(path, columns, [&](const CsvRecord& record) {
    const auto says_total = [](std::string_view cell) { return lowercase(cell) == "total"; };
    if (std::ranges::any_of(record.cells, says_total)) return;  // a sum of widths is no width
    if (record.fields[0].empty()) reject("cols is empty");
    for (const std::string& name : record.header) {
      if (!contains(columns.names, name) && !contains(kLabels, name)) add_once(unread, name);
    }
    Settings& row = table.rows.emplace_back();
    for (size_t i = 0; i < kColumns.size(); ++i) {
      if (record.fields[i].empty()) continue;
      const Column& column = kColumns[i];
      row[std::string(column.name)] = at(column.name, [&] { return column.read(std::string(record.fields[i])); });
    }
  });
  if (table.rows.empty()) reject("{}: there is no row below the header", path.string());
  if (!unread.empty()) {
    table.warnings.push_back(fmt::format("{} has columns that are not read: {}; those that are: {}", path.string(),
                                         valid_utf8(join(unread, ", ")), join(names_of(kColumns), ", ")));
  }
  return table;
}

}  // namespace normcheck
