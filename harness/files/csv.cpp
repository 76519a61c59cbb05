#include "harness/files/csv.h"

#include <csv.h>

#include <utility>

#include "harness/files/text_file.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

struct Line {
  int number;
  std::vector<std::string> cells;
};

struct Parse {
  std::vector<Line> lines;
  std::vector<std::string> cells;
  int number = 0;
  bool broken = false;  // at line `number`
};

// Spreadsheets leave no-break spaces around values.
std::string tidy(std::string cell) {
  for (size_t found = 0; (found = cell.find("\xC2\xA0", found)) != std::string::npos;) cell.replace(found, 2, " ");
  return std::string(trim(cell));
}

Parse parse(std::string_view text, char separator) {
  const auto on_cell = [](void* cell, size_t size, void* parse) {
    static_cast<Parse*>(parse)->cells.push_back(size == 0 ? "" : tidy({static_cast<char*>(cell), size}));
  };
  const auto on_line = [](int /*end*/, void* state) {
    auto& parse = *static_cast<Parse*>(state);
    parse.lines.push_back({parse.number, std::exchange(parse.cells, {})});
  };
  Parse result;
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  csv_set_delim(&parser, separator);
  csv_set_space_func(&parser, [](unsigned char letter) { return letter == ' ' ? 1 : 0; });
  for (size_t start = 0; start < text.size() && !result.broken;) {
    const size_t length = std::min(text.find('\n', start), text.size() - 1) + 1 - start;
    ++result.number;
    result.broken = csv_parse(&parser, text.data() + start, length, on_cell, on_line, &result) != length;
    start += length;
  }
  result.broken = result.broken || csv_fini(&parser, on_cell, on_line, &result) != 0;
  csv_free(&parser);
  return result;
}

std::vector<std::string> column_names(const Line& line) {
  std::vector<std::string> names;
  for (const std::string& cell : line.cells) {
    names.push_back(lowercase(cell));
    std::replace(names.back().begin(), names.back().end(), ' ', '_');
    std::replace(names.back().begin(), names.back().end(), '-', '_');
  }
  return names;
}

std::vector<CsvRecord> records(const std::string& file, const Line& header, const Line* end) {
  const std::vector<std::string> names = column_names(header);
  for (const std::string& name : names) {
    if (!name.empty() && std::count(names.begin(), names.end(), name) > 1) {
      reject("{}:{}: there are two columns named '{}'", file, header.number, name);
    }
  }
  std::vector<CsvRecord> all;
  for (const Line* line = &header + 1; line != end; ++line) {
    if (column_names(*line) == names) continue;  // two tables joined
    CsvRecord record{fmt::format("{}:{}", file, line->number)};
    for (size_t i = 0; i < line->cells.size(); ++i) {
      if (line->cells[i].empty()) continue;
      if (i >= names.size()) reject("{}: there are more fields than the header's {}", record.place, names.size());
      record.fields[names[i]] = line->cells[i];
    }
    if (!record.fields.empty()) all.push_back(std::move(record));
  }
  return all;
}

}  // namespace

std::vector<CsvRecord> read_csv(const std::filesystem::path& path, std::string_view key) {
  const std::string text = read_text_file(path);
  for (const char separator : {',', ';', '\t', '|'}) {
    const Parse parsed = parse(text, separator);
    for (const Line& line : parsed.lines) {
      if (!contains(column_names(line), key)) continue;
      if (parsed.broken) reject("{}:{}: a quote is out of place, or never closed", path.string(), parsed.number);
      return records(path.string(), line, parsed.lines.data() + parsed.lines.size());
    }
  }
  reject("{}: no header line has a column named '{}'", path.string(), key);
}

std::string csv_line(const std::vector<std::string>& fields) {
  std::vector<std::string> cells;
  for (std::string field : fields) {
    if (field.find_first_of("=+-@\t\r") == 0) field.insert(0, "'");
    if (field.find_first_of(",\"\r\n") != std::string::npos) {
      std::string quoted(csv_write(nullptr, 0, field.data(), field.size()), '\0');
      csv_write(quoted.data(), quoted.size(), field.data(), field.size());
      field = std::move(quoted);
    }
    cells.push_back(std::move(field));
  }
  return join(cells, ",") + "\r\n";
}

}  // namespace normcheck
