#include "harness/cases/shape_table.h"

#include <array>

#include "harness/files/csv.h"
#include "reference/operator/operator.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

double read_decimal(std::string text) {
  if (std::count(text.begin(), text.end(), ',') == 1) text[text.find(',')] = '.';
  return parse_number(text);
}

std::string read_size(const std::string& text) {
  const size_t mark = text.find_last_of(".,");
  if (mark != std::string::npos && text.size() - mark == 4) {
    reject("'{}' may have a decimal mark or a thousands separator; write the size with digits alone", text);
  }
  return std::to_string(parse_integer(spell(read_decimal(text)), 0, int64_t{1} << 44));
}

std::string read_eps(const std::string& text) {
  const double eps = read_decimal(text);
  if (eps <= 0) reject("'{}' is not above zero; a spreadsheet may have rounded it", text);
  return spell(eps);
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

constexpr std::array kColumns = std::to_array<Column>({{"op", read_op},
                                                       {"rows", read_size},
                                                       {"cols", read_size},
                                                       {"eps", read_eps},
                                                       {"beta", read_flag},
                                                       {"zero_centered", read_flag}});

}  // namespace

std::vector<AxisValue> read_shape_table(const std::filesystem::path& path) {
  std::vector<AxisValue> values;
  for (const CsvRecord& record : read_csv(path, "cols")) {
    const auto says_total = [](const auto& field) { return lowercase(field.second) == "total"; };
    if (std::any_of(record.fields.begin(), record.fields.end(), says_total)) continue;  // a sum of widths is no width
    AxisValue& value = values.emplace_back(AxisValue{record.place});
    for (const auto& field : record.fields) {
      const Column* column = find_named(kColumns, field.first);
      if (column == nullptr) continue;
      value.settings[field.first] = at(record.place + ": " + field.first, [&] { return column->read(field.second); });
    }
    if (!value.settings.contains("cols")) reject("{}: cols is empty", record.place);
  }
  if (values.empty()) reject("{}: there is no row below the header", path.string());
  return values;
}

}  // namespace normcheck
