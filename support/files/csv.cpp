#include "support/files/csv.h"

#include <csv.h>

#include <optional>

#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

constexpr size_t kLongestRecord = 1 << 20;

// Spreadsheets leave no-break spaces around values too.
std::string_view tidy(std::string_view cell) {
  constexpr std::string_view kNoBreak = "\xC2\xA0";
  const auto is_plain = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (cell.empty() || (is_plain(cell.front()) && is_plain(cell.back()))) return cell;
  for (cell = trim(cell); cell.starts_with(kNoBreak) || cell.ends_with(kNoBreak); cell = trim(cell))
    cell = cell.substr(cell.starts_with(kNoBreak) ? 2 : 0, cell.size() - 2);
  return cell;
}

// So that the guard can be told from a ' of the text's own, it goes before any number of those as well.
bool looks_like_formula(std::string_view text) {
  const size_t first = text.find_first_not_of('\'');
  return first != std::string_view::npos && contains(std::string_view("=+-@"), text[first]);
}

// With its line end.
std::string_view take_line(std::string_view& text) {
  const size_t end =
      std::ranges::find_if(text, [](char letter) { return letter == '\n' || letter == '\r'; }) - text.begin();
  const std::string_view line = text.substr(0, end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
  text.remove_prefix(line.size());
  return line;
}

// libcsv in strict mode, fed a line at a time, so that no exception has to pass through it.
class RecordParser {
 public:
  explicit RecordParser(char separator) {
    csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&parser_, separator);
    csv_set_blk_size(&parser_, 1 << 12);
  }
  RecordParser(const RecordParser&) = delete;
  RecordParser& operator=(const RecordParser&) = delete;
  ~RecordParser() { csv_free(&parser_); }

  // Takes the lines of one record off `text`. Returns false if a quote is wrong.
  bool take(std::string_view& text) {
    texts_.clear();
    ends_.clear();
    is_closed = false;
    for (lines = 0; !is_closed && !text.empty(); ++lines) {
      const std::string_view line = take_line(text);
      if (csv_parse(&parser_, line.data(), line.size(), add_cell, close, this) < line.size()) return false;
    }
    if (!is_closed && csv_fini(&parser_, add_cell, nullptr, this) != 0) return false;
    cells.clear();
    for (size_t start = 0; const size_t end : ends_) {
      const std::string_view cell = tidy(std::string_view(texts_).substr(start, end - start));
      cells.push_back(cell.substr(cell.starts_with('\'') && looks_like_formula(cell) ? 1 : 0));
      start = end;
    }
    return true;
  }

  std::vector<std::string_view> cells;
  int64_t lines = 0;
  bool is_closed = false;  // by a line end

 private:
  static void add_cell(void* data, size_t size, void* self) {
    auto& parser = *static_cast<RecordParser*>(self);
    parser.ends_.push_back(parser.texts_.append(static_cast<const char*>(data), size).size());
  }
  static void close(int /*line_end*/, void* self) { static_cast<RecordParser*>(self)->is_closed = true; }

  csv_parser parser_{};
  std::string texts_;
  std::vector<size_t> ends_;
};

std::vector<std::string> column_names(std::span<const std::string_view> cells) {
  std::vector<std::string> names;
  for (std::string_view cell : cells) {
    if (cell.starts_with("\xEF\xBB\xBF")) cell.remove_prefix(3);  // of a second file, joined to the first
    std::ranges::replace_if(
        names.emplace_back(lowercase(cell)), [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  }
  return names;
}

struct Header {
  char separator;
  std::vector<std::string> names;
  int64_t line;
};

// Takes it off `text`, with all that stands above it.
std::optional<Header> take_header(std::string_view& text, std::string_view key) {
  constexpr int kMostLinesAbove = 1000;
  for (int line = 1; line <= kMostLinesAbove && !text.empty(); ++line) {
    const std::string_view whole = take_line(text);
    for (const char separator : {',', ';', '\t', '|'}) {
      RecordParser parser(separator);
      std::string_view rest = whole;
      if (parser.take(rest) && contains(column_names(parser.cells), key))
        return Header{separator, column_names(parser.cells), line};
    }
  }
  return std::nullopt;
}

// Where each column lies in a line; beyond the last if it is absent.
std::vector<size_t> places_of(const CsvColumns& columns, const std::vector<std::string>& header) {
  std::vector<size_t> places;
  for (const std::string_view name : columns.names) {
    const auto count = std::ranges::count(header, name);
    if (count > 1) reject("there are two columns named '{}'", name);
    if (count == 0 && places.size() < columns.required) reject("there is no column named '{}'", name);
    places.push_back(std::ranges::find(header, name) - header.begin());
  }
  return places;
}

bool is_blank(std::span<const std::string_view> cells) {
  return std::ranges::all_of(cells, [](std::string_view cell) { return cell.empty(); });
}

void read_records(TextStream& stream, const CsvColumns& columns, const Header& header, int64_t& line,
                  const std::function<void(const CsvRecord&)>& visit) {
  const std::vector<size_t> places = places_of(columns, header.names);
  const size_t width = header.names.size();
  std::vector<std::string_view> fields(places.size());
  RecordParser parser(header.separator);
  std::vector<std::string_view>& cells = parser.cells;
  for (++line; stream.look_ahead(kLongestRecord); line += parser.lines) {
    if (!parser.take(stream.text))
      reject(R"(a quote is out of place, or never closed; one within a field is written as in "5"" wafer")");
    if (!parser.is_closed && stream.look_ahead(1)) reject("the line is longer than {} MiB", kLongestRecord >> 20);
    if (is_blank(cells)) continue;
    if (cells.size() > width && !is_blank(std::span(cells).subspan(width)))
      reject("there are more fields than the header's {}", width);
    if (!parser.is_closed && cells.size() < width && columns.required > 1) reject("the file is cut off here");
    cells.resize(width);
    const bool is_header = cells[places[0]].size() == columns.names[0].size() && column_names(cells) == header.names;
    if (is_header) continue;  // two tables joined
    for (size_t i = 0; i < places.size(); ++i) fields[i] = places[i] < width ? cells[places[i]] : "";
    visit({line, fields, cells, header.names});
  }
}

}  // namespace

void read_csv(const std::filesystem::path& path, const CsvColumns& columns,
              const std::function<void(const CsvRecord&)>& visit) {
  int64_t line = 0;
  try {
    TextStream stream(path, columns.largest);
    stream.look_ahead(kLongestRecord);
    const std::optional<Header> header = take_header(stream.text, columns.names[0]);
    if (!header) reject("no header line has a column named '{}'", columns.names[0]);
    line = header->line;
    read_records(stream, columns, *header, line, visit);
  } catch (const InputError& error) {
    reject("{}{}: {}", path.string(), line == 0 ? "" : fmt::format(":{}", line), error.what());
  }
}

int64_t read_size(std::string_view cell) {
  std::string text(cell);
  const size_t mark = text.find_last_of(".,");
  if (mark != std::string::npos && text.size() - mark == 4)
    reject("'{}' may have a decimal mark or a thousands separator; write the size with digits alone", text);
  if (mark != std::string::npos) text[mark] = '.';
  return parse_integer(text, 0, int64_t{1} << 44);
}

void add_csv_line(std::string& text, std::span<const std::string_view> fields) {
  for (const std::string_view& given : fields) {
    const std::string_view field = tidy(given);
    const auto has = [&](char letter) { return field.find(letter) != std::string_view::npos; };
    const std::string_view quote = std::ranges::any_of(std::string_view(",\"\r\n"), has) ? "\"" : "";
    if (&given != fields.data()) text += ',';
    text += quote;
    if (looks_like_formula(field)) text += '\'';
    for (size_t start = 0, end = 0; end != std::string_view::npos; start = end + 1) {
      end = field.find('"', start);
      text.append(field.substr(start, end - start)).append(end == std::string_view::npos ? quote : "\"\"");
    }
  }
  text += "\r\n";
}

std::string csv_line(const std::vector<std::string>& fields) {
  std::string text;
  add_csv_line(text, std::vector<std::string_view>(fields.begin(), fields.end()));
  return text;
}

}  // namespace normcheck
